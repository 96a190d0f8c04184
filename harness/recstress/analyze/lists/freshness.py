"""How long after it is told a target shows a new item, drops a withdrawn one, or stops offering one just seen."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.dataset as ds

from recstress.analyze.lists.keys import NO_KEY, keys_of, pair_keys
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.withdrawn import withdrawals
from recstress.records.folder import RunFolder
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, KINDS


def messages_about_items(folder: RunFolder, target: str) -> pd.DataFrame:
    """The impressions and item updates that a target was sent, in order, with their ids as keys."""
    sent = (ds.field("target") == target) & ds.field("kind").isin([KINDS[IMPRESSION], KINDS[ITEM_UPDATE]])
    plain = ["kind", "due_s", "latency_ms", "time_ms", "phase", "code"]
    table = folder.table([*plain, "user", "anonymous", "item", "no_item"], sent)
    user, item = (
        np.where(table[absent].to_numpy(), NO_KEY, keys_of(table[column]))
        for column, absent in (("user", "anonymous"), ("item", "no_item"))
    )
    frame: pd.DataFrame = table.select(plain).to_pandas()
    return pd.DataFrame(frame.assign(user=user, item=item)[item != NO_KEY]).sort_values("due_s", ignore_index=True)


class Freshness:
    """Each method gives a row for each case: the `phase` in which the target was told, and the `delay_s`."""

    def __init__(self, folder: RunFolder, requests: pd.DataFrame, lists: Lists, sent: pd.DataFrame) -> None:
        self._folder, self._lists, self._told = folder, lists, sent[sent["code"] == 0]
        self._rows, self._due = requests["row"].to_numpy(), requests["due_s"].to_numpy()

    def new(self, start_ms: int) -> pd.DataFrame:
        """Until an item that came out during the run is first in a list. If it never is, `shown` is false."""
        catalogue, told = self._folder.catalogue, self._told
        fresh = keys_of(catalogue.filter(pc.field("added_ms") >= start_ms)["item"])
        cases = told[told["item"].isin(fresh)].drop_duplicates("item")
        if self._folder.scenario.load.log:  # there, an item that first comes as a view may be an old one
            cases = cases[cases["kind"] == KINDS[ITEM_UPDATE]]
        first = self._offers(cases["item"].to_numpy())["min"].to_numpy()
        waited = np.where(np.isnan(first), self._due.max(initial=0), first) - cases["due_s"]
        return cases.assign(delay_s=waited.clip(lower=0), shown=~np.isnan(first))

    def withdrawn(self, start_ms: int, warmed_up: bool) -> pd.DataFrame:
        """Until an item that was on offer, and that an update withdrew for good, is last in a list."""
        turns = withdrawals(self._folder).items()
        gone = pd.Series({item: times[-1] for item, times in turns if len(times) % 2}, dtype=np.int64)
        updates = self._told[self._told["kind"] == KINDS[ITEM_UPDATE]]
        cases = updates[updates["time_ms"] == updates["item"].map(gone)].drop_duplicates("item")
        if warmed_up:
            early = pd.DataFrame({"item": gone.index[gone < start_ms].astype(np.uint64), "due_s": 0.0, "phase": ""})
            cases = pd.concat([cases, early]).drop_duplicates("item") if len(early) else cases
        return self._until_last(cases, self._offers(cases["item"].to_numpy()))

    def seen(self) -> pd.DataFrame:
        """Until an item that a user was offered, and has viewed, is last in a list of theirs."""
        views = self._told[(self._told["kind"] == KINDS[IMPRESSION]) & (self._told["user"] != NO_KEY)]
        cases = views.drop_duplicates(["user", "item"])
        pairs = pair_keys(cases["user"].to_numpy(), cases["item"].to_numpy())
        asked_last = pd.Series(self._due).groupby(self._lists.users[self._rows]).max()
        asked_again = (cases["user"].map(asked_last) > cases["due_s"]).to_numpy()
        return self._until_last(cases[asked_again], self._offers(pairs[asked_again], by_user=True))

    @staticmethod
    def _until_last(cases: pd.DataFrame, offers: pd.DataFrame) -> pd.DataFrame:
        last = offers["max"].to_numpy()
        return cases.assign(delay_s=(last - cases["due_s"]).clip(lower=0))[~np.isnan(last)]

    def _offers(self, keys: np.ndarray, by_user: bool = False) -> pd.DataFrame:
        """For each item, or pair of user and item, the due times of the first and the last list that held it."""
        first, last, wanted = np.full(len(keys), np.nan), np.full(len(keys), np.nan), pd.Index(keys)
        for part, slots in self._lists.in_parts(self._rows) if len(keys) else ():
            offered = self._lists.items[slots.codes]
            if by_user:
                offered = pair_keys(self._lists.users[self._rows[part]][slots.owner], offered)
            case = wanted.get_indexer(pd.Index(offered))
            due = self._due[part][slots.owner[case >= 0]]
            np.fmin.at(first, case[case >= 0], due)
            np.fmax.at(last, case[case >= 0], due)
        return pd.DataFrame({"min": first, "max": last})
