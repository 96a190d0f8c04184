"""Statuses, by their names."""

from collections.abc import Mapping

from recstress.taxonomy import failures_among, status_name


def failing(statuses: Mapping[str, int]) -> str:
    """Each status of a failure, the commonest first, as in "3 got HTTP 404 Not Found". Empty if there is none."""
    return ", ".join(f"{count:,} got {status_name(key)}" for key, count in failures_among(statuses).items())
