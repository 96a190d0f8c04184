"""The message for a log whose columns were not all found. It offers a command only on evidence, and after a trial."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from recstress.errors import Refusal
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.evidence import Sample, are_urls, candidates, passed_over_user, samples_of
from recstress.logs.tables.table import DataFile
from recstress.logs.values.url_paths import likely_pattern
from recstress.logs.values.web_requests import REQUEST_COLUMNS
from recstress.scenario.log_options import Reading

_MOST_CHOICES = 5
_PATTERN = "--column item=PATTERN, where a pattern is a path with {item} in the place of the id"


class Trial(NamedTuple):
    """The file, opened with other options."""

    file: DataFile
    gives_events: bool


def missing_columns(file: DataFile, log: object, reading: Reading, attempt: Callable[[Reading], Trial]) -> Refusal:
    """`attempt` opens the file with other options."""
    lacking = file
    on_urls = []
    samples = samples_of(file)
    needs_item = "item" in file.missing and "item" not in reading.columns and not candidates("item", samples)
    if needs_item and (urls := _urls(samples)):
        if pattern := likely_pattern(urls.cells):
            on_urls.append(f"The item may stand in the URLs of {urls.name}, as in {pattern}.")
            reading = _with(reading, {"item": pattern})
            if "path" in attempt(reading).file.missing:
                reading = _with(reading, {"path": urls.name})
            lacking = attempt(reading).file
            samples = samples_of(lacking)
        else:
            on_urls.append(f"If the item stands in the URLs of {urls.name}, give {_PATTERN}.")

    found = {field: [each.name for each in candidates(field, samples)] for field in lacking.missing}
    if user := passed_over_user(lacking):
        found["user"] = [user]
    sentences = [f"{file.no_column()}.", *(_on_field(field, names) for field, names in found.items()), *on_urls]
    if all(len(names) == 1 for names in found.values()):
        reading = _with(reading, {field: name for field, (name,) in found.items()})
        if attempt(reading).gives_events:
            return Refusal(" ".join([*sentences, f"If so, this reads it: {reading.command(log)}"]))
    sentences.append("Name a column with --column FIELD=NAME, or under [columns] in a scenario.")
    return Refusal(" ".join(sentences))


def _on_field(field: str, names: list[str]) -> str:
    if not names:
        return f"No column looks like the {field}."
    return f"The {field} may be {' or '.join(names[:_MOST_CHOICES])}."


def _with(reading: Reading, columns: Mapping[str, str]) -> Reading:
    return replace(reading, columns={**reading.columns, **columns})


def _urls(samples: list[Sample]) -> Sample | None:
    """The column that a pattern would be held against."""
    usual = Wanted(REQUEST_COLUMNS, (), {}).by_name([each.name for each in samples]).get("path", [])
    found = [samples[place] for place in usual if are_urls(samples[place].cells)] or candidates("path", samples)
    return found[0] if len(found) == 1 else None
