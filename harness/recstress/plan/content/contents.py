"""Gives the messages to a described target their content.

It travels in the row, so a row gives the same request whenever it is asked. A target that needs none gets none, and
keeps the send loop's quickest path.
"""

from collections.abc import Mapping
from itertools import repeat
from typing import IO, Any

import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.items import Catalogue
from recstress.plan.content.candidates import candidates
from recstress.plan.content.event_columns import EventColumns
from recstress.plan.content.fields import Content, kept_for_click
from recstress.plan.content.lookup import Lookup
from recstress.plan.content.needs import ABSENT, Needs
from recstress.plan.inputs.spool import IDS_AT_HAND
from recstress.plan.rows import Codes, Rows, choose, scatter
from recstress.plan.timeline import Timeline
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
from recstress.taxonomy import CLICK, REQUEST

Viewed = Mapping[int, tuple[Id, ...]]  # by `seq`, the simulated views before each row
# A worker makes so much content without pausing.
_ITEMS_AT_ONCE = 13_000
_ROWS_AT_ONCE = 512
_BYTES_IN_ITEM = 32  # of a column's value, such as a vector
_ITEMS_IN_READING = 4  # what a candidate costs if its id is not at hand


class Contents:
    def __init__(
        self, scenario: Scenario, inputs: Inputs, timeline: Timeline, catalogue: Catalogue, spool: IO[bytes] | None
    ) -> None:
        self._scenario, self._inputs, self._catalogue = scenario, inputs, catalogue
        needs = {index: Needs(target, inputs.gaps) for index, target in enumerate(scenario.targets) if target.requests}
        self.needs = {index: each for index, each in needs.items() if each.content}  # by target
        end_ms = int(timeline.time_ms(np.array([timeline.length]))[0])
        self._catalogue_size = catalogue.size(end_ms)
        self._views = Lookup(spool, inputs.views) if spool and inputs.views else None
        self._columns = {name: Lookup(spool, keyed) for name, keyed in inputs.columns.items() if spool}

    def longest(self, name: str, group: list[int]) -> int:
        """Of that list, in any message to these targets."""
        longest = 0
        for index in self.needs.keys() & group:
            for lengths in self.needs[index].lengths.values():
                longest = max(longest, lengths.get(name, 0))
        return longest

    def rows_at_once(self, group: list[int]) -> int:
        """How many to fill in one go."""
        candidate = _ITEMS_IN_READING if self._catalogue_size > IDS_AT_HAND else 1
        items = 1 + self.longest("history", group) + candidate * self.longest("candidates", group)
        items += sum(column.mean_bytes for column in self._columns.values()) // _BYTES_IN_ITEM
        return min(max(_ITEMS_AT_ONCE // items, 1), _ROWS_AT_ONCE)

    def choices(self, seq: Codes, target: int) -> Codes:
        return choose(self.needs[target].cumulative_weights, scatter(seq, self._scenario.seed + 10))

    def choose_calls(self, rows: Rows, target: int) -> None:
        """Draws the page or call for each of this target's rows. A recorded request has its own."""
        if not self._scenario.load.requests:
            its = rows["target"] == target
            rows["choice"][its] = self.choices(rows["seq"][its], target)

    def fill(self, rows: Rows, viewed: Viewed | None = None) -> None:
        """Puts in each target's stand-ins for missing ids, and the content that it needs."""
        for index in np.unique(rows["target"]).tolist():
            its_rows = rows["target"] == index
            for field, absent in ABSENT.items():
                stand_in = getattr(self._scenario.targets[index], absent)
                if stand_in is not None:
                    rows[field][its_rows & rows[absent]] = stand_in
            if index not in self.needs:
                continue
            for kind in np.unique(rows["kind"][its_rows]).tolist():
                places = np.flatnonzero(its_rows & (rows["kind"] == kind))
                contents = self._contents(rows[places], index, kind, viewed or {})
                rows["content"][places] = np.fromiter(contents, object, len(contents))

    def _contents(self, rows: Rows, index: int, kind: int, viewed: Viewed) -> list[Content]:
        """For rows of one target and one kind."""
        needs = self.needs[index]
        lengths = needs.lengths[kind]
        target = self._scenario.targets[index]
        contents: list[Content] = [content.copy() if content else {} for content in rows["content"].tolist()]
        if most := lengths.get("history"):
            self._add_history(contents, rows, most, viewed)
        if most := lengths.get("candidates"):
            self._add_candidates(contents, rows, most, needs.one_publisher)
        if needs.offered and kind == REQUEST:
            for content in contents:
                content["offered"] = needs.offered
        if "session" in lengths or target.keeps_sessions:
            self._add_session(contents, rows)
        if target.cookies:
            self._add_cookies(contents, rows)
        for field in needs.gaps:
            absent = ABSENT[field]
            for content, is_absent in zip(contents, rows[absent].tolist(), strict=True):
                content[absent] = is_absent
        for name in lengths.keys() & self._columns.keys():
            self._add_column(contents, rows, name)
        if self._inputs.event_columns:
            self._add_event_columns(contents, rows, self._inputs.event_columns)
        return contents

    def _add_history(self, contents: list[Content], rows: Rows, most: int, viewed: Viewed) -> None:
        in_run = list(map(viewed.get, rows["seq"].tolist(), repeat(())))
        room = np.maximum(most - np.fromiter(map(len, in_run), np.int64, len(rows)), 0)
        for content, history, later in zip(contents, self._in_files(rows, room), in_run, strict=True):
            if later:
                history += later[-most:]
            content["history"] = history

    def _add_candidates(self, contents: list[Content], rows: Rows, count: int, one_publisher: bool) -> None:
        lists = candidates(self._catalogue, self._catalogue_size, rows, count, self._scenario.seed, one_publisher)
        for content, items in zip(contents, lists, strict=True):
            content["candidates"] = items

    def _add_session(self, contents: list[Content], rows: Rows) -> None:
        draws = scatter(rows["session"], self._scenario.seed + 13).tolist()
        for content, draw in zip(contents, draws, strict=True):
            content["session"] = f"{int(draw * 2**52):013x}"

    def _add_cookies(self, contents: list[Content], rows: Rows) -> None:
        witnesses = self._inputs.witnesses
        for content, seq in zip(contents, rows["seq"].tolist(), strict=True):
            content["cookies"] = []
            content["witness"] = bool(witnesses and seq >= witnesses.first_seq)

    def _add_column(self, contents: list[Content], rows: Rows, name: str) -> None:
        field = name.partition(".")[0]
        values = self._columns[name].cells(rows[field].tolist())
        for content, value, is_absent in zip(contents, values, rows[ABSENT[field]].tolist(), strict=True):
            content.setdefault("columns", {})[name] = None if is_absent else value

    def _add_event_columns(self, contents: list[Content], rows: Rows, columns: EventColumns) -> None:
        for content, (logged, user, seq) in zip(contents, rows[["content", "user", "seq"]].tolist(), strict=True):
            cells = logged["cells"] if logged else columns.borrowed(user, seq)
            content.setdefault("columns", {}).update(columns.values(cells))

    def _in_files(self, rows: Rows, most: Codes) -> list[list[Id]]:
        """A log that repeats starts afresh, since the views of its last pass are later ones."""
        if not self._views:
            return [[] for _ in range(len(rows))]
        start, span = self._inputs.start_ms, self._inputs.span_ms
        before_ms = start + (rows["time_ms"] - start) % span if start is not None and span else None
        return self._views.latest(rows["user"].tolist(), np.where(rows["anonymous"], 0, most), before_ms)

    def of_click(self, request: Content, item: Id, target: int, kept: dict[str, Any] | None = None) -> Content:
        """There `{item}` and its columns are those of the item that was clicked. `kept` is from the request's reply."""
        if target not in self.needs or CLICK not in self.needs[target].lengths:
            return {"clicked": item}
        used = self.needs[target].lengths[CLICK].keys() & self._columns.keys()
        columns = {name: self._columns[name].cells([item])[0] for name in used if name.startswith("item.")}
        content = request.copy()
        content["columns"] = request.get("columns", {}) | columns
        content["clicked"] = item
        content["kept"] = kept_for_click(kept or {})
        content["page"] = None
        return content
