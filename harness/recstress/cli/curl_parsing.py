"""Reading a curl command, as a browser or an API's manual gives it."""

import codecs
import re
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import NamedTuple, NoReturn
from urllib.parse import quote

from recstress.errors import Refusal

MAX_CHARACTERS = 2**19
_IGNORED = "-s -S -i -v -L -f -g -k -N -4 -6 --silent --show-error --include --verbose --location --fail --globoff"
_IGNORED += " --insecure --compressed --fail-with-body --no-progress-meter --http1.1 --http2 --basic --no-buffer"
_IGNORED_WITH_VALUE = "-o -m -w -c --output --max-time --connect-timeout --retry --write-out --cookie-jar"
_TLS_FILES = {"ca": "--cacert", "client_cert": "--cert", "client_key": "--key"}
_QUOTED = re.compile(r"""\$'((?:[^'\\]|\\.)*+)'|'[^']*+'|"(?:[^"\\]|\\.)*+"|\\\r?\n|\\.|\$[A-Za-z_]\w*""", re.DOTALL)


class Curl(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: str | None
    login: str | None  # user:password
    files: dict[str, str]  # by the target's key, those for TLS


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"--from-curl: {message}")


def _for_shlex(match: re.Match[str]) -> str:
    """Joins lines, resolves Bash's $'...', and writes $NAME as ${NAME} wherever a shell would fill it in."""
    if match[1] is not None:
        text = codecs.decode(match[1].encode("ascii", "backslashreplace"), "unicode_escape")
        return shlex.quote(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if match[0].endswith("\n") and match[0].startswith("\\"):
        return " "
    if match[0].startswith(('"', "$")):
        return re.sub(r"(?<!\\)\$([A-Za-z_]\w*)", r"${\1}", match[0]).replace("\\$", "$")
    return match[0]


def _words(command: str) -> list[str]:
    if len(command) > MAX_CHARACTERS:
        raise Refusal(f"--from-curl: the command has more than {MAX_CHARACTERS:,} characters")
    if re.search(r'\^\r?\n|\^"', command):
        raise Refusal('--from-curl: this is written for Windows; choose "Copy as cURL (bash)"')
    try:
        words = shlex.split(_QUOTED.sub(_for_shlex, command.strip().removeprefix("$ ")))
    except ValueError as error:
        raise Refusal(f"--from-curl: cannot read the command ({str(error).lower()})") from None
    if not words or Path(words[0]).stem != "curl":
        raise Refusal("--from-curl: give a whole curl command in quotes, a file that holds one, or - to paste one")
    if "|" in words:
        return words[1 : words.index("|")]
    return words[1:]


def _data(text: str) -> str:
    if not text.startswith("@"):
        return text
    try:
        with Path(text[1:]).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_CHARACTERS)
    except OSError as error:
        raise Refusal(f"--from-curl: {text[1:]}: {error.strerror}") from None


def _encoded(pair: str) -> str:
    name, equals, value = pair.partition("=")
    return name + equals + quote(value, "${}")


def _parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    option = parser.add_argument
    option("places", nargs="*")
    option("--url")
    option("-X", "--request")
    option("-G", "--get", action="store_true")
    option("-u", "--user")
    option("-H", "--header", action="append", default=[])
    for flags, start in (
        ("-b --cookie", "Cookie:"),
        ("-A --user-agent", "User-Agent:"),
        ("-e --referer", "Referer:"),
        ("--oauth2-bearer", "Authorization: Bearer"),
    ):
        option(*flags.split(), dest="header", action="append", type=f"{start} {{}}".format)
    option(
        "-d", "--data", "--data-binary", "--data-ascii", "--json", dest="data", action="append", default=[], type=_data
    )
    option("--data-raw", dest="data", action="append")
    option("--data-urlencode", dest="data", action="append", type=_encoded)
    for key, flag in _TLS_FILES.items():
        option(flag, dest=key)
    option(*_IGNORED.split(), dest="ignored", action="store_true")
    option(*_IGNORED_WITH_VALUE.split(), dest="ignored")
    return parser


def _url(given: Namespace) -> str:
    urls: list[str] = list(given.places)
    if given.url:
        urls.append(given.url)
    if len(urls) != 1:
        raise Refusal(f"--from-curl: the command must have one URL, and has {len(urls)}")
    return urls[0] if re.match(r"\w+://|\$\{", urls[0]) else f"http://{urls[0]}"


def _headers(lines: list[str]) -> dict[str, str]:
    headers = {}
    for line in lines:
        name, _, value = line.partition(":")
        if value.strip():
            headers[name.strip()] = value.strip()
    return headers


def read_curl(command: str) -> Curl:
    given, unknown = _parser().parse_known_intermixed_args(_words(command))
    if unknown:
        raise Refusal(
            f"--from-curl: the option {unknown[0].partition('=')[0]:.30} cannot be carried over; leave it out"
        )
    url = _url(given)
    body = "&".join(given.data) or None
    if given.get and body:
        url += ("&" if "?" in url else "?") + body
        body = None
    usual_method = "POST" if body else "GET"
    method = (given.request or usual_method).upper()
    files = {key: getattr(given, key) for key in _TLS_FILES if getattr(given, key)}
    return Curl(method, url, _headers(given.header), body, given.user, files)
