"""Live figures on what the replies held, by which a quiet failure shows: labels, flags and the commonest list."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from recstress.ids import Ids, unpack_ids
from recstress.plan.rows import Mask, Rows
from recstress.records.record import Batch
from recstress.report.text import plain
from recstress.scenario.model import Scenario
from recstress.taxonomy import FLAGS

MOST_VALUES = 20  # of one label, or of a hook's flags, that get a series of their own
OTHER = "(other)"
LATEST_LISTS = 200
_FEWEST_LISTS = 50  # among fewer, even a list that only one user got has a large share


class _Source(NamedTuple):
    target: str
    call: str  # empty for a target's only one


class _Values(Counter[str]):
    def add(self, value: str, count: int) -> None:
        has_a_series = value in self or len(self) < MOST_VALUES
        self[value if has_a_series else OTHER] += count


class _Replies:
    """Those to one call of one target."""

    def __init__(self) -> None:
        self.count = 0
        self.flags = Counter(dict.fromkeys(FLAGS, 0))
        self.hook_flags = _Values()
        self.labels = defaultdict[str, _Values](_Values)
        # Each list is kept as its batch's items, its start and its end, and is read only when Prometheus asks.
        self._lists: deque[tuple[Ids, int, int]] = deque(maxlen=LATEST_LISTS)

    def add(self, batch: Batch, out: Rows, places: np.ndarray) -> None:
        self.count += len(places)
        flags = out["flags"][places]
        if flags.any():
            self.flags.update({flag: int(np.count_nonzero(flags & (1 << bit))) for bit, flag in enumerate(FLAGS)})
        for flag, count in _counted(batch.hook_flags, places):
            self.hook_flags.add(flag, count)
        for labels, count in _counted(batch.labels, places):
            for label, value in json.loads(labels).items():
                self.labels[label].add(plain(value), count)
        lengths = out["length"]
        latest = places[lengths[places] > 0][-LATEST_LISTS:]
        ends = np.cumsum(lengths)[latest]
        self._lists.extend(zip(repeat(batch.items), (ends - lengths[latest]).tolist(), ends.tolist()))

    def commonest_share(self) -> float | None:
        """As in the analysis, lists of the same items in any order are one list."""
        if len(self._lists) < _FEWEST_LISTS:
            return None
        lists = Counter(tuple(sorted(unpack_ids(items, start, end))) for items, start, end in self._lists)
        return max(lists.values()) / len(self._lists)


def _counted(column: list[str], places: np.ndarray) -> list[tuple[str, int]]:
    """A worker leaves such a column empty unless the scenario uses it."""
    if not column:
        return []
    counts = Counter(map(column.__getitem__, places.tolist()))
    return [(text, count) for text, count in counts.items() if text]


class ReplyMetrics:
    def __init__(self, scenario: Scenario) -> None:
        self._sources = {
            (target_index, call_index): _Source(target.name, call)
            for target_index, target in enumerate(scenario.targets)
            for call_index, call in enumerate(target.calls or [""])
        }
        self._replies = {source: _Replies() for source in self._sources.values()}

    def add(self, batch: Batch, out: Rows, usable: Mask) -> None:
        """`out` has the batch's outcomes, and `usable` marks those that count."""
        places = np.flatnonzero(usable)
        targets = out["target"][places]
        calls = out["call"][places]
        for (target, call), source in self._sources.items():
            its = places[(targets == target) & (calls == call)]
            if len(its):
                self._replies[source].add(batch, out, its)

    def collect(self) -> Iterator[Metric]:
        keys = _Source._fields
        usable = CounterMetricFamily("recstress_usable_replies", "Usable replies, in time or not.", labels=keys)
        labelled = CounterMetricFamily(
            "recstress_labelled_replies", "Usable replies with this value of a label.", labels=[*keys, "label", "value"]
        )
        flagged = CounterMetricFamily("recstress_flagged_lists", "Lists with this flag.", labels=[*keys, "flag"])
        commonest = GaugeMetricFamily(
            "recstress_commonest_list_share", f"The commonest list's share of the latest {LATEST_LISTS}.", labels=keys
        )
        for source, replies in self._replies.items():
            usable.add_metric(source, replies.count)
            for label, values in replies.labels.items():
                for value, count in values.items():
                    labelled.add_metric([*source, label, value], count)
            flags = replies.flags.copy()
            flags.update(replies.hook_flags)
            for flag, count in flags.items():
                flagged.add_metric([*source, flag], count)
            if share := replies.commonest_share():
                commonest.add_metric(source, share)
        yield from (usable, labelled, flagged, commonest)
