"""Every figure of one target in one run, and its verdict."""

from msgspec.structs import asdict

from recstress.analyze.clicks import foreign
from recstress.analyze.clusters import Clusters, clusters
from recstress.analyze.detail import Detail, FaultPart, Part, by_fault, by_phase, detail, part
from recstress.analyze.frames import Records
from recstress.analyze.gates import Gate, check_gates
from recstress.analyze.generator import ADVICE, Generator, doubt, generator_health
from recstress.analyze.hits_lost import hits_lost
from recstress.analyze.intervals import Interval
from recstress.analyze.latency import Distribution, Spread, distribution, spread
from recstress.analyze.measures import MEASURES
from recstress.analyze.offline import Score
from recstress.analyze.profile import Delivery, Profile, deliveries, profiles
from recstress.analyze.recovery import Recovery, recoveries
from recstress.analyze.series import Series, series
from recstress.records.manifest import Crash
from recstress.verdict import Verdict, worst

MOST_PUBLISHERS = 50


class RunScore(Score, frozen=True):
    lost: dict[str, float | None]
    lost_intervals: dict[str, Interval]
    lost_reason: str | None


class TargetSummary(Detail, frozen=True):
    verdict: Verdict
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
    recoveries: list[Recovery]
    days_with_errors: int
    offline: RunScore | None
    faults: dict[str, FaultPart]
    unfaulted: Part | None
    phases: dict[str, Part]
    publishers: dict[str, Profile]
    days: dict[str, Profile]
    distribution: Distribution
    intervals: Series
    problems: list[str]


def summarise_target(records: Records, run_is_sound: bool) -> TargetSummary:
    manifest, scenario, requests, name = records.folder.manifest, records.scenario, records.requests, records.target
    planned, recorded = manifest.planned.get(name, 0), len(requests) + int(records.notifications["planned"].sum())
    health, days = generator_health(records), profiles(records, "day")
    doubted = doubt(records, planned, recorded, health)
    trusted = run_is_sound and not doubted
    gates, not_judged = check_gates(records, trusted)
    undecided = [_why_undecided(records, gate) for gate in gates if trusted and gate.verdict is Verdict.INCONCLUSIVE]
    return TargetSummary(
        **asdict(detail(records, list(MEASURES.values()))),
        verdict=worst(gate.verdict for gate in gates) if trusted else Verdict.INCONCLUSIVE,
        planned=planned,
        recorded=recorded,
        service_ms=spread(requests["service_ms"][requests["status"] > 0]),
        foreign_catalogue=foreign(requests),
        gates=gates,
        not_judged=not_judged,
        crash=manifest.crashes.get(name),
        dead=manifest.dead.get(name),
        notifications=deliveries(records.notifications),
        generator=health,
        clusters=clusters(records),
        recoveries=recoveries(records.judged),
        days_with_errors=sum(day.failed > 0 for day in days.values()),
        offline=RunScore(**asdict(records.score), **asdict(hits_lost(records))) if records.score else None,
        faults=by_fault(records),
        unfaulted=part(records.where(requests["effects"] == 0)) if scenario.faults else None,
        phases=by_phase(records),
        publishers=profiles(records, "publisher", MOST_PUBLISHERS),
        days=days,
        distribution=distribution(requests["latency_ms"]),
        intervals=series(records),
        problems=[doubted] if doubted else undecided,
    )


def _why_undecided(records: Records, gate: Gate) -> str:
    name = records.target
    if gate.reason:
        return f"{name}: the gate {gate.title} cannot be judged: {gate.reason}."
    capped = records.folder.manifest.held_up.get(name)
    advice = "Raise `connections` or the limit on open files (ulimit -n), or add --workers" if capped else ADVICE
    return f"{name} missed the gate {gate.title} only through delays of the generator or Toxiproxy. {advice}."
