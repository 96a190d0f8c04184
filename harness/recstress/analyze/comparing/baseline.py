"""A baseline, and each comparison of a candidate with it."""

import dataclasses
from functools import cached_property

from msgspec.structs import asdict

from recstress.analyze.comparing.changes import OF_LISTS
from recstress.analyze.comparing.examples import examples
from recstress.analyze.comparing.movement import movement
from recstress.analyze.comparing.overlap import Floor, floor_of_repeats
from recstress.analyze.comparing.paired_lists import PairedLists
from recstress.analyze.comparing.pairing import Pairing, Side
from recstress.analyze.comparing.regression import GatedComparison, Gating
from recstress.analyze.measures.measure import Margins
from recstress.verdict import Verdict


class Baseline:
    """Read once, for any number of targets. Its twin shows how much two instances of one build differ anyway."""

    def __init__(self, side: Side, twin: Side | None) -> None:
        self._side = side
        self._twin = twin
        self._records = side.read()
        self._noise: dict[Margins, GatedComparison] = {}  # the twin as a candidate

    def compare(self, side: Side, margins: Margins | None) -> GatedComparison:
        """Without margins, nothing is gated."""
        if not margins or not self._twin or side.label == self._twin.label:
            return self._compare(side, margins, noise=None)
        for_the_twin = dataclasses.replace(margins, least_overlap=None)
        if for_the_twin not in self._noise:
            self._noise[for_the_twin] = self._compare(self._twin, for_the_twin, noise=None)
        return self._compare(side, margins, self._noise[for_the_twin])

    @cached_property
    def _floor_of_repeats(self) -> Floor | None:
        return floor_of_repeats(self._records)

    def _floor(self, noise: GatedComparison | None) -> Floor | None:
        """A twin whose lists are of another kind is no measure of the baseline's own noise."""
        if noise and noise.movement and not any(gate.name in OF_LISTS for gate in noise.with_verdict(Verdict.FAIL)):
            return Floor(noise.movement.by_rank, "twin")
        return self._floor_of_repeats

    def _compare(self, side: Side, margins: Margins | None, noise: GatedComparison | None) -> GatedComparison:
        records = side.read()
        pairing = Pairing(self._side, side)
        comparison = pairing.comparison()
        have_lists = self._records.has_lists and records.has_lists
        paired = PairedLists.of(self._records, records) if have_lists else None
        moved = movement(paired, self._floor(noise)) if paired else None
        gating = Gating(pairing, comparison.measures, margins or Margins(), noise)
        if margins:
            if have_lists:
                gating.check_lists(paired)
                gating.check_overlap(moved)
                gating.check_group_hits(moved)
            gating.check_latency(self._records, records)
            gating.check_measures(records)
            gating.check_same_traffic()
            gating.check_judged_alike()
            gating.check_own_gates([self._side, self._twin] if self._twin and noise else [self._side])
        found = GatedComparison(
            **asdict(comparison),
            gates=gating.gates,
            not_judged=gating.not_judged,
            movement=moved,
            changes=gating.changes,
            examples=examples(paired.sample, gating.telling_requests()) if paired else [],
            mirrored=pairing.mirrored,
            least_overlap=margins.least_overlap if margins and have_lists else None,
            twin=noise.target if noise else None,
            twin_differences=gating.twin_differences,
            twin_failed=[gate.name for gate in noise.with_verdict(Verdict.FAIL)] if noise else [],
        )
        return side.folder.publishable(found)
