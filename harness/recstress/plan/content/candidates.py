"""The items that a ranker is given to choose from."""

import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.items import Catalogue
from recstress.plan.rows import Codes, Mask, Rows, scatter

_SEARCHED = (2, 8, 64)  # items for each one that is wanted, in turn, until there are enough


def candidates(
    catalogue: Catalogue, size: int, rows: Rows, count: int, seed: int, one_publisher: bool
) -> list[list[Id]]:
    """Distinct items that are out and not withdrawn, other than the current item. They follow from the row alone.

    Its publisher's own come first, and are the only ones if `one_publisher`. `size` is that of the catalogue.
    """
    found: list[list[Id]] = [[] for _ in rows]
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
        codes = (start[wanting, None] + step[wanting, None] * np.arange(width)) % size
        allowed, own = _allowed_and_own(catalogue, rows[wanting], codes)
        is_last_search = width == size or factor == _SEARCHED[-1]
        done = (own.sum(axis=1) >= count) | is_last_search
        for at in np.flatnonzero(done).tolist():
            chosen = codes[at][own[at]]
            if not one_publisher:
                chosen = np.append(chosen, codes[at][allowed[at] & ~own[at]])
            found[wanting[at]] = catalogue.ids(chosen[:count]).tolist()
        wanting = wanting[~done]
        if not len(wanting):
            break
    return found


def _allowed_and_own(catalogue: Catalogue, rows: Rows, codes: Codes) -> tuple[Mask, Mask]:
    """`codes` has a line for each row. Which may be offered, and which of those belong to the row's publisher."""
    flat = codes.ravel()
    time_ms = np.repeat(rows["time_ms"], codes.shape[1])
    traits = catalogue.traits(flat, time_ms)
    allowed = (~traits.withdrawn & (catalogue.created_ms(flat) <= time_ms)).reshape(codes.shape)
    allowed &= codes != rows["article"][:, None]
    publisher_index = traits.publisher_index.reshape(codes.shape)
    return allowed, allowed & ((publisher_index < 0) | (publisher_index == rows["publisher_index"][:, None]))
