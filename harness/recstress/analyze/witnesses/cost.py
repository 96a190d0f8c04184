"""How many hits a degraded list has fewer than a good one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze.cost.hit_matching import Asked, Rules, Scorer, View
from recstress.analyze.cost.scoring import rules_of
from recstress.analyze.lists.keys import NO_KEY, keys_of
from recstress.analyze.lists.reference import Items
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.view_history import log_time
from recstress.analyze.witnesses.kinds_of_harm import Diagnosis, Kind
from recstress.analyze.witnesses.testimony import Testimony, Witness, asked_again
from recstress.records.folder import VIEWS, RunFolder
from recstress.records.item_views import read_views

FEWEST_HITS = 20
_FEWEST_OF_WITNESSES = 10  # hits
_LEAST_CONTRAST = 0.25  # in the chance that a list is degraded
_LEAST_KEPT = 0.05  # of its hits, that the run is taken to have kept


class Loss(NamedTuple):
    """With its standard error."""

    value: float
    error: float


class _Mean(NamedTuple):
    value: float
    variance: float


def hits_lost_by_a_list(
    folder: RunFolder, requests: pd.DataFrame, lists: Lists, testimony: Testimony, diagnosis: Diagnosis, stuck: bool
) -> Loss | None:
    """The sharper of two estimates. The requests must have been scored.

    The later answers of a target that is `stuck` are degraded themselves, and show nothing of a good list's hits.
    """
    scored = requests[requests["usable"] & (requests["seq"] < folder.manifest.first_witness)]
    users = lists.users[scored["row"].to_numpy()]
    known = users != NO_KEY
    estimates = [_by_contrast(scored["credited"][known], scored["harm"].to_numpy()[known], users[known])]
    if diagnosis.harmed and len(scored) and not stuck:
        if not testimony.apart:
            _add_next_views(folder, testimony.loaded, requests, lists)
        share = _share_lost(testimony.loaded, _to_be_priced(testimony, diagnosis), rules_of(folder.scenario))
        if share:
            estimates.append(_in_hits(share, scored))
    return min(filter(None, estimates), key=lambda loss: loss.error, default=None)


def _by_contrast(hits: pd.Series, chances: np.ndarray, users: np.ndarray) -> Loss | None:
    """From the run's own requests, if some are much likelier to be degraded than the others."""
    likely = chances > (chances.min(initial=1) + chances.max(initial=0)) / 2
    if not likely.any() or likely.all():
        return None
    contrast = chances[likely].mean() - chances[~likely].mean()
    if contrast < _LEAST_CONTRAST or hits[~likely].sum() < FEWEST_HITS:
        return None
    good = _mean(hits[~likely], users[~likely])
    degraded = _mean(hits[likely], users[likely])
    return Loss((good.value - degraded.value) / contrast, (good.variance + degraded.variance) ** 0.5 / contrast)


def _mean(hits: pd.Series, users: np.ndarray) -> _Mean:
    """One user's hits come together."""
    deviations = (hits - hits.mean()).groupby(users).sum()
    return _Mean(float(hits.mean()), variance=max(float((deviations**2).sum()), 1) / len(hits) ** 2)


def _to_be_priced(testimony: Testimony, diagnosis: Diagnosis) -> list[Witness]:
    """A list that is not made for its user would do as badly for any, so it is tried on all the witnesses."""
    if set(diagnosis.kinds) <= {Kind.POPULAR, Kind.MIXED_UP}:
        degraded_lists = cycle(each.first for each in diagnosis.harmed)
        return [replace(each, first=next(degraded_lists)) for each in testimony.loaded]
    return [each for each in diagnosis.harmed if each.later != each.first]


def _share_lost(loaded: Sequence[Witness], harmed: Sequence[Witness], rules: Rules) -> Loss | None:
    """Of a good list's hits, from each degraded list beside its later answer."""
    good = [_hits(each.later, each, rules) for each in asked_again(loaded)]
    lost = [_hits(each.later, each, rules) - _hits(each.first, each, rules) for each in asked_again(harmed)]
    if not good or np.mean(good) * len(lost) < _FEWEST_OF_WITNESSES:
        return None
    usual = sum(good) / len(good)
    share = sum(lost) / len(lost) / usual
    variance_of_lost = max(float(np.var(lost)), 1 / len(lost)) / len(lost) / usual**2
    variance_of_good = share**2 / sum(good)
    return Loss(min(share, 1), (variance_of_lost + variance_of_good) ** 0.5)


def _in_hits(share: Loss, scored: pd.DataFrame) -> Loss | None:
    """A good list has more hits than the run's mean, which the degraded ones have lowered."""
    kept = max(1 - share.value * scored["harm"].mean(), _LEAST_KEPT)
    of_a_good_list = scored["credited"].mean() / kept
    if not of_a_good_list:
        return None
    return Loss(share.value * of_a_good_list, share.error * of_a_good_list)


def _hits(items: Items, witness: Witness, rules: Rules) -> int:
    """That this list would have had with this witness."""
    scorer = Scorer(rules)
    asked = Asked(time_ms=0, publisher="", user=0, current_item=witness.current_item, response_ms=0, items=items, day=0)
    scorer.ask(asked)
    for item in witness.next_views:
        scorer.view(View(time_ms=0, publisher="", user=0, item=item))
    return len(scorer.credited)


def _add_next_views(folder: RunFolder, witnesses: Sequence[Witness], requests: pd.DataFrame, lists: Lists) -> None:
    """For witnesses that are requests of the run's own traffic, whose next views are in the log."""
    theirs = requests.loc[[each.place for each in witnesses]]
    asked = pd.DataFrame(
        {
            "number": np.arange(len(witnesses)),
            "user": lists.users[theirs["row"].to_numpy()],
            "asked_ms": log_time(folder, theirs["time_ms"].to_numpy()),
        }
    )
    window_ms = folder.scenario.offline.window * 1000
    for batch in read_views(folder.path / VIEWS):
        views = pd.DataFrame({"user": keys_of(batch["user"]), "item": keys_of(batch["item"]), "ms": batch["time_ms"]})
        views = views.merge(asked, on="user")
        views = views[(views["ms"] > views["asked_ms"]) & (views["ms"] <= views["asked_ms"] + window_ms)]
        for number, item in zip(views["number"].tolist(), views["item"].tolist(), strict=True):
            witnesses[number].next_views += (item,)
