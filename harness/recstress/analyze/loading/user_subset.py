"""The part of a long run on which its lists are measured: all the messages of some users."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from recstress.analyze.lists.keys import keys_of
from recstress.errors import Refusal
from recstress.plan.rows import mixed
from recstress.plan.witnesses.visits import Group
from recstress.records.folder import RunFolder
from recstress.records.parts import PartFolder
from recstress.records.writer import SCHEMA
from recstress.taxonomy import ITEM_UPDATE, KINDS

MOST_MESSAGES = 1_500_000  # of one target, up to which all are analysed one by one
_ITEMS_FOR_A_MESSAGE = 20  # in lists, which take about as much memory as the rest of a record
_SAMPLED = 0.4  # of that, at most
_FEWEST_USERS = 2000  # in the sample, or the few who happen to be in it would decide the figures
_COUNTERS = 2**22
_samples: "weakref.WeakKeyDictionary[RunFolder, Sample | None]" = weakref.WeakKeyDictionary()


class Sample(RunFolder):
    """One user in `step`. Of a very busy user, and of anonymous ones, it has one message in `step`."""

    def __init__(self, folder: RunFolder, step: int, messages: int) -> None:
        super().__init__(folder.path, folder.manifest)
        self.step, self.catalogue, self._scratch = step, folder.catalogue, Path(tempfile.mkdtemp(prefix="recstress-"))
        weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
        counts = np.zeros(_COUNTERS, np.int64)
        for batch in folder.batches(["user"]):
            np.add.at(counts, keys_of(batch["user"]) % _COUNTERS, 1)
        self._busy = counts > max(messages / step / _FEWEST_USERS, 4 * messages / _COUNTERS)
        calm = [answer.seq for answer in folder.calm_answers if answer.group == Group.LOADED]
        try:
            with pq.ParquetWriter(self._scratch / "sample", SCHEMA, compression="zstd") as writer:
                for batch in folder.batches():
                    writer.write_batch(batch.filter(self._picks(batch, calm)))
        except OSError as error:
            raise Refusal(f"cannot write to {self._scratch.parent}: {error}; set TMPDIR elsewhere") from None

    def has_all_of(self, users: np.ndarray) -> np.ndarray:
        return np.asarray(~self._busy[users % _COUNTERS])

    def _picks(self, batch: pa.RecordBatch, calm: list[int]) -> np.ndarray:
        users, seq = keys_of(batch["user"]), batch["seq"].to_numpy()
        by_user = self.has_all_of(users) & ~batch["anonymous"].to_numpy(zero_copy_only=False)
        drawn = mixed(np.where(by_user, users, seq.astype(np.uint64)), 11) % self.step == 0
        lost_updates = (batch["code"].to_numpy() != 0) & pc.equal(batch["kind"], KINDS[ITEM_UPDATE]).to_numpy(False)
        return np.asarray(drawn | np.isin(seq, calm) | lost_updates)

    def batches(self, columns: Sequence[str] | None = None, where: ds.Expression = None) -> Iterator[pa.RecordBatch]:
        dataset = ds.dataset(self._scratch / "sample", SCHEMA, "parquet")
        yield from dataset.to_batches(list(columns or SCHEMA.names), where, batch_readahead=1)

    def as_part(self, folder: RunFolder, target: str) -> RunFolder:
        """For the same call or page as that folder."""
        return PartFolder(self, target, name) if (name := folder.call or folder.page) else self


def weight_of(folder: RunFolder) -> float:
    """The memory that the records of its largest target take, counted in messages."""
    (messages, items), planned = folder.size, folder.manifest.planned.values()
    return max(messages, items / _ITEMS_FOR_A_MESSAGE) * max(planned) / max(sum(planned), 1)


def sample_of(folder: RunFolder) -> Sample | None:
    """None if the run is short enough to need none. A step is a power of 2, so two runs share the smaller sample."""
    if (whole := folder.whole) not in _samples:
        (messages, _), weight = whole.size, weight_of(whole)
        long = weight > MOST_MESSAGES
        step = 2 ** math.ceil(math.log2(weight / MOST_MESSAGES / _SAMPLED)) if long else 1
        _samples[whole] = Sample(whole, step, messages) if long else None
    return _samples[whole]
