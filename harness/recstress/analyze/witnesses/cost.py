"""How many hits a degraded list has fewer than a good one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze.cost.hits import Asked, Rules, Scorer, View
from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.viewed import log_time
from recstress.analyze.witnesses.likeness import Items
from recstress.analyze.witnesses.testimony import Witness
from recstress.records.folder import VIEWS, RunFolder
from recstress.records.views import read_views

FEWEST_HITS = 20
_FEWEST_OF_WITNESSES = 10  # hits
_LEAST_CONTRAST = 0.25


class Loss(NamedTuple):
    """In hits for each degraded list."""

    value: float
    error: float


def _mean(hits: pd.Series, users: np.ndarray) -> tuple[float, float]:
    """With its variance. One user's hits come together."""
    deviations = (hits - hits.mean()).groupby(users).sum()
    return float(hits.mean()), max(float((deviations**2).sum()), 1) / len(hits) ** 2


def by_contrast(hits: pd.Series, chances: np.ndarray, users: np.ndarray) -> Loss | None:
    """From the run's own requests, if some are much likelier to be degraded than the others."""
    likely = chances > (chances.min(initial=1) + chances.max(initial=0)) / 2
    if not likely.any() or likely.all():
        return None
    contrast = chances[likely].mean() - chances[~likely].mean()
    (usual, usual_variance), (theirs, variance) = (_mean(hits[side], users[side]) for side in (~likely, likely))
    if contrast < _LEAST_CONTRAST or hits[~likely].sum() < FEWEST_HITS:
        return None
    return Loss((usual - theirs) / contrast, (usual_variance + variance) ** 0.5 / contrast)


def _hits(items: Items, current_item: int, next_views: Items, rules: Rules) -> int:
    scorer = Scorer(rules)
    scorer.ask(Asked(0, "", 0, current_item, 0, items, 0))
    for item in next_views:
        scorer.view(View(0, "", 0, item))
    return len(scorer.credited)


def by_witnesses(witnesses: Sequence[Witness], harmed: Sequence[Witness], rules: Rules) -> Loss | None:
    """As a share of a good list's hits, from each degraded list beside its later answer."""
    good = [_hits(each.later, each.current_item, each.next_views, rules) for each in witnesses if each.later]
    lost = [
        _hits(each.later, each.current_item, each.next_views, rules)
        - _hits(each.first, each.current_item, each.next_views, rules)
        for each in harmed
        if each.later
    ]
    if not good or np.mean(good) * len(lost) < _FEWEST_OF_WITNESSES:
        return None
    usual = sum(good) / len(good)
    share = sum(lost) / len(lost) / usual
    variance = max(float(np.var(lost)), 1 / len(lost)) / len(lost) / usual**2
    return Loss(min(share, 1), (variance + share**2 / sum(good)) ** 0.5)


def add_next_views(folder: RunFolder, witnesses: Sequence[Witness], users: np.ndarray, time_ms: np.ndarray) -> None:
    """For witnesses that are requests of the run's own traffic. `users` and `time_ms` are theirs."""
    asked = pd.DataFrame({"user": users, "asked_ms": log_time(folder, time_ms)}).reset_index(names="number")
    window_ms = folder.scenario.offline.window * 1000
    for batch in read_views(folder.path / VIEWS):
        views = pd.DataFrame({"user": keys_of(batch["user"]), "item": keys_of(batch["item"]), "ms": batch["time_ms"]})
        views = views.merge(asked, on="user")
        views = views[(views["ms"] > views["asked_ms"]) & (views["ms"] <= views["asked_ms"] + window_ms)]
        for number, item in zip(views["number"].tolist(), views["item"].tolist(), strict=True):
            witnesses[number].next_views += (item,)
