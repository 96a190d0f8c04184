"""Messages with content: a page turns into its calls, and a reply lets the calls go that waited for it."""

import struct
from collections import deque
from collections.abc import Iterable
from typing import Any

import msgspec

from recstress.drive.sending.cookies import Jar, Jars
from recstress.drive.sending.latest_replies import LatestReplies
from recstress.ids import Id
from recstress.plan.content.fields import Content
from recstress.plan.content.needs import ABSENT, Absence, offered_to
from recstress.plan.plan import Plan
from recstress.plan.rows import CONTENT, DUE, EFFECTS, KIND, LIMIT, NUMBERS, PACKED, TARGET, TRACE, Row
from recstress.plan.traces import of_call
from recstress.protocols.http.replies import is_empty
from recstress.scenario.calls import Call, Recommend
from recstress.scenario.targets import Target
from recstress.taxonomy import ACCEPTED, REQUEST
from recstress.transport.flight import Flight

_OFFSETS = {name: offset for name, (_, offset, *_) in (NUMBERS.fields or {}).items()}  # in a row's packed numbers
_CALL_AT, _DUE_AT, _LIMIT_AT, _EFFECTS_AT = (_OFFSETS[name] for name in ("call", "due", "limit", "effects"))
_put_due, _put_limit, _put_effects = (struct.Struct(code).pack_into for code in ("=d", "=h", "=q"))
_get_seq = struct.Struct("=q").unpack_from


class _Step(msgspec.Struct):
    """A call, as the send loop needs it."""

    name: str
    absent: list[Absence]  # the marks of a row that lacks an id which the call needs
    parents: frozenset[int] = frozenset()
    kept: list[str] = []  # the values that it takes from their replies
    limit: int | None = None
    source: str | None = None  # the kept value that holds its candidates
    offered: int = 0  # how many candidates it is given; 0 if it is no ranker
    earlier: frozenset[int] = frozenset()  # the calls whose items it would repeat


def _ancestors(target: Target, call: Recommend) -> set[str]:
    """The calls that it waits for, and those that they wait for."""
    found: set[str] = set()
    further = call.parents
    while further:
        found |= further
        further = {parent for name in further for parent in target.calls[name].parents} - found
    return found


def _step(target: Target, name: str, call: Call, gaps: set[str]) -> _Step:
    """`gaps` holds those of user and item that a row may lack."""
    used = target.placeholders(call)
    absent = [ABSENT[each.name] for each in used if each.name in gaps]
    if not isinstance(call, Recommend):
        return _Step(name, absent)
    parents = frozenset(map(list(target.calls).index, call.parents))
    kept = [each.name for each in used if each.source in call.parents]
    source = f"{call.candidates}.items" if call.candidates else None
    never_shown = {each.candidates for each in target.calls.values() if each.candidates}
    earlier = frozenset(map(list(target.calls).index, _ancestors(target, call) - never_shown))
    return _Step(name, absent, parents, kept, call.limit, source, offered_to(target, call), earlier)


def _lacks_a_value(row: Row, step: _Step) -> bool:
    content: Content = row[CONTENT]
    if step.absent and any(map(content.get, step.absent)):
        return True
    return bool(step.kept) and any(is_empty(content["kept"][name]) for name in step.kept)


def _with_own_jar(row: Row) -> Row:
    """For a message outside the run: it has the cookies that it had when it first went.

    Of those that go for the first time, only a witness's uses the jar of its session.
    """
    content: Content = row[CONTENT]
    if "cookies" not in content or (content["witness"] and not content["cookies"]):
        return row
    content = content.copy()
    content["jar"] = Jar(*content["cookies"])
    return (*row[:CONTENT], content, *row[PACKED:])


class _Choice(msgspec.Struct):
    """The calls of a page, or one call by itself."""

    calls: list[int]
    first: list[int]  # those that wait for no reply
    waiting: list[int]


def _choice(calls: list[int], steps: list[_Step]) -> _Choice:
    waiting = [call for call in calls if steps[call].parents]
    return _Choice(calls, [call for call in calls if call not in waiting], waiting)


class _OpenPage(msgspec.Struct):
    """A page whose calls are under way."""

    row: Row
    waiting: list[int]  # the calls that wait for a reply
    answered: dict[int, list[Id]] = {}  # each call's list
    kept: dict[str, Any] = {}


