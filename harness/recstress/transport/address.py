"""Where a target is, and the headers that every request to it has."""

import base64
import re
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import quote, unquote, urlsplit

from recstress.errors import Refusal
from recstress.scenario.calls import HEADER_NAME
from recstress.scenario.targets import check_url
from recstress.secret import VARIABLE, Secrets

URL_SAFE = "/?:@!$&'()*+,;=%"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def _expand(url: str, secrets: Secrets) -> str:
    """A variable in the login, or in a value of the query, is escaped. Any other may hold whole pieces of the URL."""

    def value(match: re.Match[str]) -> str:
        before = secrets.expand(url[: match.start()])
        after = url[match.end() :]
        found = secrets.expand(match[0])
        in_query = re.search(r"\?.*=[^&]*$", before)
        in_login = re.search(r"://[^/?@]*$", before) and re.match(r"[^/?]*@", after)
        if not in_query and not in_login:
            return found
        return re.sub(r"%25(?=[0-9A-Fa-f]{2})", "%", quote(found, safe=":"))  # it may have been escaped already

    return VARIABLE.sub(value, url)


def _host_name(given: str) -> str:
    with suppress(UnicodeError):
        name = given.strip().encode("idna").decode()
        if re.fullmatch(r"[\w.-]+", name):
            return name
    raise Refusal("tls_name is a host's name alone, such as recs.example.com")


class Address(NamedTuple):
    tls: bool
    host: str
    port: int
    path: str
    query: str
    headers: dict[str, str]
    name: str  # by which the server knows itself: the host, unless the target has a `tls_name`

    @classmethod
    def parse(cls, url: str, secrets: Secrets, tls_name: str | None = None) -> Self:
        try:
            split = urlsplit(check_url(_expand(url, secrets)))
            host = (split.hostname or "").encode("idna").decode()
        except ValueError as error:
            raise Refusal(secrets.mask(f"the target's url: {error}")) from None
        tls = split.scheme in ("https", "grpcs")
        if tls_name and not tls:
            raise Refusal("tls_name needs a url that starts with https or grpcs")
        name = _host_name(secrets.expand(tls_name)) if tls_name else host
        authority = f"[{name}]" if ":" in name else name
        if split.port:
            authority += f":{split.port}"
        headers = {
            "Host": authority,
            "User-Agent": "recstress",
            "Accept-Encoding": "gzip",
        }
        if split.username is not None:
            login = base64.b64encode(f"{unquote(split.username)}:{unquote(split.password or '')}".encode()).decode()
            secrets.add(login)
            headers["Authorization"] = f"Basic {login}"
        path = quote(split.path, URL_SAFE)
        query = quote(split.query, URL_SAFE)
        default_port = 443 if tls else 80
        return cls(tls, host, split.port or default_port, path, query, headers, name)


def merge_headers(*tables: dict[str, str]) -> dict[str, str]:
    """Later tables win, whatever the letter case."""
    by_lower_case = {}
    for table in tables:
        for name, value in table.items():
            by_lower_case[name.lower()] = name, value
    merged = dict(by_lower_case.values())
    for name, value in merged.items():
        if not HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise Refusal(f"header {name!r:.60} has a character that HTTP does not allow")
    return merged
