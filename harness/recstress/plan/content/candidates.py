"""The items that a ranker is given to choose from."""

import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.items import Catalogue
from recstress.plan.rows import Rows, scatter

_SEARCHED = (2, 8, 64)  # items for each one that is wanted, in turn, until there are enough


def candidates(catalogue: Catalogue, size: int, rows: Rows, count: int, seed: int, one_site: bool) -> list[list[Id]]:
    """Distinct items that are out and not withdrawn, other than the page itself. They follow from the row alone.

    Its publisher's own come first, and are the only ones if `one_site`. `size` is that of the catalogue.
    """
    if not size:
        return [[] for _ in rows]
    # Steps of a length that shares no factor with the size meet each item once.
    start, step = ((scatter(rows["seq"], seed + salt) * size).astype(np.int64) for salt in (11, 12))
    while (shared := np.gcd(step, size) != 1).any():
        step += shared
    found: list[list[Id]] = [[] for _ in rows]
    wanting = np.arange(len(rows))
    for factor in _SEARCHED:
        width, asking = min(factor * count + 8, size), rows[wanting]
        codes = (start[wanting, None] + step[wanting, None] * np.arange(width)) % size
        flat, time_ms = codes.ravel(), np.repeat(asking["time_ms"], width)
        traits = catalogue.traits(flat, time_ms)
        allowed = (~traits.withdrawn & (catalogue.created_ms(flat) <= time_ms)).reshape(codes.shape)
        allowed &= codes != asking["article"][:, None]
        publisher_index = traits.publisher_index.reshape(codes.shape)
        own = allowed & ((publisher_index < 0) | (publisher_index == asking["publisher_index"][:, None]))
        done = (own.sum(axis=1) >= count) | (width == size or factor == _SEARCHED[-1])
        for at in np.flatnonzero(done).tolist():
            chosen = (
                codes[at][own[at]] if one_site else np.append(codes[at][own[at]], codes[at][allowed[at] & ~own[at]])
            )
            found[wanting[at]] = catalogue.ids(chosen[:count]).tolist()
        if not len(wanting := wanting[~done]):
            break
    return found
