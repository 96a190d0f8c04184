"""Which column of a file holds which field."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from unicodedata import normalize

INSIDE_LIST = "[]."  # in the name of a nested column, as in events[].item


@lru_cache(maxsize=4096)  # each file of a folder has the same names
def plain(name: str) -> str:
    """A name without its case, punctuation, unit or RecBole type."""
    bare = re.sub(r"\(.*?\)|\[.*?\]|:(token|float)(_seq)?\s*$", "", normalize("NFKC", name).lower())
    return re.sub(r"[\W_]+", "", bare) or name.strip()


@dataclasses.dataclass(frozen=True)
class Wanted:
    usual: Mapping[str, Sequence[str]]  # for each field, the names that mean it, best first
    required: Sequence[str]
    given: Mapping[str, str]  # by the user: a name, or a position that counts from 1
    not_inside: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # objects, by field

    def by_name(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each field, the columns whose names fit it best."""
        ends = _ends(header)
        found = {}
        for field, usual in self.usual.items():
            names = [self.given[field]] if field in self.given else usual
            exact = [index for index, name in enumerate(header) if name == self.given.get(field)]
            fits = [
                ((depth, rank, outer), index)
                for rank, name in enumerate(names)
                for depth, outer, index in ends.get(plain(name), ())
                if not depth or field in self.given or self.may_hold(header[index], field)
            ]
            if fits:
                found[field] = exact or sorted({index for fit, index in fits if fit == min(fits)[0]})
        return found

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
        fields = self.usual.keys() - self.match(header).keys()
        return [
            name
            for field in sorted(fields)
            for name in ([self.given[field]] if field in self.given else self.usual[field])
        ]

    def choose_list(self, header: Sequence[str]) -> list[str]:
        """Of nested columns, those outside all lists; and if they do not suffice, those of the list that helps most."""
        lists = dict.fromkeys(name.partition(INSIDE_LIST)[0] + INSIDE_LIST for name in header if INSIDE_LIST in name)
        outside = [name for name in header if INSIDE_LIST not in name]
        choices = [outside + [name for name in header if name.startswith(start)] for start in lists]
        best = min([outside, *choices], key=lambda names: len(self.missing(names)))
        return choices[0] if best is outside and choices and self.missing(best) else best

    def timed_outside_list(self, header: Sequence[str]) -> bool:
        """Whether a row is an event even if its list is empty, since the list holds only the event's items."""
        return any(INSIDE_LIST not in header[place] for place in self.match(header).get("time", ()))


def _ends(header: Sequence[str]) -> dict[str, list[tuple[int, bool, int]]]:
    """A nested column also goes by the end of its name, but a less deeply nested one comes first."""
    ends: dict[str, list[tuple[int, bool, int]]] = {}
    for index, name in enumerate(header):
        outer, _, inner = name.rpartition(INSIDE_LIST)
        parts = inner.split(".")[:10]
        for depth, end in [(0, name), *((depth, ".".join(parts[depth:])) for depth in range(len(parts)))]:
            ends.setdefault(plain(end), []).append((depth, not outer, index))
    return ends
