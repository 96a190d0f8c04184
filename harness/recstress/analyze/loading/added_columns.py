"""The columns that the analysis adds to the stored records, for users who read them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.seen import AlreadySeen
from recstress.analyze.lists.store import Lists
from recstress.analyze.loading import user_subset as sample
from recstress.analyze.loading.blame import with_blame
from recstress.records.folder import RunFolder, requests_to
from recstress.records.parts import parts_of
from recstress.records.writer import SCHEMA
from recstress.scenario.targets import Target
from recstress.taxonomy import FLAGS, KINDS, REQUEST


class _SomeUsers(RunFolder):
    """The records of one known user in `count`, so that a long run can be gone through in bounded memory."""

    def __init__(self, folder: RunFolder, number: int, count: int) -> None:
        super().__init__(folder.path, folder.manifest)
        self._folder, self._number, self._count = folder, number, count

    def batches(self, columns: Sequence[str] | None = None, where: ds.Expression = None) -> Iterator[pa.RecordBatch]:
        wanted = list(columns or SCHEMA.names)
        for batch in self._folder.batches(list({*wanted, "user", "anonymous"}), where):
            theirs = keys_of(batch["user"]) % self._count == self._number
            yield batch.filter(theirs & ~batch["anonymous"].to_numpy(zero_copy_only=False)).select(wanted)


def _already_seen(folder: RunFolder, target: Target) -> np.ndarray:
    """The `seq` of each request whose list has that flag. The target has one call."""
    requests = folder.records(["seq", "time_ms"], requests_to(target.name)).reset_index(names="row")
    seen = AlreadySeen(folder, target.name, requests, Lists(folder, target.name), target.asked_with_views)
    return np.asarray(requests["seq"][seen.in_the_run() | seen.in_the_history()])


class Derived:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._seen: dict[tuple[str, str | None], np.ndarray] = {}  # by target and call, a mark for each seq
        seqs = 1 + max((int(np.max(batch["seq"], initial=0)) for batch in folder.batches(["seq"])), default=0)
        passes = max(math.ceil(sample.weight_of(folder) / sample.MOST_MESSAGES), 1)
        for number in range(passes):
            some = _SomeUsers(folder, number, passes)
            for target in folder.scenario.targets:
                calls: list[RunFolder] = [part for part in parts_of(some, target.name).values() if part.call]
                for part in calls or [some]:
                    marks = self._seen.setdefault((target.name, part.call), np.zeros(seqs, bool))
                    marks[_already_seen(part, part.scenario.target_named(target.name))] = True

    def add_to(self, records: pd.DataFrame) -> pd.DataFrame:
        """`injected`, `witness` and `already_seen`."""
        records.insert(
            list(records).index("planned") + 1, "witness", records["seq"] >= self._folder.manifest.first_witness
        )
        seen = np.zeros(len(records), bool)
        for (target, call), marks in self._seen.items():
            asked = ((records["target"] == target) & (records["kind"] == KINDS[REQUEST])).to_numpy()
            asked = asked & (records["call"] == call).to_numpy() if call else asked
            seen[asked] = marks[records["seq"][asked]]
        records.insert(list(records).index(FLAGS[-1]) + 1, "already_seen", seen)
        return with_blame(records, self._folder)
