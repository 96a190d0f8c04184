"""What is wrong with a list that is usable."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.items import Catalogue, Traits
from recstress.plan.rows import Codes, Mask, Rows

_CODE_BITS = 40


class Slots(NamedTuple):
    """The lists of some requests, end to end. From `owner` on, there is an entry for each item."""

    requests: Rows
    lengths: Codes
    starts: Codes
    owner: Codes
    position: Codes
    codes: Codes  # in the catalogue, or -1
    traits: Traits
    poor: dict[str, Mask]  # by flag


def _repeated(lists: Sequence[list[Id]], starts: Codes, owner: Codes, codes: Codes) -> Mask:
    """The slots whose item is in an earlier slot of their list. All unknown items share a code, so that only hints."""
    pairs = np.sort((owner << _CODE_BITS) + (codes + 1))
    suspects = np.unique(pairs[1:][pairs[1:] == pairs[:-1]] >> _CODE_BITS)
    repeated = np.zeros(len(codes), bool)
    for index in suspects.tolist():
        items = lists[index]
        if len(set(items)) < len(items):
            first = {item: place for place, item in reversed(list(enumerate(items)))}
            repeated[starts[index] : starts[index] + len(items)] = True
            repeated[starts[index] + np.array(list(first.values()))] = False
    return repeated


def slots_of(catalogue: Catalogue, requests: Rows, lists: Sequence[list[Id]], keys: Codes, answered_ms: Codes) -> Slots:
    """Each request got a list, and `keys` are those of all their items. One that came out by `answered_ms` is known."""
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    starts = np.cumsum(lengths) - lengths
    owner = np.repeat(np.arange(len(lists)), lengths)
    position = np.arange(len(owner)) - starts.repeat(lengths)
    codes = catalogue.locate(keys, answered_ms.repeat(lengths))
    known = codes >= 0
    traits = catalogue.traits(np.maximum(codes, 0), requests["time_ms"].repeat(lengths))
    has_publisher = known & (traits.publisher_index >= 0)
    poor = {
        "over_limit": position >= requests["limit"].repeat(lengths),
        "duplicate": _repeated(lists, starts, owner, codes),
        "current_item": known & (codes == requests["article"].repeat(lengths)),
        "unknown_item": ~known,
        "wrong_publisher": has_publisher & (traits.publisher_index != requests["publisher_index"].repeat(lengths)),
        "unrecommendable": known & traits.withdrawn,
    }
    return Slots(requests, lengths, starts, owner, position, codes, traits, poor)


def flag_lists(slots: Slots) -> dict[str, Mask]:
    flags = {flag: np.logical_or.reduceat(poor, slots.starts) for flag, poor in slots.poor.items()}
    return {"short": slots.lengths < slots.requests["limit"]} | flags
