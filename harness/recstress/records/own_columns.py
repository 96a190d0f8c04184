"""What the user's files say of the users and items that a run met: their groups, their titles and their ideals."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.personal_data import without_addresses
from recstress.plan.inputs.groupings import OwnColumns
from recstress.plan.inputs.ideals import IDEALS
from recstress.plan.inputs.own_columns import DESCRIPTION, TITLE
from recstress.plan.inputs.spool import Section, read_batches
from recstress.plan.plan import Plan
from recstress.records.folder import COLUMN_FILES, IDEALS_FILE, RunFolder
from recstress.secret import Secrets

_IDEALS = IDEALS.insert(0, pa.field("column", pa.string()))


def write_own_columns(folder: RunFolder, plan: Plan) -> None:
    """Once the records and the calm answers are written, since those tell which ids matter."""
    spool = plan.spool
    if not spool:
        return
    sections = plan.inputs.own_columns
    for field in sections.keys() & COLUMN_FILES.keys():
        ids = _distinct(chain(_asked_with(folder, field), _also_met(folder, field)))
        schema = next(read_batches(spool, sections[field])).schema
        batches = _rows_of(ids, spool, sections[field])
        if TITLE in schema.names:
            batches = _with_public_titles(batches, plan.scenario.secrets())
        _write(folder, COLUMN_FILES[field], schema, batches)
    ideals = {name: section for name, section in sections.items() if name not in COLUMN_FILES}
    if ideals:
        _write(folder, IDEALS_FILE, _IDEALS, _ideals(folder, spool, ideals))


def _write(folder: RunFolder, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    draft = folder.path / f".{name}"
    with pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        for batch in filter(len, batches):
            writer.write_batch(batch)
    draft.replace(folder.path / name)


def _asked_with(folder: RunFolder, field: str) -> Iterator[pa.Array]:
    return (batch[field] for batch in folder.batches([field]))


def _also_met(folder: RunFolder, field: str) -> Iterator[pa.Array]:
    """The ids of the calm witnesses, and the items in any list."""
    answers = folder.calm_answers
    yield pa.array([getattr(answer, field) for answer in answers], pa.string())
    if field == "item":
        yield pa.array([item for answer in answers for item in answer.items], pa.string())
        yield from (batch["items"].flatten() for batch in folder.batches(["items"]))


def _distinct(arrays: Iterable[pa.Array]) -> pa.Array:
    """In no more memory than twice that of the result."""
    found = pa.array([], pa.string())
    waiting = []
    count = 0
    for array in map(pc.unique, arrays):
        waiting.append(array)
        count += len(array)
        if count > len(found):
            found = pa.chunked_array([found, *waiting]).unique()
            waiting = []
            count = 0
    return pa.chunked_array([found, *waiting]).unique()


def _rows_of(ids: pa.Array, spool: IO[bytes], section: Section) -> Iterator[pa.RecordBatch]:
    return (batch.filter(pc.is_in(batch["id"], ids)) for batch in read_batches(spool, section))


def _with_public_titles(batches: Iterable[pa.RecordBatch], secrets: Secrets) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        titles = [title and without_addresses(secrets.mask(title)) for title in batch[TITLE].to_pylist()]
        yield batch.set_column(batch.schema.get_field_index(TITLE), TITLE, pa.array(titles, pa.string()))


def _ideals(folder: RunFolder, spool: IO[bytes], sections: dict[str, Section]) -> Iterator[pa.RecordBatch]:
    """No more of each than the longest list that was asked for."""
    longest = max((pc.max(batch["limit"]).as_py() or 1 for batch in folder.batches(["limit"])), default=1)
    for name, section in sections.items():
        field, _, _ = name.partition(".")
        for batch in _rows_of(_distinct(_asked_with(folder, field)), spool, section):
            heads = pc.list_slice(batch["items"], 0, longest)
            yield pa.record_batch([pa.repeat(name, len(batch)), batch["id"], heads], _IDEALS)


def _read(folder: RunFolder, name: str, wanted: pc.Expression) -> pa.Table | None:
    path = folder.path / name
    try:
        return pq.read_table(path, filters=wanted, partitioning=None) if path.exists() else None
    except (pa.ArrowException, OSError) as error:
        raise Refusal(f"{path} is damaged ({str(error)[:200]})") from None


def read_columns(folder: RunFolder, field: str, ids: pa.Array) -> pa.Table | None:
    """The rows of these users or items. None if the run has no such columns."""
    return _read(folder, COLUMN_FILES[field], pc.field("id").isin(ids))


def described(folder: RunFolder) -> OwnColumns:
    """The columns of both the users and the catalogue."""
    found = OwnColumns()
    for field in COLUMN_FILES:
        table = read_columns(folder, field, pa.array([], pa.string()))
        if table is not None:
            own = msgspec.json.decode(table.schema.metadata[DESCRIPTION], type=OwnColumns)
            found.groupings |= own.groupings
            found.left_out |= own.left_out
    return found


def titles_of(folder: RunFolder, items: Iterable[str]) -> dict[str, str]:
    """For those of these items that were in the run's lists or requests, and have a title in the catalogue."""
    table = read_columns(folder, "item", pa.array(list(items), pa.string()))
    if table is None or TITLE not in table.column_names:
        return {}
    return {row["id"]: row[TITLE] for row in table.select(["id", TITLE]).to_pylist() if row[TITLE]}


def read_ideals(folder: RunFolder, name: str, ids: pa.Array) -> pa.Table | None:
    """The `id` and the `items` of those of these ids that have an ideal in the column `name`, such as user.best."""
    return _read(folder, IDEALS_FILE, (pc.field("column") == name) & pc.field("id").isin(ids))
