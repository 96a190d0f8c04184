"""A log of any supported format, as one stream of events."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from recstress.logs.event import Event
from recstress.logs.event_log import read_event_log
from recstress.logs.files import Damage, files_in, signature
from recstress.logs.orp_log import is_orp_log, read_orp_log


def read_log(path: Path, columns: Mapping[str, str], damage: Damage) -> Iterator[Event]:
    """In the order of the files and their lines, which need not be that of time."""
    for file in files_in(path):
        if signature(file) != b"PAR1" and is_orp_log(file):
            yield from read_orp_log(file, damage)
        else:
            yield from read_event_log(file, columns, damage)
    damage.refuse_if_mostly(path)
