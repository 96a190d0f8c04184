"""A Delta table's log. The folder also keeps files that were rewritten or never committed, whose rows do not count.

The `deltalake` package would find the same files as fast, but it downloads a sidecar that a checkpoint names by a
signed URL. To stay offline, the checkpoints would still have to be read here first, which is most of this file.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.logs.files.text import lines_of

DELTA_LOG = "_delta_log"
# A commit may remove a file and add it again, in either order. Its actions take effect in this one.
_VERBS = ("remove", "add", "sidecar")


class _Action(NamedTuple):
    verb: str
    file: Path
    details: dict[str, Any]


def current_files(table: Path, present: set[Path], wanted: Path) -> set[Path]:
    """Those of the files `present` that the latest version has. None that it has below `wanted` may be missing."""
    current: dict[Path, dict[str, Any]] = {}
    named = set()
    entries = _entries(table / DELTA_LOG)
    for entry in entries:
        for action in sorted(_actions(table, entry), key=lambda each: _VERBS.index(each.verb)):
            if action.verb == "sidecar":
                raise _not_read(table, "has a checkpoint with sidecar files")
            named.add(action.file)
            if action.verb == "add":
                current[action.file] = action.details
            else:
                current.pop(action.file, None)
    if not named & present:  # the log is not about these files
        return present
    _refuse_gaps(table, entries)
    for file, details in current.items():
        if file not in present and file.is_relative_to(wanted):
            raise Refusal(f"{file} is missing from its Delta table; to read what is there, remove {DELTA_LOG}")
        if file in present and details.get("deletionVector"):
            raise _not_read(table, "marks deleted rows inside its files")
        if file in present and details.get("partitionValues") and "=" not in file.parent.name:
            raise _not_read(table, "keeps its partitions' values out of the folder names")
    return present & current.keys()


def _version(entry: Path) -> str:
    """With leading zeros, so it sorts as its number does."""
    return entry.name.partition(".")[0]


def _entries(log: Path) -> list[Path]:
    """The latest checkpoint, which may have several files, and the commits after it."""
    latest = max(map(_version, log.glob("*.checkpoint*")), default="")
    commits = [entry for entry in log.glob("*.json") if entry.stem.isdecimal() and _version(entry) > latest]
    return sorted([*log.glob(f"{latest}.checkpoint*"), *commits])


def _refuse_gaps(table: Path, entries: list[Path]) -> None:
    """The files that a lost commit added would pass for stale ones."""
    expected = 0
    for entry in entries:
        if not _version(entry).isdecimal():
            continue
        version = int(_version(entry))
        if version > expected and ".checkpoint" not in entry.name:
            raise Refusal(f"{table / DELTA_LOG} lacks version {expected}; to read what is there, remove {DELTA_LOG}")
        expected = version + 1


def _actions(table: Path, entry: Path) -> Iterator[_Action]:
    place = str(entry)
    try:
        if entry.suffix == ".parquet":
            with entry.open("rb") as file:
                for row in pq.ParquetFile(file).read(list(_VERBS)).to_pylist():
                    yield from _actions_in(table, row)
        else:
            for number, line in enumerate(lines_of(entry), 1):
                place = f"{entry}, line {number}"
                yield from _actions_in(table, json.loads(line or "{}"))
    except (ValueError, LookupError, TypeError, AttributeError, pa.ArrowException):
        raise Refusal(f"{place}: not an entry of a Delta table's log") from None


def _actions_in(table: Path, row: dict[str, Any]) -> Iterator[_Action]:
    for verb in _VERBS:
        if details := row.get(verb):
            yield _Action(verb, (table / unquote(details["path"])).resolve(), details)


def _not_read(table: Path, reason: str) -> Refusal:
    return Refusal(f"the Delta table {table} {reason}, which recstress does not read; export it as Parquet or CSV")
