"""Where a reply seems to have its list, as advice for a target whose `items` found none."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from recstress.ids import Id
from recstress.protocols.codec import parse
from recstress.protocols.http.replies import Finder, as_ids

_ID_NAMES = re.compile(r"(^|_)(id|sku|ids|skus)$|[a-z]Ids?$|^(item|product|article)s?$|^data$")


class _Likelihood(NamedTuple):
    """The first field counts most."""

    all_differ: bool
    named_like_ids: bool
    distinct: int


def _paths(value: Any, path: str) -> Iterator[str]:
    """Those that lead to a list's entries, or to a field of them."""
    if isinstance(value, dict):
        for key, inner in list(value.items())[:100]:
            step = key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key)
            yield from _paths(inner, f"{path}.{step}" if path else step)
    elif isinstance(value, list) and value:
        first = value[0]
        if isinstance(first, dict) and len(value) == 1:  # an envelope, such as KServe's outputs
            yield from _paths(first, f"{path}[0]")
        if isinstance(first, dict | list):
            yield from _paths(first, f"{path}[]")
        else:
            yield path or "@"
    elif "[]" in path:
        yield path


def _ids_at(expression: str, parsed: Any) -> list[Id] | None:
    """Without the entries that have none."""
    found = as_ids(Finder(expression).find(b"", parsed))
    return found if isinstance(found, list) else None


def suggest_items(body: bytes, tried: str | None = None) -> str | None:
    """The JMESPath in a reply that looks most like a list of ids; none if the one that was `tried` finds some."""
    parsed, _ = parse(body)
    if tried and _ids_at(tried, parsed):
        return None
    likelihoods = {}
    for path in _paths(parsed, ""):
        ids = _ids_at(path, parsed)
        if not ids or re.search(r"^errors?\b|\bshape$", path):
            continue
        name = path.rpartition(".")[2].strip('"[]')
        distinct = len(set(ids))
        likelihoods[path] = _Likelihood(distinct == len(ids) > 1, bool(_ID_NAMES.search(name)), distinct)
    return max(likelihoods, key=lambda path: likelihoods[path], default=None)  # of equals, the first
