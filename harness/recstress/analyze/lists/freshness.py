"""How long after it is told a target shows a new item, drops a withdrawn one, or stops offering one just seen."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.dataset as ds

from recstress.analyze.lists.keys import NO_KEY, item_keys, keys_of, pair_keys, user_keys
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.withdrawn import withdrawals
from recstress.records.folder import RunFolder
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, KINDS


def messages_about_items(folder: RunFolder, target: str) -> pd.DataFrame:
    """The impressions and item updates that a target was sent, in order, with their ids as keys."""
    sent = (ds.field("target") == target) & ds.field("kind").isin([KINDS[IMPRESSION], KINDS[ITEM_UPDATE]])
    plain = ["kind", "due_s", "latency_ms", "time_ms", "phase", "code"]
    table = folder.table([*plain, "user", "anonymous", "item", "no_item"], sent)
    frame: pd.DataFrame = table.select(plain).to_pandas()
    frame = frame.assign(user=user_keys(table), item=item_keys(table))
    return frame[frame["item"] != NO_KEY].sort_values("due_s", ignore_index=True)


class _Offers(NamedTuple):
    """For each case, the due times of the first and the last list that held its item. NaN if none did."""

    first_s: np.ndarray
    last_s: np.ndarray


class Freshness:
    """Each method gives a row for each case: the `phase` in which the target was told, and the `delay_s`."""

    def __init__(self, folder: RunFolder, requests: pd.DataFrame, lists: Lists, sent: pd.DataFrame) -> None:
        self._folder = folder
        self._lists = lists
        self._told = sent[sent["code"] == 0]
        self._rows = requests["row"].to_numpy()
        self._due = requests["due_s"].to_numpy()

    def new(self, start_ms: int) -> pd.DataFrame:
        """Until an item that came out during the run is first in a list. If it never is, `shown` is false."""
        fresh = keys_of(self._folder.catalogue.filter(pc.field("added_ms") >= start_ms)["item"])
        cases = self._told[self._told["item"].isin(fresh)].drop_duplicates("item")
        if self._folder.scenario.load.log:  # there, an item that first comes as a view may be an old one
            cases = cases[cases["kind"] == KINDS[ITEM_UPDATE]]
        first_s = self._offers(cases["item"].to_numpy()).first_s
        shown = ~np.isnan(first_s)
        waited = np.where(shown, first_s, self._due.max(initial=0)) - cases["due_s"]
        return cases.assign(delay_s=waited.clip(lower=0), shown=shown)

    def withdrawn(self, start_ms: int, primed: bool) -> pd.DataFrame:
        """Until an item that was on offer, and that an update withdrew for good, is last in a list.

        A target that was `primed` was told before the load of the items that were gone by then.
        """
        for_good = {item: times[-1] for item, times in withdrawals(self._folder).items() if len(times) % 2 == 1}
        gone_ms = pd.Series(for_good, dtype=np.int64)
        updates = self._told[self._told["kind"] == KINDS[ITEM_UPDATE]]
        cases = updates[updates["time_ms"] == updates["item"].map(gone_ms)].drop_duplicates("item")
        gone_before = gone_ms.index[gone_ms < start_ms]
        if primed and len(gone_before):
            early = pd.DataFrame({"item": gone_before.astype(np.uint64), "due_s": 0.0, "phase": ""})
            cases = pd.concat([cases, early]).drop_duplicates("item")
        return self._until_last(cases, self._offers(cases["item"].to_numpy()))

    def seen(self) -> pd.DataFrame:
        """Until an item that a user was offered, and has viewed, is last in a list of theirs."""
        views = self._told[(self._told["kind"] == KINDS[IMPRESSION]) & (self._told["user"] != NO_KEY)]
        cases = views.drop_duplicates(["user", "item"])
        asked_last = pd.Series(self._due).groupby(self._lists.users[self._rows]).max()
        cases = cases[cases["user"].map(asked_last) > cases["due_s"]]
        pairs = pair_keys(cases["user"].to_numpy(), cases["item"].to_numpy())
        return self._until_last(cases, self._offers(pairs, by_user=True))

    @staticmethod
    def _until_last(cases: pd.DataFrame, offers: _Offers) -> pd.DataFrame:
        delay_s = (offers.last_s - cases["due_s"]).clip(lower=0)
        return cases.assign(delay_s=delay_s).iloc[np.flatnonzero(~np.isnan(offers.last_s))]

    def _offers(self, keys: np.ndarray, by_user: bool = False) -> _Offers:
        """The keys are those of items or, `by_user`, of pairs of a user and an item."""
        offers = _Offers(first_s=np.full(len(keys), np.nan), last_s=np.full(len(keys), np.nan))
        if not len(keys):
            return offers
        wanted = pd.Index(keys)
        for batch, slots in self._lists.in_batches(self._rows):
            offered = self._lists.items[slots.codes]
            if by_user:
                offered = pair_keys(self._lists.users[self._rows[batch]][slots.owner], offered)
            cases = wanted.get_indexer(pd.Index(offered))
            is_a_case = cases >= 0
            due = self._due[batch][slots.owner[is_a_case]]
            np.fmin.at(offers.first_s, cases[is_a_case], due)
            np.fmax.at(offers.last_s, cases[is_a_case], due)
        return offers
