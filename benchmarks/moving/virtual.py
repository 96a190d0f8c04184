"""A run on a virtual clock. The plan, the calm requests and the analysis are the real ones, but there is no socket."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.moving.defects import Sound
from recstress.api import Run
from recstress.drive.cluster.orders import Answer
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.plan.rows import Rows
from recstress.records.calm import write_calm
from recstress.records.catalogue import write_catalogue
from recstress.records.folder import CATALOGUE, VIEWS, RunFolder, lists_of
from recstress.records.item_views import write_views
from recstress.records.manifest import Manifest, WitnessDraw, fault_bits
from recstress.records.own_columns import write_own_columns
from recstress.records.writer import SCHEMA
from recstress.scenario.model import Scenario
from recstress.supervise.probing.witnesses import CalmRequests
from recstress.taxonomy import FLAGS, KINDS, REQUEST

_LATENCY_MS = 2.0
_ALWAYS = {
    **dict.fromkeys([*FLAGS, "disturbed", "clicked"], False),
    **dict.fromkeys(["worker", "hour", "send_lag_ms", "lag_ms", "code"], 0),
    **{"planned": True, "day": 1, "faults": "", "status": 200, "reason": "ok", "appeal": np.nan},
    **{"latency_ms": _LATENCY_MS, "service_ms": _LATENCY_MS},
}


class _World:
    """A server for each target, and the clock."""

    def __init__(self, servers: Sequence[Sound]) -> None:
        self._servers, self._now = servers, 1000.0
        self.harmed: list[bool] = []

    def monotonic(self) -> float:
        return self._now

    def sleep(self, seconds: float, /) -> None:
        self._now += seconds

    def send(self, rows: Rows) -> list[list[str]]:
        start, found = self._now, list[list[str]]()
        self.harmed = []
        for due, kind, target, user, item in rows[["due", "kind", "target", "user", "item"]].tolist():
            self._now = start + due
            if kind == REQUEST:
                reply = self._servers[target].recommend(self._now, str(user))
                self.harmed.append(reply.harmed)
                found.append([f"sku-{item}" for item in reply.items])
            else:
                self._servers[target].recommender.view(self._now, str(user), int(str(item).removeprefix("sku-")))
                found.append([])
        self._now += _LATENCY_MS / 1000
        return found

    def ask(self, rows: Rows, budget_s: float) -> tuple[list[list[Answer]], Rows]:
        lists = self.send(rows[rows["due"] < budget_s])
        answers = [[Answer(0, "ok", 200, _LATENCY_MS, list(items))] for items in lists]
        return answers + [[] for _ in rows[len(lists) :]], rows


def _records(plan: Plan, rows: Rows, lists: list[list[str]]) -> pa.Table:
    columns: dict[str, Any] = {name: [value] * len(rows) for name, value in _ALWAYS.items()}
    columns |= {name: rows[name] for name in ("seq", "time_ms", "anonymous", "no_item", "limit")}
    columns |= {name: list(map(str, rows[name])) for name in ("publisher", "user", "item")}
    columns |= {"due_s": rows["due"], "effects": rows["effects"], "items": lists, "usable": rows["kind"] == REQUEST}
    columns["target"] = [plan.scenario.targets[target].name for target in rows["target"]]
    columns["kind"] = [KINDS[kind] for kind in rows["kind"]]
    columns["phase"] = [plan.timeline.phases[phase] for phase in plan.timeline.phase_at(rows["due"])]
    return pa.table({name: columns.get(name, [None] * len(rows)) for name in SCHEMA.names}, SCHEMA)


def virtual_run(settings: dict[str, Any], server: Sound, out: Path) -> tuple[Run, float, float]:
    """The run of a scenario with one target, the share of its lists that were harmed, and the seconds that it added."""
    return virtual_mirror(settings, [server], out)


def virtual_mirror(settings: dict[str, Any], servers: Sequence[Sound], out: Path) -> tuple[Run, float, float]:
    """The same with a server for each target of a mirrored scenario."""
    with tempfile.TemporaryFile() as spool:
        scenario, inputs, notes = gather(Scenario.model_validate(settings), spool, draw=settings["seed"])
        plan, world = Plan(scenario, inputs, spool), _World(servers)
        names = [target.name for target in scenario.targets]
        (group,) = scenario.groups
        manifest = Manifest(
            scenario=scenario.settings(),
            seed=scenario.seed,
            command="",
            started="",
            planned=dict(zip(names, plan.counts(), strict=True)),
            fault_bits=fault_bits(plan.routing),
            log_start_ms=inputs.start_ms,
            log_span_ms=inputs.span_ms,
            witnesses=WitnessDraw.of(inputs.witnesses),
            notes=notes,
            finished=True,
        )
        folder, began = RunFolder.create(out, manifest), world.monotonic()
        write_catalogue(out / CATALOGUE, plan)
        write_views(out / VIEWS, plan)
        calm = CalmRequests(plan, group, world.ask, lambda _: None, world) if inputs.witnesses else None
        if calm:
            calm.before_the_load()
        rows = np.concatenate(list(plan.chunks(group)))
        for server in servers:
            server.load_began = world.monotonic()
        pq.write_table(_records(plan, rows, world.send(rows)), out / "records" / "part-000000.parquet")
        truth, loaded = float(np.mean(world.harmed)), plan.loaded_witnesses(rows)
        if calm:
            seqs = loaded["seq"].tolist()
            calm.after_the_load(loaded, {index: lists_of(folder, names[index], seqs) for index in group})
            write_calm(out, calm.answers)
        write_own_columns(folder, plan)
    return Run(folder), truth, world.monotonic() - began - plan.timeline.length
