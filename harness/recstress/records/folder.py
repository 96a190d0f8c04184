"""A run folder: claiming one, and opening one."""

import json
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from msgspec.structs import replace

from recstress.errors import Refusal, suggest
from recstress.personal_data import addresses_in, without_addresses
from recstress.records import catalogue, format_1, format_2
from recstress.records.calm import CALM, CalmAnswer
from recstress.records.manifest import FORMAT, Manifest
from recstress.records.writer import SCHEMA
from recstress.scenario.expressions import STORED
from recstress.scenario.faults.fault import Fault, Window
from recstress.scenario.model import Scenario
from recstress.taxonomy import KINDS, REQUEST, SKIPPED

T = TypeVar("T")
VIEWS, CATALOGUE, HISTORY = "views.parquet", "catalogue.parquet", "history.parquet"
REPORTS = ("report.html", "report.md", "junit.xml")
COLUMN_FILES = {"user": "user_columns.parquet", "item": "item_columns.parquet"}
IDEALS_FILE = "ideals.parquet"
_TABLES = (VIEWS, CATALOGUE, HISTORY, CALM, *COLUMN_FILES.values(), IDEALS_FILE)
CONTENTS = ("manifest.json", "records", "logs", *_TABLES, "summary.json", *REPORTS)


def file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("-")[:60] or "_"


