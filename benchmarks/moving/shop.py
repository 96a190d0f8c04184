"""A made-up shop: its items, its customers' tastes, and a plain log of their views."""

import zlib
from functools import cache
from pathlib import Path

import numpy as np

ITEMS, CATEGORIES, LIMIT = 1500, 12, 8
_DIMENSIONS = 16
_dice = np.random.default_rng(7)
_CENTRES = _dice.standard_normal((CATEGORIES, _DIMENSIONS))
CATEGORY = _dice.integers(CATEGORIES, size=ITEMS)
_RAW = _CENTRES[CATEGORY] + _dice.standard_normal((ITEMS, _DIMENSIONS))
VECTORS = _RAW / np.linalg.norm(_RAW, axis=1, keepdims=True)
POPULARITY = -np.log1p(np.arange(ITEMS)) / np.log(ITEMS)  # item 0 is the most popular
MARGIN = _dice.random(ITEMS)  # what the ranker knows and the retrieval does not


def number_of(text: str) -> int:
    return zlib.crc32(text.encode())


@cache
def taste(user: str) -> np.ndarray:
    dice = np.random.default_rng(number_of(user))
    vector = _CENTRES[number_of(user) % CATEGORIES] + dice.standard_normal(_DIMENSIONS)
    return np.asarray(vector / np.linalg.norm(vector))


def write_log(path: Path, seed: int, users: int = 3000) -> None:
    """One session of one to nine views for each user. Each view is near the last, and near the user's taste."""
    dice, rows = np.random.default_rng(seed), []
    for number in range(users):
        user, second = f"c{seed}-{number}", dice.uniform(0, 20_000)
        mood, seen = taste(user), list[int]()
        for _ in range(dice.integers(1, 10)):
            liking = 12 * VECTORS @ mood + 4 * POPULARITY + dice.gumbel(size=ITEMS)
            liking[seen] = -np.inf
            seen.append(item := int(liking.argmax()))
            rows.append((1_767_225_600 + round(second, 3), user, item))
            mood, second = (mood + VECTORS[item]) / 2, second + dice.uniform(10, 60)
    path.write_text(
        "time,user,item\n" + "".join(f"{time:.3f},{user},sku-{item}\n" for time, user, item in sorted(rows))
    )
