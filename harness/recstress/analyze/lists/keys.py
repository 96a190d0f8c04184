"""Ids as 64-bit keys, which are compact and the same in every run."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
NO_KEY = np.uint64(0)  # nobody, or no item
_AT_ONCE = 500_000
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it keeps different keys different


def keys_of(ids: pa.Array | pa.ChunkedArray | list[str]) -> Keys:
    if len(ids) > _AT_ONCE:  # each becomes a Python string on the way
        return np.concatenate([keys_of(ids[start : start + _AT_ONCE]) for start in range(0, len(ids), _AT_ONCE)])
    column = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else pa.array(ids, pa.string())
    coded = column.dictionary_encode()
    distinct = pd.util.hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return np.asarray(distinct[coded.indices.to_numpy()], np.uint64)


def user_keys(records: pa.Table | pa.RecordBatch) -> Keys:
    """NO_KEY for an anonymous user."""
    return np.where(records["anonymous"].to_numpy(zero_copy_only=False), NO_KEY, keys_of(records["user"]))


def item_keys(records: pa.Table | pa.RecordBatch) -> Keys:
    """NO_KEY for a message with no item."""
    return np.where(records["no_item"].to_numpy(zero_copy_only=False), NO_KEY, keys_of(records["item"]))


def pair_keys(first: Keys, second: Keys) -> Keys:
    """One key for two, such as a user and an item."""
    return first * _SPREAD + second


def places_in(known: Keys, keys: Keys) -> NDArray[np.intp]:
    """Where each key stands among the known ones, which are distinct; -1 if it is not there."""
    return pd.Index(known).get_indexer(pd.Index(keys))
