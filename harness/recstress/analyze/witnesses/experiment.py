"""The randomised experiment: do the loaded witnesses show some sign beyond what the calm ones show?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Marks
from recstress.analyze.witnesses.chance import chance_in_clusters, chances_over_all_signs, excess
from recstress.analyze.witnesses.later_answers import LaterAnswers
from recstress.analyze.witnesses.signs import DIFFERS, IN_CLUSTERS, SHORT, allowing_for_trends, unpaired_signs
from recstress.analyze.witnesses.testimony import FEWEST, Testimony, asked_again, first_lists, later_lists
from recstress.analyze.witnesses.trends import but_for_trends
from recstress.plan.witnesses.visits import Group

# The chances of a false alarm add up to 1%, with those of the tests for leaks and for what outlasts the load.
PAIRED_ALARMS = 0.004
UNPAIRED_ALARMS = 0.002
_ALARMS_OF_CONDITIONS = 0.5  # times each of those, shared by the tests of single conditions
_MOST_CONDITIONS = 12  # that are tested by themselves

LEAST_UNPAIRED = 0.08  # by which an unpaired sign must be commoner, since a healthy drift moves those a little
_SATURATED = 0.7  # a sign that so many calm lists have tells nothing
_WARY = 4.5  # standard errors; among many signs, a noisy one would often come out highest
_STILL = 0.02  # of the calm lists differ from their later answers at most, if the target stands still


@dataclass(frozen=True, eq=False)
class Evidence:
    """One sign, in both groups."""

    sign: str
    paired: bool
    witnesses: np.ndarray  # the places in the loaded group of those that can show it
    marks: np.ndarray  # for each of them
    calm: Marks
    beyond_chance: bool = False


class _Test(NamedTuple):
    chosen: Marks  # of the loaded witnesses
    allowance: float  # its share of the false alarms


class Experiment:
    def __init__(self, testimony: Testimony, conditions: np.ndarray, stuck: bool) -> None:
        """`conditions` has a number for each loaded witness, the same for those of one phase under the same faults.

        `stuck` says that the target's lists were still degraded after the load.
        """
        self.testimony = testimony
        self._conditions = conditions
        self._stuck = stuck
        self.later = LaterAnswers(testimony)
        self.paired = list(self._paired_evidence())
        self.unpaired = list(self._unpaired_evidence())

    def clearest(self) -> Evidence | None:
        """Of the signs that are beyond chance, the one that surely marks the most harm."""
        controls = {each: self.strictest_control(each) for each in self.unpaired if not self._drifts(each)}
        found: list[Evidence] = []
        for test in self._tests():
            found += self._paired_beyond_chance(test)
            found += self._unpaired_beyond_chance(test, controls)
        if not found:
            return None
        best = max(found, key=lambda each: excess(each.marks, each.calm, _WARY).low)
        return replace(best, beyond_chance=True)

    def unpaired_evidence_of(self, sign: str) -> Evidence | None:
        """None if that sign tells nothing of this target."""
        return next((each for each in self.unpaired if each.sign == sign), None)

    def strictest_control(self, evidence: Evidence) -> Marks:
        """For an unpaired sign, the calm answers that show it most: the first or, unless it is stuck, the later."""
        testimony = self.testimony
        first = evidence.calm if evidence.sign == SHORT else allowing_for_trends(testimony, evidence.calm)
        again = asked_again(testimony.calm)
        if self._stuck or len(again) < FEWEST:
            return first
        later = unpaired_signs(later_lists(again), again, testimony.calm)[evidence.sign]
        return max(first, later, key=np.mean)

    def _paired_evidence(self) -> Iterator[Evidence]:
        testimony = self.testimony
        under_load = first_lists(testimony.loaded)
        calm = self.later.signs_of(testimony.calm, first_lists(testimony.calm), control_of=under_load)
        loaded = self.later.signs_of(testimony.loaded, under_load)
        if min(len(calm.places), len(loaded.places)) < FEWEST:
            return
        may_drift = testimony.told or calm.signs[DIFFERS].mean() > _STILL
        if may_drift and not testimony.calm_came_first:
            return  # a calm group that came after the load does not bound the drift
        for sign, marks in loaded.signs.items():
            if calm.signs[sign].mean() <= _SATURATED:
                yield Evidence(sign, paired=True, witnesses=loaded.places, marks=marks, calm=calm.signs[sign])

    def _unpaired_evidence(self) -> Iterator[Evidence]:
        testimony = self.testimony
        if testimony.told and not testimony.calm_came_first:
            return
        under_load = first_lists(testimony.loaded)
        calm = unpaired_signs(first_lists(testimony.calm), testimony.calm, testimony.calm, control_of=under_load)
        loaded = unpaired_signs(under_load, testimony.loaded, testimony.calm)
        loaded = but_for_trends(loaded, testimony.loaded, under_load)
        follows_the_views = testimony.told and not testimony.personal  # so its one list may come and go
        for sign, marks in loaded.items():
            if sign == SHORT or not follows_the_views:
                yield Evidence(sign, paired=False, witnesses=np.arange(len(marks)), marks=marks, calm=calm[sign])

    def _drifts(self, evidence: Evidence) -> bool:
        """Whether new users show the sign as much at the very end, as they do when items sell out."""
        after = self.testimony.groups[Group.AFTER]
        can_drift = evidence.sign == SHORT or self.testimony.told
        if self._stuck or len(after) < FEWEST or not can_drift:
            return False
        marks = unpaired_signs(first_lists(after), after, self.testimony.calm)[evidence.sign]
        return bool(marks.mean() >= evidence.marks.mean())

    def _tests(self) -> Iterator[_Test]:
        """All loaded witnesses together, and then those of each of the commonest conditions."""
        yield _Test(np.ones(len(self._conditions), bool), allowance=1)
        conditions, sizes = np.unique(self._conditions, return_counts=True)
        if len(conditions) <= 1:
            return
        largest_first = np.argsort(-sizes, kind="stable")[:_MOST_CONDITIONS]
        tested = conditions[largest_first][sizes[largest_first] >= FEWEST]
        for condition in tested:
            yield _Test(self._conditions == condition, _ALARMS_OF_CONDITIONS / len(tested))

    def _paired_beyond_chance(self, test: _Test) -> Iterator[Evidence]:
        if not self.paired:
            return
        chosen = test.chosen[self.paired[0].witnesses]  # all paired signs have the same witnesses
        if not chosen.any():
            return
        loaded = np.column_stack([each.marks[chosen] for each in self.paired])
        calm = np.column_stack([each.calm for each in self.paired])
        for evidence, chance in zip(self.paired, chances_over_all_signs(loaded, calm), strict=True):
            in_clusters = (
                chance_in_clusters(evidence.marks[chosen], evidence.calm) if evidence.sign in IN_CLUSTERS else 0
            )
            if max(chance, in_clusters) < PAIRED_ALARMS * test.allowance:
                yield evidence

    @staticmethod
    def _unpaired_beyond_chance(test: _Test, controls: dict[Evidence, Marks]) -> Iterator[Evidence]:
        for evidence, control in controls.items():
            marks = evidence.marks[test.chosen]
            is_large = marks.mean() - control.mean() >= LEAST_UNPAIRED
            if is_large and chance_in_clusters(marks, control) < UNPAIRED_ALARMS * test.allowance:
                has_drifted = control.mean() - evidence.calm.mean() >= LEAST_UNPAIRED
                yield replace(evidence, calm=control) if has_drifted else evidence
