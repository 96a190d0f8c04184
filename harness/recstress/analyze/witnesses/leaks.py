"""Other users' lists. A list that is the very one of another user is so unlikely that a few of them are proof."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from recstress.analyze.witnesses.experiment import Experiment
from recstress.analyze.witnesses.likeness import Marks, crowds, sketches_of
from recstress.analyze.witnesses.signs import like_a_neighbour
from recstress.analyze.witnesses.traffic import NEAR, RARE, Traffic

_CHANCE, _FEWEST = 0.001, 3
_HARDLY_ANY = 0.05


class Leak(NamedTuple):
    witnesses: np.ndarray  # the places in the loaded group of those that can show it
    marks: np.ndarray  # for each of them, the chance that it got another user's list


class _Owners:
    """Who else got the first lists of the loaded witnesses, and their later ones. Each array is by witness."""

    def __init__(self, experiment: Experiment, traffic: Traffic) -> None:
        testimony, self._traffic = experiment.testimony, traffic
        loaded, self._count = testimony.loaded, len(testimony.loaded)
        users, current_items = [each.user for each in loaded], [each.current_item for each in loaded]
        firsts, laters = [each.first for each in loaded], [each.later or each.first for each in loaded]
        crowd, of_first = traffic.matches(sketches_of(firsts), users, current_items)
        _, of_later = traffic.matches(sketches_of(laters), users, current_items)
        self.near, self.far = self._within(of_first, 0), self._within(of_first, traffic.far)
        self.given_away = self._within(of_later, 0)
        self.far_later = self._within(of_later, traffic.far)
        self.kept, self.kept_later = self._kept_by_one(of_first), self._kept_by_one(of_later)
        # In calm, every witness gets its own list.
        asked = [each for each in (*testimony.calm, *loaded) if each.later]
        answers = {key: each for each in asked for key in sketches_of([each.later or ()])[0].tolist() if key}
        self.anothers = (crowd <= RARE) & np.array(
            [
                any(
                    key in answers and answers[key].user != each.user and answers[key].current_item != each.current_item
                    for key in keys
                )
                for each, keys in zip(loaded, sketches_of(firsts).tolist(), strict=True)
            ]
        )
        sizes = crowds(
            [each.later or () for each in asked], [each.user for each in asked], [each.current_item for each in asked]
        )
        self.shared_in_calm = float(((sizes > 1) & (sizes <= RARE)).sum() / max(len(asked), 1))

    def _marks(self, numbers: pd.Series) -> Marks:
        return np.isin(np.arange(self._count), numbers)

    def _within(self, matches: pd.DataFrame, least: int) -> Marks:
        """Another got it among the NEAR requests on each side that are more than `least` away."""
        distance = self._traffic.distances(matches["at"].to_numpy(), self._traffic.witnesses[matches["number"]])
        return self._marks(matches["number"][(distance > least) & (distance <= least + NEAR)])

    def _kept_by_one(self, matches: pd.DataFrame) -> Marks:
        """Another user got it more than once."""
        return self._marks(matches["number"][matches.duplicated(["number", "user"])])


def _changed_to_anothers(experiment: Experiment, owners: _Owners) -> Leak | None:
    """Of the lists that differ from their later answer, too many are another user's, or went to another user."""
    changed = next((each for each in experiment.paired if each.sign == "lacks 50%"), None)
    if changed is None or not changed.marks.any() or changed.calm.mean() > 0.5:
        return None
    among, suspects = changed.witnesses, changed.witnesses[changed.marks]
    marks = changed.marks & (owners.near | owners.given_away | owners.kept | owners.anothers)[among]
    by_chance = (2 * owners.far_later[among].sum() + owners.kept_later[among].sum() + 1) / len(among)
    by_chance = min(max(by_chance, owners.far[suspects].mean()) + owners.shared_in_calm, 1)
    if marks.sum() < _FEWEST or stats.binom.sf(marks.sum() - 1, len(suspects), by_chance) >= _CHANCE:
        return None
    return Leak(among, marks.astype(float))


def _twins_at_one_time(experiment: Experiment, owners: _Owners) -> Leak | None:
    """This needs no later answer. It marks the owner of a list too, so each mark counts half.

    Users who ask at one time may have a reason to get one list, unless they are witnesses of a personal target.
    """
    testimony = experiment.testimony
    general = max(experiment.later.crowd_share, float(like_a_neighbour(testimony.calm).mean()))
    near, far = int(owners.near.sum()), int(owners.far.sum())
    if not testimony.apart or general > _HARDLY_ANY or stats.binom.sf(near - 1, near + far, 0.5) >= _CHANCE:
        return None
    return Leak(np.arange(len(owners.near)), owners.near * (1 - far / near) / 2)


def find_leak(experiment: Experiment, traffic: Traffic) -> Leak | None:
    if not experiment.testimony.personal or traffic.far < NEAR:
        return None
    owners = _Owners(experiment, traffic)
    found = [leak for test in (_changed_to_anothers, _twins_at_one_time) if (leak := test(experiment, owners))]
    return max(found, key=lambda leak: leak.marks.mean(), default=None)
