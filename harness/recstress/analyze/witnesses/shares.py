"""From the witnesses to the share of degraded lists among any of the run's requests.

Each request is put into a cell with the witnesses that are most like it: those whose lists look alike, and that came in
the same phase, under the same faults and at about the same time. So witnesses count for more where they are few, and
where every list shows whether it is degraded, the share is as sharp as a count.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.witnesses.chance import Rate, Z
from recstress.analyze.witnesses.experiment import Evidence

_FEWEST, _IN_A_CELL = 5, 25  # witnesses
_SURELY = 2.6  # standard errors


@dataclass(frozen=True)
class Excess:
    """A share beyond what calm shows."""

    value: float
    interval: Interval
    beyond_chance: bool
    at_least: bool = False  # a harmed list can pass for a good one, so the truth may be higher

    def resampled(self, weights: np.ndarray) -> np.ndarray:
        low, high = self.interval or (0, 0)
        return np.random.default_rng(weights[0].astype(int)).normal(self.value, (high - low) / 2 / Z, len(weights))


class Shares:
    def __init__(self, evidence: Evidence, positions: np.ndarray, requests: pd.DataFrame) -> None:
        """`requests` are in order of due time, with the columns `look`, `part` and `excused`.

        The witnesses of the evidence are among them at these `positions`.
        """
        self._evidence, self._positions = evidence, positions
        self.cells = np.zeros(len(requests), np.int32)
        self._members: list[np.ndarray] = []  # by cell, the places of its witnesses in the evidence
        self._looks: list[int] = []
        self._backed: list[bool] = []  # whether its witnesses tell of its own requests
        theirs = requests.iloc[positions]
        for places in map(np.asarray, requests.groupby(["look", "part"]).indices.values()):
            first = requests.iloc[places[0]]
            alike = (theirs["look"] == first["look"]).to_numpy()
            own = alike & (theirs["part"] == first["part"]).to_numpy()
            if own.sum() >= _FEWEST:
                self._add_in_time(places, np.flatnonzero(own), int(first["look"]))
            else:
                nearest = (alike & (theirs["excused"] == first["excused"]).to_numpy(), alike, np.ones_like(alike))
                members = next(each for each in nearest if each.sum() >= _FEWEST or each.all())
                self._add(places, np.flatnonzero(members), int(first["look"]), backed=bool(first["look"] or own.any()))

    def _add(self, places: np.ndarray, members: np.ndarray, look: int, backed: bool) -> None:
        self.cells[places] = len(self._members)
        self._members.append(members)
        self._looks.append(look)
        self._backed.append(backed)

    def _add_in_time(self, places: np.ndarray, members: np.ndarray, look: int) -> None:
        runs = np.array_split(members, max(len(members) // _IN_A_CELL, 1))
        starts = np.searchsorted(places, [self._positions[run[0]] for run in runs[1:]])
        for some, run in zip(np.split(places, starts), runs, strict=True):
            self._add(some, run, look, backed=True)

    def chances(self) -> np.ndarray:
        """For each request, the chance that its list is degraded."""
        usual = float(self._evidence.calm.mean())
        rates = np.array([self._evidence.marks[members].mean() for members in self._members])
        return np.asarray(((rates - usual) / max(1 - usual, 1e-9)).clip(0, 1)[self.cells])

    def among(self, cells: np.ndarray) -> Excess | None:
        """Of the requests in these cells. None if too few witnesses came with them."""
        sizes = np.bincount(cells, minlength=len(self._members))
        if sizes[self._backed].sum() <= len(cells) / 2:
            return None
        found, sure = (
            self._marked(sizes / len(cells), z).beyond(Rate.among(self._evidence.calm, z)) for z in (Z, _SURELY)
        )
        return Excess(found.value, [found.low, found.high], self._evidence.beyond_chance and sure.low > 0)

    def _marked(self, sizes: np.ndarray, z: float) -> Rate:
        """The share that would show the sign. `sizes` are the cells' shares of the requests."""
        value = below = above = 0.0
        for look in set(self._looks):
            weights = np.zeros(len(self._positions))
            for members, size, its_look in zip(self._members, sizes, self._looks, strict=True):
                if its_look == look:
                    weights[members] += size / len(members)
            if total := weights.sum():
                rate = Rate.of(weights @ self._evidence.marks / total, total**2 / (weights @ weights), z)
                value += total * rate.value
                below += (total * (rate.value - rate.low)) ** 2
                above += (total * (rate.high - rate.value)) ** 2
        return Rate(value, value - below**0.5, value + above**0.5)
