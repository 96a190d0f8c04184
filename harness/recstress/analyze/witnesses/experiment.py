"""The randomised experiment: do the loaded witnesses show some sign beyond what the calm ones show?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recstress.analyze.witnesses.aftermath import FEWEST, usual_marks
from recstress.analyze.witnesses.chance import Rate, in_clusters, over_all_signs
from recstress.analyze.witnesses.likeness import Marks
from recstress.analyze.witnesses.signs import SHORT, LaterAnswers, unpaired_signs
from recstress.analyze.witnesses.testimony import Testimony
from recstress.plan.witnesses.visits import Group

# The chances of a false alarm add up to 1%, with those of the tests for leaks and for what outlasts the load.
OF_PAIRS, OF_OTHERS = 0.004, 0.002
_OF_ALL_PARTS = 0.5  # of each, shared by the phases and faults
LEAST_UNPAIRED = 0.08  # by which an unpaired sign must be commoner, since a healthy drift moves those a little
_SATURATED = 0.7  # a sign that so many calm lists have tells nothing
_WARY = 4.5  # standard errors; among many signs, a noisy one would often come out highest
_MOST_PARTS, _STILL = 12, 0.02


@dataclass(frozen=True, eq=False)
class Evidence:
    """One sign, in both groups."""

    sign: str
    paired: bool
    witnesses: np.ndarray  # the places in the loaded group of those that can show it
    marks: np.ndarray  # for each of them
    calm: Marks
    beyond_chance: bool = False


class Experiment:
    def __init__(self, testimony: Testimony, parts: np.ndarray, stuck: bool) -> None:
        """`parts` tells for each loaded witness in which phase and under which faults it came."""
        self.testimony, self._parts, self._stuck = testimony, parts, stuck
        self.later = LaterAnswers(testimony)
        self.paired = list(self._paired())
        self.unpaired = list(self._unpaired())

    def _paired(self) -> Iterator[Evidence]:
        calm, loaded = self.later.pairs(self.testimony.calm), self.later.pairs(self.testimony.loaded)
        if min(len(calm.places), len(loaded.places)) < FEWEST:
            return
        if not self.testimony.calm_came_first and (self.testimony.told or calm.signs["differs"].mean() > _STILL):
            return  # a calm group that came after the load does not bound the drift
        for sign, marks in loaded.signs.items():
            if calm.signs[sign].mean() <= _SATURATED:
                yield Evidence(sign, True, loaded.places, marks, calm.signs[sign])

    def _unpaired(self) -> Iterator[Evidence]:
        testimony = self.testimony
        calm, loaded = testimony.calm, testimony.loaded
        usual = unpaired_signs([each.first for each in calm], calm, calm)
        for sign, marks in unpaired_signs([each.first for each in loaded], loaded, calm).items():
            follows_the_views = testimony.told and not testimony.personal  # so its one list may come and go
            if (sign == SHORT or not follows_the_views) and (testimony.calm_came_first or not testimony.told):
                yield Evidence(sign, False, np.arange(len(loaded)), marks, usual[sign])

    def strictest_control(self, evidence: Evidence) -> Marks:
        """For an unpaired sign, the calm answers that show it most: the first or, unless it is stuck, the later."""
        testimony = self.testimony
        controls = [evidence.calm if evidence.sign == SHORT else usual_marks(testimony, evidence.calm)]
        again = [each for each in testimony.calm if each.later]
        if not self._stuck and len(again) >= FEWEST:
            controls.append(unpaired_signs([each.later or () for each in again], again, testimony.calm)[evidence.sign])
        return max(controls, key=np.mean)

    def _drifts(self, evidence: Evidence) -> bool:
        """Whether new visitors show the sign as much at the very end, as they do when stock runs out."""
        after = self.testimony.groups[Group.AFTER]
        if self._stuck or len(after) < FEWEST or (evidence.sign != SHORT and not self.testimony.told):
            return False
        marks = unpaired_signs([each.first for each in after], after, self.testimony.calm)[evidence.sign]
        return bool(marks.mean() >= evidence.marks.mean())

    def _tested_parts(self) -> Iterator[tuple[Marks, float]]:
        """All loaded witnesses, and those of each phase and fault; each with its share of the false alarms."""
        yield np.ones(len(self._parts), bool), 1
        names, sizes = np.unique(self._parts, return_counts=True)
        large = [name for size, name in sorted(zip(-sizes, names, strict=True)) if -size >= FEWEST][:_MOST_PARTS]
        if len(names) > 1:
            for name in large:
                yield self._parts == name, _OF_ALL_PARTS / len(large)

    def _beyond_chance(self) -> Iterator[Evidence]:
        controls = {each: self.strictest_control(each) for each in self.unpaired if not self._drifts(each)}
        for part, allowance in self._tested_parts():
            inside = part[self.paired[0].witnesses] if self.paired else part[:0]
            if inside.any():
                loaded = np.column_stack([each.marks[inside] for each in self.paired])
                chances = over_all_signs(loaded, np.column_stack([each.calm for each in self.paired]))
                for each, chance in zip(self.paired, chances, strict=True):
                    if chance < OF_PAIRS * allowance:
                        yield each
            for each, control in controls.items():
                large = each.marks[part].mean() - control.mean() >= LEAST_UNPAIRED
                if large and in_clusters(each.marks[part], control) < OF_OTHERS * allowance:
                    has_drifted = control.mean() - each.calm.mean() >= LEAST_UNPAIRED
                    yield replace(each, calm=control) if has_drifted else each

    def clearest(self) -> Evidence | None:
        """Of the signs that are beyond chance, the one that surely marks the most harm."""
        found = list(self._beyond_chance())
        if not found:
            return None
        best = max(found, key=lambda each: Rate.among(each.marks, _WARY).beyond(Rate.among(each.calm, _WARY)).low)
        return replace(best, beyond_chance=True)
