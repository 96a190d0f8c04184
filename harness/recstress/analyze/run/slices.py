"""Where failed, slow or degraded requests concentrate, beyond what chance and a wide search would give.

Trouble comes in bursts, and so do a user's requests. So a group is held against the requests around each of its own,
and not against the whole run. Its evidence is the exponent of Chernoff's bound on the chance of so many, less the
logarithm of the number of groups that were tried.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.loading.frames import Records
from recstress.analyze.loading.own_columns import RequestColumns
from recstress.analyze.loading.reading import NO_LABEL
from recstress.analyze.loading.traits import NO_ITEM, NOBODY, traits
from recstress.analyze.measures import MEASURES
from recstress.analyze.run.column_groups import ColumnSearch
from recstress.analyze.statistics import id_shards
from recstress.analyze.statistics.evidence import ENOUGH, evidence_of_excess

Trouble = Literal["failed", "slow", "degraded", "no_hit"]
_FEWEST = 5  # requests in trouble
_LIKELIER = 3  # times, that trouble must be inside a slice
_LEAST_SHARE = 0.25  # of the trouble, that a slice must hold
_LEAST_SHARE_IN_TIME = 0.5
_EXPLAINS = 0.5  # a column's group with this share of the trouble is named in place of ids that have no pattern
_LEAST_SLOW_IN_TIME = 0.02  # of the requests, as a few slow ones in a row are only a hiccup
_NEIGHBOURS = (3, 30)  # on each side
_NAMED = 5  # ids
_HISTORIES = (1, 3, 10, 30, 100, 300, 1000)  # earlier views
# A slow request takes so many times the median, and so much more than it.
_SLOWER = 1.5
_SLOWER_MS = 10
_OF_A_LABEL = 0.8  # its evidence counts less, since a reply's label may be an effect of the trouble
_MEMBER = 3  # the evidence at which an id is counted among those that are affected


class Slice(Struct, frozen=True):
    trouble: Trouble
    by: str  # user, item, user.COLUMN, item.COLUMN, publisher, labels.NAME, call, history or time
    value: str | None  # None for several ids that have no pattern
    ids: int | None  # how many users or items are in it
    worst: list[str]  # of those
    requests: int
    troubled: int
    all_troubled: int
    others_share: float  # of the other requests, those in trouble
    slow_ms: float | None = None  # a request is slow above this


class _Symptom(NamedTuple):
    """One kind of trouble. The arrays are by request."""

    trouble: Trouble
    known: np.ndarray  # whether it is known to have it or not
    marks: np.ndarray
    slow_ms: float | None = None


class _Group(NamedTuple):
    evidence: float
    by: str
    value: str | None
    inside: np.ndarray


class _Finding(NamedTuple):
    evidence: float
    slice: Slice


class _Sums(NamedTuple):
    """By group."""

    troubled: np.ndarray
    size: np.ndarray
    expected: np.ndarray


def slices(records: Records) -> list[Slice]:
    """The best for each kind of trouble. What a fault doomed is left out, and what the harness caused is undone."""
    fair = records.subset.judged.best_case
    columns = RequestColumns(fair, fair.requests["row"])
    return [*_troubled(fair, columns), *_short_of_hits(fair, columns)]


def _troubled(fair: Records, columns: RequestColumns) -> list[Slice]:
    symptoms = [each for each in _symptoms(fair) if (each.marks & each.known).sum() >= _FEWEST]
    if not symptoms:
        return []
    requests = fair.requests.join(traits(fair))
    best: dict[tuple[Trouble, bool], _Finding] = {}  # by trouble, and by whether the slice is a span of time
    for symptom in symptoms:
        found = _among_groups(symptom, requests, fair, columns)
        if not found:
            found = _in_time(symptom, requests)
        if not found:
            continue
        key = (symptom.trouble, found.slice.by == "time")
        if key not in best or found.evidence > best[key].evidence:
            best[key] = found
    return _distinct([each.slice for each in best.values()])


def _short_of_hits(records: Records, columns: RequestColumns) -> list[Slice]:
    """Most lists have no hit, so only the groups of the user's own columns are large enough to show a lack of them."""
    if not records.score or not columns.groupings:
        return []
    requests = records.requests
    could_hit = (requests["seq"] < records.folder.manifest.first_witness) & (requests["signature"] != 0)
    among = could_hit.to_numpy() & (records.evidence.lists.users[requests["row"].to_numpy()] != NO_KEY)
    no_hit = requests["credited"].to_numpy()[among] == 0
    group = max(ColumnSearch(columns, among, no_hit).groups(), key=lambda each: each.evidence, default=None)
    if not group:
        return []
    found = Slice(
        trouble="no_hit",
        by=group.by,
        value=group.value,
        ids=None,
        worst=[],
        requests=int(group.inside.sum()),
        troubled=int(no_hit[group.inside].sum()),
        all_troubled=int(no_hit.sum()),
        others_share=group.others_share,
    )
    return [found]


