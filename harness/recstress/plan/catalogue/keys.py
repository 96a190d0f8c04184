"""An id's key: the id itself if it is a signed 64-bit number, and else a hash of its text."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recstress.ids import Id, pack_ids
from recstress.plan.rows import Codes, mixed

_FACTORS = mixed(np.arange(4096), 1) | np.uint64(1)  # one for each place in a text


def hashes(text: NDArray[np.uint8], lengths: Codes) -> Codes:
    """Of texts that stand end to end. Each byte has a random factor for its place, which numpy does for all at once."""
    ends = np.cumsum(lengths)
    places = np.arange(len(text)) - np.repeat(ends - lengths, lengths)
    terms = _FACTORS.take(places, mode="wrap") * (text + np.uint16(1))
    sums = np.append(np.uint64(0), np.cumsum(terms))
    return np.asarray(sums[ends] - sums[ends - lengths]).view(np.int64)


def keys_of(ids: Sequence[Id]) -> Codes:
    packed = pack_ids(ids)
    if isinstance(packed, bytes):
        return np.frombuffer(packed, np.int64)
    texts = [str(each).encode(errors="replace") for each in ids]
    keys = hashes(np.frombuffer(b"".join(texts), np.uint8), np.fromiter(map(len, texts), np.int64, len(texts)))
    for place, each in enumerate(ids):
        if type(each) is int and -(2**63) <= each < 2**63:
            keys[place] = each
    return keys
