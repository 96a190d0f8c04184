"""The users on whom a long run's lists are measured, with all their messages."""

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
_MOST_IN_SUBSET = 0.4  # of MOST_MESSAGES
_FEWEST_USERS = 2000  # in the subset, or the few who happen to be in it would decide the figures
_COUNTERS = 2**22  # of users' messages, each shared by the users whose keys leave that remainder
_FILE = "subset"
_subsets: "weakref.WeakKeyDictionary[RunFolder, Subset | None]" = weakref.WeakKeyDictionary()


class Subset(RunFolder):
    """One user in `step`. Of a very busy user, and of anonymous ones, it has one message in `step`.

    It also has every loaded witness, and every item update that was lost.
    """

    def __init__(self, folder: RunFolder, step: int, messages: int) -> None:
        super().__init__(folder.path, folder.manifest)
        self.step = step
        self.catalogue = folder.catalogue
        self._scratch = Path(tempfile.mkdtemp(prefix="recstress-"))
        weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
        counts = np.zeros(_COUNTERS, np.int64)
        for batch in folder.batches(["user"]):
            np.add.at(counts, keys_of(batch["user"]) % _COUNTERS, 1)
        self._busy = counts > max(messages / step / _FEWEST_USERS, 4 * messages / _COUNTERS)
        witnesses = [answer.seq for answer in folder.calm_answers if answer.group == Group.LOADED]
        try:
            with pq.ParquetWriter(self._scratch / _FILE, SCHEMA, compression="zstd") as writer:
                for batch in folder.batches():
                    writer.write_batch(batch.filter(self._picks(batch, witnesses)))
        except OSError as error:
            raise Refusal(f"cannot write to {self._scratch.parent}: {error}; set TMPDIR elsewhere") from None

    def has_all_of(self, users: np.ndarray) -> np.ndarray:
        """For users that are in it, whether all their messages are."""
        return np.asarray(~self._busy[users % _COUNTERS])

    def _picks(self, batch: pa.RecordBatch, witnesses: list[int]) -> np.ndarray:
        users = keys_of(batch["user"])
        seqs = batch["seq"].to_numpy()
        by_user = self.has_all_of(users) & ~batch["anonymous"].to_numpy(zero_copy_only=False)
        drawn = mixed(np.where(by_user, users, seqs.astype(np.uint64)), 11) % self.step == 0
        is_an_update = pc.equal(batch["kind"], KINDS[ITEM_UPDATE]).to_numpy(zero_copy_only=False)
        lost_updates = is_an_update & (batch["code"].to_numpy() != 0)
        return np.asarray(drawn | np.isin(seqs, witnesses) | lost_updates)

    def batches(self, columns: Sequence[str] | None = None, where: ds.Expression = None) -> Iterator[pa.RecordBatch]:
        dataset = ds.dataset(self._scratch / _FILE, SCHEMA, "parquet")
        yield from dataset.to_batches(list(columns or SCHEMA.names), where, batch_readahead=1)

    def as_part(self, folder: RunFolder, target: str) -> RunFolder:
        """For the same call or page as that folder."""
        name = folder.call or folder.page
        return PartFolder(self, target, name) if name else self


def weight_of(folder: RunFolder) -> float:
    """The memory that the records of its largest target take, counted in messages."""
    messages, items = folder.size
    planned = folder.manifest.planned.values()
    return max(messages, items / _ITEMS_FOR_A_MESSAGE) * max(planned) / max(sum(planned), 1)


def subset_of(folder: RunFolder) -> Subset | None:
    """None if the run is short enough to need none. All the parts of a run share one."""
    whole = folder.whole
    if whole not in _subsets:
        _subsets[whole] = _draw(whole)
    return _subsets[whole]


def _draw(folder: RunFolder) -> Subset | None:
    """A step is a power of 2, so that two runs share the smaller subset."""
    weight = weight_of(folder)
    if weight <= MOST_MESSAGES:
        return None
    step = 2 ** math.ceil(math.log2(weight / MOST_MESSAGES / _MOST_IN_SUBSET))
    messages, _ = folder.size
    return Subset(folder, step, messages)
