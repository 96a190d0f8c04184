"""What a message to a described target holds beyond the fields of its row.

Its content is a dict in the row's `detail`, by the names of the placeholders, so a row gives the same request whenever
it is asked. A target that needs none of this gets no content, and keeps the send loop's quickest path.
"""

import json
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.items import Catalogue
from recstress.plan.content.candidates import candidates
from recstress.plan.content.user_state import Lookup
from recstress.plan.rows import Codes, Rows, choose, scatter
from recstress.plan.timeline import Timeline
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
from recstress.scenario.placeholders import ROW_FIELDS
from recstress.scenario.targets import Target
from recstress.taxonomy import CLICK, REQUEST

Content = dict[str, Any]
ABSENT = {"user": "anonymous", "item": "no_item"}  # each is a mark in the row, and a target's key for a stand-in


class Needs:
    """Of one described target."""

    def __init__(self, target: Target, gaps: set[str]) -> None:
        self.names = {each.name for each in target.placeholders()} - {"token"}
        # By kind, the longest list of each name. A click takes the content of its request.
        self.lengths: dict[int, dict[str, int]] = {}
        for kind, calls in ((REQUEST, target.requests.values()), *((k, [c]) for k, c in target.notifications.items())):
            lengths = self.lengths[kind] = {}
            for each in target.placeholders(*calls, *filter(None, [target.click if kind == REQUEST else None])):
                lengths[each.name] = max(each.size, lengths.get(each.name, 0))
        self.one_site = target.asked_with("publisher")
        self.gaps = {field for field in gaps & self.names if getattr(target, ABSENT[field]) is None}
        self.weights = np.cumsum([choice.weight for choice in target.choices])
        self.sizes = np.array([len(choice.calls) for choice in target.choices])
        checked = any(call.expect for call in (*target.requests.values(), *target.notifications.values()))
        further = any(call.labels or call.limit or call.reply_placeholders for call in target.requests.values())
        self.content = bool(
            target.calls or target.cookies or self.gaps or checked or further or self.names - set(ROW_FIELDS)
        )


class Contents:
    def __init__(
        self, scenario: Scenario, inputs: Inputs, timeline: Timeline, catalogue: Catalogue, spool: IO[bytes] | None
    ) -> None:
        self._scenario, self._inputs, self._catalogue = scenario, inputs, catalogue
        needs = {index: Needs(target, inputs.gaps) for index, target in enumerate(scenario.targets) if target.requests}
        self.needs = {index: each for index, each in needs.items() if each.content}  # by target
        self._size = catalogue.size(int(timeline.time_ms(np.array([timeline.length]))[0]))
        self._views = Lookup(spool, inputs.views) if spool and inputs.views else None
        self._columns = {name: Lookup(spool, keyed) for name, keyed in inputs.columns.items() if spool}

    def longest(self, name: str, group: list[int]) -> int:
        """Of that list, in any message to these targets."""
        lengths = (each for index in group if index in self.needs for each in self.needs[index].lengths.values())
        return max((each.get(name, 0) for each in lengths), default=0)

    def choices(self, seq: Codes, target: int) -> Codes:
        return choose(self.needs[target].weights, scatter(seq, self._scenario.seed + 10))

    def fill(self, rows: Rows, viewed: Mapping[int, tuple[Id, ...]] | None = None) -> None:
        """`viewed` holds, by `seq`, the simulated views before each row. Without it the rows are outside the run."""
        for index in np.unique(rows["target"]).tolist():
            target, its = self._scenario.targets[index], rows["target"] == index
            for field, absent in ABSENT.items():
                if (stand_in := getattr(target, absent)) is not None:
                    rows[field][its & rows[absent]] = stand_in
            for kind in np.unique(rows["kind"][its]).tolist() if index in self.needs else ():
                places = np.flatnonzero(its & (rows["kind"] == kind))
                rows["detail"][places] = self._contents(rows[places], index, kind, viewed)

    def _contents(
        self, rows: Rows, index: int, kind: int, viewed: Mapping[int, tuple[Id, ...]] | None
    ) -> list[Content]:
        needs, seed, seqs = self.needs[index], self._scenario.seed, rows["seq"].tolist()
        lengths, found = needs.lengths[kind], dict[str, list[Any]]()
        cookies, witnesses = self._scenario.targets[index].cookies, self._inputs.witnesses
        if most := lengths.get("history"):
            earlier = zip(self._in_files(rows, most), seqs, strict=True)
            found["history"] = [[*filed, *(viewed or {}).get(seq, ())][-most:] for filed, seq in earlier]
        if most := lengths.get("candidates"):
            found["candidates"] = candidates(self._catalogue, self._size, rows, most, seed, needs.one_site)
        if "session" in lengths or cookies:
            found["session"] = [f"{int(each * 2**52):013x}" for each in scatter(rows["session"], seed + 13).tolist()]
        if cookies:
            found["cookies"] = [[] for _ in seqs]  # gets those that the session had when the message went
            found["witness"] = [bool(witnesses and seq >= witnesses.first_seq) for seq in seqs]
        for field in needs.gaps:
            found[ABSENT[field]] = rows[ABSENT[field]].tolist()
        for name in lengths.keys() & self._columns.keys():
            field = name.partition(".")[0]
            values = zip(self._column(name, rows[field].tolist()), rows[ABSENT[field]].tolist(), strict=True)
            found[name] = [None if absent else value for value, absent in values]
        return [dict(zip(found, values, strict=True)) for _, *values in zip(seqs, *found.values(), strict=True)]

    def _column(self, name: str, ids: list[Id]) -> list[Any]:
        return [json.loads(each[0])[0] if each else None for each in self._columns[name].latest(ids, 1)]

    def _in_files(self, rows: Rows, most: int) -> list[list[Id]]:
        """A log that repeats starts afresh, since the views of its last pass are later ones."""
        if not self._views:
            return [[] for _ in rows]
        start, span = self._inputs.start_ms, self._inputs.span_ms
        before_ms = start + (rows["time_ms"] - start) % span if start is not None and span else None
        found = self._views.latest(rows["user"].tolist(), most, before_ms)
        return [[] if anonymous else items for items, anonymous in zip(found, rows["anonymous"].tolist(), strict=True)]

    def of_click(self, request: Content, item: Id, target: int) -> Content:
        """There `{item}` and its columns are those of the item that was clicked."""
        used = self.needs[target].lengths[CLICK].keys() & self._columns.keys()
        columns = {name: self._column(name, [item])[0] for name in used if name.startswith("item.")}
        return request | columns | {"clicked": item, "visit": None}
