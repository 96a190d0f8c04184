"""The account of what a file held, and of what could not be used."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from recstress.errors import Refusal

SLIVER = 0.01  # a run may lose this share of a file's rows and still pass
_LISTED = 20
_HOPELESS = 1000

Damaged = Callable[[Path, int, object], None]  # takes the file, the line and the problem


@dataclass
class Damage:
    read: int = 0
    count: int = 0
    first: list[tuple[Path, int, str]] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # sound rows that are no events, by the reason
    doubts: dict[str, str] = field(default_factory=dict)  # one note for each kind of doubt

    def add(self, path: Path, line: int, problem: object) -> None:
        self.count += 1
        if len(self.first) < _LISTED or (path, line) < self.first[-1][:2]:
            self.first = sorted([*self.first, (path, line, str(problem)[:200])])[:_LISTED]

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
            total = self.count + self.read + self.left_out.total()
            raise Refusal(f"{path}: {self.count} of {total} lines cannot be read; the first is {self._places()[0]}")
        if not self.read:
            raise Refusal(". ".join([f"{path} has no data", *self._reasons()]))

    def notes(self) -> list[str]:
        more = [f"and {self.count - len(self.first)} more"] if self.count > len(self.first) else []
        damaged = [f"Damaged lines left out: {self.count}. " + "; ".join(self._places() + more)] if self.count else []
        return [*damaged, *self._reasons(), *self.doubts.values()]

    def problems(self, path: Path) -> list[str]:
        """What keeps a run on this file from passing."""
        total = self.count + self.read + self.left_out.total()
        if self.count <= SLIVER * total:
            return []
        return [
            f"{self.count:,} of the {total:,} rows of {path.name} could not be read, so the load is not the one in the "
            f"file. Mend or remove them; the first is {self._places()[0]}."
        ]

    def _places(self) -> list[str]:
        return [f"{path.name}, line {line}: {problem}" for path, line, problem in self.first]

    def _reasons(self) -> list[str]:
        return [f"Rows left out {reason}: {count:,}." for reason, count in self.left_out.items()]
