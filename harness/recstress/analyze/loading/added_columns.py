"""The columns that the analysis adds to the stored records, for users who read them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from recstress.analyze.blame import with_blame
from recstress.analyze.lists.already_seen import AlreadySeen
from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.store import Lists
from recstress.analyze.loading import user_subset
from recstress.records.folder import RunFolder, requests_to
from recstress.records.parts import parts_of
from recstress.records.writer import SCHEMA
from recstress.taxonomy import FLAGS, KINDS, REQUEST


class _Call(NamedTuple):
    target: str
    name: str | None  # None for a target's only call


class _SomeUsers(RunFolder):
    """The records of one known user in `count`, so that a long run can be gone through in bounded memory."""

    def __init__(self, folder: RunFolder, number: int, count: int) -> None:
        super().__init__(folder.path, folder.manifest)
        self._folder = folder
        self._number = number
        self._count = count

    def batches(self, columns: Sequence[str] | None = None, where: ds.Expression = None) -> Iterator[pa.RecordBatch]:
        wanted = list(columns or SCHEMA.names)
        for batch in self._folder.batches(list({*wanted, "user", "anonymous"}), where):
            theirs = keys_of(batch["user"]) % self._count == self._number
            yield batch.filter(theirs & ~batch["anonymous"].to_numpy(zero_copy_only=False)).select(wanted)


def _by_call(folder: RunFolder, target: str) -> Sequence[RunFolder]:
    """A folder for each of the target's calls."""
    calls = [part for part in parts_of(folder, target).values() if part.call]
    return calls if calls else [folder]


def _already_seen(folder: RunFolder, target: str) -> np.ndarray:
    """The `seq` of each request whose list has that flag. The folder has one call of the target."""
    requests = folder.records(["seq", "time_ms"], requests_to(target)).reset_index(names="row")
    seen = AlreadySeen(folder, folder.scenario.target_named(target), requests, Lists(folder, target))
    return np.asarray(requests["seq"][seen.in_the_run() | seen.in_the_history()])


class AddedColumns:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._seen: dict[_Call, np.ndarray] = {}  # a mark for each seq
        last_seq = max((int(np.max(batch["seq"], initial=0)) for batch in folder.batches(["seq"])), default=0)
        passes = max(math.ceil(user_subset.weight_of(folder) / user_subset.MOST_MESSAGES), 1)
        for number in range(passes):
            some_users = _SomeUsers(folder, number, passes)
            for target in folder.scenario.targets:
                for part in _by_call(some_users, target.name):
                    marks = self._seen.setdefault(_Call(target.name, part.call), np.zeros(last_seq + 1, bool))
                    marks[_already_seen(part, target.name)] = True

    def add_to(self, records: pd.DataFrame) -> pd.DataFrame:
        """`injected`, `witness` and `already_seen`."""
        is_a_witness = records["seq"] >= self._folder.manifest.first_witness
        records.insert(list(records).index("planned") + 1, "witness", is_a_witness)
        seen = np.zeros(len(records), bool)
        for call, marks in self._seen.items():
            its_requests = (records["target"] == call.target) & (records["kind"] == KINDS[REQUEST])
            if call.name:
                its_requests &= records["call"] == call.name
            chosen = its_requests.to_numpy()
            seen[chosen] = marks[records["seq"][chosen]]
        records.insert(list(records).index(FLAGS[-1]) + 1, "already_seen", seen)
        return with_blame(records, self._folder)
