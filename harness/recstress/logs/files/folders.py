"""Which files of a folder are its data."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from recstress.errors import Refusal
from recstress.logs.files.delta_lake import DELTA_LOG, current_files
from recstress.logs.files.text import lines_of

_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|(.*[._-])?manifest(\.json)?|.*\.(md|md5|sha\d+)", re.IGNORECASE
)
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
_SMALL = 100  # bytes; a compressed file with nothing in it has fewer
_VERSIONED = {"an Iceberg": "metadata/*.metadata.json", "a Hudi": ".hoodie"}


def files_in(path: Path) -> list[Path]:
    """The file itself, or the data files below a folder, each once."""
    if not path.is_dir():
        return [path]
    found = sorted(_walk(path), key=lambda file: len(partitions(file)))  # of two ways to a file, the last is kept
    files = {file.resolve(): file for file in found if _has_data(file)}
    for folder in sorted({folder for file in files for folder in file.parents}):
        for kind, sign in _VERSIONED.items():
            if any(folder.glob(sign)):
                raise Refusal(f"{folder} is {kind} table, whose files include old rows; export it as Parquet or CSV")
        if (folder / DELTA_LOG).is_dir():
            in_table = {file for file in files if file.is_relative_to(folder)}
            for stale in in_table - current_files(folder, in_table, path.resolve()):
                del files[stale]
    for file in files.values():
        if file.suffix in _COMPRESSED and file.with_suffix("").resolve() in files:
            raise Refusal(f"{path} has both {file.stem} and {file.name}, whose rows would count twice; remove one")
    return sorted(files.values())


def _walk(top: Path) -> Iterator[Path]:
    """Follows links, but enters no folder twice."""

    def refuse(error: OSError) -> None:
        raise Refusal(f"{error.filename}: {error.strerror}")

    entered = set()
    for folder, inner, names in os.walk(top, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        inner[:] = sorted(name for name in inner if not _hidden(name) and real not in entered)
        entered.add(real)
        for name in names:
            if not _hidden(name) and not _ABOUT_THE_DATA.fullmatch(name):
                yield Path(folder, name)


def _has_data(file: Path) -> bool:
    size = file.stat().st_size if file.is_file() else 0
    if file.suffix in _COMPRESSED and 0 < size < _SMALL:
        return any(lines_of(file, "latin-1"))
    return size > 0


def _hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def partitions(file: Path) -> dict[str, str]:
    """The columns that Hive keeps in the names of folders, such as `event=click`."""
    columns = {}
    for folder in file.parent.parts:
        if "=" in folder:
            name, _, value = unquote(folder).partition("=")
            columns[name] = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
    return columns
