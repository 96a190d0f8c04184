"""A Delta table's log. The folder also keeps files that were rewritten or never committed, whose rows do not count.

The `deltalake` package would find the same files as fast, but it downloads a sidecar that a checkpoint names by a
signed URL. To stay offline, the checkpoints would still have to be read here first, which is most of this file.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.logs.files.delta_columns import ColumnMapping, mapping_in
from recstress.logs.files.text import lines_of

DELTA_LOG = "_delta_log"
# A commit may remove a file and add it again, in either order. Its actions take effect in this one.
_VERBS = ("protocol", "metaData", "remove", "add", "sidecar")
_NEWEST_READER = 3
# Deletion vectors and sidecars are refused only where the table really has some.
_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview"),
    *("v2Checkpoint", "vacuumProtocolCheck"),
}


class _Action(NamedTuple):
    verb: str
    file: Path | None
    details: dict[str, Any]


@dataclass
class _Version:
    """What a table's log adds up to."""

    files: dict[Path, dict[str, Any]] = field(default_factory=dict)  # with the action that added each
    named: set[Path] = field(default_factory=set)  # in any version
    protocol: dict[str, Any] = field(default_factory=dict)
    mapping: ColumnMapping | None = None


class DeltaFile(NamedTuple):
    """What a table's log knows of one of its files, and the file does not."""

    mapping: ColumnMapping | None = None
    partitions: dict[str, str] | None = None


def in_delta_table(file: Path) -> DeltaFile:
    """Empty for a file that is in no table."""
    file = file.resolve()
    for table in file.parents:
        if (table / DELTA_LOG).is_dir():
            latest = _latest(table)
            if file not in latest.named:
                break
            values = dict(latest.files.get(file, {}).get("partitionValues") or {})
            name_of = latest.mapping.name_of if latest.mapping else str
            return DeltaFile(latest.mapping, {name_of(name): value or "" for name, value in values.items()})
    return DeltaFile()


def current_files(table: Path, present: set[Path], wanted: Path) -> set[Path]:
    """Those of the files `present` that the latest version has. None that it has below `wanted` may be missing."""
    latest = _latest(table)
    if not latest.named & present:  # the log is not about these files
        return present
    _refuse_gaps(table, _entries(table / DELTA_LOG))
    for file, details in latest.files.items():
        if file not in present and file.is_relative_to(wanted):
            raise Refusal(f"{file} is missing from its Delta table; to read what is there, remove {DELTA_LOG}")
        if file in present and details.get("deletionVector"):
            raise _not_read(table, "marks deleted rows inside its files")
    return present & latest.files.keys()


def _latest(table: Path) -> _Version:
    return _replayed(table, (table / DELTA_LOG).stat().st_mtime_ns)


@lru_cache(maxsize=2)  # each file of a table asks
def _replayed(table: Path, _changed_ns: int) -> _Version:
    latest = _Version()
    for entry in _entries(table / DELTA_LOG):
        for verb, file, details in sorted(_actions(table, entry), key=lambda each: _VERBS.index(each.verb)):
            if verb == "sidecar":
                raise _not_read(table, "has a checkpoint with sidecar files")
            if file:
                latest.named.add(file)
                latest.files.pop(file, None)
                if verb == "add":
                    latest.files[file] = details
            elif verb == "protocol":
                latest.protocol = details
            else:
                latest.mapping = details["mapping"]
    if latest.protocol.get("minReaderVersion", 1) not in range(_NEWEST_READER + 1):
        raise _not_read(table, f"needs version {latest.protocol['minReaderVersion']} of the protocol")
    for feature in map(str, latest.protocol.get("readerFeatures") or ()):
        if feature not in _FEATURES:
            raise _not_read(table, f"uses the feature {feature:.60}")
    return latest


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
            if verb == "protocol":
                yield _Action(verb, None, dict(details))
            elif verb == "metaData":
                yield _Action(verb, None, {"mapping": mapping_in(details)})
            else:
                yield _Action(verb, (table / unquote(details["path"])).resolve(), details)


def _not_read(table: Path, reason: str) -> Refusal:
    return Refusal(f"the Delta table {table} {reason}, which recstress does not read; export it as Parquet or CSV")
