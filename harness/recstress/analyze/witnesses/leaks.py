"""Other users' lists. A list that is the very one of another user is so unlikely that a few of them are proof."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze.lists.reference import Marks
from recstress.analyze.statistics.distributions import binomial_at_least
from recstress.analyze.witnesses.experiment import Experiment
from recstress.analyze.witnesses.likeness import made_of, sketches_of
from recstress.analyze.witnesses.signs import FEW_ITEMS, LACKS_HALF, like_a_neighbour
from recstress.analyze.witnesses.testimony import Testimony, Witness, crowds_among, first_lists, later_lists
from recstress.analyze.witnesses.traffic import NEAR, RARE, Matches, Traffic

_CHANCE = 0.001
_FEWEST_LEAKED = 3  # lists
_HARDLY_ANY = 0.05


class Leak(NamedTuple):
    witnesses: np.ndarray  # the places in the loaded group of those that can show it
    marks: np.ndarray  # for each of them, the chance that it got another user's list


class _Sightings(NamedTuple):
    """Where else in the run a list of each loaded witness turned up. Each array is by witness."""

    rare: Marks  # few askers got it
    near: Marks  # a stranger got it at about the same time
    far: Marks  # a stranger got it among as many requests at another time, which shows what chance does
    kept: Marks  # a stranger got it more than once, as if it were that user's own


def find_leak(experiment: Experiment, traffic: Traffic) -> Leak | None:
    testimony = experiment.testimony
    if not testimony.personal or traffic.far < NEAR:
        return None
    loaded = testimony.loaded
    first = _sightings(traffic.matches(loaded, first_lists(loaded)), traffic)
    later = _sightings(traffic.matches(loaded, [each.later or each.first for each in loaded]), traffic)
    from_a_pool = _drawn_from_a_pool(experiment) | _made_of_the_trend(loaded)
    first = _Sightings(*(marks & ~from_a_pool for marks in first))
    found = [_changed_to_anothers(experiment, first, later), _twins_at_one_time(experiment, first)]
    return max(filter(None, found), key=lambda leak: leak.marks.mean(), default=None)


def _drawn_from_a_pool(experiment: Experiment) -> Marks:
    """A fallback that is drawn from a few items is nobody's own. While it lasts, neighbours get the same by chance."""
    evidence = experiment.unpaired_evidence_of(FEW_ITEMS)
    if not evidence or evidence.calm.mean() > _HARDLY_ANY:
        return np.zeros(len(experiment.testimony.loaded), bool)
    return np.asarray(evidence.marks)


def _made_of_the_trend(loaded: list[Witness]) -> Marks:
    """What is popular at one moment is such a pool too."""
    return np.concatenate([made_of([each.first], each.trend) for each in loaded])


def _sightings(matches: Matches, traffic: Traffic) -> _Sightings:
    strangers = matches.strangers
    distances = traffic.distances(strangers["position"].to_numpy(), traffic.witness_positions[strangers["number"]])

    def by_witness(chosen: Marks | pd.Series) -> Marks:
        return np.isin(np.arange(len(matches.crowd_sizes)), strangers["number"][chosen])

    return _Sightings(
        rare=matches.crowd_sizes <= RARE,
        near=by_witness((distances > 0) & (distances <= NEAR)),
        far=by_witness((distances > traffic.far) & (distances <= traffic.far + NEAR)),
        kept=by_witness(strangers.duplicated(["number", "user"])),
    )


def _changed_to_anothers(experiment: Experiment, first: _Sightings, later: _Sightings) -> Leak | None:
    """Of the lists that differ from their later answer, too many are another user's, or went to another user."""
    changed = next((each for each in experiment.paired if each.sign == LACKS_HALF), None)
    if changed is None or not changed.marks.any() or changed.calm.mean() > 0.5:
        return None
    got_anothers = first.near | first.kept | (first.rare & _is_a_strangers_in_calm(experiment.testimony))
    gave_its_own_away = later.near
    eligible = changed.witnesses
    suspects = eligible[changed.marks]
    marks = changed.marks & (got_anothers | gave_its_own_away)[eligible]
    if marks.sum() < _FEWEST_LEAKED:
        return None

    # Both of a witness's lists can turn up nearby, so the far sightings of one count twice.
    of_later_lists = (2 * later.far[eligible].sum() + later.kept[eligible].sum() + 1) / len(eligible)
    of_suspect_lists = first.far[suspects].mean()
    by_chance = min(max(of_later_lists, of_suspect_lists) + _shared_by_a_few_in_calm(experiment.testimony), 1)
    if binomial_at_least(marks.sum(), len(suspects), by_chance) >= _CHANCE:
        return None
    return Leak(eligible, marks.astype(float))


def _is_a_strangers_in_calm(testimony: Testimony) -> Marks:
    """Which loaded witnesses got a stranger's later answer. In calm, every witness gets its own list."""
    asked = testimony.asked_again
    owners: dict[int, Witness] = {}  # by the key of a sketch
    for witness, keys in zip(asked, sketches_of(later_lists(asked)).tolist(), strict=True):
        owners.update((key, witness) for key in keys if key)
    found = []
    for witness, keys in zip(testimony.loaded, sketches_of(first_lists(testimony.loaded)).tolist(), strict=True):
        found.append(any(owners[key].is_stranger_to(witness) for key in keys if key in owners))
    return np.array(found, bool)


def _shared_by_a_few_in_calm(testimony: Testimony) -> float:
    """The share of the later answers that a few witnesses have in common, with no leak to explain it."""
    asked = testimony.asked_again
    sizes = crowds_among(asked, later_lists(asked))
    return float(((sizes > 1) & (sizes <= RARE)).sum() / max(len(asked), 1))


def _twins_at_one_time(experiment: Experiment, first: _Sightings) -> Leak | None:
    """This needs no later answer. It marks the owner of a list too, so each mark counts half.

    Users who ask at one time may have a reason to get one list, unless they are witnesses of a personal target.
    """
    testimony = experiment.testimony
    following_a_trend = float(like_a_neighbour(testimony.calm, first_lists(testimony.calm)).mean())
    if not testimony.apart or max(experiment.later.crowd_share, following_a_trend) > _HARDLY_ANY:
        return None
    near = int(first.near.sum())
    far = int(first.far.sum())
    if binomial_at_least(near, near + far, 0.5) >= _CHANCE:
        return None
    return Leak(np.arange(len(first.near)), first.near * (1 - far / near) / 2)
