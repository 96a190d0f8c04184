"""Statuses, by their names."""

from collections import Counter
from collections.abc import Mapping

from recstress.taxonomy import status_name


def failing(statuses: Mapping[str, int]) -> str:
    """Each status of a failure, the commonest first, as in "3 got HTTP 404 Not Found". Empty if there is none."""
    ranked = Counter(statuses).most_common()
    return ", ".join(f"{count:,} got {status_name(key)}" for key, count in ranked if not key.startswith(("2", "OK")))
