"""What users viewed, and when."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from numpy.typing import NDArray

from recstress.analyze.lists.keys import Keys, keys_of, pair_keys
from recstress.records.folder import HISTORY, VIEWS, RunFolder
from recstress.records.history import read_history
from recstress.records.item_views import read_views
from recstress.taxonomy import IMPRESSION, KINDS, REQUEST

Numbers = NDArray[np.int64]
NEVER = np.iinfo(np.int64).max


def log_time(folder: RunFolder, time_ms: Numbers) -> Numbers:
    """The time in the log itself, though it may have repeated."""
    start = folder.manifest.log_start_ms
    span = folder.manifest.log_span_ms
    if start is None or not span:
        return time_ms
    return start + (time_ms - start) % span


class Viewed:
    """The views of some users. A moment in it is the number of views so far, since times can be equal."""

    def __init__(self, views: Iterable[pa.RecordBatch], users: Keys) -> None:
        """`views` have a time_ms, a user and an item."""
        wanted = pd.Index(pd.unique(users))
        pairs = [np.empty(0, np.uint64)]  # of a user and an item
        times = [np.empty(0, np.int64)]
        for batch in views:
            viewers = keys_of(batch["user"])
            kept = wanted.get_indexer(pd.Index(viewers)) >= 0
            pairs.append(pair_keys(viewers, keys_of(batch["item"]))[kept])
            times.append(batch["time_ms"].fill_null(-NEVER).to_numpy()[kept])
        all_times = np.concatenate(times)
        in_order = np.argsort(all_times, kind="stable")
        self._times = np.append(all_times[in_order], NEVER)
        pair_numbers, distinct = pd.factorize(np.concatenate(pairs)[in_order])
        self._pairs = pd.Index(distinct)
        # Each view as one number, which sorts by pair and then by moment, so that one search finds a pair's next view.
        entries = pair_numbers * len(self._times) + np.arange(len(pair_numbers))
        entries.sort()
        self._entries = np.append(entries, NEVER)

    def __len__(self) -> int:
        return len(self._times) - 1

    def _next(self, users: Keys, items: Keys, moments: Numbers | int) -> Numbers:
        """The moment of each pair's first view from the given one on, or else the last moment."""
        pair_numbers = self._pairs.get_indexer(pd.Index(pair_keys(users, items)))
        size = len(self._times)
        entries = self._entries[np.searchsorted(self._entries, pair_numbers * size + moments)]
        is_of_the_pair = entries // size == pair_numbers
        return np.where(is_of_the_pair, entries % size, size - 1)

    def moments(self, users: Keys, current_items: Keys, time_ms: Numbers) -> Numbers:
        """Just after each request's own view. If it has none, all views of its millisecond count as earlier."""
        first = np.searchsorted(self._times, time_ms, side="left")
        last = np.searchsorted(self._times, time_ms, side="right")
        return np.asarray(np.minimum(self._next(users, current_items, first) + 1, last))

    def seen(self, users: Keys, items: Keys, moments: Numbers) -> NDArray[np.bool_]:
        """Whether each user had viewed that item before that moment."""
        return self._next(users, items, 0) < moments


def history_of(folder: RunFolder) -> Iterator[pa.RecordBatch]:
    """The views in the files that gave the catalogue and the users. They all come before a simulated run."""
    for batch in read_history(folder.path / HISTORY):
        if folder.scenario.load.log:
            yield batch
        else:
            yield batch.drop_columns("time_ms").append_column("time_ms", pa.nulls(len(batch), pa.int64()))


def views_of(folder: RunFolder, target: str, requests_are_views: bool) -> Iterator[pa.RecordBatch]:
    """A log's views are facts. Simulated ones count only if the target was sent them."""
    if folder.scenario.load.log:
        yield from read_views(folder.path / VIEWS)
        return
    kinds = [KINDS[IMPRESSION]]
    if requests_are_views:
        kinds.append(KINDS[REQUEST])
    sent = (ds.field("target") == target) & ds.field("kind").isin(kinds)
    for batch in folder.whole.batches(["time_ms", "user", "item", "anonymous", "no_item"], sent):
        yield batch.filter(~ds.field("anonymous") & ~ds.field("no_item"))
