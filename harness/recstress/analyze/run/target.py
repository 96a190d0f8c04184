"""Every figure of one target in one run, and its verdict."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

import pyarrow.dataset as ds
from msgspec.structs import asdict, replace

from recstress.analyze.cost.few_hits import remedy_for_few_hits
from recstress.analyze.cost.hit_matching import Score
from recstress.analyze.cost.hits_lost import hits_lost
from recstress.analyze.cost.simulated_clicks import foreign
from recstress.analyze.lists.leftover import Leftover
from recstress.analyze.loading.frames import Records, total
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.recovery import priced_recoveries
from recstress.analyze.run.bottleneck import Bottleneck, Inside
from recstress.analyze.run.clusters import Clusters, clusters
from recstress.analyze.run.cpu_use import CpuUse
from recstress.analyze.run.detail import Detail, FaultDetail, ScoredDetail, by_fault, by_phase, detail, scored_detail
from recstress.analyze.run.gates import Gate, check_gates
from recstress.analyze.run.generator_health import ADVICE, Generator, doubt, generator_health
from recstress.analyze.run.latency import Distribution, Spread, distribution, spread
from recstress.analyze.run.profile import Delivery, Profile, deliveries, profile, profiles
from recstress.analyze.run.recovery import Recovery
from recstress.analyze.run.series import Series, series
from recstress.analyze.run.server_timing import StepTime
from recstress.analyze.run.slices import Slice, slices
from recstress.analyze.run.slowest import SlowRequest, slowest
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.witnesses.judgement import WitnessSummary
from recstress.records.folder import RunFolder, skipped_for
from recstress.records.manifest import Crash
from recstress.taxonomy import KINDS, REQUEST, SKIPPED
from recstress.verdict import Verdict, worst

MOST_PUBLISHERS = 50
_STOPPED_EARLY = "the run was stopped early"
Role = Literal["target", "call", "page"]


class RunScore(Score, frozen=True):
    lost: dict[str, float | None]
    lost_intervals: dict[str, Interval]
    lost_reason: str | None
    few_hits: str | None  # how to get more, if there are too few to tell a loss

    @classmethod
    def of(cls, records: Records) -> Self | None:
        if not records.score:
            return None
        few_hits = remedy_for_few_hits(records, records.score)
        return cls(**asdict(records.score), **asdict(hits_lost(records.scored)), few_hits=few_hits)


class TargetSummary(Detail, frozen=True):
    verdict: Verdict
    trusted: bool  # else no gate can be judged
    role: Role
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
    server_timing: dict[str, StepTime]
    cpu_percent: dict[str, CpuUse]
    bottleneck: Bottleneck | None
    leftover: Leftover | None  # it already knew the log's views, so its hits mean nothing
    recoveries: list[Recovery]
    days_with_errors: int
    offline: RunScore | None
    witnesses: WitnessSummary | None
    outside: dict[str, int]  # by kind, the messages before and after the load, which no other figure counts
    faults: dict[str, FaultDetail]
    unfaulted: ScoredDetail | None
    phases: dict[str, ScoredDetail]
    publishers: dict[str, Profile]
    days: dict[str, Profile]
    distribution: Distribution
    intervals: Series
    problems: list[str]
    skipped: dict[str, int]  # by reason, the messages that were not sent or got an accepted status
    warm_up: Profile | None  # the requests of the warm-up period, which the other figures leave out
    sampled_one_in: int  # above 1, the figures of lists and hits rest on a subset of the users
    pages: dict[str, "TargetSummary"] = {}
    calls: dict[str, "TargetSummary"] = {}

    @property
    def mostly_late(self) -> bool:
        """Of the failures that no fault doomed."""
        return self.errors["408"] - self.injected["408"] > (self.failed - self.doomed) / 2

    @property
    def knew_the_views(self) -> bool:
        return any(each.leftover for each in (self, *self.calls.values()))

    @property
    def witnesses_by_call(self) -> dict[str, WitnessSummary]:
        """The only call has no name."""
        calls = self.calls if self.calls else {"": self}
        return {name: call.witnesses for name, call in calls.items() if call.witnesses}


def with_parts(targets: Mapping[str, TargetSummary]) -> dict[str, TargetSummary]:
    """Each target, followed by its pages and calls as TARGET/NAME."""
    found: dict[str, TargetSummary] = {}
    for name, target in targets.items():
        found[name] = target
        for part_name, part in (target.pages | target.calls).items():
            found[f"{name}/{part_name}"] = part
    return found


def joined(target: TargetSummary, parts: Mapping[str, TargetSummary]) -> TargetSummary:
    """A target with several calls passes only if each call and page does."""
    gates: list[Gate] = []
    not_judged = dict(target.not_judged)
    problems = list(target.problems)
    flags = Counter[str]()
    for name, part in parts.items():
        gates += [replace(gate, part=name) for gate in part.gates]
        not_judged |= {f"{gate} of {name}": why for gate, why in part.not_judged.items()}
        problems += part.problems
        if part.role == "call":
            flags.update(part.flags)
    return replace(
        target,
        verdict=worst(each.verdict for each in (target, *parts.values())),
        gates=gates + target.gates,
        not_judged=not_judged,
        problems=problems,
        flags=dict(flags),
        calls={name: part for name, part in parts.items() if part.role == "call"},
        pages={name: part for name, part in parts.items() if part.role == "page"},
    )


class _Messages(NamedTuple):
    planned: int
    recorded: int
    skipped: Counter[str]  # by reason


class _Ruling(NamedTuple):
    verdict: Verdict
    trusted: bool
    gates: list[Gate]
    not_judged: dict[str, str]
    problems: list[str]


def _role(folder: RunFolder) -> Role:
    if folder.page:
        return "page"
    return "call" if folder.call else "target"


def _deadline_ms(records: Records) -> float | None:
    if records.folder.page:
        deadline = records.settings.pages[records.folder.page].deadline
        return deadline * 1000 if deadline else None
    if records.settings.calls:
        return None
    return records.scenario.deadline * 1000


def _skipped(folder: RunFolder, target: str) -> Counter[str]:
    """By reason. A call has its own requests, and a page has none."""
    reasons = Counter[str]()
    if folder.page:
        return reasons
    wanted = skipped_for(target)
    if folder.call:
        wanted &= ds.field("kind") == KINDS[REQUEST]
    for batch in folder.batches(["reason"], wanted):
        reasons.update(batch["reason"].to_pylist())
    return reasons


def _count_messages(records: Records) -> _Messages:
    """Whether all records are there is known only for the whole target, and not for a call or page."""
    folder = records.folder
    sent = records.with_warm_up
    skipped = _skipped(folder, records.target)
    recorded = sent.count + skipped.total()
    if folder is not folder.whole:
        return _Messages(planned=recorded, recorded=recorded, skipped=skipped)
    recorded += total(sent.notifications, sent.notifications["planned"])
    return _Messages(folder.manifest.planned.get(records.target, 0), recorded, skipped)


def _rule(records: Records, run_is_sound: bool, messages: _Messages, health: Generator) -> _Ruling:
    folder = records.folder
    name = records.target
    whole = folder is folder.whole
    stopped = name in folder.manifest.stopped_early
    expected = messages.recorded if stopped else messages.planned
    doubted = doubt(records, expected, messages.recorded, health) if whole else None
    trusted = run_is_sound and not doubted
    gates, not_judged = check_gates(records, trusted)
    if stopped:
        gates = [_after_an_early_stop(gate) for gate in gates]

    problems = []
    if doubted:
        problems = [doubted]
    elif stopped and whole:
        sent = f"{messages.recorded:,} of {messages.planned:,} messages sent"
        problems = [f"{name} was stopped early, with {sent}: {folder.manifest.stopped_early[name]}."]
    elif trusted and not stopped:
        problems = [_why_undecided(records, gate) for gate in gates if gate.verdict is Verdict.INCONCLUSIVE]
    verdict = worst(gate.verdict for gate in gates) if trusted else Verdict.INCONCLUSIVE
    return _Ruling(verdict, trusted, gates, not_judged, problems)


def _after_an_early_stop(gate: Gate) -> Gate:
    """The rest of the run might have failed any other gate too."""
    if gate.verdict is Verdict.FAIL:
        return gate
    return replace(gate, verdict=Verdict.INCONCLUSIVE, reason=_STOPPED_EARLY)


def summarise_target(records: Records, run_is_sound: bool) -> TargetSummary:
    """Or one of its calls or pages."""
    name = records.target
    folder = records.folder
    manifest = folder.manifest
    scenario = records.scenario
    requests = records.requests
    sent = records.with_warm_up
    whole = folder is folder.whole
    messages = _count_messages(records)
    health = generator_health(records)
    ruling = _rule(records, run_is_sound, messages, health)
    days = profiles(records, "day")
    inside = Inside(records, ruling.gates)
    return TargetSummary(
        **asdict(detail(records, list(MEASURES.values()))),
        verdict=ruling.verdict,
        trusted=ruling.trusted,
        role=_role(folder),
        deadline_ms=_deadline_ms(records),
        planned=messages.planned,
        recorded=messages.recorded,
        service_ms=spread(records.times("service_ms", requests["status"] > 0)),
        foreign_catalogue=foreign(requests),
        gates=ruling.gates,
        not_judged=ruling.not_judged,
        crash=manifest.crashes.get(name) if whole else None,
        dead=manifest.dead.get(name) if whole else None,
        notifications=deliveries(records) if whole else {},
        generator=health,
        clusters=clusters(records),
        slices=slices(records),
        slowest=slowest(records),
        server_timing=inside.steps,
        cpu_percent=inside.cpu if whole else {},
        bottleneck=inside.bottleneck() if ruling.trusted else None,
        leftover=records.evidence.leftover if records.has_lists else None,
        recoveries=priced_recoveries(records.judged),
        days_with_errors=sum(day.failed > 0 for day in days.values()),
        offline=RunScore.of(records),
        witnesses=records.evidence.witnesses.summary if records.has_lists else None,
        outside=manifest.outside.get(name, {}) if whole else {},
        faults=by_fault(records),
        unfaulted=scored_detail(records.where(requests["effects"] == 0)) if scenario.faults else None,
        phases=by_phase(sent),
        publishers=profiles(records, "publisher", MOST_PUBLISHERS),
        days=days,
        distribution=distribution(records.times()),
        intervals=series(sent),
        problems=ruling.problems,
        skipped={reason: messages.skipped[reason] for reason in SKIPPED if messages.skipped[reason]},
        sampled_one_in=records.step,
        warm_up=profile(sent.where(sent.requests["due_s"] < scenario.warm_up)) if scenario.warm_up else None,
    )


def _why_undecided(records: Records, gate: Gate) -> str:
    name = "/".join(filter(None, (records.target, records.folder.call, records.folder.page)))
    if gate.reason:
        return f"{name}: the gate {gate.title} cannot be judged: {gate.reason}."
    capped = records.folder.manifest.held_up.get(records.target)
    advice = "Raise `connections` or the limit on open files (ulimit -n), or add --workers" if capped else ADVICE
    culprit = "the generator or Toxiproxy" if records.scenario.faults else "the generator"
    return f"{name} did not keep the gate {gate.title}, but delays in {culprit} may be the whole cause. {advice}."
