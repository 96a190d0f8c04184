"""Which column of a file holds which field."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

INSIDE_LIST = "[]."  # in the name of a nested column, as in events[].item


@lru_cache(maxsize=4096)  # each file of a folder has the same names
def plain(name: str) -> str:
    """A name without its case, punctuation, unit or RecBole type."""
    bare = re.sub(r"\(.*?\)|\[.*?\]|:(token|float)(_seq)?\s*$", "", normalize("NFKC", name).lower())
    letters = re.sub(r"[\W_]+", "", bare)
    return letters if letters else name.strip()


def outside_list(name: str) -> str:
    """The name of the list that a column is in, or else its own."""
    return name.partition(INSIDE_LIST)[0]


class _End(NamedTuple):
    """A column that goes by the end of its name."""

    column: int
    depth: int  # how many keys are left off
    outside_lists: bool


class _Fit(NamedTuple):
    """How well a column's name fits a field. The least is the best."""

    depth: int
    rank: int  # among the field's names
    outside_lists: bool


@dataclasses.dataclass(frozen=True)
class Wanted:
    usual: Mapping[str, Sequence[str]]  # for each field, the names that mean it, best first
    required: Sequence[str]
    given: Mapping[str, str]  # by the user: a name, or a position that counts from 1
    not_inside: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # objects, by field
    whole: Sequence[str] = ()  # the fields that may be a whole object, as a request's body may

    def by_name(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each field, the columns whose names fit it best."""
        ends = _ends(header)
        found = {}
        for field in self.usual:
            columns_by_fit: dict[_Fit, set[int]] = {}
            for rank, name in enumerate(self._names(field)):
                for end in ends.get(plain(name), ()):
                    if end.depth == 0 or field in self.given or self.may_hold(header[end.column], field):
                        columns_by_fit.setdefault(_Fit(end.depth, rank, end.outside_lists), set()).add(end.column)
            if columns_by_fit:
                exact = [column for column, name in enumerate(header) if name == self.given.get(field)]
                found[field] = exact if exact else sorted(columns_by_fit[min(columns_by_fit)])
        return found

    def _names(self, field: str) -> Sequence[str]:
        return [self.given[field]] if field in self.given else self.usual[field]

    def may_hold(self, name: str, field: str) -> bool:
        return set(map(plain, name.split(".")[:-1])).isdisjoint(map(plain, self.not_inside.get(field, ())))

    def match(self, header: Sequence[str]) -> dict[str, list[int]]:
        found = self.by_name(header)
        for field, name in self.given.items():
            if field not in found and name.isdecimal() and 1 <= int(name[:9]) <= len(header):
                found[field] = [int(name) - 1]
        taken = [found[field] for field in self.given if field in found]
        return {field: places for field, places in found.items() if field in self.given or places not in taken}

    def missing(self, header: Sequence[str]) -> list[str]:
        found = self.match(header)
        if "session" in found and "user" not in self.given:
            found["user"] = found["session"]
        return [field for field in self.usual if field not in found and field in {*self.required, *self.given}]

    def unmatched(self, header: Sequence[str]) -> list[str]:
        """The names that would give a field which has no column yet."""
        names: list[str] = []
        for field in sorted(self.usual.keys() - self.match(header).keys()):
            names += self._names(field)
        return names

    def choose_list(self, header: Sequence[str]) -> list[str]:
        """Of nested columns, those outside all lists; and if they do not suffice, those of the list that helps most."""
        lists = dict.fromkeys(outside_list(name) + INSIDE_LIST for name in header if INSIDE_LIST in name)
        outside = [name for name in header if INSIDE_LIST not in name]
        choices = []
        for start in lists:
            choices.append(outside + [name for name in header if name.startswith(start)])
        return min([outside, *choices], key=lambda names: len(self.missing(names)))

    def timed_outside_list(self, header: Sequence[str]) -> bool:
        """Whether a row is an event even if its list is empty, since the list holds only the event's items."""
        return any("[]" not in header[place] for place in self.match(header).get("time", ()))


def _ends(header: Sequence[str]) -> dict[str, list[_End]]:
    """A nested column also goes by the end of its name, but a less deeply nested one comes first."""
    ends: dict[str, list[_End]] = {}
    for column, name in enumerate(header):
        list_name, _, inner = name.rpartition(INSIDE_LIST)
        ends.setdefault(plain(name), []).append(_End(column, 0, not list_name))
        keys = inner.split(".")[:10]
        for depth in range(len(keys)):
            ends.setdefault(plain(".".join(keys[depth:])), []).append(_End(column, depth, not list_name))
    return ends
