"""Every figure of one target in one run, and its verdict."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

import pyarrow.dataset as ds
from msgspec.structs import asdict, replace

from recstress.analyze.cost.hits import Score
from recstress.analyze.cost.hits_lost import hits_lost
from recstress.analyze.cost.simulated_clicks import foreign
from recstress.analyze.loading.frames import Records, total
from recstress.analyze.measures import MEASURES
from recstress.analyze.run.clusters import Clusters, clusters
from recstress.analyze.run.detail import Detail, FaultPart, Part, by_fault, by_phase, detail, part
from recstress.analyze.run.gates import Gate, check_gates
from recstress.analyze.run.generator import ADVICE, Generator, doubt, generator_health
from recstress.analyze.run.latency import Distribution, Spread, distribution, spread
from recstress.analyze.run.profile import Delivery, Profile, deliveries, profile, profiles
from recstress.analyze.run.recovery import Recovery, recoveries
from recstress.analyze.run.series import Series, series
from recstress.analyze.run.slices import Slice, slices
from recstress.analyze.run.slowest import SlowRequest, slowest
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.witnesses.judgement import WitnessSummary
from recstress.records.folder import RunFolder, skipped_for
from recstress.records.manifest import Crash
from recstress.taxonomy import KINDS, REQUEST, SKIPPED
from recstress.verdict import Verdict, worst

MOST_PUBLISHERS = 50
_CUT = "the run was stopped early"


class RunScore(Score, frozen=True):
    lost: dict[str, float | None]
    lost_intervals: dict[str, Interval]
    lost_reason: str | None


class TargetSummary(Detail, frozen=True):
    verdict: Verdict
    trusted: bool  # else no gate can be judged
    role: Literal["target", "call", "page"]
    deadline_ms: float | None  # None for a page without one, and for several calls together
    planned: int
    recorded: int
    service_ms: Spread
    foreign_catalogue: bool
    gates: list[Gate]
    not_judged: dict[str, str]
    crash: Crash | None
    dead: str | None  # how a request failed once the load was over, if the target no longer served
    notifications: dict[str, Delivery]
    generator: Generator
    clusters: Clusters
    slices: list[Slice]
    slowest: list[SlowRequest]
    recoveries: list[Recovery]
    days_with_errors: int
    offline: RunScore | None
    witnesses: WitnessSummary | None
    outside: dict[str, int]  # by kind, the messages before and after the load, which no other figure counts
    faults: dict[str, FaultPart]
    unfaulted: Part | None
    phases: dict[str, Part]
    publishers: dict[str, Profile]
    days: dict[str, Profile]
    distribution: Distribution
    intervals: Series
    problems: list[str]
    skipped: dict[str, int]  # by reason, the messages that were not sent
    warm_up: Profile | None  # the requests of the warm-up period, which the other figures leave out
    sampled_one_in: int  # above 1, the figures of lists and hits rest on a sample
    pages: dict[str, "TargetSummary"] = {}
    calls: dict[str, "TargetSummary"] = {}

    @property
    def witnesses_by_call(self) -> dict[str, WitnessSummary]:
        """The only call has no name."""
        return {name: each.witnesses for name, each in (self.calls or {"": self}).items() if each.witnesses}


def with_parts(targets: Mapping[str, TargetSummary]) -> dict[str, TargetSummary]:
    """Each target, followed by its pages and calls as TARGET/NAME."""
    found: dict[str, TargetSummary] = {}
    for name, target in targets.items():
        found |= {name: target} | {f"{name}/{key}": each for key, each in (target.pages | target.calls).items()}
    return found


def joined(target: TargetSummary, parts: Mapping[str, TargetSummary]) -> TargetSummary:
    """A target with several calls passes only if each call and page does."""
    gates = [replace(gate, part=name) for name, each in parts.items() for gate in each.gates] + target.gates
    calls, pages = ({name: each for name, each in parts.items() if each.role == role} for role in ("call", "page"))
    return replace(
        target,
        verdict=worst(each.verdict for each in (target, *parts.values())),
        gates=gates,
        not_judged=target.not_judged
        | {f"{gate} of {name}": why for name, each in parts.items() for gate, why in each.not_judged.items()},
        problems=target.problems + [problem for each in parts.values() for problem in each.problems],
        flags=dict(sum((Counter(each.flags) for each in calls.values()), Counter())),
        calls=calls,
        pages=pages,
    )


def _skipped(folder: RunFolder, target: str) -> Counter[str]:
    """By reason. A call has its own requests, and a page has none."""
    its = skipped_for(target) & (ds.field("kind") == KINDS[REQUEST]) if folder.call else skipped_for(target)
    found = Counter[str]()
    for batch in () if folder.page else folder.batches(["reason"], its):
        found.update(batch["reason"].to_pylist())
    return found


def summarise_target(records: Records, run_is_sound: bool) -> TargetSummary:
    """Or one of its calls or pages. Whether all records are there is known only for the whole."""
    folder, scenario, requests, name = records.folder, records.scenario, records.requests, records.target
    manifest, sent, whole = folder.manifest, records.with_warm_up, folder is folder.whole
    skipped = _skipped(folder, name)
    recorded = sent.count + skipped.total() + whole * total(sent.notifications, sent.notifications["planned"])
    planned = manifest.planned.get(name, 0) if whole else recorded
    health, days = generator_health(records), profiles(records, "day")
    stopped = name in manifest.stopped_early
    doubted = doubt(records, recorded if stopped else planned, recorded, health) if whole else None
    trusted = run_is_sound and not doubted
    gates, not_judged = check_gates(records, trusted)
    undecided = [_why_undecided(records, gate) for gate in gates if trusted and gate.verdict is Verdict.INCONCLUSIVE]
    if stopped:  # the rest of the run might have failed any other gate too
        gates = [
            gate if gate.verdict is Verdict.FAIL else replace(gate, verdict=Verdict.INCONCLUSIVE, reason=_CUT)
            for gate in gates
        ]
        undecided = [
            f"{name} was stopped early, with {recorded:,} of {planned:,} messages sent: {manifest.stopped_early[name]}."
        ] * whole
    deadline = (
        records.settings.pages[folder.page].deadline
        if folder.page
        else not records.settings.calls and scenario.deadline
    )
    return TargetSummary(
        **asdict(detail(records, list(MEASURES.values()))),
        verdict=worst(gate.verdict for gate in gates) if trusted else Verdict.INCONCLUSIVE,
        trusted=trusted,
        role="page" if folder.page else "call" if folder.call else "target",
        deadline_ms=deadline * 1000 if deadline else None,
        planned=planned,
        recorded=recorded,
        service_ms=spread(records.times("service_ms", requests["status"] > 0)),
        foreign_catalogue=foreign(requests),
        gates=gates,
        not_judged=not_judged,
        crash=manifest.crashes.get(name) if whole else None,
        dead=manifest.dead.get(name) if whole else None,
        notifications=deliveries(records) if whole else {},
        generator=health,
        clusters=clusters(records),
        slices=slices(records),
        slowest=slowest(records),
        recoveries=recoveries(records.judged),
        days_with_errors=sum(day.failed > 0 for day in days.values()),
        offline=RunScore(**asdict(records.score), **asdict(hits_lost(records.scored))) if records.score else None,
        witnesses=records.evidence.witnesses.summary if records.has_lists else None,
        outside=manifest.outside.get(name, {}) if whole else {},
        faults=by_fault(records),
        unfaulted=part(records.where(requests["effects"] == 0)) if scenario.faults else None,
        phases=by_phase(sent),
        publishers=profiles(records, "publisher", MOST_PUBLISHERS),
        days=days,
        distribution=distribution(records.times()),
        intervals=series(sent),
        problems=[doubted] if doubted else undecided,
        skipped={reason: skipped[reason] for reason in SKIPPED if skipped[reason]},
        sampled_one_in=records.step,
        warm_up=profile(sent.where(sent.requests["due_s"] < scenario.warm_up)) if scenario.warm_up else None,
    )


def _why_undecided(records: Records, gate: Gate) -> str:
    name = "/".join(filter(None, (records.target, records.folder.call, records.folder.page)))
    if gate.reason:
        return f"{name}: the gate {gate.title} cannot be judged: {gate.reason}."
    capped = records.folder.manifest.held_up.get(records.target)
    advice = "Raise `connections` or the limit on open files (ulimit -n), or add --workers" if capped else ADVICE
    return f"{name} missed the gate {gate.title} only through delays of the generator or Toxiproxy. {advice}."
