"""The steps that a target's replies name in `Server-Timing`, and the time that each took."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from recstress.analyze.loading.frames import Records
from recstress.records.folder import requests_to

_MOST_REQUESTS = 100_000  # of a longer run, an even sample is read
_MOST_STEPS = 30  # in one reply, and in a run, where the commonest are kept
_LONGEST_MS = 3_600_000
_ENTRY = (
    r"(?i)^\s*(?P<step>[^;\s][^;]{0,59}?)\s*(?:;[^;]*)*?;\s*dur\s*=\s*"
    r'"?(?P<ms>(?:\d{1,12}\.?\d{0,20}|\.\d{1,20})(?:e[-+]?\d{1,2})?)"?\s*(?:;|$)'
)


class StepTime(Struct, frozen=True):
    share: float  # of the replies, which name it
    p50: float
    p99: float


def _entries(texts: pa.Array, rows: np.ndarray) -> pd.DataFrame:
    """The `row`, `step` and `ms` of each entry that has a duration. `rows` has one for each text."""
    pieces = pc.list_slice(pc.split_pattern(texts, ",", max_splits=_MOST_STEPS), 0, _MOST_STEPS)
    coded = pieces.flatten().dictionary_encode()  # the pattern is slow, and most entries recur
    found = pc.extract_regex(coded.dictionary, _ENTRY).take(coded.indices)
    is_timed = found.is_valid().to_numpy(zero_copy_only=False)
    found = found.filter(is_timed)
    entries = pd.DataFrame(
        {
            "row": rows[pc.list_parent_indices(pieces).to_numpy()[is_timed]],
            "step": found.field("step").to_pandas(),
            "ms": found.field("ms").cast(pa.float64()).to_numpy(),
        }
    )
    return entries[entries["ms"] <= _LONGEST_MS]


class Timings:
    """Of the requests that no fault doomed. `ms` has a row for each of `requests`, and a column for each step.

    The steps are in the order in which the replies give them. One that a reply names twice has the sum of its times.
    """

    def __init__(self, records: Records) -> None:
        requests = records.judged.subset.requests
        self.requests = requests[:: 1 + len(requests) // _MOST_REQUESTS]
        self.ms = pd.DataFrame(index=self.requests.index)
        if records.folder.page or self.requests.empty:
            return
        rows = self.requests["row"].to_numpy(np.int64)
        frames = list(self._read(records, np.sort(rows)))
        if frames:
            entries = pd.concat(frames)
            entries["place"] = entries.groupby("row").cumcount()
            by_step = entries.groupby("step")["place"].agg(["size", "mean"])
            steps = by_step.nlargest(_MOST_STEPS, "size").sort_values("mean").index
            sums = entries[entries["step"].isin(steps)].groupby(["row", "step"])["ms"].sum()
            self.ms = sums.unstack().reindex(index=rows, columns=steps).set_axis(self.requests.index)

    @staticmethod
    def _read(records: Records, rows: np.ndarray) -> Iterator[pd.DataFrame]:
        first = 0
        for batch in records.source.batches(["server_timing"], requests_to(records.target)):
            texts = batch["server_timing"]
            if texts.null_count < len(texts):
                its_rows = rows[np.searchsorted(rows, first) : np.searchsorted(rows, first + len(texts))]
                entries = _entries(texts.take(its_rows - first), its_rows)
                if len(entries):
                    yield entries
            first += len(texts)

    def by_step(self) -> dict[str, StepTime]:
        replies = max(int((self.requests["status"] > 0).sum()), 1)
        return {
            str(step): StepTime(times.count() / replies, times.median(), times.quantile(0.99, "higher"))
            for step, times in self.ms.items()
        }
