"""The items that a ranker is given to choose from."""

from itertools import pairwise

import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.items import Catalogue
from recstress.plan.rows import Codes, Mask, Rows, remainder, scatter

_SEARCHED = (1, 4, 16, 64)  # items for each one that is wanted, in turn, until there are enough


def candidates(
    catalogue: Catalogue, size: int, rows: Rows, count: int, seed: int, one_publisher: bool
) -> list[list[Id]]:
    """Distinct items that are out and not withdrawn, other than the current item. They follow from the row alone.

    Its publisher's own come first, and are the only ones if `one_publisher`. `size` is that of the catalogue.
    """
    found: list[list[Id]] = [[] for _ in range(len(rows))]
    if not size:
        return found
    start = (scatter(rows["seq"], seed + 11) * size).astype(np.int64)
    step = (scatter(rows["seq"], seed + 12) * size).astype(np.int64)
    # Steps of a length that shares no factor with the size meet each item once.
    shares_a_factor = np.gcd(step, size) != 1
    while shares_a_factor.any():
        step += shares_a_factor
        shares_a_factor = np.gcd(step, size) != 1
    wanting = np.arange(len(rows))
    for factor in _SEARCHED:
        width = min(factor * count + 8, size)
        codes = remainder(start[wanting, None] + step[wanting, None] * np.arange(width), size)
        allowed, own = _allowed_and_own(catalogue, rows[wanting], codes)
        is_last_search = width == size or factor == _SEARCHED[-1]
        done = (own.sum(axis=1) >= count) | is_last_search
        codes, taken = codes[done], own[done]
        if is_last_search and not one_publisher:
            own_first = np.argsort(~own, axis=1, kind="stable")
            codes, taken = np.take_along_axis(codes, own_first, 1), np.take_along_axis(allowed, own_first, 1)
        for place, ids in zip(wanting[done].tolist(), _first_ids(catalogue, codes, taken, count), strict=True):
            found[place] = ids
        wanting = wanting[~done]
        if not len(wanting):
            break
    return found


def _first_ids(catalogue: Catalogue, codes: Codes, taken: Mask, count: int) -> list[list[Id]]:
    """Of each line of `codes`, at most so many of those that are taken."""
    so_far = taken.cumsum(axis=1, dtype=np.int32)
    ids = catalogue.ids(codes[taken & (so_far <= count)])
    ends = np.cumsum(np.minimum(so_far[:, -1], count)).tolist()
    return [ids[start:end].tolist() for start, end in pairwise([0, *ends])]


def _allowed_and_own(catalogue: Catalogue, rows: Rows, codes: Codes) -> tuple[Mask, Mask]:
    """`codes` has a line for each row. Which may be offered, and which of those belong to the row's publisher."""
    time_ms = rows["time_ms"][:, None]
    allowed = ~catalogue.withdrawn(codes, time_ms) & (catalogue.created_ms(codes) <= time_ms)
    allowed &= codes != rows["article"][:, None]
    publisher_index = catalogue.publisher_indexes(codes)
    return allowed, allowed & ((publisher_index < 0) | (publisher_index == rows["publisher_index"][:, None]))
