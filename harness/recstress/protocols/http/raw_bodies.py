"""A call's `raw` body. Its content type says how a value is escaped, within double quotes and outside them."""

import html
import re
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from recstress.protocols.http.templates import Piece, filler, in_json, in_url, loop_piece, typed_pieces
from recstress.scenario.placeholders import as_loop, split
from recstress.secret import VARIABLE, Secrets


class _Escapes(NamedTuple):
    quoted: Callable[[str], str]
    bare: Callable[[str], str]


def _in_csv_quotes(text: str) -> str:
    return text.replace('"', '""')


def _as_csv_field(text: str) -> str:
    return f'"{_in_csv_quotes(text)}"' if re.search(r'[",\r\n]', text) else text


def _in_plain_text(text: str) -> str:
    """Nothing can be escaped there, so what would start a new line or field becomes a space."""
    return re.sub(r"[\t\r\n]", " ", text)


_JSON = _Escapes(in_json, str)  # outside quotes, a placeholder is JSON of its own type
_BY_WORD = {  # in the content type
    "json": _JSON,
    "graphql": _JSON,
    "xml": _Escapes(html.escape, html.escape),
    "urlencoded": _Escapes(in_url, in_url),
    "csv": _Escapes(_in_csv_quotes, _as_csv_field),
}
_PLAIN = _Escapes(_in_plain_text, _in_plain_text)


def raw_pieces(parts: Sequence[object], content_type: str, secrets: Secrets, text_ids: Set[str]) -> list[Piece]:
    """Each part is a text, or a loop over one."""
    media_type, _, _ = secrets.expand(content_type).lower().partition(";")
    escapes = next((escapes for word, escapes in _BY_WORD.items() if word in media_type), _PLAIN)
    pieces: list[Piece] = []
    for part in parts:
        if loop := as_loop(part):
            inner = _text_pieces(str(loop.template), escapes, secrets, text_ids)
            pieces.append(loop_piece(loop, inner, "", text_ids))
        else:
            pieces += _text_pieces(str(part), escapes, secrets, text_ids)
    return pieces


def _text_pieces(template: str, escapes: _Escapes, secrets: Secrets, text_ids: Set[str]) -> list[Piece]:
    pieces: list[Piece] = []
    quotes = 0
    for piece in split(template):
        if isinstance(piece, str):
            for place, text in enumerate(VARIABLE.split(piece)):
                if place % 2:  # splitting on the pattern leaves the variables' names at the odd places
                    escape = escapes.quoted if quotes % 2 else escapes.bare
                    pieces.append(escape(secrets.expand(f"${{{text}}}")))
                else:
                    pieces.append(text)
                    quotes += re.sub(r"\\.", "", text).count('"')
        elif quotes % 2:
            pieces.append(filler(piece, escapes.quoted))
        elif escapes is _JSON:
            pieces += typed_pieces(piece, text_ids)
        else:
            pieces.append(filler(piece, escapes.bare))
    return pieces
