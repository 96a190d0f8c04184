"""The cookies of each session, for a target that asks for them. Paths and expiry are those of RFC 6265."""

import math
import re
import time
from collections.abc import Iterable
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from recstress.plan.content.fields import Content, Snapshot
from recstress.plan.content.user_state import Latest

_SET = re.compile(rb"\nset-cookie:[ \t]*([!-:<>-~]+)[ \t]*=([ -:<-~]{0,4096})(;[^\r\n]*)?(?=\r|\n|$)", re.IGNORECASE)
_SECONDS = re.compile(r"-?[0-9]+")
_PORT = re.compile(r":[0-9]+$")
_MOST_COOKIES = 50


class Cookie(NamedTuple):
    name: str
    value: str
    domain: str
    path: str
    expires: float = math.inf  # by the real clock, which is the server's too


def _date(text: str) -> float | None:
    try:
        fields = parsedate_tz(text)
        return mktime_tz(fields) if fields else None
    except (ValueError, IndexError, OverflowError):
        return None


def _cookie(name: str, value: str, attributes: str, host: str, request_path: str) -> Cookie:
    """Of several attributes with one name, the last counts. Max-Age goes before Expires."""
    default_path = request_path.rpartition("/")[0] or "/"
    domain = _PORT.sub("", host)
    path = default_path
    by_age: float | None = None
    by_date = math.inf
    for attribute in attributes.split(";"):
        key, _, text = attribute.partition("=")
        key, text = key.strip().lower(), text.strip()
        if key == "path":
            path = text if text.startswith("/") else default_path
        elif key == "domain" and text:
            domain = text.removeprefix(".")
        elif key == "max-age" and _SECONDS.fullmatch(text):
            by_age = time.time() + float(text) if float(text) > 0 else -math.inf
        elif key == "expires":
            date = _date(text)
            if date is not None:
                by_date = date
    return Cookie(name, value.strip(), domain.lower(), path, by_date if by_age is None else by_age)


def _is_below(path: str, cookie_path: str) -> bool:
    if not path.startswith(cookie_path):
        return False
    return len(path) == len(cookie_path) or cookie_path.endswith("/") or path[len(cookie_path)] == "/"


class Jar:
    __slots__ = ("_cookies",)

    def __init__(self, snapshot: Iterable[Any] = ()) -> None:
        self._cookies = [Cookie(*each) for each in snapshot]  # the oldest first

    def _drop_expired(self) -> None:
        now = time.time()
        self._cookies = [cookie for cookie in self._cookies if cookie.expires > now]

    def snapshot(self) -> Snapshot:
        """The present cookies without their expiry, so that a request can later be asked just as it was."""
        self._drop_expired()
        return [(each.name, each.value, each.domain, each.path) for each in self._cookies]

    def cookies_for(self, path: str) -> list[Cookie]:
        """Those with the longest path come first."""
        now = time.time()
        found = [cookie for cookie in self._cookies if cookie.expires > now and _is_below(path, cookie.path)]
        return sorted(found, key=lambda cookie: -len(cookie.path))

    def take(self, head: bytes, host: str, path: str) -> None:
        """From the head of the reply to a request for that host and path."""
        for found in _SET.findall(head):
            name, value, attributes = (piece.decode(errors="replace") for piece in found)
            self._put(_cookie(name, value, attributes, host, path))
            self._drop_expired()
            del self._cookies[_MOST_COOKIES:]

    def _put(self, new: Cookie) -> None:
        for place, old in enumerate(self._cookies):
            if (old.name, old.domain, old.path) == (new.name, new.domain, new.path):
                self._cookies[place] = new
                return
        self._cookies.append(new)


class Jars:
    def __init__(self) -> None:
        self._jars = Latest[Jar]()

    def _of(self, target: int, content: Content) -> Jar:
        """A message outside the run brings a jar of its own. A request notes what it found, to be asked so again."""
        jar: Jar | None = content.get("jar")
        if jar is None:
            session = target, content["session"]
            jar = self._jars.get(session) or Jar()
            self._jars.put(session, jar)
            if not content["cookies"]:
                content["cookies"].append(jar.snapshot())
        return jar

    def sent_with(self, target: int, content: Content, host: str, path: str) -> list[Cookie]:
        """The message notes where it goes, since the cookies that its reply sets depend on that."""
        content["sent_to"] = host, path
        return self._of(target, content).cookies_for(path)

    def take(self, target: int, content: Content, head: bytes) -> None:
        self._of(target, content).take(head, *content["sent_to"])
