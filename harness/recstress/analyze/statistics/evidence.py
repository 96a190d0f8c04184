"""How surely a group has more of something than chance would give it."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

ENOUGH = -math.log(0.001)


def evidence_of_excess(marked: ArrayLike, size: ArrayLike, expected: ArrayLike) -> np.ndarray:
    """The exponent of Chernoff's bound on the chance of so many marks. A mark may be any share from 0 to 1."""
    size = np.asarray(size, float)
    marked = np.clip(marked, 0, size)
    expected = np.clip(expected, 0, size)
    return np.where(marked > expected, rel_entr(marked, expected) + rel_entr(size - marked, size - expected), 0)
