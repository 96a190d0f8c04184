"""What `inspect` shows of recorded requests, and the scenario that `init` writes for them."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import tomlkit

from recstress.cli.likely_calls import LikelyCall, Role, can_be_matched, likely_call
from recstress.cli.toml_text import toml_lines
from recstress.errors import Refusal
from recstress.logs.events.table_log import EventLog
from recstress.logs.events.warning_signs import dates
from recstress.logs.files.damage import Damage
from recstress.logs.requests.routes import Route, Routes
from recstress.report.document import Bullets, Document, Section, Table
from recstress.report.text import count, counted, percent, secs
from recstress.scenario.log_options import Reading
from recstress.scenario.placeholders import FILES

_MOST_SHOWN = 40  # routes
_MOST_WRITTEN = 20
_LONGEST_REPLAY = 60  # seconds
_ITEMS = 'items = "data[].id"  # a guess; `recstress check` suggests one from the reply'
_TARGET = """\
[[targets]]
name = "candidate"
url = "http://127.0.0.1:8081"  # every request goes here, whichever host it was recorded for
protocol = "http"
# headers = { Authorization = "Bearer ${TOKEN}" }  # recorded credentials are never sent
"""
_LEFT_OUT = "# These routes are not sent, since they may change things. To send one, remove the # from its lines.\n"


class RouteCount(msgspec.Struct):
    method: str
    path: str
    match: str
    requests: int


class RoutesOverview(msgspec.Struct):
    requests: int
    span_s: float
    routes: list[RouteCount]
    damaged: int


def _counted(route: Route) -> RouteCount:
    return RouteCount(route.method, route.path, likely_call(route).match, route.requests)


def routes_overview(routes: Routes) -> RoutesOverview:
    span_s = (routes.span.last_ms - routes.span.first_ms) / 1000
    return RoutesOverview(routes.damage.read, span_s, list(map(_counted, routes.commonest)), routes.damage.count)


def routes_notes(routes: Routes, reading: Reading) -> list[str]:
    notes = routes.damage.notes()
    calls = list(map(likely_call, routes.commonest[:_MOST_SHOWN]))
    if any(call.lacks_bodies for call in calls):
        notes.append("A request whose body the log does not have cannot be sent again.")
    notes.append(f"To write a scenario that sends these requests again: {reading.command(routes.path, 'init --from')}")
    pattern = _item_pattern(calls)
    as_views = replace(reading, columns={**reading.columns, "item": pattern})
    if pattern:
        with suppress(Refusal):  # if the file names no users
            EventLog(routes.path, routes.files, as_views, Damage()).open(routes.files[0])
            notes.append(f"To read them as views of items instead: {as_views.command(routes.path)}")
    return notes


def _item_pattern(calls: list[LikelyCall]) -> str:
    """The path of the commonest route that may open an item. Empty if there is none."""
    for call in calls:
        if call.role == Role.PAGE:
            return call.match.split()[1].partition("?")[0]
    for call in calls:
        if call.route.method == "GET" and can_be_matched(call.route) and call.role == Role.OTHER:
            url = call.match.split()[1]
            before, star, after = url.rpartition("*")
            if "{item}" in url or star:
                return url if "{item}" in url else f"{before}{{item}}{after}"
    return ""


def routes_document(routes: Routes, found: RoutesOverview, notes: list[str]) -> Document:
    facts = [
        ["format", "; ".join(routes.formats)],
        ["files", count(len(routes.files))],
        ["recorded", f"{dates(routes.span)} UTC"],
        ["span", secs(found.span_s, 12)],
        ["damaged lines", count(found.damaged)],
    ]
    shown = routes.commonest[:_MOST_SHOWN]
    rows = []
    for call in map(likely_call, shown):
        remarks = [call.role, "has no bodies" if call.lacks_bodies else ""]
        share = percent(call.route.requests / found.requests)
        rows.append([call.match, "; ".join(filter(None, remarks)), count(call.route.requests), share])
    if others := found.requests - sum(route.requests for route in shown):
        rows.append(["all others", "", count(others), percent(others / found.requests)])
    sections = [
        Section(str(routes.path), [Table(["what", "found"], facts, labels=2)], brief=True),
        Section("Routes", [Table(["match", "seemingly", "requests", "share"], rows, labels=2)], brief=True),
        Section("Notes", [Bullets(notes)], brief=True),
    ]
    return Document("inspect", f"Read {counted(found.requests, 'recorded request')}.", sections)


def from_requests(routes: Routes, reading: Reading, folder: Path) -> tuple[str, list[str]]:
    """A replay, for a file in `folder`; and notes. Only the routes that plainly read are sent."""
    calls = [likely_call(route) for route in routes.commonest if can_be_matched(route)]
    safe = [call for call in calls if call.is_safe][:_MOST_WRITTEN]
    others = [call for call in calls if not call.is_safe]
    others.sort(key=lambda call: call.role != Role.TELLS)
    tables = _Tables(_impression(calls))
    blocks = [_start(routes, reading, folder), _TARGET, *map(tables.of, safe)]
    if others:
        blocks.append(_LEFT_OUT)
    blocks += [re.sub(r"(?m)^(?=\w|\[)", "# ", tables.of(call)) for call in others[:_MOST_WRITTEN]]
    notes = [*routes.damage.notes(), *routes.damage.problems(routes.path)]
    if safe:
        sent = sum(call.route.requests for call in safe)
        notes.append(f"Its calls match {sent:,} of the {routes.damage.read:,} requests. The others are never sent.")
    else:
        notes.append(
            "No route plainly asks for a list, so none is sent yet. Remove the # from the calls that you want."
        )
    return "\n".join(blocks), notes


def _impression(calls: list[LikelyCall]) -> LikelyCall | None:
    """The route that tells of views. Where no route asks for a list, an item's page is a call of its own."""
    views = [call for call in calls if call.role == Role.TELLS and not call.lacks_bodies]
    if any(call.role == Role.ASKS and call.is_safe for call in calls):
        views += [call for call in calls if call.role == Role.PAGE]
    return views[0] if views else None


