"""The request that a curl command sends, as a browser or an API's manual gives it."""

import re
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn
from urllib.parse import quote_plus

from recstress.cli.curl_words import MAX_CHARACTERS, words_of
from recstress.errors import Refusal
from recstress.secret import VARIABLE

__all__ = ["FORM_TYPE", "MAX_CHARACTERS", "Curl", "read_curl"]
FORM_TYPE = "application/x-www-form-urlencoded"
# These change only what curl prints, or ask for what recstress does anyway.
_IGNORED = "-s -S -i -v -f -N -O -# --silent --show-error --include --verbose --fail --fail-with-body --no-buffer"
_IGNORED += " --no-progress-meter --progress-bar --http1.1 --basic --path-as-is"
_IGNORED_WITH_VALUE = "-o -w -D --output --write-out --dump-header"
# By their options, those that change how a request goes, and what holds for the scenario instead.
_DROPPED = {
    "--http2": "Requests go by HTTP/1.1, unless you set http2 = true.",
    "--http1.0 -0 --http3": "Requests go by HTTP/1.1.",
    "--location -L --location-trusted": "A redirect is not followed, and counts as an error.",
    "--insecure -k": "The target's certificate is checked; name its authority with ca.",
    "--compressed": "A reply may come compressed with gzip.",
    "--ipv4 -4 --ipv6 -6": "All addresses of the host are used.",
}
_DROPPED_WITH_VALUE = {
    "--max-time -m --connect-timeout": "The scenario's deadline and give_up say how long a reply may take.",
    "--retry --retry-delay --retry-max-time": "No request is sent twice.",
    "--cookie-jar -c": "To keep the cookies of each session, set cookies = true.",
}
_TLS_FILES = {"ca": "--cacert", "client_cert": "--cert -E", "client_key": "--key"}
_HEADERS = {
    "-A --user-agent": "User-Agent:",
    "-e --referer": "Referer:",
    "--oauth2-bearer": "Authorization: Bearer",
}
_SEVERAL_URLS = re.compile(r"(?<![\\$])\{[^{}\"\\]*,[^{}]*\}|(?<!\\)\[(\d+-\d+|[a-zA-Z]-[a-zA-Z])(:\d+)?\]")


class Curl(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]  # with those that curl adds for Accept and Content-Type
    body: str | None
    login: str | None  # user:password
    settings: dict[str, str | bool]  # of the target
    notes: list[str]  # on what is not carried over


class _Data(NamedTuple):
    option: str
    text: str


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"--from-curl: {message}")


def _left_out(flag: str, instead: str, _value: str = "") -> str:
    return f"{flag} is left out. {instead}"


def _parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    option = parser.add_argument
    option("places", nargs="*")
    option("--url")
    option("-X", "--request")
    option("-G", "--get", action="store_true")
    option("-g", "--globoff", action="store_true")
    option("--http2-prior-knowledge", action="store_true")
    option("-u", "--user")
    option("-b", "--cookie", action="append", default=[])
    option("-H", "--header", action="append", default=[])
    for flags, start in _HEADERS.items():
        option(*flags.split(), dest="header", action="append", type=f"{start} {{}}".format)
    for flags in ("--data -d --data-ascii", "--data-binary", "--data-raw", "--data-urlencode", "--json"):
        option(*flags.split(), dest="data", action="append", default=[], type=partial(_Data, flags.split()[0]))
    option("--url-query", action="append", default=[])
    for key, flags in _TLS_FILES.items():
        option(*flags.split(), dest=key)
    option(*_IGNORED.split(), dest="ignored", action="store_true")
    option(*_IGNORED_WITH_VALUE.split(), dest="ignored")
    for flags, instead in _DROPPED.items():
        for flag in flags.split():
            option(flag, dest="notes", action="append_const", const=_left_out(flag, instead), default=[])
    for flags, instead in _DROPPED_WITH_VALUE.items():
        for flag in flags.split():
            option(flag, dest="notes", action="append", type=partial(_left_out, flag, instead))
    return parser


