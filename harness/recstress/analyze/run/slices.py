"""Where failed, slow or degraded requests concentrate, beyond what chance and a wide search would give.

Trouble comes in bursts, and so do a user's requests. So a group is held against the requests around each of its own,
and not against the whole run. Its evidence is the exponent of Chernoff's bound on the chance of so many, less the
logarithm of the number of groups that were tried.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from recstress.analyze.loading.frames import Records
from recstress.analyze.loading.reading import NO_LABEL
from recstress.analyze.loading.traits import NO_ITEM, NOBODY, traits
from recstress.analyze.measures import MEASURES
from recstress.analyze.statistics import shards

Trouble = Literal["failed", "slow", "degraded"]
_ENOUGH = -math.log(0.001)  # evidence
_FEWEST, _LIKELIER = 5, 3
_LEAST_PART, _LEAST_PART_IN_TIME = 0.25, 0.5  # of the trouble, that a slice must hold
_NEIGHBOURS = (3, 30)  # on each side
_NAMED = 5
_HISTORIES = (1, 3, 10, 30, 100, 300, 1000)
_SLOWER, _SLOWER_MS = 1.5, 10  # than the median, both
_OF_A_LABEL = 0.8  # its evidence counts less, since a reply's label may be an effect of the trouble
_MEMBER = 3  # the evidence at which an id is counted among those that are affected


class Slice(Struct, frozen=True):
    trouble: Trouble
    by: str  # user, item, publisher, labels.NAME, call, history or time
    value: str | None  # None for several ids that have no pattern
    ids: int | None  # how many users or items are in it
    worst: list[str]  # of those
    requests: int
    troubled: int
    all_troubled: int
    others_share: float  # of the other requests, those in trouble
    slow_ms: float | None = None  # a request is slow above this


class _Group(NamedTuple):
    evidence: float
    by: str
    value: str | None
    inside: np.ndarray


def _evidence(troubled: ArrayLike, size: ArrayLike, expected: ArrayLike) -> np.ndarray:
    troubled, size = np.asarray(troubled, float), np.asarray(size, float)
    expected = np.minimum(expected, size)
    return np.where(troubled > expected, rel_entr(troubled, expected) + rel_entr(size - troubled, size - expected), 0)


class _Search:
    """Among some requests, in order of due time, of which those marked are in trouble."""

    def __init__(self, requests: pd.DataFrame, marks: np.ndarray) -> None:
        self._requests, self._marks, self._expected = requests, marks, np.zeros(len(marks))
        for places in requests.groupby("effects").indices.values():  # a fault hits at random, and raises the odds
            own, at = marks[places], np.arange(len(places))
            sums, rates = np.append(0, np.cumsum(own)), [np.full(len(own), own.mean())]
            for reach in _NEIGHBOURS:
                start, end = np.maximum(at - reach, 0), np.minimum(at + reach + 1, len(own))
                rates.append((sums[end] - sums[start] - own) / np.maximum(end - start - 1, 1))
            self._expected[places] = np.max(rates, axis=0)

    def _sums(
        self, codes: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.bincount(codes, self._marks[rows]), np.bincount(codes), np.bincount(codes, self._expected[rows])

    def _of(self, inside: np.ndarray) -> float:
        return float(_evidence(self._marks[inside].sum(), len(self._marks[inside]), self._expected[inside].sum()))

    def values(self, by: str) -> Iterator[_Group]:
        codes, names = pd.factorize(self._requests[by])
        evidence = _evidence(*self._sums(codes)) * (names != NO_LABEL)  # a failure has no label
        weight = _OF_A_LABEL if by.startswith("labels.") else 1
        best = evidence.argmax()
        yield _Group(weight * evidence[best] - math.log(len(names)), by, str(names[best]), codes == best)

    def ids(self, by: str) -> Iterator[_Group]:
        """Several users or items: those with one remainder, as on one shard, or just those that are affected."""
        codes, names = pd.factorize(self._requests[by])
        real, sums = ~names.isin([NOBODY, NO_ITEM]), self._sums(codes)
        each = _evidence(*sums) * real
        # The group of requests that follow a troubled one of the same id is known before their own outcomes are.
        follows = pd.Series(self._marks).groupby(codes).shift(fill_value=False).to_numpy(bool) & real[codes]
        members = (each > _MEMBER) & (sums[0] >= 2)
        if members.sum() > 1 and max(self._of(follows), each.max() - math.log(len(names))) > _ENOUGH:
            cost = members.sum() * math.log(math.e * len(names) / members.sum())
            yield _Group(max(self._of(members[codes]) - cost, _ENOUGH), by, None, members[codes])
        known, numbers = shards.numbered(names)
        first = np.unique(codes, return_index=True)[1][known]
        for count in shards.COUNTS if len(known) else ():
            # Each id counts once here, or one busy user would put the blame on a whole shard.
            once = _evidence(*self._sums(numbers % count, first))
            if once.max() - (cost := math.log(shards.SEARCHED)) > _ENOUGH:
                inside = np.isin(codes, known[numbers % count == once.argmax()])
                yield _Group(self._of(inside) - cost, by, shards.name(count, int(once.argmax())), inside)

    def histories(self) -> Iterator[_Group]:
        lengths, known = self._requests["history"].to_numpy(), self._requests["followed"].to_numpy()
        for least in _HISTORIES:
            fewer = f"fewer than {least:,} earlier views" if least > 1 else "no earlier view"
            more = f"{least:,} or more earlier views" if least > 1 else "earlier views"
            for words, inside in ((fewer, known & (lengths < least)), (more, known & (lengths >= least))):
                yield _Group(self._of(inside) - math.log(2 * len(_HISTORIES)), "history", words, inside)

    def moments(self) -> Iterator[_Group]:
        """The shortest spans that hold half of the trouble, three quarters, or nearly all."""
        due, places = self._requests["due_s"].to_numpy(), np.flatnonzero(self._marks)
        for part in (0.5, 0.75, 0.9, 1):
            held = math.ceil(part * len(places))
            start = (places[held - 1 :] - places[: len(places) - held + 1]).argmin()
            first, last = places[start], places[start + held - 1]
            evidence = _evidence(held, last - first + 1, (last - first + 1) * self._marks.mean())
            span = f"{math.floor(due[first] * 100) / 100:g} s to {math.ceil(due[last] * 100) / 100:g} s"
            yield _Group(evidence - 2 * math.log(len(due)), "time", span, (due >= due[first]) & (due <= due[last]))

    def best(self, groups: Iterator[_Group], least_part: float = _LEAST_PART) -> _Group | None:
        def matters(group: _Group) -> bool:
            inside, outside = self._marks[group.inside], self._marks[~group.inside]
            large = inside.sum() >= max(_FEWEST, least_part * self._marks.sum()) and len(outside) > 0
            return bool(large and inside.mean() >= _LIKELIER * outside.mean())

        found = (group for group in groups if group.evidence >= _ENOUGH and matters(group))
        return max(found, key=lambda group: group.evidence, default=None)

    def slice_of(self, group: _Group, trouble: Trouble, slow_ms: float | None) -> Slice:
        ids, worst, marks = None, [], self._marks
        if group.by in ("user", "item"):
            counts = pd.Series(marks[group.inside]).groupby(self._requests[group.by].to_numpy()[group.inside]).sum()
            ids, worst = len(counts), list(map(str, counts[counts > 0].nlargest(_NAMED).index))
        inside = int(group.inside.sum()), int(marks[group.inside].sum())
        return Slice(
            trouble,
            group.by,
            group.value,
            ids,
            worst,
            *inside,
            int(marks.sum()),
            float(marks[~group.inside].mean()),
            slow_ms,
        )


def _troubles(records: Records) -> Iterator[tuple[Trouble, float | None, np.ndarray, np.ndarray]]:
    """Each with its limit, the requests of which it is known, and those that have it."""
    requests = records.requests
    code, latency = requests["code"].to_numpy(), requests["latency_ms"].to_numpy()
    yield "failed", None, np.ones(len(code), bool), code != 0
    if records.settings.calls:  # one call is slower than another by design, and each has its own search
        return
    waited = requests["usable"].to_numpy() | (code == 408)
    if waited.any():
        usual = requests["latency_ms"].where(waited).groupby(requests["effects"]).transform("median").to_numpy()
        median = float(np.nanmedian(usual))
        least = max(_SLOWER * median, median + _SLOWER_MS)
        for limit in {least, max(least, float(np.nanquantile(latency[waited] - usual[waited], 0.95)) + median)}:
            yield "slow", limit, waited, latency - usual > limit - median
    if records.has_lists and MEASURES["degraded"].estimate(records).above_chance:
        yield "degraded", None, requests["degraded"].notna().to_numpy(), requests["degraded"].to_numpy() > 0.5


def _groups(search: _Search, records: Records) -> Iterator[_Group]:
    if records.settings.calls and not records.folder.page:
        yield from search.values("call")
        return
    for by in ("user", "item", "publisher", *records.requests.filter(regex=r"^labels\.").columns):
        yield from search.values(str(by))
    for by in ("user", "item"):
        yield from search.ids(by)
    yield from search.histories()


def slices(records: Records) -> list[Slice]:
    """The best for each kind of trouble. What a fault doomed is left out, and what the harness caused is undone."""
    fair, requests = records.sampled.judged.best_case, None
    found: dict[tuple[Trouble, bool], tuple[float, Slice]] = {}
    for trouble, slow_ms, known, marks in _troubles(fair):
        if (marks & known).sum() < _FEWEST:
            continue
        requests = fair.requests.join(traits(fair)) if requests is None else requests
        search = _Search(requests[known], marks[known])
        group = search.best(_groups(search, fair))
        plain = known & (requests["effects"] == 0).to_numpy()
        if not group and (marks & plain).sum() >= max(_FEWEST, (trouble == "slow") * 0.02 * plain.sum()):
            search = _Search(requests[plain], marks[plain])
            group = search.best(search.moments(), _LEAST_PART_IN_TIME)
        if group and group.evidence > found.get(key := (trouble, group.by == "time"), (0,))[0]:
            found[key] = group.evidence, search.slice_of(group, trouble, slow_ms)
    return _distinct([each for _, each in found.values()])


def _distinct(found: list[Slice]) -> list[Slice]:
    """Late requests are slow too, which need not be said again."""
    failed = {each.by for each in found if each.trouble == "failed"}
    placed = {each.trouble for each in found if each.by != "time"}
    return [
        each
        for each in found
        if not (each.trouble == "slow" and each.by in failed) and not (each.by == "time" and each.trouble in placed)
    ]
