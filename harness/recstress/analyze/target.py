"""Every figure of one target in one run, and its verdict."""

import math

from msgspec.structs import asdict

from recstress.analyze.clicks import foreign
from recstress.analyze.clusters import Clusters, clusters
from recstress.analyze.frames import Records
from recstress.analyze.gates import Gate, check_gates
from recstress.analyze.generator import ADVICE, Generator, doubt, generator_health
from recstress.analyze.latency import Distribution, Spread, distribution, spread
from recstress.analyze.measure import Estimate
from recstress.analyze.measures import MEASURES
from recstress.analyze.offline import Score
from recstress.analyze.profile import Delivery, FaultProfile, Profile, deliveries, profile, profiles, under_faults
from recstress.analyze.recovery import Recovery, recoveries
from recstress.analyze.scoring import score_replay
from recstress.analyze.series import Series, series
from recstress.records.manifest import Crash
from recstress.verdict import Verdict, worst

MOST_PUBLISHERS = 50


class TargetSummary(Profile, frozen=True):
    verdict: Verdict
    planned: int
    recorded: int
    service_ms: Spread
    foreign_catalogue: bool
    gates: list[Gate]
    not_judged: dict[str, str]
    measures: dict[str, Estimate]
    crash: Crash | None
    dead: str | None  # how a request failed once the load was over, if the target no longer served
    notifications: dict[str, Delivery]
    generator: Generator
    clusters: Clusters
    recoveries: list[Recovery]
    days_with_errors: int
    offline: Score | None
    faults: dict[str, FaultProfile]
    unfaulted: Profile | None
    phases: dict[str, Profile]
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
    undecided = [_why_undecided(name, gate) for gate in gates if trusted and gate.verdict is Verdict.INCONCLUSIVE]
    return TargetSummary(
        **asdict(profile(records)),
        verdict=worst(gate.verdict for gate in gates) if trusted else Verdict.INCONCLUSIVE,
        planned=planned,
        recorded=recorded,
        service_ms=spread(requests["service_ms"][requests["status"] > 0]),
        foreign_catalogue=foreign(requests),
        gates=gates,
        not_judged=not_judged,
        measures=_estimates(records),
        crash=manifest.crashes.get(name),
        dead=manifest.dead.get(name),
        notifications=deliveries(records.notifications),
        generator=health,
        clusters=clusters(records),
        recoveries=recoveries(records.judged),
        days_with_errors=sum(day.failed > 0 for day in days.values()),
        offline=score_replay(records.folder, name) if scenario.load.log else None,
        faults=under_faults(records),
        unfaulted=profile(records.where(requests["effects"] == 0)) if scenario.faults else None,
        phases=profiles(records, "phase"),
        publishers=profiles(records, "publisher", MOST_PUBLISHERS),
        days=days,
        distribution=distribution(requests["latency_ms"]),
        intervals=series(records),
        problems=[doubted] if doubted else undecided,
    )


def _estimates(records: Records) -> dict[str, Estimate]:
    found = {name: measure.estimate(records) for name, measure in MEASURES.items()}
    return {
        name: Estimate(None, reason="it is endless") if estimate.value == math.inf else estimate
        for name, estimate in found.items()
        if MEASURES[name].always_shown or estimate.value
    }


def _why_undecided(name: str, gate: Gate) -> str:
    if gate.reason:
        return f"{name}: the gate {gate.title} cannot be judged: {gate.reason}."
    return f"{name} missed the gate {gate.title} only through delays of the generator or Toxiproxy. {ADVICE}."