def _content(name: str, given_input: str | None) -> str:
    if name == "-":
        if given_input is None:
            raise Refusal("--from-curl: the body comes from standard input; put it into the command, or into a file")
        return given_input
    try:
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise Refusal(f"--from-curl: {name}: {error.strerror}") from None
    except UnicodeError:
        raise Refusal(f"--from-curl: {name} is not UTF-8 text, and only text can be a body") from None
    if len(text) > MAX_CHARACTERS:
        raise Refusal(f"--from-curl: {name} has more than {MAX_CHARACTERS:,} characters")
    return text


def _encoded(pair: str, given_input: str | None) -> str:
    """`name=text`, `name@file`, or either without the name. A variable stays one."""
    name, equals, value = pair.partition("=")
    if not equals:
        name, at, file = pair.partition("@")
        name, value = (name, _content(file, given_input)) if at else ("", pair)
    pieces = VARIABLE.split(value)  # with the variables' names at the odd places
    text = "".join(f"${{{piece}}}" if place % 2 else quote_plus(piece) for place, piece in enumerate(pieces))
    return f"{name}={text}" if name else text


def _body(data: list[_Data], given_input: str | None) -> str | None:
    body = None
    for option, text in data:
        piece = text
        if option == "--data-urlencode":
            piece = _encoded(text, given_input)
        elif option != "--data-raw" and text.startswith("@"):
            piece = _content(text[1:], given_input)
            if option == "--data":
                piece = re.sub("[\r\n]", "", piece)
        joint = "&" if body and option != "--json" else ""
        body = (body or "") + joint + piece
    return body


def _url(given: Namespace) -> str:
    urls: list[str] = list(given.places)
    if given.url:
        urls.append(given.url)
    if len(urls) != 1:
        raise Refusal(f"--from-curl: the command must have one URL, and has {len(urls)}")
    url, _, _ = urls[0].partition("#")
    if not given.globoff:
        if several := _SEVERAL_URLS.search(url):
            raise Refusal(f"--from-curl: curl takes {several[0]:.30} for several URLs; keep one, or add --globoff")
        url = re.sub(r"\\([\[\]{}])", r"\1", url)
    return url if re.match(r"\w+://|\$\{|\{\{", url) else f"http://{url}"


def _headers(lines: list[str], usual: dict[str, str]) -> dict[str, str]:
    """`Name:` takes one of curl's own away, and `Name;` is one with no value. Two of one name are joined."""
    headers: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for line in lines:
        name, colon, value = map(str.strip, line.partition(":"))
        if not colon and not name.endswith(";"):
            raise Refusal("--from-curl: a header has no colon; write each as -H 'Name: value'")
        name = name.removesuffix(";")
        name = spellings.setdefault(name.lower(), name)
        if value and name in headers:
            headers[name] += ("; " if name.lower() == "cookie" else ", ") + value
        elif value or not colon:
            headers[name] = value
    return headers | {name: value for name, value in usual.items() if name.lower() not in spellings}


def read_curl(command: str) -> Curl:
    words, given_input = words_of(command)
    given, unknown = _parser().parse_known_intermixed_args(words)
    if unknown:
        raise Refusal(
            f"--from-curl: the option {unknown[0].partition('=')[0]:.30} cannot be carried over; leave it out"
        )
    notes = list(dict.fromkeys(given.notes))
    url = _url(given)
    body = _body(given.data, given_input)
    pairs = [pair[1:] if pair.startswith("+") else _encoded(pair, given_input) for pair in given.url_query]
    if given.get and body is not None:
        pairs, body = [body], None
    for pair in filter(None, pairs):
        url += ("&" if "?" in url else "?") + pair

    usual = {"Accept": "*/*"}
    if any(each.option == "--json" for each in given.data):
        usual = {"Accept": "application/json", "Content-Type": "application/json"}
    elif body is not None:
        usual["Content-Type"] = FORM_TYPE
    cookies = [f"Cookie: {cookie}" for cookie in given.cookie if "=" in cookie or VARIABLE.search(cookie)]
    if len(cookies) < len(given.cookie):
        notes.append("The file of cookies is left out. Give them as a Cookie header, or set cookies = true.")

    settings: dict[str, str | bool] = {"http2": True} if given.http2_prior_knowledge else {}
    settings |= {key: str(Path(getattr(given, key)).absolute()) for key in _TLS_FILES if getattr(given, key)}
    method = given.request or ("GET" if body is None else "POST")
    return Curl(method.upper(), url, _headers([*given.header, *cookies], usual), body, given.user, settings, notes)
