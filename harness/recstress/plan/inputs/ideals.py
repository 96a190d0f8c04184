"""From a column of right answers to a stream in the spool, with the list of each id."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from recstress.errors import Refusal
from recstress.logs.events.order import store
from recstress.logs.files.database import BATCH, compute, literal
from recstress.logs.tables.table import Cells, DataFile
from recstress.logs.values.ids_and_counts import read_ids
from recstress.plan.inputs.cells import EMPTY_WORDS, Found, cells_of, one_row_each
from recstress.plan.inputs.spool import Section, append_batches

IDEALS = pa.schema({"id": pa.string(), "items": pa.list_(pa.string())})
_ID = r'\s*("([^"\\]|\\.)+"|-?\d+(\.0+)?)\s*'  # in JSON
_QUOTE = literal("'")  # which pandas puts around the texts of a list in a CSV file
_LISTS = rf"""
    select place, try(json_extract_string(text, '$[*]')) as items,
        regexp_full_match(text, '\[{_ID}(,{_ID})*\]') and items is not null as sound
    from (select place, if(value[2] = {_QUOTE}, replace(value, {_QUOTE}, '"'), value) as text from batch)
    where lower(text) not in ({EMPTY_WORDS}) and not regexp_full_match(text, '\[\s*\]')"""


def spool_ideals(name: str, found: Found, spool: IO[bytes]) -> Section:
    """`name` is that of a placeholder, such as user.best. An id whose cell or list is empty has no row."""
    database = found.log.database
    database.execute("drop table if exists cells")
    if not store(database, "cells", filter(len, _batches(name, found))):
        raise Refusal(f'ideal = "{{{name}}}": that column of {found.log.path} is empty, so recall cannot be measured')
    batches = database.sql(one_row_each(database, ["items"])).to_arrow_reader(BATCH)
    return append_batches(spool, IDEALS, (batch.cast(IDEALS) for batch in batches), compress=True)


def _batches(name: str, found: Found) -> Iterator[pa.RecordBatch]:
    for table, place in found.places.items():
        for cells in cells_of(table, found.field, {"value": place}):
            yield _lists(cells, table, name)


def _lists(cells: Cells, table: DataFile, name: str) -> pa.RecordBatch:
    """Their ids are read as the catalogue's are, so 17, 17.0 and "17" are one item."""
    values = cells.fields["value"]
    parsed = compute(_LISTS, place=pa.array(np.arange(len(values))), value=values)
    places = parsed["place"].to_numpy()
    lists = parsed["items"].combine_chunks()
    items = read_ids(lists.flatten().cast(pa.string()), {}, lambda _: None)
    sound = np.array(parsed["sound"])
    sound[lists.value_parent_indices().filter(items.is_null()).to_numpy()] = False
    if not sound.all():
        place = places[~sound].min()
        raise Refusal(
            f"{table.path}, line {cells.lines[place]}: the ideal {{{name}}} is {values[place].as_py()!r:.60}; "
            'write a JSON array of item ids, the best first, such as ["A-1", "B-2"] or [17, 4]'
        )
    return pa.record_batch([cells.fields["id"].take(places), pa.ListArray.from_arrays(lists.offsets, items)], IDEALS)
