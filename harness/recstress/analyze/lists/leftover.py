"""Whether a target already knew the views that the log was about to send, as it does after an earlier run.

A worse model offers the user's next view less often too, so that alone shows nothing. It is held against a control
that a worse model loses as well, but that an earlier run leaves alone:

- A target that drops viewed items leaves out the user's own next view, but still offers what other users viewed next
  from the same item. Without that knowledge, a list suits its own user at least as well as it suits those others.
- A target that favours viewed items offers the views that the run goes on to send far more often than those that no run
  sends, which are the witnesses' and those past the end of the load.
"""

from typing import Literal

import numpy as np
import pandas as pd
import scipy
from msgspec import Struct

from recstress.analyze.lists.keys import NO_KEY, Keys, keys_of, pair_keys
from recstress.analyze.lists.reference import Marks
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.view_history import Viewed, history_of
from recstress.plan.traffic.views_as_requests import LEAD
from recstress.records.folder import VIEWS, RunFolder
from recstress.records.item_views import read_views

_CHANCE = 1e-4
_TIMES = 2.5  # by which a share must differ from their control
_FAVOURED = 0.2  # the least share of the coming views that a target offers if it favours them
_PEERS = 4  # other users' next views, for each request
_BEGINNINGS = (1, 1 / 2, 1 / 4, 1 / 8)  # of the run, since the earlier one may have been shorter
_COMING = 10  # views of each user
_MOST_USERS = 20_000
_ALL_VIEWS = 200_000  # that are read of every user, so that a short run has peers too


class Leftover(Struct, frozen=True):
    effect: Literal["drops", "favours"]  # what the target does with an item that it knows to be viewed
    offered: float  # the share of the coming views that their users' lists had
    control: float  # the same for other users' next views if it drops them, and else for views that were never sent


def find_leftover(folder: RunFolder, target: str, requests: pd.DataFrame, lists: Lists) -> Leftover | None:
    """For a run of a log. Once that begins again, the target has met its views anyway."""
    manifest = folder.manifest
    first_pass = requests["time_ms"] < (manifest.log_start_ms or 0) + (manifest.log_span_ms or np.inf)
    traffic = requests[first_pass & (requests["seq"] < manifest.first_witness)]
    asked = _asked(traffic, lists)
    if asked.empty:
        return None
    views = _views(folder, asked["user"].to_numpy())
    window_ms = folder.scenario.offline.window * 1000
    end_ms = traffic["time_ms"].max()
    coming = _coming_views(asked, views, window_ms, lists)
    cases = _next_views(asked, views, window_ms, lists)
    return (
        _dropped(cases[cases["next_ms"] <= end_ms], views, lists)
        or _favoured(cases, end_ms, _witnesses(folder, target, requests, lists, most=1))
        or _favoured(coming, end_ms, _witnesses(folder, target, requests, lists, most=_COMING))
    )


def _asked(traffic: pd.DataFrame, lists: Lists) -> pd.DataFrame:
    """The requests of known users that got a list. `told_ms` is how far the log had been sent when that came.

    A slow target may rightly know of the views up to then.
    """
    asked = traffic.loc[traffic["usable"], ["row", "time_ms", "answered_s"]]
    if asked.empty:
        return asked
    asked["user"] = lists.users[asked["row"].to_numpy()]
    told_ms = np.interp(asked["answered_s"] + LEAD, traffic["due_s"], traffic["time_ms"])
    asked["told_ms"] = np.maximum(told_ms, asked["time_ms"])
    users = np.setdiff1d(asked["user"], [NO_KEY])[:_MOST_USERS]  # keys are hashes, so these are drawn by chance
    return asked[asked["user"].isin(users)].sort_values("time_ms", kind="stable")


def _views(folder: RunFolder, users: Keys) -> pd.DataFrame:
    """In time order: all of these users' views, and the first of all others'. A `new` one is of an unseen item."""
    frames = [pd.DataFrame({"user": users[:0], "item": users[:0], "viewed_ms": np.zeros(0, np.int64)})]
    read = 0
    for batch in read_views(folder.path / VIEWS):
        viewers = pd.Series(keys_of(batch["user"]))
        kept = viewers.isin(users).to_numpy() | (read < _ALL_VIEWS)
        theirs = batch.filter(kept)
        columns = {"item": keys_of(theirs["item"]), "viewed_ms": theirs["time_ms"].to_numpy()}
        frames.append(pd.DataFrame({"user": viewers.to_numpy()[kept], **columns}))
        read += len(batch)
    views = pd.concat(frames, ignore_index=True)
    all_users, items, times = (views[column].to_numpy() for column in ("user", "item", "viewed_ms"))
    history = Viewed(history_of(folder), all_users)
    in_history = history.seen(all_users, items, history.moments(all_users, items, times - 1))
    return views.assign(new=~views.duplicated(["user", "item"]) & ~in_history)


def _steps(views: pd.DataFrame, window_ms: float) -> pd.DataFrame:
    """The views that a new one by the same user soon followed. `next` is its place, and `next_ms` its time.

    `peer_N` is the same for the Nth later step from that item, or from any item if there is none. An earlier step would
    not do, since a target may rightly learn from it.
    """
    users = views["user"]
    new_views = pd.DataFrame({"next": views.index, "next_ms": views["viewed_ms"]}).where(views["new"], axis=0)
    steps = views.join(new_views.groupby(users).shift(-1).groupby(users).bfill())
    steps = steps[steps["next_ms"] - steps["viewed_ms"] <= window_ms]
    from_that_item = steps.groupby("item")["next"]
    peers = {f"peer_{n}": from_that_item.shift(-n).fillna(steps["next"].shift(-n)) for n in range(1, _PEERS + 1)}
    return steps.assign(**peers)