class Pages:
    """`due` holds the calls that are to go now, or to be skipped for their `reason`.

    A row passes through as it is if its target has one call, which needs nothing but what the plan gave it.
    """

    def __init__(self, plan: Plan, group: Iterable[int]) -> None:
        self._routing = plan.routing
        self.targets = frozenset(plan.contents.needs.keys() & group)  # those that need content
        self.jars = Jars()
        self.replies = LatestReplies({index: plan.scenario.targets[index] for index in self.targets})
        self.due: deque[Flight] = deque()
        # These are by target.
        self._choices: dict[int, list[_Choice]] = {}
        self._steps: dict[int, list[_Step]] = {}
        self._notifications: dict[int, dict[int, _Step]] = {}
        self._opened: set[int] = set()  # the targets whose rows do not pass through
        for index in self.targets:
            target = plan.scenario.targets[index]
            gaps = plan.contents.needs[index].gaps
            self._steps[index] = steps = [_step(target, name, call, gaps) for name, call in target.requests.items()]
            self._choices[index] = [_choice(choice.calls, steps) for choice in target.choices]
            notifications = target.notifications.items()
            self._notifications[index] = {kind: _step(target, "", call, gaps) for kind, call in notifications}
            if target.calls or gaps or any(step.limit for step in steps):
                self._opened.add(index)

    def calls_in(self, row: Row) -> list[int]:
        """A notification, or a message with no content, counts as the one call 0."""
        if row[KIND] != REQUEST or row[TARGET] not in self.targets:
            return [0]
        return self._choice_of(row).calls

    def _choice_of(self, row: Row) -> _Choice:
        place: int = row[PACKED][_OFFSETS["choice"]]
        return self._choices[row[TARGET]][place]

    def open_all(self, rows: list[Row], origin: float) -> list[Row]:
        """For rows of a run that started at `origin`."""
        if not self._opened:
            return rows
        calls = []
        for row in rows:
            calls += self.open(row, origin + row[DUE])
        return calls

    def open(self, row: Row, due: float, outside: bool = False) -> list[Row]:
        """What goes when the row is due. `outside` is for a message that is no part of the run."""
        if outside and row[TARGET] in self.targets:
            row = _with_own_jar(row)
        if row[TARGET] not in self._opened:
            return [row]
        if row[KIND] != REQUEST:
            return [] if self._skips(row, self._notifications[row[TARGET]][row[KIND]], due) else [row]
        steps = self._steps[row[TARGET]]
        choice = self._choice_of(row)
        page = _OpenPage(row, choice.waiting.copy())
        going = []
        for call in choice.first:
            first = self._row_of_call(page, call, row[DUE])
            if not (steps[call].absent and self._skips(first, steps[call], due)):
                going.append(first)
        return going

    def _skips(self, row: Row, step: _Step, due: float) -> bool:
        lacks_a_value = _lacks_a_value(row, step)
        if lacks_a_value:
            self.due.append(Flight(row, due, reason="no_value"))
        return lacks_a_value

    def _row_of_call(self, page: _OpenPage, call: int, due_s: float) -> Row:
        """It meets the faults of its own due time."""
        fields: list[Any] = list(page.row)
        step = self._steps[fields[TARGET]][call]
        content: Content = fields[CONTENT].copy()
        content["call"] = call
        content["kept"] = page.kept
        content["page"] = page if page.waiting else None
        if step.source:
            content["candidates"] = page.kept.get(step.source) or []
        if step.offered:
            content["offered"] = step.offered
        if step.earlier:
            content["shown"] = {item for earlier in step.earlier for item in page.answered.get(earlier, ())}
        fields[CONTENT] = content
        packed = bytearray(fields[PACKED])
        if call:
            packed[_CALL_AT] = call
            fields[TRACE] = of_call(fields[TRACE], call)
        if step.parents:
            fields[DUE] = due_s
            _put_due(packed, _DUE_AT, due_s)
        if step.limit:
            fields[LIMIT] = step.limit
            _put_limit(packed, _LIMIT_AT, step.limit)
        if self._routing.bits and (call or step.parents):
            (seq,) = _get_seq(packed, _OFFSETS["seq"])
            fields[EFFECTS] = self._routing.assign_call(seq, call, fields[TARGET], due_s)
            _put_effects(packed, _EFFECTS_AT, fields[EFFECTS])
        fields[PACKED] = bytes(packed)
        return tuple(fields)

    def finish(self, flight: Flight, answered: bool) -> None:
        """For a message with content, once any reply to it has been read."""
        content: Content = flight.row[CONTENT]
        if answered and "cookies" in content:
            self.jars.take(flight.row[TARGET], content, flight.head)
        if flight.row[TARGET] in self.replies.targets:
            self.replies.note(flight)
        if page := content.get("page"):
            self._release_followers(page, flight, content["call"])

    def _release_followers(self, page: _OpenPage, parent: Flight, done: int) -> None:
        """A late reply lets its followers go too, so that the page's latency is what a patient user would see."""
        steps = self._steps[parent.row[TARGET]]
        succeeded = parent.reason == "ok"
        if succeeded:
            page.answered[done] = parent.items or []
            for key, value in (parent.kept or {}).items():
                page.kept[f"{steps[done].name}.{key}"] = value
        followers = [call for call in page.waiting if done in steps[call].parents]
        for call in followers:
            if succeeded and not steps[call].parents <= page.answered.keys():
                continue
            page.waiting.remove(call)
            row = self._row_of_call(page, call, parent.row[DUE] + parent.ended - parent.due)
            if succeeded:
                reason = "no_value" if _lacks_a_value(row, steps[call]) else "ok"
            else:
                reason = "no_value" if parent.reason in ("no_value", ACCEPTED) else "parent_failed"
            self.due.append(Flight(row, parent.ended, reason=reason))
