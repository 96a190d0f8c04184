"""A run as files for other tools: its records as CSV, its replies as predictions, and its world as an ORP log."""

import csv
import json
import re
import tempfile
from collections.abc import Iterator
from itertools import chain
from typing import IO, TextIO
from urllib.parse import unquote_plus

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from recstress.analyze.loading.added_columns import AddedColumns
from recstress.errors import Refusal
from recstress.ids import canonical
from recstress.logs.events.order import in_time_order
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.plan.rows import ITEM, KIND, PUBLISHER, TIME_MS, USER, Rows, blank, sendable
from recstress.plan.traffic.source import Inputs
from recstress.protocols.codec import Peer
from recstress.protocols.orp.codec import Orp
from recstress.records.folder import RunFolder, requests_to
from recstress.records.writer import SCHEMA
from recstress.report.text import plain
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.taxonomy import KINDS
from recstress.transport.address import Address

_PRIMING_GAP_MS = 20
# A spreadsheet runs a cell that starts like a formula, and rounds a long number.
_WOULD_BE_MISREAD = re.compile(r"\s*[=+\-@]|[\t\r]|\d{16,}$")


def _as_text(cell: str) -> str:
    return f"'{plain(cell)}" if _WOULD_BE_MISREAD.match(cell) else plain(cell)


def _cells(column: pd.Series) -> list[object]:
    """Each distinct value is made into text once."""
    codes, distinct = pd.factorize(column)
    as_text = str if pd.api.types.is_numeric_dtype(column) else _as_text
    texts = [*map(as_text, distinct.tolist()), ""]  # a missing value has the code -1
    return list(np.array(texts, object)[codes])


def write_csv(folder: RunFolder, file: TextIO) -> None:
    writer = csv.writer(file)
    added = AddedColumns(folder)
    writer.writerow(added.add_to(SCHEMA.empty_table().to_pandas()))
    for batch in folder.batches():
        records = added.add_to(batch.to_pandas())
        lists = [json.dumps(items.tolist()) for items in records["items"]]
        columns = [lists if name == "items" else _cells(column) for name, column in records.items()]
        writer.writerows(zip(*columns, strict=True))


def write_predictions(folder: RunFolder, target: str, file: TextIO) -> None:
    columns = ["time_ms", "latency_ms", "item", "user", "publisher", "items", "reason"]
    of_the_traffic = ds.field("seq") < folder.manifest.first_witness
    batches = in_time_order(folder.batches(columns, requests_to(target) & of_the_traffic))
    rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    for number, (time_ms, latency_ms, *ids, items, reason) in enumerate(rows, 1):
        readable = items or reason == "empty_list"
        reply = json.dumps({"recs": {"ints": {"3": list(map(canonical, items))}}}) if readable else ""
        print("prediction", number, time_ms, f"{latency_ms:.6f}", *map(plain, ids), reply, sep="\t", file=file)


def _was_sent(plan: Plan, folder: RunFolder) -> bool:
    """The counts must be those of the run, and so must the users and items of the first messages."""
    planned = {}
    for group in plan.scenario.groups:
        first_chunk = next(filter(len, plan.chunks(group)), blank(0))
        for seq, user, item in first_chunk[["seq", "user", "item"]].tolist():
            planned[seq] = str(user), str(item)
    sent = folder.table(["seq", "user", "item"], ds.field("planned") & (ds.field("seq") <= max(planned, default=0)))
    rows = zip(*sent.to_pydict().values(), strict=True)
    same = all(planned.get(seq) in (None, (user, item)) for seq, user, item in rows)
    return same and plan.counts() == list(folder.manifest.planned.values())


def write_log(folder: RunFolder, file: TextIO) -> None:
    """The plan is made again from the scenario and its seed."""
    scenario = folder.scenario
    if scenario.load.log:
        raise Refusal(f"{folder.path} is a replay; its log is {scenario.load.log}")
    with tempfile.TemporaryFile() as spool:
        drawn = folder.manifest.witnesses
        _, inputs, _ = gather(scenario, spool, draw=drawn.draw if drawn else None)
        if not _was_sent(Plan(scenario, inputs, spool), folder):
            raise Refusal(
                f"the plan of {folder.path} comes out differently now; export it with the versions in its manifest"
            )
        write_world(scenario, inputs, file, spool)


def write_world(scenario: Scenario, inputs: Inputs, file: TextIO, spool: IO[bytes] | None = None) -> None:
    """The plan in Idomaar's format, as one ORP participant that is always there would get it."""
    target = Target(name="log", url="http://log.example")
    plan = Plan(scenario.model_copy(update={"targets": [target], "faults": []}), inputs, spool)
    codec = Orp(Peer(target, Address.parse(target.url or "", Secrets()), Secrets(), inputs.text_ids))
    chunks = chain(_priming(plan), plan.chunks([0]))
    for number, row in enumerate(chain.from_iterable(map(sendable, chunks)), 1):
        _, _, form = codec.encode(row)
        _, _, quoted_body = (form or b"").partition(b"&body=")
        body = unquote_plus(quoted_body.decode())
        ids = json.dumps({"userID": row[USER], "itemID": row[ITEM], "domainID": row[PUBLISHER]})
        print(KINDS[row[KIND]].removesuffix("_request"), number, row[TIME_MS], body, ids, sep="\t", file=file)


def _priming(plan: Plan) -> Iterator[Rows]:
    """Spread out before the start, so that a replay does not open with a burst."""
    if chunks := list(plan.priming(0)):
        rows = np.concatenate(chunks)
        gap_ms = max(round(_PRIMING_GAP_MS * plan.timeline.speed / 10), 1)
        rows["time_ms"] -= np.arange(len(rows), 0, -1) * gap_ms
        yield rows
