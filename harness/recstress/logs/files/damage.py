"""The account of what a file held, and of what could not be used."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recstress.errors import Refusal

SLIVER = 0.01  # a run may lose this share of a file's rows and still pass
_LISTED = 20  # damaged lines that a note names
_HOPELESS = 1000  # damaged lines, with no sound one among them

Damaged = Callable[[Path, int, object], None]  # takes the file, the line and the problem


def ignore_damage(path: Path, line: int, problem: object) -> None:
    """For a look at a file whose damaged rows are counted when it is read in full."""


class DamagedLine(NamedTuple):
    path: Path
    line: int
    problem: str


@dataclass
class Damage:
    read: int = 0  # rows that became events
    count: int = 0  # damaged rows
    first: list[DamagedLine] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # sound rows that are no events, by the reason
    doubts: dict[str, str] = field(default_factory=dict)  # one note for each kind of doubt

    @property
    def _total(self) -> int:
        return self.count + self.read + self.left_out.total()

    def add(self, path: Path, line: int, problem: object) -> None:
        self.count += 1
        if len(self.first) < _LISTED or (path, line) < (self.first[-1].path, self.first[-1].line):
            self.first = sorted([*self.first, DamagedLine(path, line, str(problem)[:200])])[:_LISTED]

    def add_rows(self, path: Path, lines: NDArray[np.int64], problems: dict[int, str]) -> None:
        """`problems` are by the place in `lines`."""
        listed = sorted(problems)[:_LISTED]
        for row in listed:
            self.add(path, int(lines[row]), problems[row])
        self.count += len(problems) - len(listed)

    def refuse_if_hopeless(self, path: Path) -> None:
        """Spares the user the wait for the end of a file of which nothing can be read."""
        if self.count >= _HOPELESS and not self.read and not self.left_out:
            self.refuse_if_mostly(path)

    def refuse_if_mostly(self, path: Path) -> None:
        if self.count > self.read + self.left_out.total():
            raise Refusal(
                f"{path}: {self.count} of {self._total} lines cannot be read; the first is {self._places()[0]}"
            )
        if not self.read:
            raise Refusal(". ".join([f"{path} has no data", *self._reasons()]))

    def notes(self) -> list[str]:
        notes = []
        if self.count:
            places = self._places()
            if self.count > len(places):
                places.append(f"and {self.count - len(places)} more")
            notes.append(f"Damaged lines left out: {self.count}. " + "; ".join(places))
        return [*notes, *self._reasons(), *self.doubts.values()]

    def problems(self, path: Path) -> list[str]:
        """What keeps a run on this file from passing."""
        total = self._total
        if self.count <= SLIVER * total:
            return []
        return [
            f"{self.count:,} of the {total:,} rows of {path.name} could not be read, so the load is not the one in the "
            f"file. Fix or remove them; the first is {self._places()[0]}."
        ]

    def _places(self) -> list[str]:
        return [f"{path.name}, line {line}: {problem}" for path, line, problem in self.first]

    def _reasons(self) -> list[str]:
        return [f"Rows left out {reason}: {count:,}." for reason, count in self.left_out.items()]