def _offers(lists: Lists, rows: np.ndarray, items: Keys) -> Marks:
    """Whether the list of each row has the item at the same place."""
    found = np.zeros(len(rows), bool)
    for batch, slots in lists.in_batches(rows):
        matches = lists.items[slots.codes] == items[batch][slots.owner]
        found[batch.start + slots.owner[matches]] = True
    return found


def _next_views(asked: pd.DataFrame, views: pd.DataFrame, window_ms: float, lists: Lists) -> pd.DataFrame:
    """Each with the last request before it."""
    cases = pd.merge_asof(asked, _steps(views, window_ms), left_on="time_ms", right_on="viewed_ms", by="user")
    cases = cases[cases["next_ms"] > cases["told_ms"]].drop_duplicates("next", keep="last")
    items = views["item"].to_numpy()[cases["next"].to_numpy(int)]
    return cases.assign(offered=_offers(lists, cases["row"].to_numpy(), items))


def _peers_offered(cases: pd.DataFrame, views: pd.DataFrame, lists: Lists) -> np.ndarray:
    """For each request, the share of its peers' next views that it offered. None of the user's own views is one."""
    items, times = views["item"].to_numpy(), views["viewed_ms"].to_numpy()
    own_views = pair_keys(views["user"].to_numpy(), items)
    offered, counted = np.zeros((2, len(cases)))
    for n in range(1, _PEERS + 1):
        peers = cases[f"peer_{n}"]
        places = peers.fillna(0).to_numpy(int)
        is_own = pd.Series(pair_keys(cases["user"].to_numpy(), items[places])).isin(own_views).to_numpy()
        counts = peers.notna().to_numpy() & ~is_own & (times[places] > cases["told_ms"].to_numpy())
        offered += counts & _offers(lists, cases["row"].to_numpy(), items[places])
        counted += counts
    return np.asarray(offered / np.maximum(counted, 1))


def _is_far_fewer(found: float, expected: float, behind_it: float) -> bool:
    """The expected count is itself an estimate, from so many offers `behind_it`."""
    if not expected or found * _TIMES > expected:
        return False
    return bool(scipy.stats.binom.cdf(found, round(found + behind_it), expected / (expected + behind_it)) < _CHANCE)


def _dropped(cases: pd.DataFrame, views: pd.DataFrame, lists: Lists) -> Leftover | None:
    own = cases["offered"].to_numpy()
    peers = _peers_offered(cases, views, lists)
    for share in _BEGINNINGS:
        end = round(share * len(cases))
        if _is_far_fewer(own[:end].sum(), peers[:end].sum(), behind_it=int(np.count_nonzero(peers[:end]))):
            return Leftover("drops", float(own[:end].mean()), float(peers[:end].mean()))
    return None


def _coming_views(asked: pd.DataFrame, views: pd.DataFrame, window_ms: float, lists: Lists) -> pd.DataFrame:
    """Those after each user's first request, when the target has been told as little as of a witness."""
    coming = (
        asked.drop_duplicates("user").merge(views[views["new"]], on="user").rename(columns={"viewed_ms": "next_ms"})
    )
    coming = coming[(coming["next_ms"] > coming["told_ms"]) & (coming["next_ms"] <= coming["time_ms"] + window_ms)]
    coming = coming.groupby("user").head(_COMING)
    return coming.assign(offered=_offers(lists, coming["row"].to_numpy(), coming["item"].to_numpy()))


def _witnesses(folder: RunFolder, target: str, requests: pd.DataFrame, lists: Lists, most: int) -> Marks:
    """For each of so many coming views of each loaded witness, whether its list offered it."""
    visits = requests[requests["usable"] & (requests["seq"] >= folder.manifest.first_witness)]
    row_of = dict(zip(visits["seq"], visits["row"], strict=True))
    coming = {}
    for answer in folder.calm_answers:
        if answer.next_views and answer.target == target and answer.seq in row_of:
            others = [item for item in dict.fromkeys(answer.next_views) if item != answer.item]
            coming[row_of[answer.seq]] = others[:most]
    rows = np.array([row for row, items in coming.items() for _ in items], int)
    return _offers(lists, rows, keys_of([item for items in coming.values() for item in items]))


def _favoured(coming: pd.DataFrame, end_ms: int, witnesses: Marks) -> Leftover | None:
    """Witnesses may be users of whom the target knows less. So the views past the end must not speak against them."""
    coming = coming.assign(wait_ms=coming["next_ms"] - coming["time_ms"])
    sent, unsent = coming[coming["next_ms"] <= end_ms], coming[coming["next_ms"] > end_ms]
    share = sent["offered"].mean()
    if sent.empty or share < _FAVOURED:
        return None
    latest = sent.nlargest(len(unsent), "time_ms")
    if latest["offered"].mean() * _TIMES < share:  # it fell back as the load ended, so those lists are no control
        unsent = unsent[:0]
    # A view that follows sooner is easier to foretell, so each is held against those with a like wait.
    edges = np.unique(np.append(0, sent["wait_ms"].quantile([0.25, 0.5, 0.75, 1])))
    shares = sent["offered"].groupby(np.searchsorted(edges, sent["wait_ms"])).mean()
    expected = shares.reindex(np.searchsorted(edges, unsent["wait_ms"])).to_numpy()
    is_matched = ~np.isnan(expected)
    past_the_end = unsent["offered"].to_numpy()[is_matched]
    expected_past_the_end = expected[is_matched].sum()
    if past_the_end.sum() * _TIMES > expected_past_the_end:
        return None
    control = np.append(past_the_end, witnesses)
    if _is_far_fewer(control.sum(), expected_past_the_end + share * len(witnesses), sent["offered"].sum()):
        return Leftover("favours", float(share), float(control.mean()))
    return None
