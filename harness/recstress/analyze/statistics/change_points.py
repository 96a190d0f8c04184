"""Where a series of figures, one for each run, steps to another level by more than its own noise."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

FEWEST_BEFORE = 3
FEWEST_AFTER = 2
_REACHES = (4, 8, 30)  # the runs on each side that are looked at, so that a step shows though another follows it
_OUTLYING = 6  # times the median distance from the level


class Step(NamedTuple):
    chance: float
    at: int
    before: float
    after: float


def _step(before: np.ndarray, after: np.ndarray, error: float, at: int) -> Step:
    """By Student's test. One wild run is left out, but never one of the two between which the step lies."""
    distances = np.concatenate([np.abs(side - np.median(side)) for side in (before, after)])
    wild = int(distances.argmax())
    if distances[wild] > _OUTLYING * np.median(distances):
        if wild < len(before) - 1 and len(before) > FEWEST_BEFORE:
            before = np.delete(before, wild)
        elif wild > len(before) and len(after) > FEWEST_AFTER:
            after = np.delete(after, wild - len(before))
    freedom = len(before) + len(after) - 2
    noise = max(math.sqrt((before.var() * len(before) + after.var() * len(after)) / freedom), error, 1e-12)
    size = abs(after.mean() - before.mean()) / noise / math.sqrt(1 / len(before) + 1 / len(after))
    return Step(2 * float(special.stdtr(freedom, -size)), at, float(before.mean()), float(after.mean()))


def lone_step(earlier: np.ndarray, newest: float, errors: np.ndarray) -> Step:
    """From the level of some runs to one more run, which no later one has confirmed yet."""
    level = float(np.median(earlier))
    if len(earlier) < FEWEST_BEFORE:
        return Step(1, len(earlier), level, newest)
    return _step(earlier, np.array([newest]), float(np.median(errors)), len(earlier))


def steps(values: np.ndarray, errors: np.ndarray, matters: Callable[[float, float], bool], chance: float) -> list[Step]:
    """`errors` are the runs' own standard errors. `chance` is that of finding any step in a series that has none."""
    places = max(len(values) - FEWEST_BEFORE - FEWEST_AFTER + 1, 1)
    reaches = len({min(reach, len(values)) for reach in _REACHES})
    chance_of_each = chance / (places * reaches)

    def candidates(start: int, end: int) -> Iterator[Step]:
        for at in range(start + FEWEST_BEFORE, end - FEWEST_AFTER + 1):
            windows = {(max(at - reach, start), min(at + reach, end)) for reach in _REACHES}
            for first, last in windows:
                step = _step(values[first:at], values[at:last], float(np.median(errors[first:last])), at)
                if step.chance < chance_of_each and matters(step.before, step.after):
                    yield step

    def search(start: int, end: int) -> Iterator[Step]:
        clearest = min(candidates(start, end), default=None)
        if clearest:
            yield from search(start, clearest.at)
            yield clearest
            yield from search(clearest.at, end)

    return list(search(0, len(values)))
