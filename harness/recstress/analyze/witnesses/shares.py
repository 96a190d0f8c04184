"""From the witnesses to the share of degraded lists among any of the run's requests.

Each request is put into a stratum with the witnesses that are most like it: those whose lists look alike, and that came
in the same phase, under the same faults and at about the same time. So witnesses count for more where they are few, and
where every list shows whether it is degraded, the share is as sharp as a count.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze.lists.reference import Marks
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.witnesses.chance import Rate, Z
from recstress.analyze.witnesses.experiment import Evidence

_FEWEST_IN_A_STRATUM = 5  # witnesses
_USUAL_IN_A_STRATUM = 25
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
        error = (high - low) / 2 / Z
        return np.random.default_rng(weights[0].astype(int)).normal(self.value, error, len(weights))


class Likenesses(NamedTuple):
    """What makes requests alike. Each array has an entry for each request with a list, in order of due time."""

    has_the_look: Marks  # of the degraded lists
    condition: np.ndarray  # the same number for those of one phase under the same faults
    excused: Marks  # it came while a service was in trouble


class _Stratum(NamedTuple):
    witnesses: np.ndarray  # their places in the evidence
    has_the_look: bool
    backed: bool  # its witnesses tell of its own requests, and are not only borrowed from others


class Shares:
    def __init__(self, evidence: Evidence, positions: np.ndarray, requests: Likenesses) -> None:
        """The witnesses of the evidence are among the `requests` at these `positions`."""
        self._evidence = evidence
        self._positions = positions
        self._strata: list[_Stratum] = []
        self.stratum_of = np.zeros(len(requests.condition), np.int32)  # by request
        groups = pd.DataFrame(requests._asdict()).groupby(["has_the_look", "condition"])
        for members in groups.indices.values():
            self._add_group(np.asarray(members), requests)

    def _add_group(self, members: np.ndarray, requests: Likenesses) -> None:
        """`members` are the positions of all requests with one look and one condition."""

        def witnesses_with_the_same(values: np.ndarray) -> Marks:
            return np.asarray(values[self._positions] == values[members[0]])

        has_the_look = bool(requests.has_the_look[members[0]])
        look_alike = witnesses_with_the_same(requests.has_the_look)
        own = look_alike & witnesses_with_the_same(requests.condition)
        if own.sum() >= _FEWEST_IN_A_STRATUM:
            self._add_in_time(members, np.flatnonzero(own), has_the_look)
            return
        # With too few witnesses of its own, the group borrows those most like them.
        borrowed = look_alike & witnesses_with_the_same(requests.excused)
        if borrowed.sum() < _FEWEST_IN_A_STRATUM:
            borrowed = look_alike
        if borrowed.sum() < _FEWEST_IN_A_STRATUM:
            borrowed = np.ones_like(look_alike)
        self._add(members, _Stratum(np.flatnonzero(borrowed), has_the_look, backed=has_the_look or bool(own.any())))

    def _add_in_time(self, members: np.ndarray, witnesses: np.ndarray, has_the_look: bool) -> None:
        """Cuts a group into strata that follow one another, each from its first witness on."""
        batches = np.array_split(witnesses, max(len(witnesses) // _USUAL_IN_A_STRATUM, 1))
        starts = np.searchsorted(members, [self._positions[batch[0]] for batch in batches[1:]])
        for its_members, batch in zip(np.split(members, starts), batches, strict=True):
            self._add(its_members, _Stratum(batch, has_the_look, backed=True))

    def _add(self, members: np.ndarray, stratum: _Stratum) -> None:
        self.stratum_of[members] = len(self._strata)
        self._strata.append(stratum)

    def chances(self) -> np.ndarray:
        """For each request, the chance that its list is degraded."""
        usual = float(self._evidence.calm.mean())
        marked = np.array([self._evidence.marks[stratum.witnesses].mean() for stratum in self._strata])
        harmed = ((marked - usual) / max(1 - usual, 1e-9)).clip(0, 1)
        return np.asarray(harmed[self.stratum_of])

    def among(self, strata: np.ndarray) -> Excess | None:
        """Of some requests, given as the stratum of each. None if too few witnesses came with them."""
        sizes = np.bincount(strata, minlength=len(self._strata))
        backed = sizes[[stratum.backed for stratum in self._strata]].sum()
        if backed <= len(strata) / 2:
            return None
        shares = sizes / len(strata)
        found = self._harmed(shares, Z)
        beyond_chance = self._evidence.beyond_chance and self._harmed(shares, _SURELY).low > 0
        return Excess(found.value, [found.low, found.high], beyond_chance)

    def _harmed(self, shares: np.ndarray, z: float) -> Rate:
        """`shares` says how the requests are spread over the strata."""
        marked = 0.0
        squares_below = 0.0
        squares_above = 0.0
        # The look is known of every request, so chance is only in the rates with it and without it.
        for has_the_look in (False, True):
            weights = np.zeros(len(self._positions))  # by witness
            for stratum, share in zip(self._strata, shares, strict=True):
                if stratum.has_the_look == has_the_look:
                    weights[stratum.witnesses] += share / len(stratum.witnesses)
            total = weights.sum()
            if not total:
                continue
            effective_count = total**2 / (weights @ weights)
            rate = Rate.of(weights @ self._evidence.marks / total, effective_count, z)
            marked += total * rate.value
            squares_below += (total * (rate.value - rate.low)) ** 2
            squares_above += (total * (rate.high - rate.value)) ** 2
        overall = Rate(marked, marked - squares_below**0.5, marked + squares_above**0.5)
        return overall.beyond(Rate.among(self._evidence.calm, z))
