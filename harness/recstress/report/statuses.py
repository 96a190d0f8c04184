"""HTTP statuses, by their names."""

from collections.abc import Mapping
from http.client import responses


def named(status: int | str) -> str:
    return f"HTTP {status} {responses.get(int(status), '')}".strip()


def failing(statuses: Mapping[str, int]) -> str:
    """Each status but 2xx, the commonest first, as in "3 got HTTP 404 Not Found". Empty if there is none."""
    ranked = sorted(statuses.items(), key=lambda entry: -entry[1])
    return ", ".join(f"{count:,} got {named(status)}" for status, count in ranked if not status.startswith("2"))
