"""The groups of each request's user and item, by the columns of the user's own files."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recstress.analyze.loading.frames import Records
from recstress.analyze.loading.traits import NO_ITEM, NOBODY
from recstress.plan.content.needs import ABSENT
from recstress.plan.inputs.groupings import RARE
from recstress.records.folder import requests_to
from recstress.records.own_columns import described, read_columns

NO_VALUE = "(none)"  # the cell is empty, or the file lacks the id
_NO_ID = {"user": NOBODY, "item": NO_ITEM}


class RequestColumns:
    """`frame` has a row for each request, and a categorical column such as user.platform for each of `groupings`.

    The categories begin with the grouping's values, in their order.
    """

    def __init__(self, records: Records, rows: np.ndarray | pd.Series) -> None:
        """`rows` are values of the requests' column `row`. None of them may be a bundle."""
        found = described(records.folder)
        self.groupings = found.groupings
        self.left_out = found.left_out
        self.frame = pd.DataFrame(index=pd.RangeIndex(len(rows)))
        self.ids: dict[str, np.ndarray] = {}  # by field, a number for each request's user or item; -1 if it has none
        for field, absent in ABSENT.items():
            if names := [name for name in self.groupings if name.startswith(f"{field}.")]:
                asked = records.source.table([field, absent], requests_to(records.target)).take(np.asarray(rows))
                coded = asked[field].combine_chunks().dictionary_encode()
                self.ids[field] = np.where(asked[absent].to_numpy(), -1, coded.indices.to_numpy())
                self._add(field, names, coded.dictionary, read_columns(records.folder, field, coded.dictionary))

    def _add(self, field: str, names: list[str], ids: pa.Array, rows: pa.Table) -> None:
        by_id = rows.select(names).take(pc.index_in(ids, rows["id"].combine_chunks()))
        for name in names:
            categories = list(dict.fromkeys([*self.groupings[name].values, RARE, NO_VALUE, _NO_ID[field]]))
            codes = pc.index_in(by_id[name].fill_null(NO_VALUE), pa.array(categories)).to_numpy()
            codes = np.append(codes, categories.index(_NO_ID[field]))
            self.frame[name] = pd.Categorical.from_codes(codes[self.ids[field]], pd.Index(categories))
