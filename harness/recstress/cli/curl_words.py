"""A pasted curl command as the words that a shell would give to curl, with each variable written as ${NAME}."""

import codecs
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from recstress.errors import Refusal

MAX_CHARACTERS = 2**19
_OUTPUT = r"\$\((?:[^()]|\([^()]*+\))*+\)|`[^`]*+`"  # of a command
_FILLED_IN = rf"{_OUTPUT}|\$\{{[A-Za-z_]\w*(?::?[-=?][^}}]*+)?\}}|\$[A-Za-z_]\w*"
_PIECE = re.compile(
    r"""\$'(?P<escaped>(?:[^'\\]|\\.)*+)'|'[^']*+'|"""
    rf""""(?P<quoted>(?:{_OUTPUT}|[^"\\]|\\.)*+)"|(?P<joint>\\[ \t]*\n)|\\.|(?P<filled_in>{_FILLED_IN})|"""
    r"(?P<end>(?:\||&&|;(?=\s|$)|(?<=\s)(?:[12&]?>|#)).*)",
    re.DOTALL,
)
_HERE_DOCUMENT = re.compile(
    r"""<<-? ?(?P<quote>['"]?)(\w+)(?P=quote)(?P<rest>[^\n]*\n)(?P<text>.*?\n)\t*\2$""", re.S | re.M
)


class Words(NamedTuple):
    words: list[str]  # after `curl`
    given_input: str | None  # a here-document


def _variable(written: str) -> str:
    """The output of a command is named after its program."""
    name = re.search(r"[A-Za-z_]\w*", written)
    if written.startswith(("$(", "`")):
        return f"${{OUTPUT_OF_{name[0].upper() if name else 'COMMAND'}}}"
    assert name
    return f"${{{name[0]}}}"


def _expanded(text: str, escaped: str) -> str:
    """As within double quotes, where a backslash counts only before the characters `escaped`."""

    def expand(match: re.Match[str]) -> str:
        return match[1].replace("\n", "") if match[1] else _variable(match[0])

    return re.sub(rf"\\([{re.escape(escaped)}])|{_FILLED_IN}", expand, text)


def _for_shlex(match: re.Match[str]) -> str:
    """Resolves what shlex does not know, and cuts off a pipe, a redirection, a comment or a further command."""
    if match["escaped"] is not None:
        text = codecs.decode(match["escaped"].encode("ascii", "backslashreplace"), "unicode_escape")
        return shlex.quote(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if match["quoted"] is not None:
        return shlex.quote(_expanded(match["quoted"], '$`"\\\n'))
    if match["filled_in"]:
        return _variable(match["filled_in"])
    return " " if match["joint"] or match["end"] else match[0]


def words_of(command: str) -> Words:
    if len(command) > MAX_CHARACTERS:
        raise Refusal(f"--from-curl: the command has more than {MAX_CHARACTERS:,} characters")
    command = command.replace("\r\n", "\n")
    if re.search(r'\^\n|curl(\.exe)? \^"| `\n', command):
        raise Refusal('--from-curl: this is written for Windows; choose "Copy as cURL (bash)"')
    # Comments, a fence of Markdown and settings of variables may stand above the command.
    command = re.sub(r"\A(?:[ \t]*+(?:(?:#|```|(?:export )?\w+=).*)?\n)*+\s*(?:[$%] )?|\n```\s*\Z", "", command)
    given_input = None
    if here := _HERE_DOCUMENT.search(command):
        given_input = here["text"] if here["quote"] else _expanded(here["text"], "$`\\\n")
        command = command[: here.start()] + here["rest"]
    try:
        words = shlex.split(_PIECE.sub(_for_shlex, command))
    except ValueError as error:
        raise Refusal(f"--from-curl: cannot read the command ({str(error).lower()})") from None
    if not words or Path(words[0]).stem != "curl":
        raise Refusal("--from-curl: give a whole curl command in quotes, a file that holds one, or - to paste one")
    return Words(words[1:], given_input)
