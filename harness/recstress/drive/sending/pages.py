"""Messages with content: a page turns into its calls, and a reply lets the calls go that waited for it."""

import struct
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from recstress.drive.sending.cookies import Jar, Jars
from recstress.plan.content.contents import ABSENT, Content
from recstress.plan.plan import Plan
from recstress.plan.rows import DETAIL, DUE, EFFECTS, KIND, LIMIT, NUMBERS, PACKED, TARGET, TRACE, Row
from recstress.plan.traces import of_call
from recstress.protocols.http.replies import is_empty
from recstress.scenario.calls import Call, Recommend
from recstress.scenario.targets import Target
from recstress.taxonomy import REQUEST
from recstress.transport.flight import Flight

_AT = {name: field[1] for name, field in (NUMBERS.fields or {}).items()}


class _Step(NamedTuple):
    """A call, as the send loop needs it."""

    name: str
    absent: list[str]  # the marks of a row that lacks an id which the call needs
    parents: frozenset[int] = frozenset()
    values: list[str] = []  # that it takes from their replies
    limit: int | None = None
    source: str | None = None  # the value that holds its candidates
    offered: int = 0  # how many candidates it is given; 0 if it is no ranker


def _step(target: Target, name: str, call: Call) -> _Step:
    used = target.placeholders(call)
    absent = [ABSENT[each.name] for each in used if each.name in ABSENT]
    if not isinstance(call, Recommend):
        return _Step(name, absent)
    parents = frozenset(map(list(target.calls).index, call.parents))
    values = [each.name for each in used if each.source in call.parents]
    source = call.candidates and f"{call.candidates}.items"
    sizes = [each.size for each in target.sent_with(call) if each.name == "candidates"]
    offered = max(sizes, default=2**31 if source else 0)
    return _Step(name, absent, parents, values, call.limit, source, offered)


class _Visit(msgspec.Struct):
    """One view of a page, while some of its calls wait."""

    row: Row
    waiting: list[int]
    answered: set[int] = set()
    values: Content = {}


class Pages:
    """`due` holds the calls that are to go now, or to be skipped for their `reason`.

    A row to a target that needs no content passes through as it is.
    """

    def __init__(self, plan: Plan, group: Iterable[int]) -> None:
        self._routing = plan.routing
        self.targets = frozenset(plan.contents.needs.keys() & group)  # those that need content
        targets = {index: plan.scenario.targets[index] for index in self.targets}
        self._choices = {index: [choice.calls for choice in target.choices] for index, target in targets.items()}
        self._steps = {
            index: [_step(each, *named) for named in each.requests.items()] for index, each in targets.items()
        }
        self._notices = {
            index: {kind: _step(target, "", call) for kind, call in target.notifications.items()}
            for index, target in targets.items()
        }
        self.jars = Jars()
        self.due: deque[Flight] = deque()

    def calls_in(self, row: Row) -> list[int]:
        """A notification, or a message with no content, counts as the one call 0."""
        if row[KIND] != REQUEST or row[TARGET] not in self.targets:
            return [0]
        return self._choices[row[TARGET]][row[PACKED][_AT["choice"]]]

    def open_all(self, rows: list[Row], origin: float) -> list[Row]:
        """For rows of a run that started at `origin`."""
        if not self.targets:
            return rows
        return [call for row in rows for call in self.open(row, origin + row[DUE])]

    def open(self, row: Row, due: float, outside: bool = False) -> list[Row]:
        """What goes when the row is due. A message `outside` the run has the cookies that it had when it first went.

        Of those that go for the first time, only a witness's has a session.
        """
        if row[TARGET] not in self.targets:
            return [row]
        content = row[DETAIL]
        if outside and "cookies" in content and (content["cookies"] or not content["witness"]):
            content = content | {"jar": Jar(*content["cookies"])}
            row = (*row[:DETAIL], content, *row[PACKED:])
        if row[KIND] == REQUEST:
            steps, calls = self._steps[row[TARGET]], self.calls_in(row)
            visit = _Visit(row, [call for call in calls if steps[call].parents])
            first = [(self._call(visit, call, row[DUE]), steps[call]) for call in calls if not steps[call].parents]
        else:
            first = [(row, self._notices[row[TARGET]][row[KIND]])]
        self.due.extend(Flight(each, due, reason="no_value") for each, step in first if _lacks(each[DETAIL], step))
        return [each for each, step in first if not _lacks(each[DETAIL], step)]

    def _call(self, visit: _Visit, call: int, due_s: float) -> Row:
        """It meets the faults of its own due time."""
        fields: list[Any] = list(visit.row)
        step, packed = self._steps[fields[TARGET]][call], bytearray(fields[PACKED])
        content = fields[DETAIL] | visit.values | {"call": call, "visit": visit if visit.waiting else None}
        if step.source:
            content["candidates"] = content.get(step.source) or []
        if step.offered:
            content["offered"] = step.offered
        fields[DUE], fields[LIMIT], packed[_AT["call"]] = due_s, step.limit or fields[LIMIT], call
        struct.pack_into("=d", packed, _AT["due"], due_s)
        struct.pack_into("=h", packed, _AT["limit"], fields[LIMIT])
        if self._routing.bits and (call or step.parents):
            fields[EFFECTS] = int(self._routing.assign(np.frombuffer(bytes(packed), NUMBERS))[0])
            struct.pack_into("=q", packed, _AT["effects"], fields[EFFECTS])
        return (*fields[:DETAIL], content, bytes(packed), of_call(fields[TRACE], call))

    def finish(self, flight: Flight, answered: bool) -> None:
        """For a message with content, once any reply to it has been read."""
        content = flight.row[DETAIL]
        if answered and "cookies" in content:
            self.jars.take(flight.row[TARGET], content, flight.head)
        if visit := content.get("visit"):
            self._go_on(visit, flight)

    def _go_on(self, visit: _Visit, parent: Flight) -> None:
        """A late reply lets its followers go too, so that the page's latency is what a patient user would see."""
        now, reason, kept = parent.ended, parent.reason, parent.kept or {}
        steps, done = self._steps[parent.row[TARGET]], parent.row[DETAIL]["call"]
        if reason == "ok":
            visit.answered.add(done)
            visit.values |= {f"{steps[done].name}.{key}": value for key, value in kept.items()}
        for call in [call for call in visit.waiting if done in steps[call].parents]:
            if reason == "ok" and not steps[call].parents <= visit.answered:
                continue
            visit.waiting.remove(call)
            row = self._call(visit, call, parent.row[DUE] + now - parent.due)
            if reason == "ok":
                outcome = "no_value" if _lacks(row[DETAIL], steps[call]) else "ok"
            else:
                outcome = "no_value" if reason == "no_value" else "parent_failed"
            self.due.append(Flight(row, now, reason=outcome))


def _lacks(content: Content, step: _Step) -> bool:
    return any(map(content.get, step.absent)) or any(is_empty(content[name]) for name in step.values)
