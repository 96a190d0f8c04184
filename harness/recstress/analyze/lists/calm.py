"""A target's calm answers: how random they are, whether they move, and how far a list of the run is from them.

The method is that of MLPerf's first compliance test, with a second calm answer to cancel the target's own noise.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.keys import keys_of
from recstress.records.calm import Answer, Stage

Items = tuple[int, ...]
FEWEST = 10  # answers; fewer show nothing
_STEADY = 0.8  # a target that repeats itself this often is taken as not random, and any change counts
_LEAST_LIKENESS = 0.15  # below this, two calm answers have too little in common to be told from any other list
_NEGLIGIBLE, _CHANCE = 0.03, 0.005


def overlap(first: Items, second: Items) -> float:
    return len(set(first) & set(second)) / max(len(set(first)), len(set(second)))


def signature(items: Items) -> int:
    """As in `Lists.signatures`."""
    return sum(items) % 2**64


class Shift(NamedTuple):
    """Whether some lists differ from their calm ones by more than the target's randomness."""

    real: bool
    most: float  # the largest share that cannot be ruled out


class CalmAnswers:
    def __init__(self, answers: Iterable[Answer], common: Collection[int] = ()) -> None:
        """`common` holds the signatures of lists that many requests got in the run, as a fallback's would be."""
        answers, self._common = list(answers), common
        keys = iter(keys_of(list(chain.from_iterable(answer.items for answer in answers))).tolist())
        self._stages: defaultdict[str, list[tuple[int, Items]]] = defaultdict(list)
        for answer in answers:
            self._stages[answer.stage].append((answer.seq, tuple(islice(keys, len(answer.items)))))
        self.after, self._again = self.at(Stage.AFTER), self.at(Stage.AGAIN)
        pairs = [(self.after[seq], again) for seq, again in self._again.items() if seq in self.after]
        self.enough = len(pairs) >= FEWEST
        self._ordered = _mean(first == second for first, second in pairs) >= _STEADY
        self.steady = _mean(set(first) == set(second) for first, second in pairs) >= _STEADY
        self._alike = _mean(overlap(*pair) for pair in pairs)
        between_users = _mean(overlap(*pair) for pair in pairwise(self.after.values()))
        self.personal = between_users < 0.6 * self._alike
        # Where all get the same, another user's list is no sign of harm, and a list that shares nothing stands in.
        self._unrelated = between_users if self.personal else 0
        self.too_random = self._alike - self._unrelated < _LEAST_LIKENESS
        self._noise = 0.0 if self.too_random else _mean(self._distance(second, first) for first, second in pairs)
        self.too_random |= self._noise > 0.5

    def at(self, stage: Stage) -> dict[int, Items]:
        return dict(self._stages[stage])

    def _distance(self, items: Items, calm: Items) -> float:
        """About 0 for a list as good as the calm one, and about 1 for one that has nothing to do with it."""
        if self._alike <= self._unrelated:
            return 0.0
        if self.steady:
            return float(items != calm if self._ordered else set(items) != set(calm))
        if signature(items) in self._common and set(items) != set(calm):
            return 1.0
        return (self._alike - overlap(items, calm)) / (self._alike - self._unrelated)

    def _beyond_noise(self, items: Items, calm: Items) -> float:
        return (self._distance(items, calm) - self._noise) / (1 - self._noise)

    def score(self, seq: int, items: Items) -> float:
        """Its mean over many requests is the share whose lists are degraded."""
        first, second = self.after[seq], self._again.get(seq)
        if second is None:
            return self._beyond_noise(items, first)
        far = self._distance(items, first) + self._distance(items, second)
        noise = self._distance(first, second) + self._distance(second, first)
        return (far - noise) / 2 / (1 - self._noise)

    def score_against(self, items: Items, control: Items) -> float:
        """A target may take two messages in another order than its control did, so a small change is none."""
        if not self.steady:
            return self._beyond_noise(items, control)
        return float(overlap(items, control) < (1 if signature(items) in self._common else 0.5))

    def shift(self, stage: Stage) -> Shift | None:
        """Of the answers at one stage, from those after the load. None if there are too few."""
        scores = defaultdict(list)
        for seq, items in self._stages[stage]:
            if seq in self.after:
                scores[seq].append(self.score(seq, items))
        return self._shift([_mean(each) for each in scores.values()])  # a request that is asked often counts once

    def control_is_true(self) -> bool:
        """Whether the control run began and ended with the answers that the run itself did."""
        before, start = self.at(Stage.BEFORE), self.at(Stage.CONTROL_START)
        scores = [self._beyond_noise(items, before[seq]) for seq, items in start.items() if seq in before]
        return all(shift and not shift.real for shift in (self._shift(scores), self.shift(Stage.CONTROL_END)))

    def _shift(self, scores: list[float]) -> Shift | None:
        if len(scores) < FEWEST:
            return None
        from scipy.special import stdtrit  # slow to import, and the supervisor loads this file before the load

        share, variance, count = _mean(scores), float(np.var(scores, ddof=1)), len(scores)
        # In a target that is not random at all, one changed answer may be an accident, and two are not.
        chance = (
            stdtrit(count - 1, 1 - _CHANCE) * (variance / count) ** 0.5 if self._noise or not self.steady else 1 / count
        )
        most = share + 2 * (max(variance, 2 / (count + 2)) / count) ** 0.5
        return Shift(real=bool(share > max(_NEGLIGIBLE, chance)), most=most)


def _mean(values: Iterable[float]) -> float:
    found = list(values)
    return sum(found) / len(found) if found else 0.0
