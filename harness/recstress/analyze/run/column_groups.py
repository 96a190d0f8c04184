"""The group of users or items, by a column of the user's own files, in which some mark of the requests concentrates.

A group must stand out twice: counted by requests, and with each user or item counted once, so that a few busy ones
cannot speak for their whole group. All the groups of all the columns share one allowance for chance.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recstress.analyze.loading.frames import Records
from recstress.analyze.loading.own_columns import NO_VALUE, RequestColumns
from recstress.analyze.statistics.evidence import ENOUGH, evidence_of_excess
from recstress.plan.inputs.groupings import RARE

_ODDS = 3  # times as high inside a group as outside


class ColumnGroup(NamedTuple):
    by: str  # such as user.platform
    value: str
    inside: np.ndarray  # for each request that was searched
    ids: int  # how many users or items are in it
    share: float  # the mean mark of its requests
    others_share: float
    evidence: float

    @property
    def words(self) -> str:
        return group_in_words(self.by, self.value)


def group_in_words(by: str, value: str) -> str:
    """Such as "users with platform = tv"."""
    field, _, column = by.partition(".")
    if value == NO_VALUE:
        return f"{field}s with no {column}"
    if value == RARE:
        return f"{field}s with a rare {column}"
    return f"{field}s with {column} = {value}"


def concentration(records: Records, rows: np.ndarray | pd.Series, marks: ArrayLike) -> ColumnGroup | None:
    """The group that stands out most, if any does beyond chance.

    `rows` are values of the requests' column `row`. Each has a mark: true or false, or a share from 0 to 1.
    """
    groups = ColumnSearch(RequestColumns(records, rows), np.ones(len(rows), bool), marks).groups()
    return max(groups, key=lambda group: group.evidence, default=None)


class _Spans(NamedTuple):
    """The groups that are tried in one column. Each is its categories from a first to a last."""

    firsts: np.ndarray
    lasts: np.ndarray

    def sums(self, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        running = np.append(0, np.cumsum(np.bincount(codes, weights, self.lasts.max() + 1)))
        return np.asarray(running[self.lasts + 1] - running[self.firsts])


class ColumnSearch:
    def __init__(
        self, columns: RequestColumns, among: np.ndarray, marks: ArrayLike, expected: np.ndarray | None = None
    ) -> None:
        """`marks` has one for each request `among` them. `expected` is the chance of each, if not the same for all."""
        self._columns = columns
        self._among = among
        self._marks = np.asarray(marks, float)
        self._expected = expected
        self._codes = {name: columns.frame[name].cat.codes.to_numpy()[among] for name in columns.groupings}

    def groups(self) -> Iterator[ColumnGroup]:
        """For each column, the group that stands out most, if any does beyond chance."""
        if not self._marks.any():
            return
        spans = {name: self._spans(name) for name in self._codes}
        tried = sum(len(each.firsts) for each in spans.values())
        for field, all_ids in self._columns.ids.items():
            ids = all_ids[self._among]
            if (ids >= 0).any():
                of_field = {name: each for name, each in spans.items() if name.startswith(f"{field}.")}
                yield from self._groups_of(ids, of_field, math.log(tried))

    def _spans(self, name: str) -> _Spans:
        """Each value that occurs, and of numbers also each run of neighbouring values."""
        alone = np.flatnonzero(np.bincount(self._codes[name]))
        firsts, lasts = np.triu_indices(len(self._columns.groupings[name].starts), 1)
        return _Spans(np.append(alone, firsts), np.append(alone, lasts))

    def _groups_of(self, ids: np.ndarray, spans: dict[str, _Spans], log_tried: float) -> Iterator[ColumnGroup]:
        """By the columns of one file. A request with no user, or with no item, says nothing of those."""
        known = np.flatnonzero(ids >= 0)
        marks = self._marks[known]
        expected = np.full(len(known), marks.mean()) if self._expected is None else self._expected[known]
        _, first_requests, owners = np.unique(ids[known], return_index=True, return_inverse=True)
        above_average = (np.bincount(owners, marks - marks.mean()) > 0).astype(float)
        for name, its_spans in spans.items():
            codes = self._codes[name][known]
            size = its_spans.sums(codes)
            marked = its_spans.sums(codes, marks)
            by_requests = evidence_of_excess(marked, size, its_spans.sums(codes, expected))
            id_counts = its_spans.sums(codes[first_requests])
            by_ids = _evidence_of_ids(its_spans.sums(codes[first_requests], above_average), id_counts, above_average)
            share = marked / np.maximum(size, 1)
            others_share = (marks.sum() - marked) / np.maximum(len(marks) - size, 1)
            matters = share * (1 - others_share) >= _ODDS * others_share * (1 - share)
            stands_out = matters & (np.minimum(by_requests, by_ids) - log_tried >= ENOUGH)
            if not stands_out.any():
                continue
            best = int(np.where(stands_out, by_requests, 0).argmax())
            first = int(its_spans.firsts[best])
            last = int(its_spans.lasts[best])
            yield ColumnGroup(
                by=name,
                value=self._value(name, first, last),
                inside=(self._codes[name] >= first) & (self._codes[name] <= last),
                ids=int(id_counts[best]),
                share=float(share[best]),
                others_share=float(others_share[best]),
                evidence=float(by_requests[best]) - log_tried,
            )

    def _value(self, name: str, first: int, last: int) -> str:
        if first == last:
            return str(self._columns.frame[name].cat.categories[first])
        return self._columns.groupings[name].span(first, last)


def _evidence_of_ids(marked: np.ndarray, size: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """That each group has more marked ids than its share of all, and so the other ids fewer."""
    others = len(marks) - size
    unmarked_others = others - (marks.sum() - marked)
    inside = evidence_of_excess(marked, size, size * marks.mean())
    return np.asarray(inside + evidence_of_excess(unmarked_others, others, others * (1 - marks.mean())))