def claim(out: str | Path | None, name: str, contents: Sequence[str]) -> Path:
    """Makes the folder, and refuses one in which anything would be overwritten."""
    stamp = f"{datetime.now():%Y%m%d-%H%M%S}-{file_name(name)}-{uuid.uuid4().hex[:4]}"
    folder = Path(out) if out else Path("results", "runs", stamp)
    if taken := [entry for entry in contents if (folder / entry).exists()]:
        raise Refusal(f"{folder} already holds {taken[0]}, which is never overwritten; choose another --out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(f"cannot make the folder {folder}: {error.strerror}") from None
    return folder


def write_whole(path: Path, text: str) -> None:
    """On a full disk the old file stays."""
    draft = path.with_name(f".{path.name}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def as_builtins(content: object) -> Any:
    """Structs as dicts, and numpy's numbers as Python's."""
    return msgspec.to_builtins(content, enc_hook=lambda number: number.item())


def json_text(content: object) -> str:
    return json.dumps(as_builtins(content), indent=1, allow_nan=False)


def write_json(path: Path, content: object) -> None:
    write_whole(path, json_text(content) + "\n")


@contextmanager
def _reading(segment: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise Refusal(f"{segment} is damaged ({str(error)[:200]}); move it away to report on the rest") from None


class RunFolder:
    call: str | None = None  # these two are set in a PartFolder
    page: str | None = None

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest

    @classmethod
    def create(cls, out: str | Path | None, manifest: Manifest) -> Self:
        folder = cls(claim(out, manifest.scenario["name"], CONTENTS), manifest)
        try:
            (folder.path / "records").mkdir()  # of two runs that race for the folder, one fails here
            folder.save()
        except OSError as error:
            raise Refusal(f"cannot write to {folder.path}: {error.strerror}; choose another --out") from None
        return folder

    @classmethod
    def open(cls, path: str | Path) -> Self:
        file = Path(path) / "manifest.json"
        try:
            content = msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
            if content.get("format") not in range(1, FORMAT + 1):
                raise Refusal(
                    f"{path} has format {content.get('format')!r:.20}, and this recstress reads 1 to {FORMAT}; "
                    "upgrade it"
                )
            if content["format"] == 1:
                content = format_1.migrate_manifest(content)
            if content["format"] == 2:
                content = format_2.migrate_manifest(content, Path(path))
            folder = cls(Path(path), msgspec.convert(content, Manifest))
            folder.scenario  # noqa: B018
        except OSError as error:
            raise Refusal(f"{path} is no run folder: {file.name}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, RecursionError, msgspec.MsgspecError) as error:
            raise Refusal(f"{file} is damaged: {str(error)[:300]}") from None
        return folder

    @cached_property
    def scenario(self) -> Scenario:
        return Scenario.model_validate(self.manifest.scenario, context=STORED)

    @property
    def whole(self) -> "RunFolder":
        return self

    def target_named(self, name: str | None) -> str:
        """The only target needs no name."""
        names = list(self.manifest.planned)
        if name is None and len(names) > 1:
            raise Refusal(f"{self.path} has several targets; name one of: {', '.join(names)}")
        if name is not None and name not in names:
            raise Refusal(f"{self.path} has no target {name!r}; {suggest(name, names)}")
        return name or names[0]

    def windows(self, fault: Fault, target: str) -> list[Window]:
        """Those in which a fault was really on during a target's load."""
        length = self.scenario.load.length
        real = self.manifest.fault_windows.get(target, {}).get(fault.name)
        if real is None:
            return fault.windows(length)
        return [Window(each.start_s, min(each.end_s or length, length)) for each in real if each.start_s < length]

    def missing_files(self) -> list[str]:
        """Those that the run wrote, and without which its verdict could be kinder."""
        return [name for name in self.manifest.files if not (self.path / name).exists()]

    @cached_property
    def calm_answers(self) -> list[CalmAnswer]:
        if not (self.path / CALM).exists():
            return []
        try:
            rows = pq.read_table(self.path / CALM).to_pylist()
            if self.manifest.format == 2:
                rows = format_2.migrate_calm(rows)
            return msgspec.convert(rows, list[CalmAnswer])
        except (pa.ArrowException, OSError, KeyError, msgspec.ValidationError) as error:
            raise Refusal(f"{self.path / CALM} is damaged ({str(error)[:200]})") from None

    def publishable(self, content: T) -> T:
        """Without email addresses, but for those that the owner wrote into the scenario, the command or the tags."""
        own = json.dumps([self.manifest.scenario, self.manifest.command, self.manifest.tags], ensure_ascii=False)
        return without_addresses(content, addresses_in(own))

    def save(self) -> None:
        notes, problems, samples = self.publishable(
            [self.manifest.notes, self.manifest.problems, self.manifest.samples]
        )
        write_json(self.path / "manifest.json", replace(self.manifest, notes=notes, problems=problems, samples=samples))

    def abandon(self) -> None:
        """For a run that sent no load, so that the same --out can be used again."""
        for name in ("records", "logs"):
            shutil.rmtree(self.path / name, ignore_errors=True)
        for name in ("manifest.json", *_TABLES):
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def _segments(self) -> list[str]:
        return sorted(map(str, (self.path / "records").glob("part-*.parquet")))

    @cached_property
    def size(self) -> tuple[int, int]:
        """The number of records, and about that of the items in their lists."""
        records = items = 0
        for segment in self._segments():
            with _reading(segment):
                facts = pq.read_metadata(segment)
            records += facts.num_rows
            for group in map(facts.row_group, range(facts.num_row_groups)):
                items += max(group.column(place).num_values for place in range(group.num_columns))
        return records, items

    def batches(self, columns: Sequence[str] | None = None, where: ds.Expression = None) -> Iterator[pa.RecordBatch]:
        for segment in self._segments():
            with _reading(segment):
                dataset = ds.dataset(segment, SCHEMA)
                wanted = list(columns or SCHEMA.names)
                if self.manifest.format == 1:
                    table = format_1.migrate_records(dataset.to_table(filter=where)).select(wanted)
                else:
                    table = dataset.to_table(wanted, where)
            yield from self._completed(table).to_batches()

    def _completed(self, table: pa.Table) -> pa.Table:
        """An older run lacks these columns."""
        lacking = {"not_a_candidate": False, "repeated": False, "deadline_ms": self.scenario.deadline * 1000}
        for name, usual in lacking.items():
            if name in table.column_names and table[name].null_count:
                table = table.set_column(table.column_names.index(name), name, table[name].fill_null(usual))
        return table

    def table(self, columns: Sequence[str] | None = None, where: ds.Expression = None) -> pa.Table:
        schema = pa.schema([SCHEMA.field(name) for name in columns or SCHEMA.names])
        return pa.Table.from_batches(self.batches(columns, where), schema)

    def records(self, columns: Sequence[str] | None = None, where: ds.Expression = None) -> pd.DataFrame:
        frame: pd.DataFrame = self.table(columns, where).to_pandas(split_blocks=True, self_destruct=True)
        pa.default_memory_pool().release_unused()
        return frame

    @property
    def checked_the_users_catalogue(self) -> bool:
        """Whether an item that was flagged as unknown is missing from a catalogue that the user gave."""
        return bool(self.scenario.world.catalogue) and not format_1.ignored_the_catalogue(self.manifest)

    @property
    def may_have_several_publishers(self) -> bool:
        return format_1.lost_the_publishers(self.manifest) or len(self.catalogue["publisher"].unique()) > 1

    @cached_property
    def catalogue(self) -> pa.Table:
        if self.manifest.format == 1:
            return format_1.catalogue_from(self.table(["item", "no_item", "time_ms"]), bool(self.scenario.load.log))
        try:
            return ds.dataset(self.path / CATALOGUE, catalogue.SCHEMA).to_table()
        except (pa.ArrowException, OSError) as error:
            raise Refusal(f"{self.path / CATALOGUE} is missing or damaged ({str(error)[:200]})") from None


def _skipped() -> ds.Expression:
    return ds.field("reason").isin(SKIPPED)


def requests_to(target: str) -> ds.Expression:
    return (ds.field("target") == target) & (ds.field("kind") == KINDS[REQUEST]) & ~_skipped()


def notifications_to(target: str) -> ds.Expression:
    return (ds.field("target") == target) & (ds.field("kind") != KINDS[REQUEST]) & ~_skipped()


def skipped_for(target: str) -> ds.Expression:
    return (ds.field("target") == target) & _skipped()


def lists_of(folder: RunFolder, target: str, seqs: list[int]) -> dict[tuple[int, str], list[str]]:
    """By `seq` and call, the lists that these requests got."""
    wanted = requests_to(target) & ds.field("usable") & ds.field("seq").isin(pa.array(seqs, pa.int64()))
    rows = folder.table(["seq", "call", "items"], wanted).to_pylist()
    return {(row["seq"], row["call"] or ""): row["items"] for row in rows}
