"""The baseline's list and the candidate's, for each request that both answered with one."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from recstress.analyze.comparing import overlap
from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.lists.reference import Fractions, Marks, Pairs
from recstress.analyze.loading.frames import Records
from recstress.analyze.run.column_groups import concentration
from recstress.analyze.statistics import id_shards
from recstress.records.folder import requests_to

_MOST_ITEMS = 2_000_000  # in the lists that are compared at all
# The sample, whose lists are looked at one by one.
_MOST_SAMPLED = 5000  # requests
_MOST_SAMPLED_ITEMS = 250_000
_OF_ONE_ASKER = 4  # requests
_CHANCE = 1e-4


class Pattern(NamedTuple):
    words: str  # such as "users with platform = tv"
    members: Marks


class _Shard(NamedTuple):
    name: str
    members: Marks
    log_chance: float  # of so many of the marked users being in it


class PairedLists:
    """In `requests`, the baseline's columns end in `_before`.

    A request's `asker` is its user, or its item if the call names no user. One with neither is an asker of its own.
    """

    def __init__(self, baseline: Records, other: Records, requests: pd.DataFrame) -> None:
        self.baseline = baseline
        self.other = other
        self.requests = requests

    @classmethod
    def of(cls, baseline: Records, other: Records) -> Self | None:
        """None unless both were sent the same requests, and answered some."""
        columns = ["seq", "row", "signature", "due_s"]
        if baseline.score and other.score and not (baseline.evidence.leftover or other.evidence.leftover):
            columns.append("credited")
        one_run = baseline.folder.whole is other.folder.whole  # else each has witnesses of its own
        before, after = ((each.subset if one_run else each.scored).listed.requests for each in (baseline, other))
        requests = after[columns].merge(before[columns], on="seq", suffixes=("", "_before"))
        lists, rows = other.evidence.lists, requests["row"].to_numpy()
        lists_before, rows_before = baseline.evidence.lists, requests["row_before"].to_numpy()
        same_users = np.array_equal(lists.users[rows], lists_before.users[rows_before])
        same_items = np.array_equal(lists.current_items[rows], lists_before.current_items[rows_before])
        if requests.empty or not same_users or not same_items:
            return None
        by_item = other.settings.asked_with("item") and not other.settings.tells_users_apart
        askers = lists.current_items[rows] if by_item else lists.users[rows]
        own_numbers = requests["seq"].to_numpy(np.uint64)
        requests = requests.assign(user=lists.users[rows], asker=np.where(askers == NO_KEY, own_numbers, askers))
        return cls(baseline, other, requests)._thinned(len(requests), _MOST_ITEMS)

    def where(self, chosen: np.ndarray | pd.Series) -> Self:
        return type(self)(self.baseline, self.other, self.requests[np.asarray(chosen)].reset_index(drop=True))

    def _thinned(self, most_requests: int, most_items: int) -> Self:
        """Each asker who is kept has all their requests."""
        items = int(self.other.evidence.lists.lengths[self.rows].sum())
        kept_share = min(most_requests / len(self.requests), most_items / items)
        numbers, askers = pd.factorize(self.requests["asker"])
        places = np.random.default_rng(0).permutation(len(askers))
        return self.where(places[numbers] < kept_share * len(askers))

    @cached_property
    def sample(self) -> Self:
        """So that neither a long run nor one busy user weighs too much."""
        turns = self.requests.sample(frac=1, random_state=0).groupby("asker").cumcount().sort_index()
        return self.where(turns < _OF_ONE_ASKER)._thinned(_MOST_SAMPLED, _MOST_SAMPLED_ITEMS)

    @property
    def rows(self) -> np.ndarray:
        return self.requests["row"].to_numpy()

    @property
    def rows_before(self) -> np.ndarray:
        return self.requests["row_before"].to_numpy()

    @property
    def askers(self) -> int:
        return self.requests["asker"].nunique()

    @property
    def weights(self) -> np.ndarray:
        """With these, each asker counts once."""
        return 1 / self.requests.groupby("asker")["seq"].transform("size").to_numpy()

    @property
    def stretches(self) -> np.ndarray:
        return self.other.stretch_at(self.requests["due_s"])

    @cached_property
    def pairs(self) -> Pairs:
        """The candidate's list for each request, with the baseline's as the reference."""
        return Pairs(self.other.evidence.lists.packed(self.rows), self.baseline.evidence.lists.packed(self.rows_before))

    @cached_property
    def overlaps_by_rank(self) -> Fractions:
        return overlap.by_rank(self.pairs)

    def as_recorded(self, columns: list[str], before: bool = False) -> pa.Table:
        """With the ids as texts. A row for each request, of the candidate's records or else of the baseline's."""
        records = self.baseline if before else self.other
        seqs = pa.array(self.requests["seq"].to_numpy())
        table = records.source.table(["seq", *columns], requests_to(records.target) & pc.field("seq").isin(seqs))
        return table.take(pc.index_in(seqs, table["seq"].combine_chunks()))

    def pattern(self, marks: Marks) -> Pattern | None:
        """What most of the marked requests have in common: a column of the user's files, or else a shard of ids."""
        if not marks.any():
            return None
        group = concentration(self.other, self.rows, marks)
        if group and marks[group.inside].sum() >= marks.sum() / 2:
            return Pattern(group.words, group.inside)
        numbers, users = pd.factorize(self.requests["user"])
        _, firsts = np.unique(numbers, return_index=True)
        ids = self.as_recorded(["user"])["user"].take(firsts).to_pylist()
        marked = (np.bincount(numbers, marks) > np.bincount(numbers) / 2) & (users != NO_KEY)
        shard = _shard_of(ids, marked)
        return Pattern(f"users with {shard.name}", shard.members[numbers]) if shard else None


def _shard_of(ids: list[str], marked: Marks) -> _Shard | None:
    """The remainder that most of the marked users' numbers leave, if it is beyond chance."""
    numbered, numbers = id_shards.numbered(ids)
    if not marked[numbered].any():
        return None

    def likeliest(count: int) -> _Shard:
        remainder = int(np.bincount(numbers[marked[numbered]] % count).argmax())
        members = np.zeros(len(ids), bool)
        members[numbered] = numbers % count == remainder
        log_chance = scipy.stats.hypergeom.logsf((members & marked).sum() - 1, len(ids), marked.sum(), members.sum())
        return _Shard(id_shards.name(count, remainder), members, float(log_chance))

    shard = min(map(likeliest, id_shards.COUNTS), key=lambda each: each.log_chance)
    could_be_chance = shard.log_chance > np.log(_CHANCE / id_shards.SEARCHED)
    fits_badly = (shard.members & marked).sum() < 0.5 * max(marked.sum(), shard.members.sum())
    return None if could_be_chance or fits_badly else shard
