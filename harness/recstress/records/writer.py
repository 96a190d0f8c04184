"""Batches into Parquet, a part at a time, so that a killed run loses only its last seconds."""

import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recstress.drive.batch import OUTCOME, REASON_CODES, Batch
from recstress.ids import Ids
from recstress.plan.plan import Plan
from recstress.taxonomy import FLAGS, KINDS, REASONS, REQUEST

_NICE = 10
_WORD = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    {
        "target": _WORD,
        "kind": _WORD,
        "planned": pa.bool_(),
        "seq": pa.int64(),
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
        "latency_ms": pa.float64(),
        "service_ms": pa.float32(),
        "send_lag_ms": pa.float32(),
        "lag_ms": pa.float32(),
        "disturbed": pa.bool_(),
        "usable": pa.bool_(),
        "items": pa.list_(pa.string()),
        **dict.fromkeys(FLAGS, pa.bool_()),
        "appeal": pa.float64(),
        "clicked": pa.bool_(),
    }
)


def _words(indices: np.ndarray, words: list[str] | tuple[str, ...]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(indices.astype(np.int32), pa.array(words, pa.string()))


def _texts(parts: list[Ids]) -> pa.Array:
    arrays = []
    for packed, group in groupby(parts, key=lambda part: isinstance(part, bytes)):
        if packed:
            arrays.append(pa.array(np.frombuffer(b"".join(group), np.int64)).cast(pa.string()))  # type: ignore[arg-type]
        else:
            arrays.append(pa.array([str(value) for part in group for value in part], pa.string()))
    return pa.concat_arrays(arrays)


def give_way() -> None:
    """A worker on the same core must not wait for this thread. Only Linux has a priority for a thread."""
    if sys.platform == "linux":
        os.nice(_NICE)


class RecordWriter:
    """Writes in the background. A failure to write is raised by the next `flush` or `wait`."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan = folder, plan
        self._batches: list[tuple[int, Batch]] = []
        self._parts = 0
        self._thread = ThreadPoolExecutor(1, initializer=give_way)
        self._writing: Future[None] | None = None
        self.rows = 0  # not yet handed to the thread

    def add(self, worker: int, batch: Batch) -> None:
        self._batches.append((worker, batch))
        self.rows += len(batch.outcomes) // OUTCOME.itemsize

    def flush(self) -> None:
        self.wait()
        if self._batches or not self._parts:
            self._writing = self._thread.submit(self._write, self._batches, f"part-{self._parts:06}.parquet")
            self._batches, self.rows, self._parts = [], 0, self._parts + 1

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, batches: list[tuple[int, Batch]], name: str) -> None:
        table = self._table(batches) if batches else SCHEMA.empty_table()
        # Readers pass over a name that starts with a dot, so a half-written part is never seen.
        draft, words = self._folder / f".{name}", [field.name for field in SCHEMA if field.type == _WORD]
        pq.write_table(table, draft, compression="zstd", use_dictionary=words, write_statistics=["target"])
        draft.rename(self._folder / name)

    def _table(self, received: list[tuple[int, Batch]]) -> pa.Table:
        timeline, routing = self._plan.timeline, self._plan.routing
        workers, batches = zip(*received, strict=True)
        out = np.frombuffer(b"".join(batch.outcomes for batch in batches), OUTCOME)
        code = REASON_CODES[out["reason"]]
        masks, route = np.unique(out["faults"], return_inverse=True)
        labels, label = np.unique([routing.label(mask) for mask in masks.tolist()], return_inverse=True)
        offsets = np.append(0, np.cumsum(out["length"])).astype(np.int32)
        columns = {
            "target": _words(out["target"], [target.name for target in self._plan.scenario.targets]),
            "kind": _words(out["kind"], KINDS),
            "planned": out["seq"] >= 0,
            "seq": np.maximum(out["seq"], ~out["seq"]),
            "worker": np.repeat(workers, [len(batch.outcomes) // OUTCOME.itemsize for batch in batches]),
            "due_s": out["due"],
            "phase": _words(timeline.phase_at(out["due"]), timeline.phases),
            "day": timeline.day(out["time_ms"]),
            "hour": out["time_ms"] // 3_600_000 % 24,
            "publisher": _texts([batch.publishers for batch in batches]).dictionary_encode(),
            "user": _texts([batch.users for batch in batches]),
            "item": _texts([batch.pages for batch in batches]),
            "faults": _words(label[route], labels.tolist()),
            "effects": out["faults"],
            "code": code,
            "reason": _words(out["reason"], REASONS),
            "usable": (out["length"] > 0) & (out["kind"] == REQUEST),
            "items": pa.ListArray.from_arrays(offsets, _texts([batch.items for batch in batches])),
            **{flag: out["flags"] & 1 << bit > 0 for bit, flag in enumerate(FLAGS)},
        }
        return pa.table({name: columns[name] if name in columns else out[name] for name in SCHEMA.names}, SCHEMA)
