"""What outlasts the load: a target that goes on failing, a breaker that stays open, or a cached fallback."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from recstress.analyze.witnesses.chance import Rate, in_clusters, one_sided
from recstress.analyze.witnesses.likeness import Marks, overlap
from recstress.analyze.witnesses.signs import FEW_ITEMS, ONE_LIST, SHARED, like_a_neighbour, unpaired_signs
from recstress.analyze.witnesses.testimony import Testimony
from recstress.plan.witnesses.visits import Group
from recstress.records.calm import CalmAnswer, Stage
from recstress.taxonomy import TURNED_AWAY

FEWEST = 10
_CHANCE = 0.001
_LAST = 30  # answers
_NEARLY_ALL, _LEAST_PERSONAL = 0.9, 0.2


class Lingering(StrEnum):
    FAILING = "failing"
    STUCK = "stuck"
    CACHED = "cached"


class Aftermath(NamedTuple):
    what: Lingering
    share: Rate


def _bad(answers: list[CalmAnswer], deadline_ms: float) -> Marks:
    """A target that turns us away, as for an expired token, tells nothing."""
    heard = [each for each in answers if each.status not in TURNED_AWAY]
    return np.array([each.reason != "ok" or each.latency_ms > deadline_ms for each in heard], bool)


def still_failing(testimony: Testimony, deadline_ms: float, failed_in_the_run: float) -> Aftermath | None:
    """Most of the last answers, or most of all those after the load, fail or come late where the first ones did not."""
    before = [
        each for each in testimony.answers if each.group in (Group.PROBE, Group.CALM) and each.stage != Stage.LATER
    ]
    after = [
        each for each in testimony.answers if each.group in (Group.SETTLING, Group.AFTER) or each.stage == Stage.LATER
    ]
    usual = _bad(before, deadline_ms)
    if len(usual) < FEWEST or not testimony.calm_came_first or usual.mean() > max(failed_in_the_run, 0.5):
        usual = np.arange(100) < 100 * failed_in_the_run  # then the run itself shows what it can do
    for marks in (_bad(after[-_LAST:], deadline_ms), _bad(after, deadline_ms)):
        mostly = len(marks) >= FEWEST and marks.mean() >= 0.5
        if mostly and one_sided(marks.sum(), len(marks), usual.sum(), len(usual)) < _CHANCE:
            return Aftermath(Lingering.FAILING, Rate.among(marks).beyond(Rate.among(usual)))
    return None


def _repeats_itself(testimony: Testimony) -> bool:
    """Whether a user's two answers in calm were more alike than those of two users."""
    probes = [each for each in testimony.groups[Group.PROBE] if each.again]
    if len(probes) < 2:
        return False
    own = np.mean([overlap(each.first, each.again or ()) for each in probes])
    others = np.mean([overlap(each.first, probes[place - 1].first) for place, each in enumerate(probes)])
    return bool(own - others >= _LEAST_PERSONAL)


def usual_marks(testimony: Testimony, marks: Marks) -> Marks:
    """A trend moves faster with few views than with many, so in calm its lists agree only with their neighbours'."""
    nearly = like_a_neighbour(testimony.calm) if testimony.told else marks
    return nearly if nearly.sum() > marks.sum() else marks


def stuck(testimony: Testimony) -> Aftermath | None:
    """New visitors get the same few items at the very end, and did not before the load.

    A bandit that settles on its best items does that too. So the answers must have been personal, or be one list now.
    """
    calm, after = testimony.calm, testimony.groups[Group.AFTER]
    if not testimony.personal or not testimony.calm_came_first or min(len(calm), len(after)) < FEWEST:
        return None
    size = min(len(after), len(calm))
    now = unpaired_signs([each.first for each in after], after, calm[:size])
    then = unpaired_signs([each.first for each in calm], calm, calm[:size])
    for name in (ONE_LIST, SHARED, FEW_ITEMS):
        usual = usual_marks(testimony, then[name])
        if name == ONE_LIST and now[name].mean() >= _NEARLY_ALL:
            chance = one_sided(now[name].sum(), len(after), usual.sum(), len(usual))
        else:
            chance = in_clusters(now[name], usual) if _repeats_itself(testimony) else 1
        if chance < _CHANCE:
            return Aftermath(Lingering.STUCK, Rate.among(now[name]).beyond(Rate.among(then[name])))
    return None


def cached(testimony: Testimony) -> Aftermath | None:
    """When asked again, more of the loaded witnesses than of the calm ones get a list that others get too."""
    calm, loaded = ([each for each in group if each.later] for group in (testimony.calm, testimony.loaded))
    if not testimony.personal or min(len(calm), len(loaded)) < FEWEST:
        return None
    theirs, others = (unpaired_signs([each.later or () for each in group], group, calm) for group in (loaded, calm))
    for name in (ONE_LIST, SHARED, FEW_ITEMS):
        if in_clusters(theirs[name], usual_marks(testimony, others[name])) < _CHANCE:
            return Aftermath(Lingering.CACHED, Rate.among(theirs[name]).beyond(Rate.among(others[name])))
    return None
