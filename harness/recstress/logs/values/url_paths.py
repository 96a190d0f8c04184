"""A web server's requests: which of them were views, and the ids in their paths, by a pattern such as /p/{item}."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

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
_REQUEST_LINE = r"^[A-Z]+ (\S+) HTTP/\S+$"
_MOST_SEGMENTS = 20  # of a path
_ASSET = re.compile(r"\.(css|js|map|png|jpe?g|gif|svg|webp|ico|woff2?|ttf)$", re.IGNORECASE)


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


def likely_pattern(paths: Iterable[str]) -> str:
    """The pattern that finds the most different items."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    for whole in paths:
        url = re.sub(_REQUEST_LINE, r"\1", whole)
        path, _, query = re.sub(r"^https?://[^/]+", "", url).partition("?")
        if _ASSET.search(path):
            continue
        segments = path.rstrip("/").split("/")[:_MOST_SEGMENTS]
        for place in reversed(range(len(segments))):
            pattern = "/".join([*segments[:place], "{item}", *segments[place + 1 :]])
            found[pattern].add(segments[place])
        for pair in query.split("&"):
            key, _, value = pair.partition("=")
            if key.lower().endswith("id"):
                found[f"{path}?{key}={{item}}"].add(value)
    return max(found, key=lambda pattern: len(found[pattern]), default="/p/{item}")
