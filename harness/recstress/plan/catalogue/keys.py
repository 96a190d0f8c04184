"""An id's key: the id itself if it is a signed 64-bit number, and else a hash of its text."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from recstress.ids import Id, Ids, pack_ids
from recstress.plan.rows import Codes, mixed

_FACTORS = mixed(np.arange(4096), 1) | np.uint64(1)  # one for each place in a text
_USUAL_LENGTH = 48


def _lines(text: NDArray[np.uint8], starts: Codes, width: int) -> NDArray[np.uint8]:
    """The bytes from each start on, with zeros past the end. numpy copies a line sooner if it is one value."""
    windows = sliding_window_view(np.append(text, np.zeros(width, np.uint8)), width).view(f"V{width}")[:, 0]
    return np.asarray(windows[starts].view(np.uint8).reshape(-1, width))


def _sums(text: NDArray[np.uint8], starts: Codes, lengths: Codes, done: int) -> NDArray[np.uint64]:
    """For the rest of each text, after `done` bytes. Each gets a line of a matrix, and a long one takes several."""
    width = min(int(lengths.max(initial=1)), max(done, _USUAL_LENGTH))
    factors = _FACTORS.take(np.arange(done, done + width), mode="wrap")
    filled = np.minimum(lengths, width)
    lines = _lines(text, starts, width) * _lines(np.ones(width, np.uint8), width - filled, width)
    sums: NDArray[np.uint64] = lines @ factors
    sums += np.append(np.uint64(0), np.cumsum(factors))[filled]  # each byte counts one more, so that a zero counts too
    longer = np.flatnonzero(lengths > width)
    if len(longer):
        sums[longer] += _sums(text, starts[longer] + width, lengths[longer] - width, done + width)
    return sums


def hashes(text: NDArray[np.uint8], lengths: Codes) -> Codes:
    """Of texts that stand end to end. Each byte has a random factor for its place, which numpy does for all at once."""
    return _sums(text, np.cumsum(lengths) - lengths, lengths, 0).view(np.int64)


def keys_of(ids: Sequence[Id]) -> Codes:
    return keys_of_packed(ids, pack_ids(ids))


def keys_of_packed(ids: Sequence[Id], packed: Ids) -> Codes:
    if isinstance(packed, bytes):
        return np.frombuffer(packed, np.int64)
    keys = hashes(np.frombuffer(packed.data, np.uint8), np.frombuffer(packed.lengths, "<i4").astype(np.int64))
    if packed.has_numbers:
        for place, each in enumerate(ids):
            if type(each) is int and -(2**63) <= each < 2**63:
                keys[place] = each
    return keys
