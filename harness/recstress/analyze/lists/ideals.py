"""Each list against its ideal: the right answer that the user's files give for its user, or for its item."""

import numpy as np
import pyarrow.compute as pc

from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.reference import Fractions, PackedLists, Pairs
from recstress.analyze.lists.store import Lists, Places
from recstress.plan.content.needs import ABSENT
from recstress.records.folder import RunFolder, requests_to
from recstress.records.own_columns import read_ideals

_AT_ONCE = 1_000_000  # items


def recalls(folder: RunFolder, target: str, column: str, rows: Places, lists: Lists) -> Fractions:
    """For these rows of the records, the share of the ideal's first k items that are among the list's first k.

    k is the request's limit. It is NaN where the column, such as user.best, gives no ideal.
    """
    field, _, _ = column.partition(".")
    asked = folder.table([field, ABSENT[field], "limit"], requests_to(target)).take(rows)
    found = np.full(len(rows), np.nan)
    table = read_ideals(folder, column, asked[field].unique())
    if table is None:
        return found
    items = table["items"].combine_chunks()
    ideals = PackedLists(keys_of(items.flatten()), pc.list_value_length(items).to_numpy())
    ideal_of = pc.index_in(asked[field], table["id"].combine_chunks()).fill_null(-1).to_numpy()
    has_an_ideal = (ideal_of >= 0) & ~asked[ABSENT[field]].to_numpy()
    limits = asked["limit"].to_numpy()
    for limit in np.unique(limits).tolist():
        alike = np.flatnonzero(has_an_ideal & (limits == limit))
        for places in np.array_split(alike, 1 + len(alike) * limit // _AT_ONCE):
            pairs = Pairs(lists.packed(rows[places]), ideals.take(ideal_of[places]))
            found[places] = pairs.recall(limit)
    return found
