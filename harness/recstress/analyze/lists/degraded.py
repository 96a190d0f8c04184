"""Which of the run's lists are degraded, as far as the calm answers can tell harm from drift."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from recstress.analyze.lists.calm import FEWEST, CalmAnswers, Items, signature
from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.lists.store import Lists
from recstress.records.calm import Answer, Stage

_SURE = 0.001
LIMIT = 0.05  # the share that fails by default
_COMMON_SHARE, _COMMON_LEAST = 0.02, 5


class Evidence(NamedTuple):
    """Requests go by their place in the frame."""

    scores: dict[int, float]
    calm_lists: dict[int, Items]
    reason: str | None  # why there are no scores
    before: tuple[int, int] | None  # of the lists before the load: how many were the commonest one, of how many


def common_lists(requests: pd.DataFrame) -> list[int]:
    counts = requests["signature"][requests["usable"]].value_counts()
    return list(counts.index[counts >= max(_COMMON_SHARE * counts.sum(), _COMMON_LEAST)])


def weigh(answers: list[Answer], requests: pd.DataFrame, lists: Lists, told: pd.DataFrame | None) -> Evidence:
    """`told` holds the notifications that the target got; it is None if nothing in the run can teach it anything."""
    calm = CalmAnswers(answers, set(common_lists(requests)))
    before = Counter(map(signature, calm.at(Stage.BEFORE).values()))
    commonest = (max(before.values()), before.total()) if before.total() >= FEWEST else None
    asked = requests[requests["usable"] & requests["seq"].isin({answer.seq for answer in answers})]
    run = {seq: (place, lists.of(row)) for place, seq, row in zip(asked.index, asked["seq"], asked["row"], strict=True)}

    def none(reason: str) -> Evidence:
        return Evidence({}, {}, reason, commonest)

    if not calm.enough:
        return none("too few calm requests got a list in the time allowed")
    if calm.too_random:
        return none("its answers to one request have almost nothing in common")
    if (later := calm.shift(Stage.LATER)) and later.real:
        return none("its answers change with the clock, which cannot be told from harm")
    if (drift := calm.shift(Stage.BEFORE)) and drift.real:
        if not calm.control_is_true() or not calm.personal or told is None:
            return none("its answers moved during the run, as they do if it learns, and no control run could settle it")
        raced, control = _raced(requests, lists, told), calm.at(Stage.CONTROL)
        fair = {seq: found for seq, found in run.items() if seq in control and not raced[found[0]]}
        scores = {place: calm.score_against(items, control[seq]) for seq, (place, items) in fair.items()}
        return Evidence(scores, {place: control[seq] for seq, (place, _) in fair.items()}, None, commonest)
    if commonest and drift and (shared := _shared_widely(requests, lists)):
        commonest = before[shared], before.total()  # nothing drifted, so that very list is the one to count
    if commonest and _stuck(calm, commonest, requests):
        return none("one list is still much commoner than before the load, as a fallback is if it was cached")
    run = {seq: found for seq, found in run.items() if seq in calm.after}
    scores = {place: calm.score(seq, items) for seq, (place, items) in run.items()}
    share = float(np.mean(list(scores.values()))) if scores else 0
    drift_at_most = drift.most if drift else 0 if told is None else np.inf
    if LIMIT < share <= drift_at_most:
        return none("some lists differ from the calm ones, but too few were asked before the load to rule out drift")
    return Evidence(scores, {place: calm.after[seq] for seq, (place, _) in run.items()}, None, commonest)


def commonest_at_most(before: tuple[int, int]) -> float:
    """The largest share that one list can have had before the load, given how few were asked."""
    return float(stats.binomtest(*before, alternative="less").proportion_ci(1 - _SURE).high)


def _shared_widely(requests: pd.DataFrame, lists: Lists) -> int | None:
    """The run's commonest list, unless one busy user or one much-read page accounts for it."""
    for common in common_lists(requests)[:1]:
        rows = requests["row"][requests["usable"] & (requests["signature"] == common)].to_numpy()
        most = max(pd.Series(keys[rows]).value_counts().iloc[0] for keys in (lists.users, lists.pages))
        return common if most < len(rows) / 2 else None
    return None


def _stuck(calm: CalmAnswers, before: tuple[int, int], requests: pd.DataFrame) -> bool:
    """Whether a list that took over during the run is still served in calm."""
    shares = requests["signature"][requests["usable"]].value_counts(normalize=True)
    if shares.empty or shares.iloc[0] <= commonest_at_most(before):
        return False
    probes = calm.at(Stage.BEFORE)  # their lists were cached in calm
    still = [signature(items) == shares.index[0] for seq, items in calm.after.items() if seq not in probes]
    return bool(still and np.mean(still) > (before[0] / before[1] + shares.iloc[0]) / 2)


def _raced(requests: pd.DataFrame, lists: Lists, told: pd.DataFrame) -> np.ndarray:
    """Requests that crossed a notification about their user, or followed a lost one. A control run has neither."""
    users = lists.users[requests["row"].to_numpy()]
    asked = pd.DataFrame({"user": users, "due_s": requests["due_s"], "end_s": _ends(requests)}).sort_values("end_s")
    sent = told.assign(until_s=_ends(told).where(told["code"] == 0, np.inf)).sort_values("due_s")
    sent["until_s"] = sent.groupby("user")["until_s"].cummax()
    last = pd.merge_asof(
        asked, sent[["user", "due_s", "until_s"]].rename(columns={"due_s": "end_s"}), on="end_s", by="user"
    )
    return np.asarray((last["until_s"] > last["due_s"]).set_axis(asked.index).sort_index() & (users != NO_KEY))


def _ends(records: pd.DataFrame) -> pd.Series:
    return records["due_s"] + records["latency_ms"] / 1000
