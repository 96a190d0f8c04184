"""Ids that leave the same remainder, as those on one shard of a service do."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

COUNTS = range(2, 65)  # of shards, that are tried
SEARCHED = COUNTS[-1] ** 2 / 2  # about so many groups


def numbered(ids: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The places of the ids that end with a number, and those numbers."""
    digits = pd.Series(np.asarray(ids)).astype(str).str.extract(r"([0-9]{1,18})$", expand=False)
    return np.flatnonzero(digits.notna()), digits.dropna().astype(np.int64).to_numpy()


def name(count: int, remainder: int) -> str:
    return f"id mod {count} = {remainder}"
