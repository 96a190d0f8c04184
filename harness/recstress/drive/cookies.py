"""The cookies of each session, for a target that asks for them."""

import re
import time
from email.utils import mktime_tz, parsedate_tz

from recstress.plan.contents import Content
from recstress.plan.visitors import Latest

_SET = re.compile(rb"\nset-cookie:[ \t]*([!-:<>-~]+)[ \t]*=([ -:<-~]{0,4096})(;[^\r\n]*)?(?=\r|\n|$)", re.IGNORECASE)
_MAX_AGE, _EXPIRES = (
    re.compile(rf";\s*{name}", re.IGNORECASE) for name in (r"max-age=(-?\d{1,12})", "expires=([^;]+)")
)
_MOST_COOKIES = 50


def _deletes(attributes: str) -> bool:
    if age := _MAX_AGE.search(attributes):
        return int(age[1]) <= 0
    date = (expires := _EXPIRES.search(attributes)) and parsedate_tz(expires[1])
    return bool(date and date[0] < 3000 and mktime_tz(date) < time.time())


def take_cookies(jar: dict[str, str], head: bytes) -> None:
    for name, value, attributes in ([part.decode(errors="replace") for part in found] for found in _SET.findall(head)):
        jar.pop(name, None)
        if not _deletes(attributes) and len(jar) < _MOST_COOKIES:
            jar[name] = value.strip()


class Jars:
    def __init__(self) -> None:
        self._jars = Latest[dict[str, str]]()

    def of(self, target: int, content: Content) -> dict[str, str]:
        """A message outside the run brings a jar of its own. A request notes what it found, to be asked so again."""
        if (jar := content.get("jar")) is None:
            jar = self._jars.get(session := (target, content["session"]))
            self._jars.put(session, jar := {} if jar is None else jar)
            if not content["cookies"]:
                content["cookies"].append(dict(jar))
        return jar
