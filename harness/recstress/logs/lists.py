"""A user's catalogue and user ids: a table with one row for each, or an event log in which they recur."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from recstress.errors import Refusal
from recstress.ids import Id
from recstress.logs.cells import read_id
from recstress.logs.event_log import ONLY_PUBLISHER, column_names
from recstress.logs.files import Damage, files_in, signature
from recstress.logs.orp_log import is_orp_log, read_orp_log
from recstress.logs.table import Table

MAX_IDS = 1_000_000


def count_ids(path: Path, field: str, mapped: Mapping[str, str], damage: Damage) -> Counter[tuple[Id, Id]]:
    """How often each (publisher, id) occurs in the column for `field`, which is item or user."""
    found: Counter[tuple[Id, Id]] = Counter()
    for file in files_in(path):
        for publisher, value in _pairs(file, field, mapped, damage):
            if value:
                found[publisher if field == "item" else ONLY_PUBLISHER, value] += 1
            if len(found) > MAX_IDS:
                raise Refusal(f"{path} has more than {MAX_IDS:,} different {field}s; give a sample of them")
    damage.refuse_if_mostly(path)
    if not found:
        raise Refusal(f"{path} names no {field}")
    return found


def _pairs(file: Path, field: str, mapped: Mapping[str, str], damage: Damage) -> Iterator[tuple[Id, Id]]:
    if signature(file) != b"PAR1" and is_orp_log(file):
        yield from ((event.publisher, getattr(event, field)) for event in read_orp_log(file, damage))
        return
    known, usual = column_names(mapped), column_names({})
    names = {field: (*known[field], *usual[field], "id"), "publisher": known["publisher"]}
    for number, row in Table(file, names, [field]).rows(damage.add):
        try:
            yield read_id(row.get("publisher", ONLY_PUBLISHER)), read_id(row[field])
            damage.read += 1
        except ValueError as error:
            damage.add(file, number, error)
