"""Simulated 70-day experiments that are looked at every day: how often does each test call a difference?"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from recstress.analyze.live_experiments.experiment import FIRST_LOOK
from recstress.analyze.live_experiments.significance import ALPHA, evidence, verdicts, z_test

DAYS, REQUESTS, CTR = 70, 6400, 0.0085  # the paper's volume for each system in 2016


class Setting(NamedTuple):
    noise: float = 0  # each system's own swing from day to day
    lift: float = 0
    away: bool = False  # the second system misses a week in which CTR is three times as high


class Calls(Struct, frozen=True):
    paper: float
    verdict: float


SETTINGS = {
    "twins, plain binomial clicks": Setting(),
    "twins, 15% day-to-day noise": Setting(noise=0.15),
    "twins, one away on high-CTR days": Setting(away=True),
    "a true lift of 20%": Setting(lift=0.2),
}


def daily_counts(setting: Setting, experiments: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Requests and clicks, by system, experiment and day."""
    random = np.random.default_rng(seed)
    shape = (2, experiments, DAYS)
    requests = np.full(shape, REQUESTS)
    ctr = CTR * np.maximum(1 + setting.noise * random.standard_normal(shape), 0)
    ctr[1] *= 1 + setting.lift
    if setting.away:
        ctr[:, :, 17:24] *= 3
        requests[1, :, 17:24] = 0
    return requests, random.binomial(requests, ctr)


def calls(setting: Setting, experiments: int) -> Calls:
    """The share of experiments in which each test calls a difference on some day.

    At these counts the z-test can stand in for the paper's. It looks from day 14, and the verdict from day 1.
    """
    requests, clicks = daily_counts(setting, experiments)
    base_n, n = requests.cumsum(axis=-1)[..., FIRST_LOOK - 1 :]
    base_c, c = clicks.cumsum(axis=-1)[..., FIRST_LOOK - 1 :]
    by_paper = z_test(base_n, base_c, n, c) < ALPHA
    decided = verdicts(evidence(requests[0], clicks[0], requests[1], clicks[1]), comparisons=1)
    by_verdict = (decided == "better") if setting.lift else (decided != "undecided")
    return Calls(paper=float(by_paper.any(axis=1).mean()), verdict=float(by_verdict.any(axis=1).mean()))