def _start(routes: Routes, reading: Reading, folder: Path) -> str:
    top: dict[str, object] = {"seed": 1, "deadline": "100ms"}
    if reading.encoding != Reading.encoding:
        top["encoding"] = reading.encoding
    if reading.columns:
        top["columns"] = dict(reading.columns)
    load = {"requests": os.path.relpath(routes.path.absolute(), folder), "shape": "replay"}
    if routes.span.last_ms - routes.span.first_ms > _LONGEST_REPLAY * 1000:
        load["duration"] = f"{_LONGEST_REPLAY}s"
    return f"{toml_lines(top)}\n[load]\n{toml_lines(load)}"


class _Tables:
    """Gives each call a table of its own, so that any of them can be switched on."""

    def __init__(self, impression: LikelyCall | None) -> None:
        self._impression = impression
        self._names = {f"calls.{name}" for name in (*FILES, "event", "reply")}

    def of(self, call: LikelyCall) -> str:
        remark = counted(call.route.requests, "request")
        if call.lacks_bodies:
            remark += ", which cannot be sent, since the log does not have their bodies"
        match = tomlkit.string(call.match, literal='"' in call.match).as_string()
        lines = [f"[targets.{self._name(call)}]  # {remark}", f"match = {match}"]
        if call.role == Role.ASKS:
            lines.append(_ITEMS)
        return "\n".join(lines) + "\n"

    def _name(self, call: LikelyCall) -> str:
        if call is self._impression:
            return "impression"
        stem = name = "calls." + (re.sub(r"[^A-Za-z]+", "-", call.word).strip("-")[:30] or "call")
        number = 1
        while name in self._names:
            number += 1
            name = f"{stem}-{number}"
        self._names.add(name)
        return name
