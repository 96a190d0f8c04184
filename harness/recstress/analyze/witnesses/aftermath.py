"""What outlasts the load: a target that goes on failing, a breaker that stays open, or a cached fallback."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Marks, Pairs
from recstress.analyze.witnesses.chance import Rate, chance_in_clusters, chance_of_marks, excess
from recstress.analyze.witnesses.experiment import Evidence, Experiment
from recstress.analyze.witnesses.signs import FEW_ITEMS, ONE_LIST, SHARED, allowing_for_trends, unpaired_signs
from recstress.analyze.witnesses.testimony import FEWEST, Testimony, asked_again, first_lists, later_lists
from recstress.plan.witnesses.visits import Group
from recstress.records.calm import CalmAnswer, Stage
from recstress.taxonomy import TURNED_AWAY

_CHANCE = 0.001
_LAST = 30  # answers
_NEARLY_ALL = 0.9
_LEAST_PERSONAL = 0.2  # by which a user's two answers overlap more than those of two users
_AROUND = 15  # witnesses on each side of a change
_BLUR = 4  # witnesses by which chance may move a change
_TRIPS_WITHIN_S = 1.0  # of the start of a fault
_SIGNS_OF_A_FALLBACK = (ONE_LIST, SHARED, FEW_ITEMS)


class Lingering(StrEnum):
    FAILING = "failing"
    STUCK = "stuck"
    CACHED = "cached"
    CHANGED = "changed"


class Aftermath(NamedTuple):
    what: Lingering
    share: Rate


def still_failing(testimony: Testimony, deadline_ms: float, failed_in_the_run: float) -> Aftermath | None:
    """Most of the last answers, or most of all those after the load, fail or come late where the first ones did not."""
    before: list[CalmAnswer] = []
    after: list[CalmAnswer] = []
    for answer in testimony.answers:
        if answer.stage == Stage.LATER or answer.group in (Group.SETTLING, Group.AFTER):
            after.append(answer)
        elif answer.group in (Group.PROBE, Group.CALM):
            before.append(answer)
    usual = _failed_or_late(before, deadline_ms)
    if len(usual) < FEWEST or not testimony.calm_came_first or usual.mean() > max(failed_in_the_run, 0.5):
        # Then the run itself shows what the target can do, and counts as a hundred answers.
        usual = np.arange(100) < 100 * failed_in_the_run
    for answers in (after[-_LAST:], after):
        marks = _failed_or_late(answers, deadline_ms)
        mostly = len(marks) >= FEWEST and marks.mean() >= 0.5
        if mostly and chance_of_marks(marks, usual) < _CHANCE:
            return Aftermath(Lingering.FAILING, excess(marks, usual))
    return None


def _failed_or_late(answers: list[CalmAnswer], deadline_ms: float) -> Marks:
    """A target that turns us away, as for an expired token, tells nothing."""
    heard = [each for each in answers if each.status not in TURNED_AWAY]
    return np.array([each.reason != "ok" or each.latency_ms > deadline_ms for each in heard], bool)


def stuck(testimony: Testimony) -> Aftermath | None:
    """New users get the same few items at the very end, and did not before the load.

    A bandit that settles on its best items does that too. So the answers must have been personal, or be one list now.
    """
    calm = testimony.calm
    after = testimony.groups[Group.AFTER]
    size = min(len(calm), len(after))
    if not testimony.personal or not testimony.calm_came_first or size < FEWEST:
        return None
    now = unpaired_signs(first_lists(after), after, calm[:size])
    then = unpaired_signs(first_lists(calm), calm, calm[:size], control_of=first_lists(after))
    for sign in _SIGNS_OF_A_FALLBACK:
        usual = allowing_for_trends(testimony, then[sign])
        if sign == ONE_LIST and now[sign].mean() >= _NEARLY_ALL:
            chance = chance_of_marks(now[sign], usual)
        elif _was_personal(testimony):
            chance = chance_in_clusters(now[sign], usual)
        else:
            continue
        if chance < _CHANCE:
            return Aftermath(Lingering.STUCK, excess(now[sign], then[sign]))
    return None


def _was_personal(testimony: Testimony) -> bool:
    """Whether a user's two answers in calm were more alike than those of two users."""
    probes = [each for each in testimony.groups[Group.PROBE] if each.again]
    if len(probes) < 2:
        return False
    lists = first_lists(probes)
    with_itself = Pairs(lists, [each.again for each in probes]).overlap().mean()
    with_the_one_before = Pairs(lists, [lists[-1], *lists[:-1]]).overlap().mean()
    return bool(with_itself - with_the_one_before >= _LEAST_PERSONAL)


def cached(testimony: Testimony) -> Aftermath | None:
    """When asked again, more of the loaded witnesses than of the calm ones get a list that others get too."""
    calm = asked_again(testimony.calm)
    loaded = asked_again(testimony.loaded)
    if not testimony.personal or min(len(calm), len(loaded)) < FEWEST:
        return None
    of_loaded = unpaired_signs(later_lists(loaded), loaded, calm)
    of_calm = unpaired_signs(later_lists(calm), calm, calm, control_of=later_lists(loaded))
    for sign in _SIGNS_OF_A_FALLBACK:
        if chance_in_clusters(of_loaded[sign], allowing_for_trends(testimony, of_calm[sign])) < _CHANCE:
            return Aftermath(Lingering.CACHED, excess(of_loaded[sign], of_calm[sign]))
    return None


def changed_for_good(experiment: Experiment, due: np.ndarray, onsets: list[float]) -> Evidence | None:
    """A stuck fallback that is personal, such as a skipped ranker, spoils the later answers too.

    So the signs turn round: those who came before it differ from their later answers, and those who came since do not.
    Drift does that slowly, and this at once, as a fault begins. `due` has the moment of each loaded witness.
    """
    testimony = experiment.testimony
    if not onsets or not testimony.calm_came_first:
        return None
    calm = experiment.later.signs_of(testimony.calm, first_lists(testimony.calm))
    loaded = experiment.later.signs_of(testimony.loaded, first_lists(testimony.loaded))
    if len(calm.places) < FEWEST:
        return None
    at_an_onset = np.zeros(len(loaded.places), bool)
    for onset in onsets:
        first, last = np.searchsorted(due[loaded.places], [onset, onset + _TRIPS_WITHIN_S])
        at_an_onset[max(first - _BLUR, 0) : last + 1] = True

    found = []
    for sign, differed in loaded.signs.items():
        in_calm = calm.signs[sign]
        change = int(np.append(0, np.cumsum(differed - in_calm.mean() / 2)).argmax())
        if not FEWEST <= change <= len(differed) - _AROUND or not at_an_onset[change]:
            continue
        before = min(differed[:change][-_AROUND:].mean(), in_calm.mean())
        since = max(differed[change:][:_AROUND].mean(), differed[change:].mean())
        if before >= 0.5 and since <= 1 - _NEARLY_ALL:
            found.append(Evidence(sign, False, loaded.places, marks=~differed, calm=~in_calm, beyond_chance=True))
    return min(found, key=lambda evidence: evidence.calm.mean(), default=None)
