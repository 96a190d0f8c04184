"""A few requests, each with the baseline's list and the candidate's."""

import numpy as np
from msgspec import Struct

from recstress.analyze.comparing.paired_lists import PairedLists
from recstress.analyze.lists.reference import Marks
from recstress.records.own_columns import titles_of

_QUANTILES = (0.25, 0.5, 0.75)  # of the overlap, among the lists that changed
_LONGEST = 10  # items


class Entry(Struct, frozen=True):
    item: str
    title: str | None
    in_both: bool


class Example(Struct, frozen=True):
    user: str | None
    item: str | None  # that the user was viewing, by its title
    baseline: list[Entry]
    candidate: list[Entry]


def examples(sample: PairedLists, marks: Marks | None) -> list[Example]:
    """Of the marked requests, or else of those whose lists changed. Each is of another asker."""
    overlaps = sample.overlaps_by_rank
    changed = overlaps < 1 if marks is None else marks
    ranked = sample.requests[changed].assign(overlap=overlaps[changed]).drop_duplicates("asker")
    places = ranked.sort_values("overlap", kind="stable").index
    if places.empty:
        return []
    chosen = sample.where(np.isin(sample.requests.index, [places[int(share * len(places))] for share in _QUANTILES]))
    asked = chosen.as_recorded(["user", "anonymous", "item", "no_item", "items"]).to_pylist()
    lists_before = chosen.as_recorded(["items"], before=True)["items"].to_pylist()
    found = []
    for request, before in zip(asked, lists_before, strict=True):
        after = request["items"]
        titles = titles_of(sample.baseline.folder, before) | titles_of(sample.other.folder, [request["item"], *after])
        found.append(
            Example(
                user=None if request["anonymous"] else request["user"],
                item=None if request["no_item"] else titles.get(request["item"], request["item"]),
                baseline=[Entry(item, titles.get(item), item in after) for item in before[:_LONGEST]],
                candidate=[Entry(item, titles.get(item), item in before) for item in after[:_LONGEST]],
            )
        )
    return found
