"""A web server's requests: which of them were views, and the ids in their paths, by a pattern such as /p/{item}."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal
from recstress.logs.values.ids_and_counts import read_each

PLACEHOLDER = re.compile(r"\{(item|user|publisher)\}")
# For each reason, a field and its values. A URL that has moved is asked for again, so it would count twice.
NO_VIEW = {
    "for a status of 400 or more": ("status", r"^\s*[4-9]\d\d\b"),
    "as permanent redirects": ("status", r"^\s*30[18]\b"),
    "as HEAD or OPTIONS requests": ("method", r"^\s*(HEAD|OPTIONS)\b"),
}
_MOST_SEGMENTS = 20  # of a path
ASSET = re.compile(r"\.(css|js|map|png|jpe?g|gif|svg|webp|ico|woff2?|ttf)$", re.IGNORECASE)
_ID = re.compile(r"^(?!v\d+$).*\d")
_ITEM_WORD = re.compile(r"p|dp|pid|sku|asin|(item|product|article|movie|book|track|video|listing)(s|[_-]?id)?", re.I)
_OTHER_WORD = re.compile(
    r"u|(user|customer|member|account|profile|session|order|cart|invoice|page|tag|categor(y|ie)|rec|recommend(ation)?)s?",
    re.IGNORECASE,
)


class _Pattern(NamedTuple):
    text: str
    names_item: bool


def is_pattern(name: str) -> bool:
    return "{item}" in name


def ids_in(paths: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """A column for each placeholder, which is null where a path does not fit."""
    fields = PLACEHOLDER.findall(pattern)
    if len(set(fields)) < len(fields):
        raise Refusal(f"the pattern {pattern} has a placeholder twice; write * for a part that may be anything")
    found = pc.extract_regex(paths, _regex(pattern))
    ids = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    for field, cells in ids.items():
        escaped = pc.match_substring(cells, "%").fill_null(False)
        if pc.any(escaped).as_py():
            ids[field] = pc.replace_with_mask(cells, escaped, pa.array(read_each(cells, escaped, unquote, {})))
    return ids


def _regex(pattern: str) -> str:
    def translate(text: str) -> str:
        return re.sub(r"\\\{(item|user|publisher)\\\}", r"(?P<\1>[^/?&#]+)", re.escape(text)).replace(r"\*", "[^/?#]*")

    path, _, query = pattern.partition("?")
    start = "^(?:https?://[^/]+)?/?" + translate(path.strip("/")) + "/?"
    if not query:
        return start + "(?:[?#]|$)"
    pairs = "&".join("(?:[^#]*&)?" + translate(pair) for pair in query.split("&"))
    return start + rf"\?{pairs}(?:[&#]|$)"


def likely_pattern(urls: Iterable[str]) -> str | None:
    """The pattern that finds the most different ids, if it finds several. One with a word for an item comes first."""
    found: defaultdict[_Pattern, set[str]] = defaultdict(set)
    for url in urls:
        for pattern, value in _patterns(re.sub(r"^([A-Z]+ )?(https?://[^/]+)?| HTTP/\S+$", "", url)):
            found[pattern].add(value)
    several = [pattern for pattern, values in found.items() if len(values) > 1]
    if not several:
        return None
    return max(several, key=lambda pattern: (pattern.names_item, len(found[pattern]))).text


def _patterns(url: str) -> Iterator[tuple[_Pattern, str]]:
    """Each that could take an item from this URL, with that item."""
    path, _, query = url.partition("?")
    if ASSET.search(path):
        return
    parts = path.rstrip("/").split("/")[:_MOST_SEGMENTS]
    general = ["*" if _ID.search(part) else part for part in parts]
    for place in reversed(range(1, len(parts))):
        before = parts[place - 1]
        names_item = bool(_ITEM_WORD.fullmatch(before))
        if names_item or (general[place] == "*" and not _OTHER_WORD.fullmatch(before) and not _ID.search(before)):
            yield _Pattern("/".join([*general[:place], "{item}", *general[place + 1 :]]), names_item), parts[place]
    for key, value in parse_qsl(query):
        if (key.lower() == "id" and not _OTHER_WORD.fullmatch(parts[-1].partition(".")[0])) or _ITEM_WORD.fullmatch(
            key
        ):
            yield _Pattern(f"{'/'.join(general) or '/'}?{key}={{item}}", key.lower() != "id"), value
