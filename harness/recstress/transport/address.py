"""Where a target is, and the headers that every request to it has."""

import base64
import re
from typing import NamedTuple, Self
from urllib.parse import quote, unquote, urlsplit

from recstress.errors import Refusal
from recstress.scenario.calls import HEADER_NAME
from recstress.scenario.targets import check_url
from recstress.secret import VARIABLE, Secrets

URL_SAFE = "/?:@!$&'()*+,;=%"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def _expand(url: str, secrets: Secrets) -> str:
    """A variable in the login, or in a value of the query, is escaped. Any other may hold whole parts of the URL."""

    def value(match: re.Match[str]) -> str:
        before, after, found = secrets.expand(url[: match.start()]), url[match.end() :], secrets.expand(match[0])
        in_query = re.search(r"\?.*=[^&]*$", before)
        in_login = re.search(r"://[^/?@]*$", before) and re.match(r"[^/?]*@", after)
        if not in_query and not in_login:
            return found
        return re.sub(r"%25(?=[0-9A-Fa-f]{2})", "%", quote(found, safe=":"))  # it may have been escaped already

    return VARIABLE.sub(value, url)


class Address(NamedTuple):
    tls: bool
    host: str
    port: int
    path: str
    query: str
    headers: dict[str, str]

    @classmethod
    def parse(cls, url: str, secrets: Secrets) -> Self:
        try:
            parts = urlsplit(check_url(_expand(url, secrets)))
            host = (parts.hostname or "").encode("idna").decode()
        except ValueError as error:
            raise Refusal(secrets.mask(f"the target's url: {error}")) from None
        tls = parts.scheme in ("https", "grpcs")
        headers = {
            "Host": (f"[{host}]" if ":" in host else host) + (f":{parts.port}" if parts.port else ""),
            "User-Agent": "recstress",
            "Accept-Encoding": "gzip",
        }
        if parts.username is not None:
            login = base64.b64encode(f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()).decode()
            secrets.add(login)
            headers["Authorization"] = f"Basic {login}"
        path, query = quote(parts.path, URL_SAFE), quote(parts.query, URL_SAFE)
        return cls(tls, host, parts.port or (443 if tls else 80), path, query, headers)


def merge_headers(*tables: dict[str, str]) -> dict[str, str]:
    """Later tables win, whatever the letter case."""
    merged = dict({name.lower(): (name, value) for table in tables for name, value in table.items()}.values())
    for name, value in merged.items():
        if not HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise Refusal(f"header {name!r:.60} has a character that HTTP does not allow")
    return merged
