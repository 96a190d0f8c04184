"""The columns that the analysis adds to the stored records, for users who read them."""

import numpy as np
import pandas as pd

from recstress.analyze.blame import with_blame
from recstress.analyze.frames import Records
from recstress.records.folder import RunFolder
from recstress.records.parts import parts_of
from recstress.taxonomy import FLAGS, KINDS, REQUEST


class Derived:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._seen = {}  # by target and call
        for target in folder.scenario.targets:
            calls = [part for part in parts_of(folder, target.name).values() if part.call]
            for part in calls or list[RunFolder]([folder]):
                requests = Records.of(part, target.name, one_by_one=True).with_warm_up.requests
                self._seen[target.name, part.call] = pd.Index(requests["seq"][requests["already_seen"]].unique())

    def add_to(self, records: pd.DataFrame) -> pd.DataFrame:
        """`injected` and `already_seen`."""
        seen = np.zeros(len(records), bool)
        for (target, call), found in self._seen.items():
            asked = ((records["target"] == target) & (records["kind"] == KINDS[REQUEST])).to_numpy()
            asked = asked & (records["call"] == call).to_numpy() if call else asked
            seen[asked] = found.get_indexer(pd.Index(records["seq"][asked])) >= 0
        records.insert(list(records).index(FLAGS[-1]) + 1, "already_seen", seen)
        return with_blame(records, self._folder)
