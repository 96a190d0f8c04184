"""Batches into Parquet, a segment at a time, so that a killed run loses only its last seconds."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recstress.ids import Ids, Texts
from recstress.plan.plan import Plan
from recstress.plan.traces import trace_ids
from recstress.records.record import OUTCOME, REASON_CODES, Batch, deadline_table
from recstress.scenario.targets import Target
from recstress.taxonomy import FLAGS, KINDS, REASONS, REQUEST, WARM_UP

_NICE = 10
_TRACE_ID_LENGTH = 32
# Either makes a segment full.
_FEWEST_ROWS = 20_000
_FEWEST_BYTES = 2**24
_WORD = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    {
        "target": _WORD,
        "kind": _WORD,
        "call": _WORD,
        "page": _WORD,
        "planned": pa.bool_(),
        "seq": pa.int64(),
        "request_id": pa.string(),
        "worker": pa.int16(),
        "due_s": pa.float64(),
        "phase": _WORD,
        "time_ms": pa.int64(),
        "day": pa.int32(),
        "hour": pa.int8(),
        "publisher": _WORD,
        "user": pa.string(),
        "item": pa.string(),
        "anonymous": pa.bool_(),
        "no_item": pa.bool_(),
        "limit": pa.int16(),
        "faults": _WORD,
        "effects": pa.int64(),
        "code": pa.int16(),
        "reason": _WORD,
        "status": pa.int16(),
        "received": pa.int32(),
        "labels": _WORD,
        "server_timing": pa.string(),
        "deadline_ms": pa.float64(),
        "latency_ms": pa.float64(),
        "service_ms": pa.float32(),
        "connect_ms": pa.float32(),
        "read_ms": pa.float32(),
        "send_lag_ms": pa.float32(),
        "lag_ms": pa.float32(),
        "disturbed": pa.bool_(),
        "usable": pa.bool_(),
        "items": pa.list_(pa.string()),
        **dict.fromkeys(FLAGS, pa.bool_()),
        "hook_flag": _WORD,
        "appeal": pa.float64(),
        "clicked": pa.bool_(),
    }
)
_REPEATING = [*(field.name for field in SCHEMA if field.type == _WORD), "items.list.element"]


def _words(indices: np.ndarray, words: list[str] | tuple[str, ...]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(indices.astype(np.int32), pa.array(words, pa.string()))


def _names(out: np.ndarray, field: str, names: Sequence[Sequence[str | None]]) -> pa.Array:
    """`names` is by target, and then by that field of a request."""
    words = list(dict.fromkeys(name for each in names for name in each if name))
    indices = np.full(len(out), -1, np.int32)
    for target, each in enumerate(names):
        if each:
            its = (out["target"] == target) & (out["kind"] == REQUEST)
            word_of = np.array([words.index(name) if name else -1 for name in each])
            indices[its] = word_of[out[field][its]]
    return pa.DictionaryArray.from_arrays(pa.array(indices, mask=indices < 0), pa.array(words, pa.string()))


def _words_if_any(texts: Sequence[str | None], count: int) -> pa.Array:
    """For a column that workers fill only if the scenario uses it."""
    return pa.array(texts, pa.string()).dictionary_encode() if texts else pa.nulls(count, _WORD)


def _pages(target: Target) -> list[str | None]:
    """The page of each of its choices."""
    return [choice.page for choice in target.choices] if target.pages else []


def _strings(texts: Texts) -> pa.Array:
    edges = np.append(0, np.cumsum(np.frombuffer(texts.lengths, "<i4"))).astype(np.int32)
    return pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(texts.data))


def _texts(columns: list[Ids]) -> pa.Array:
    arrays = []
    for packed, group in groupby(columns, key=lambda ids: isinstance(ids, bytes)):
        if packed:
            numbers = pa.array(np.frombuffer(b"".join(group), np.int64)).dictionary_encode()  # type: ignore[arg-type]
            arrays.append(numbers.dictionary.cast(pa.string()).take(numbers.indices))  # each id is spelt out once
        else:
            arrays += map(_strings, group)  # type: ignore[arg-type]
    return pa.concat_arrays(arrays)


def _server_timings(batch: Batch) -> pa.Array:
    if not batch.server_timings:
        return pa.nulls(len(batch.outcomes) // OUTCOME.itemsize, pa.string())
    return pa.array([line or None for line in batch.server_timings.split("\n")], pa.string())


def give_way() -> None:
    """A worker on the same core must not wait for this thread. Only Linux has a priority for a thread."""
    if sys.platform == "linux":
        os.nice(_NICE)


class RecordWriter:
    """Writes in the background. A failure to write is raised by the next `flush` or `wait`."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan = folder, plan
        self._batches: list[tuple[int, Batch]] = []
        self._full_segments = 0
        self._last: pa.Table | None = None  # the rows of the segment after them
        self._thread = ThreadPoolExecutor(1, initializer=give_way)
        self._writing: Future[None] | None = None
        self.rows = 0  # not yet handed to the thread

    def add(self, worker: int, batch: Batch) -> None:
        self._batches.append((worker, batch))
        self.rows += len(batch.outcomes) // OUTCOME.itemsize

    def flush(self) -> None:
        self.wait()
        if self._batches or self._last is None:
            self._writing = self._thread.submit(self._write, self._batches)
            self._batches = []
            self.rows = 0

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, batches: list[tuple[int, Batch]]) -> None:
        """A small segment is written again with the new rows, so that a slow week does not leave 300,000 files."""
        table = self._table(batches) if batches else SCHEMA.empty_table()
        if self._last:
            table = pa.concat_tables([self._last, table]).unify_dictionaries().combine_chunks()
        name = f"part-{self._full_segments:06}.parquet"
        # Readers pass over a name that starts with a dot, so a half-written segment is never seen.
        draft = self._folder / f".{name}"
        pq.write_table(
            table, draft, compression="zstd", use_dictionary=_REPEATING, write_statistics=["target", "latency_ms"]
        )
        draft.replace(self._folder / name)
        if len(table) >= _FEWEST_ROWS or table.nbytes >= _FEWEST_BYTES:
            self._full_segments += 1
            self._last = SCHEMA.empty_table()
        else:
            self._last = table

    def _phases(self, due: np.ndarray) -> pa.Array:
        timeline = self._plan.timeline
        warm_up = self._plan.scenario.warm_up
        phases = [WARM_UP, *timeline.phases] if warm_up else timeline.phases
        words = list(dict.fromkeys(phases))
        word_of = np.array(list(map(words.index, timeline.phases)))
        return _words(np.where(due < warm_up, 0, word_of[timeline.phase_at(due)]), words)

    def _request_ids(self, out: np.ndarray) -> pa.Array:
        text = trace_ids(out, self._plan.inputs.run_key)
        ends = np.arange(len(out) + 1, dtype=np.int32) * _TRACE_ID_LENGTH
        return pa.StringArray.from_buffers(len(out), pa.py_buffer(ends), pa.py_buffer(text))

    def _table(self, received: list[tuple[int, Batch]]) -> pa.Table:
        scenario, timeline, routing = self._plan.scenario, self._plan.timeline, self._plan.routing
        workers, batches = zip(*received, strict=True)
        out = np.frombuffer(b"".join(batch.outcomes for batch in batches), OUTCOME)
        code = REASON_CODES[out["reason"]]
        masks, route = np.unique(out["effects"], return_inverse=True)
        labels, label = np.unique([routing.label(mask) for mask in masks.tolist()], return_inverse=True)
        offsets = np.append(0, np.cumsum(out["length"])).astype(np.int32)
        columns = {
            "target": _words(out["target"], [target.name for target in scenario.targets]),
            "kind": _words(out["kind"], KINDS),
            "call": _names(out, "call", [list(target.calls) for target in scenario.targets]),
            "page": _names(out, "choice", list(map(_pages, scenario.targets))),
            "request_id": self._request_ids(out),
            "planned": out["seq"] >= 0,
            "seq": np.maximum(out["seq"], ~out["seq"]),
            "worker": np.repeat(workers, [len(batch.outcomes) // OUTCOME.itemsize for batch in batches]),
            "due_s": out["due"],
            "phase": self._phases(out["due"]),
            "day": timeline.day(out["time_ms"]),
            "hour": out["time_ms"] // 3_600_000 % 24,
            "publisher": _texts([batch.publishers for batch in batches]).dictionary_encode(),
            "user": _texts([batch.users for batch in batches]),
            "item": _texts([batch.current_items for batch in batches]),
            "faults": _words(label[route], labels.tolist()),
            "effects": out["effects"],
            "code": code,
            "reason": _words(out["reason"], REASONS),
            "labels": _words_if_any([text or None for batch in batches for text in batch.labels], len(out)),
            "hook_flag": _words_if_any([flag for batch in batches for flag in batch.hook_flags], len(out)),
            "server_timing": pa.concat_arrays(list(map(_server_timings, batches))),
            "deadline_ms": deadline_table(scenario)[out["target"], out["call"]] * 1000,
            "items": pa.ListArray.from_arrays(offsets, _texts([batch.items for batch in batches])),
            **{flag: (out["flags"] & (1 << bit)) > 0 for bit, flag in enumerate(FLAGS)},
        }
        return pa.table({name: columns[name] if name in columns else out[name] for name in SCHEMA.names}, SCHEMA)
