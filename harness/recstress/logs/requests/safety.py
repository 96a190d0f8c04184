"""Recorded requests that fit a match, but that a server might take for another request."""

import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.requests.credentials import has_a_token

_ESCAPE = "%(25)*"  # a proxy and the server behind it may each decode a path
_STEP = rf"/(\.|{_ESCAPE}2e){{1,2}}(/|$)"
_SEPARATOR = rf"[\\;]|//|{_ESCAPE}(2f|5c|3f|23|3b|[01][0-9a-f]|7f)"
_BREAKS_THE_LINE = r"[\x00-\x20\x7f]"
_OTHER_METHOD = r"(^\??|&)(_|%5f)method="  # which Rails, Laravel and others obey


def _has(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"(?i){pattern}")


def hazards(requests: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """For each reason to keep a request back, which of them have it."""
    path, query, body = requests["path"], requests["query"], requests["body"]
    return {
        "for a space or a control character in the URL": pc.or_(
            _has(path, _BREAKS_THE_LINE), _has(query, _BREAKS_THE_LINE)
        ),
        "for a path that may lead elsewhere, as one with .. or %2F does": _has(path, f"{_STEP}|{_SEPARATOR}"),
        "for a _method, which may turn them into other requests": pc.or_(
            _has(query, _OTHER_METHOD), _has(body, _OTHER_METHOD)
        ),
        "for a token in the path": has_a_token(path),
    }