def _symptoms(records: Records) -> Iterator[_Symptom]:
    requests = records.requests
    yield _Symptom("failed", known=np.ones(len(requests), bool), marks=requests["code"].to_numpy() != 0)
    if records.settings.calls:  # one call is slower than another by design, and each has its own search
        return
    yield from _slowness(requests)
    if records.has_lists and MEASURES["degraded"].estimate(records).above_chance:
        degraded = requests["degraded"].to_numpy()
        yield _Symptom("degraded", known=~np.isnan(degraded), marks=degraded > 0.5)


def _slowness(requests: pd.DataFrame) -> Iterator[_Symptom]:
    """Beyond what is usual under the same faults: all that are slow, and only the slowest twentieth."""
    waited = requests["usable"].to_numpy() | (requests["code"].to_numpy() == 408)
    if not waited.any():
        return
    usual = requests["latency_ms"].where(waited).groupby(requests["effects"]).transform("median").to_numpy()
    beyond_usual = requests["latency_ms"].to_numpy() - usual
    median = float(np.nanmedian(usual))
    least = max(_SLOWER * median, median + _SLOWER_MS)
    of_the_tail = float(np.nanquantile(beyond_usual[waited], 0.95)) + median
    for limit in {least, max(least, of_the_tail)}:
        yield _Symptom("slow", known=waited, marks=beyond_usual > limit - median, slow_ms=limit)


def _among_groups(
    symptom: _Symptom, requests: pd.DataFrame, records: Records, columns: RequestColumns
) -> _Finding | None:
    search = _Search(symptom, requests, among=symptom.known)
    if records.settings.calls and not records.folder.page:
        return search.best([search.by_value("call")], _LEAST_SHARE)
    return search.best(search.all_groups(columns), _LEAST_SHARE)


def _in_time(symptom: _Symptom, requests: pd.DataFrame) -> _Finding | None:
    """A fault has its own time, so only the requests under none are searched."""
    unfaulted = symptom.known & (requests["effects"] == 0).to_numpy()
    troubled = (symptom.marks & unfaulted).sum()
    if troubled < _FEWEST or (symptom.trouble == "slow" and troubled < _LEAST_SLOW_IN_TIME * unfaulted.sum()):
        return None
    search = _Search(symptom, requests, among=unfaulted)
    return search.best(search.by_time(), _LEAST_SHARE_IN_TIME)


def _distinct(found: list[Slice]) -> list[Slice]:
    """Without those that only say again what another says."""
    failures_by = {each.by for each in found if each.trouble == "failed"}
    with_a_group = {each.trouble for each in found if each.by != "time"}
    distinct = []
    for each in found:
        only_late = each.trouble == "slow" and each.by in failures_by  # late requests are slow too
        better_explained = each.by == "time" and each.trouble in with_a_group
        if not only_late and not better_explained:
            distinct.append(each)
    return distinct


