"""The requests in a table, whichever program recorded them: a method, a path, a query, a body and a few headers."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal
from recstress.logs.events.table_log import COLUMNS, WEB_COLUMNS, EventLog
from recstress.logs.files.damage import Damage
from recstress.logs.files.folders import files_in
from recstress.logs.requests.credentials import FORM
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.formats.har import is_har
from recstress.logs.tables.formats.json_places import parsed
from recstress.logs.tables.table import Cells, DataFile
from recstress.logs.values.ids_and_counts import read_each
from recstress.logs.values.web_requests import REQUEST_COLUMNS, whole_requests
from recstress.scenario.log_options import Reading
from recstress.scenario.match import METHODS

# The only recorded headers that are sent. They say how a body is written and which reply is wanted, and name nobody.
_SENT_HEADERS = {"content_type": "Content-Type", "accept": "Accept", "accept_language": "Accept-Language"}
_HEADERS = (*_SENT_HEADERS, "content_length")
_COLUMNS = {
    **{field: WEB_COLUMNS[field] for field in ("time", "date", "user", *REQUEST_COLUMNS)},
    "query": [*REQUEST_COLUMNS["query"], "query", "query_params", "params"],
    "body": ["request_body", "req_body", "body", "post_data.text", "post_data", "payload", "json"],
    **{name: [f"request_{name}", f"http_{name}", name] for name in _HEADERS},
}
_REPLY = ("response", "resp", "res", "reply", "resp_headers", "response_headers", "upstream")
_NOT_INSIDE = dict.fromkeys(_COLUMNS, (*_COLUMNS["body"], *_COLUMNS["query"], *_REPLY))
_NOT_INSIDE["status"] = tuple(_COLUMNS["body"])
_ORIGIN = r"^[A-Za-z][A-Za-z\d+.-]*://[^/?#]*"
_HEADER_VALUE = r"^[!-~][ -~]{0,200}$"


class RequestTables(EventLog):
    """A client's address is no user here, since it would not be the user that other requests name."""

    def __init__(self, path: Path, files: list[Path], reading: Reading, damage: Damage) -> None:
        super().__init__(path, files, reading, damage)
        given = {field: name for field, name in reading.columns.items() if field in _COLUMNS}
        self._wanted = Wanted(_COLUMNS, ["time", "path"], given, _NOT_INSIDE, whole=("body", "query"))

    def open(self, path: Path) -> DataFile:
        file = DataFile(path, self._wanted, self._reading.encoding)
        file.format.any_values = True
        if file.missing:
            raise Refusal(f"{file.no_column()}. Each recorded request needs a time, a method and a url")
        return file

    def requests_in(self, path: Path) -> Iterator[Cells]:
        """All fields of _COLUMNS are there, but for the date and the user. `query` has its question mark."""
        file = self.open(path)
        columns = file.columns()
        if columns.get("date") == columns["time"]:
            del columns["date"]
        self.formats[file.format.name] = None
        for cells in file.read(columns, self._damage.add):
            if len(cells.lines):
                cells = self._only_requests(Cells(cells.lines, _as_requests(file, cells)))
            if len(cells.lines):
                yield cells
            self._damage.refuse_if_hopeless(self._path)

    def _only_requests(self, cells: Cells) -> Cells:
        """A log may also hold a server's own messages, and what scanners sent it."""
        has_method = pc.match_substring_regex(cells.fields["method"], "^[A-Z]{3,10}$")
        is_request = pc.and_(has_method, pc.starts_with(cells.fields["path"], "/"))
        return self._leave_out(cells, ~np.array(is_request), "for having no method of HTTP, or no path")


def _as_requests(file: DataFile, cells: Cells) -> dict[str, pa.Array]:
    fields = dict(cells.fields)
    for field in fields.keys() - {"time", "date"}:
        fields[field] = fields[field].cast(pa.string()).fill_null("")
    fields["path"] = pc.ascii_trim_whitespace(fields["path"])
    if "query" in fields:
        fields["query"] = _as_pairs(fields["query"])
    fields |= whole_requests(fields)
    if "method" not in fields:
        raise Refusal(f"{file.path} has no column named method, so it does not say which requests are safe to send")
    fields["method"] = pc.ascii_upper(pc.ascii_trim_whitespace(fields["method"]))
    url = pc.extract_regex(fields["path"], rf"(?:{_ORIGIN})?(?P<path>[^?#]*)(?P<query>[^#]*)")
    fields["path"], fields["query"] = url.flatten()
    for field in ("body", "status", *_HEADERS):
        fields.setdefault(field, pa.repeat("", len(cells.lines)))
    fields["body"] = pc.if_else(pc.equal(fields["body"], "-"), "", fields["body"])
    for header in cells.fields.keys() & _HEADERS:  # Go writes each header as a list
        fields[header] = pc.replace_substring_regex(fields[header], r'^\[\s*"([^"]*)".*\]$|^-$', r"\1")
    return fields


def _as_pairs(queries: pa.Array) -> pa.Array:
    """A query may be logged as an object. A column of that name with no pairs in it holds something else."""
    objects = pc.starts_with(queries, "{")
    if pc.any(objects).as_py():
        texts = read_each(queries, objects, _encoded, {})
        queries = pc.replace_with_mask(queries, objects, pa.array(texts, pa.string()))
    return pc.if_else(pc.match_substring(queries, "="), queries, "")


def _encoded(text: str) -> str:
    pairs = parsed(text)
    return urlencode(pairs, doseq=True) if isinstance(pairs, dict) else ""


def sent_headers(requests: dict[str, pa.Array]) -> pa.Array:
    """As lines. Where the log has a body but not its type, the body's looks tell."""
    bodies = requests["body"]
    by_looks = pc.if_else(pc.match_substring_regex(bodies, f"^{FORM}$"), "application/x-www-form-urlencoded", "")
    by_looks = pc.if_else(pc.match_substring_regex(bodies, r"^\s*[\[{]"), "application/json", by_looks)
    types = pc.if_else(pc.equal(requests["content_type"], ""), by_looks, requests["content_type"])
    values = requests | {"content_type": pc.if_else(pc.equal(bodies, ""), "", types)}
    lines = []
    for field, name in _SENT_HEADERS.items():
        line = pc.binary_join_element_wise(f"{name}: ", values[field], "\n", "")
        lines.append(pc.if_else(pc.match_substring_regex(values[field], _HEADER_VALUE), line, ""))
    return pc.binary_join_element_wise(*lines, "")


def holds_requests(path: Path, reading: Reading) -> bool:
    """Whether a file has HTTP's methods and URLs, and no item that would make it a log of events."""
    files = files_in(path)
    if "item" in reading.columns or not files:
        return False
    with suppress(Refusal):
        if is_har(files[0], reading.encoding):
            return True
        tables = RequestTables(path, files, reading, Damage())
        own_columns = [name for name in tables.open(files[0]).header if "." not in name]
        if Wanted({"item": [name for name in COLUMNS["item"] if name != "page"]}, (), {}).by_name(own_columns):
            return False
        for cells in tables.requests_in(files[0]):
            return bool(np.any(pc.is_in(cells.fields["method"], pa.array(METHODS))))
    return False
