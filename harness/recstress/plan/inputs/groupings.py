"""Which of the user's own columns make groups, and which groups: common values, or ranges of numbers.

A run folder gets only the name of each user's group. So it never holds a value that few users share.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.personal_data import looks_private, tells_of_a_person, words_of
from recstress.secret import SENSITIVE, Secrets

RARE = "(other)"  # stands for each value that makes no group
A_VECTOR = "it holds lists, a vector or long texts"
_FEWEST_SHARING = 5  # users or items
_MOST_VALUES = 1000
_MOST_NUMBERS = 30  # different ones, up to which each is a group
_MOST_NUMBERED = 15  # columns such as f0, f1 and so on; more are a vector
_SHARES = (0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99)  # of the users or items, that lie below each edge
_STRAYS = 0.01  # the share of ids that may break a column's rule
_CODES = ("id", "code", "version")  # the last word in the name of a column whose numbers are no amounts


class Grouping(Struct, frozen=True):
    values: list[str]  # the name of each group
    starts: list[str] = []  # if they are numbers, the least of each group, in ascending order
    ranges: bool = False

    def span(self, first: int, last: int) -> str:
        """The name of these neighbouring groups of numbers together."""
        return self.values[first] if first == last else _range(self.starts, first, last)


class OwnColumns(Struct):
    """What became of the columns of the users, or of the catalogue. Each goes by a name such as user.platform."""

    groupings: dict[str, Grouping] = {}
    left_out: dict[str, str] = {}  # each with the reason, as a clause


def _range(starts: list[str], first: int, last: int) -> str:
    if last == len(starts) - 1:
        return f"{starts[first]} or more"
    if first == 0:
        return f"under {starts[last + 1]}"
    return f"{starts[first]} to under {starts[last + 1]}"


def left_out_by_name(names: Sequence[str]) -> dict[str, str]:
    """The columns that are not even read, each with the reason."""
    stems = {name: re.sub(r"\d+", "0", name) for name in names}
    numbered = Counter(stems.values())
    found = {}
    for name in names:
        field, _, column = name.partition(".")
        if SENSITIVE.search(column):
            found[name] = "its name suggests a secret"
        elif field == "user" and tells_of_a_person(column):
            found[name] = "its name suggests personal data"
        elif numbered[stems[name]] > _MOST_NUMBERED and not column.isdecimal():
            found[name] = A_VECTOR
    return found


def grouping_of(name: str, tally: pd.DataFrame, secrets: Secrets) -> Grouping | str:
    """Or why the column makes no groups.

    `tally` has a row for each `value`, the commonest first: the `number` that it spells, whether it is a word for
    `nothing`, how many `ids` have it, and how many of those have another value in another row (`varying`).
    """
    if tally.empty:
        return "it is empty"
    if tally["varying"].sum() > _STRAYS * tally["ids"].sum():
        return "it differs between the rows of one id"
    numbers = tally[tally["number"].notna()]
    mostly_numbers = numbers["ids"].sum() > (1 - _STRAYS) * tally["ids"][~tally["nothing"]].sum()
    if words_of(name)[-1] in _CODES or not mostly_numbers:
        found = Grouping(sorted(_common(tally, secrets)))
    elif len(numbers) <= _MOST_NUMBERS and (common := _common(numbers, secrets)):
        values = numbers[numbers["value"].isin(common)].sort_values("number")["value"].tolist()
        found = Grouping(values, starts=values)
    else:
        found = _ranges(np.sort(numbers["number"].to_numpy(float).repeat(numbers["ids"])))
    return found if found.values else f"most of its values are private, or shared by fewer than {_FEWEST_SHARING} ids"


def _common(tally: pd.DataFrame, secrets: Secrets) -> list[str]:
    """The values that many share, and that may be shown. There are none unless half of the ids have one."""
    shared = tally["value"][tally["ids"] >= _FEWEST_SHARING].head(_MOST_VALUES)
    shown = [value for value in shared if not looks_private(value) and secrets.mask(value) == value]
    covered = tally["ids"][tally["value"].isin(shown)].sum()
    return shown if covered >= tally["ids"].sum() / 2 else []


def _ranges(numbers: np.ndarray) -> Grouping:
    """About a tenth of these ascending numbers in each, with finer ones at both ends, and round edges."""
    quantiles = np.quantile(numbers, _SHARES, method="inverted_cdf")
    if quantiles[0] == numbers[0]:  # then the least value, which is often 0, gets a range of its own
        quantiles = np.append(quantiles, numbers[numbers > numbers[0]][:1])
    points = np.unique([numbers[0], *quantiles, numbers[-1]])
    gaps = np.diff(points)
    to_a_neighbour = np.minimum(gaps, np.append(gaps[1:], np.inf))
    starts = ["-inf"]
    below = 0
    for point, gap in zip(points[1:].tolist(), to_a_neighbour.tolist(), strict=True):
        edge = round(point, -int(np.floor(np.log10(gap))))
        count = int(np.searchsorted(numbers, edge))
        if min(count - below, len(numbers) - count) >= _FEWEST_SHARING:
            starts.append(np.format_float_positional(edge + 0, trim="-"))  # the sum turns -0 into 0
            below = count
    if len(starts) == 1:
        return Grouping([])
    return Grouping([_range(starts, place, place) for place in range(len(starts))], starts, ranges=True)