def _highest_rate_around(marks: np.ndarray) -> np.ndarray:
    """For each request, the highest rate of trouble among its nearest neighbours, its further ones, and all."""
    places = np.arange(len(marks))
    before = np.append(0, np.cumsum(marks))
    rates = [np.full(len(marks), marks.mean())]
    for reach in _NEIGHBOURS:
        start = np.maximum(places - reach, 0)
        end = np.minimum(places + reach + 1, len(marks))
        rates.append((before[end] - before[start] - marks) / np.maximum(end - start - 1, 1))
    return np.asarray(np.max(rates, axis=0))


class _Search:
    """For one symptom, among some of the requests. They are in order of due time."""

    def __init__(self, symptom: _Symptom, requests: pd.DataFrame, among: np.ndarray) -> None:
        self._symptom = symptom
        self._among = among
        self._requests = requests[among]
        self._marks = symptom.marks[among]
        self._expected = np.zeros(len(self._marks))
        for places in self._requests.groupby("effects").indices.values():  # a fault hits at random, and raises the odds
            self._expected[places] = _highest_rate_around(self._marks[places])

    def best(self, groups: Iterable[_Group], least_share: float) -> _Finding | None:
        """Of those that are beyond chance, and that hold at least this share of the trouble."""
        found = (group for group in groups if group.evidence >= ENOUGH and self._matters(group, least_share))
        best = max(found, key=lambda group: group.evidence, default=None)
        return _Finding(best.evidence, self._slice_of(best)) if best else None

    def all_groups(self, columns: RequestColumns) -> Iterator[_Group]:
        explained = set()  # of user and item, those for which a column says what the affected ids have in common
        for found in ColumnSearch(columns, self._among, self._marks, self._expected).groups():
            group = _Group(found.evidence, found.by, found.value, found.inside)
            if self._matters(group, _EXPLAINS):
                explained.add(found.by.partition(".")[0])
            yield group
        labels = [column for column in self._requests.columns if column.startswith("labels.")]
        for by in ("user", "item", "publisher", *labels):
            yield self.by_value(by)
        for by in ("user", "item"):
            codes, ids = pd.factorize(self._requests[by])
            if by not in explained:
                yield from self._affected_ids(by, codes, ids)
            yield from self._by_shard(by, codes, ids)
        yield from self._by_history()

    def by_value(self, by: str) -> _Group:
        """The one value of a column that stands out most."""
        codes, values = pd.factorize(self._requests[by])
        evidence = np.where(values == NO_LABEL, 0, evidence_of_excess(*self._sums(codes)))  # a failure has no label
        weight = _OF_A_LABEL if by.startswith("labels.") else 1
        best = int(evidence.argmax())
        return _Group(weight * evidence[best] - math.log(len(values)), by, str(values[best]), codes == best)

    def by_time(self) -> Iterator[_Group]:
        """The shortest spans that hold half of the trouble, three quarters, or nearly all."""
        due = self._requests["due_s"].to_numpy()
        troubled = np.flatnonzero(self._marks)
        for share in (0.5, 0.75, 0.9, 1):
            held = math.ceil(share * len(troubled))
            firsts = troubled[: len(troubled) - held + 1]
            lasts = troubled[held - 1 :]
            shortest = (lasts - firsts).argmin()
            size = lasts[shortest] - firsts[shortest] + 1
            evidence = evidence_of_excess(held, size, size * self._marks.mean()) - 2 * math.log(len(due))
            from_s = due[firsts[shortest]]
            until_s = due[lasts[shortest]]
            words = f"{math.floor(from_s * 100) / 100:g} s to {math.ceil(until_s * 100) / 100:g} s"
            yield _Group(float(evidence), "time", words, (due >= from_s) & (due <= until_s))

    def _affected_ids(self, by: str, codes: np.ndarray, ids: pd.Index) -> Iterator[_Group]:
        """Several users or items that have nothing in common but the trouble."""
        is_real = ~ids.isin([NOBODY, NO_ITEM])
        sums = self._sums(codes)
        evidence = np.where(is_real, evidence_of_excess(*sums), 0)
        members = (evidence > _MEMBER) & (sums.troubled >= 2)
        if members.sum() <= 1:
            return
        # The group of requests that follow a troubled one of the same id is known before their own outcomes are.
        follows = pd.Series(self._marks).groupby(codes).shift(fill_value=False).to_numpy(bool) & is_real[codes]
        of_the_worst = evidence.max() - math.log(len(ids))
        if max(self._evidence_of(follows), of_the_worst) > ENOUGH:
            log_choices = members.sum() * math.log(math.e * len(ids) / members.sum())
            inside = members[codes]
            yield _Group(max(self._evidence_of(inside) - log_choices, ENOUGH), by, None, inside)

    def _by_shard(self, by: str, codes: np.ndarray, ids: pd.Index) -> Iterator[_Group]:
        """The users or items whose numbers leave one remainder."""
        numbered, numbers = id_shards.numbered(ids)
        if not len(numbered):
            return
        # Each id counts once here, or one busy user would put the blame on a whole shard.
        _, first_requests = np.unique(codes, return_index=True)
        log_choices = math.log(id_shards.SEARCHED)
        for count in id_shards.COUNTS:
            remainders = numbers % count
            evidence = evidence_of_excess(*self._sums(remainders, first_requests[numbered]))
            if evidence.max() - log_choices > ENOUGH:
                remainder = int(evidence.argmax())
                inside = np.isin(codes, numbered[remainders == remainder])
                yield _Group(self._evidence_of(inside) - log_choices, by, id_shards.name(count, remainder), inside)

    def _by_history(self) -> Iterator[_Group]:
        lengths = self._requests["history"].to_numpy()
        known = self._requests["followed"].to_numpy()

        def group(words: str, inside: np.ndarray) -> _Group:
            return _Group(self._evidence_of(inside) - math.log(2 * len(_HISTORIES)), "history", words, inside)

        for least in _HISTORIES:
            fewer = f"fewer than {least:,} earlier views" if least > 1 else "no earlier view"
            more = f"{least:,} or more earlier views" if least > 1 else "earlier views"
            yield group(fewer, known & (lengths < least))
            yield group(more, known & (lengths >= least))

    def _sums(self, codes: np.ndarray, rows: np.ndarray | slice = slice(None)) -> _Sums:
        """`codes` has the group of each of these rows."""
        return _Sums(
            troubled=np.bincount(codes, self._marks[rows]),
            size=np.bincount(codes),
            expected=np.bincount(codes, self._expected[rows]),
        )

    def _evidence_of(self, inside: np.ndarray) -> float:
        marks = self._marks[inside]
        return float(evidence_of_excess(marks.sum(), len(marks), self._expected[inside].sum()))

    def _matters(self, group: _Group, least_share: float) -> bool:
        inside = self._marks[group.inside]
        outside = self._marks[~group.inside]
        if inside.sum() < max(_FEWEST, least_share * self._marks.sum()) or not len(outside):
            return False
        return bool(inside.mean() >= _LIKELIER * outside.mean())

    def _slice_of(self, group: _Group) -> Slice:
        marks = self._marks
        ids = None
        worst = []
        if group.by in ("user", "item"):
            their_ids = self._requests[group.by].to_numpy()[group.inside]
            troubled_by_id = pd.Series(marks[group.inside]).groupby(their_ids).sum()
            ids = len(troubled_by_id)
            worst = [str(each) for each in troubled_by_id[troubled_by_id > 0].nlargest(_NAMED).index]
        return Slice(
            trouble=self._symptom.trouble,
            by=group.by,
            value=group.value,
            ids=ids,
            worst=worst,
            requests=int(group.inside.sum()),
            troubled=int(marks[group.inside].sum()),
            all_troubled=int(marks.sum()),
            others_share=float(marks[~group.inside].mean()),
            slow_ms=self._symptom.slow_ms,
        )
