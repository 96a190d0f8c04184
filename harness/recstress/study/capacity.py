"""The highest rate at which a target passes the gates."""

from msgspec.structs import asdict

from recstress.analyze.comparing.levels import Capacity, LimitingPart, RateLevel, TargetCapacity, level_of
from recstress.analyze.comparing.own_gates import taken_by_others
from recstress.analyze.comparing.pairing import Side
from recstress.analyze.loading.frames import Records
from recstress.analyze.run.bottleneck import Inside
from recstress.analyze.run.target import TargetSummary
from recstress.errors import Refusal
from recstress.plan.timeline import Timeline
from recstress.records.folder import file_name
from recstress.records.parts import parts_of
from recstress.scenario.load_shapes import MAX_MESSAGES, Constant
from recstress.scenario.model import Scenario
from recstress.study.search import Search
from recstress.study.trials import Runner
from recstress.verdict import Verdict, worst

_FEWEST_REQUESTS = 20  # in a trial; below this a pass would mean little
_LIGHTER = 0.75  # of the limit, at most, for a trial that shows what is usual


def check_searchable(scenario: Scenario) -> None:
    if not scenario.load.log and not scenario.mix.recommendation_request:
        raise Refusal(f"{scenario.name}: mix: there is no recommendation_request to judge")


def find_capacity(scenario: Scenario, highest: float, runner: Runner) -> Capacity:
    problems = []
    if scenario.gates.phases:
        problems.append("Trials run at a constant rate, so the gates on phases were left out.")
    targets: dict[str, TargetCapacity] = {}
    for index, target in enumerate(scenario.targets):
        trials = _RateTrials(scenario, index, highest, runner)
        with runner.until_stopped():
            trials.run()
        targets[target.name] = trials.result()
        problems += targets[target.name].problems
        if runner.stopped:
            problems.append(runner.stopped)
            break
    verdict = Verdict.INCONCLUSIVE if runner.stopped else worst(each.verdict for each in targets.values())
    ranking = sorted(targets, key=lambda name: -(targets[name].rate or 0))
    return Capacity(
        scenario=scenario.name,
        verdict=verdict,
        deadline_ms=scenario.deadline * 1000,
        trial_s=scenario.load.length,
        problems=problems,
        ranking=ranking,
        targets=targets,
        notes=runner.users.notes,
    )


def _at_rate(scenario: Scenario, index: int, rate: float) -> Scenario:
    """One target alone, for as long as the scenario and with its traffic and faults, at a constant rate."""
    settings = scenario.settings()
    name = scenario.targets[index].name
    traffic = {key: value for key, value in settings["load"].items() if key in ("log", "requests", "request_share")}
    return scenario.changed(
        load=traffic | {"rate": rate, "duration": f"{scenario.load.length}s"},
        targets=[settings["targets"][index] | {"twin_of": None, "first_day": 1, "away_days": []}],
        faults=[fault for fault in settings["faults"] if fault.get("target") in (None, name)],
        gates=settings["gates"] | {"phases": {}},
    )


def _inside(side: Side, call: str | None) -> Inside:
    if call:
        return Inside(Records.of(parts_of(side.folder, side.target)[call], side.target), side.summary.calls[call].gates)
    return Inside(Records.of(side.folder, side.target), side.summary.gates)


class _RateTrials:
    """Those of one target."""

    def __init__(self, scenario: Scenario, index: int, highest: float, runner: Runner) -> None:
        self._scenario = scenario
        self._index = index
        self._runner = runner
        self._unit = "messages"
        # That of a log shows only in a trial.
        self._requests_per_unit: float = 1 if scenario.load.log else scenario.share_of_requests(scenario.targets[index])
        self._levels: dict[float, RateLevel] = {}
        self._sides: dict[float, Side] = {}
        length = scenario.load.length
        self._search = Search(
            lowest=_FEWEST_REQUESTS / length / self._requests_per_unit, highest=min(highest, MAX_MESSAGES / length)
        )

    def run(self) -> None:
        load = self._scenario.load
        start = load.rate if isinstance(load, Constant) else Constant().rate
        self._search.run(start, self._passes)

    def _passes(self, rate: float) -> bool:
        name = self._scenario.targets[self._index].name
        variant = _at_rate(self._scenario, self._index, rate)
        place = f"{self._index + 1}-{file_name(name)}/{rate:g}"
        trial = self._runner.run_for_verdict(variant, place, f"{name} at {rate:,g} a second")
        self._sides[rate] = trial.sides[name]
        summary = trial.summary
        target = summary.targets[name]
        if variant.load.log:
            self._count_requests(variant, target)
        self._levels[rate] = RateLevel(**asdict(level_of(target)), rate=rate, problems=summary.problems)
        return summary.verdict is Verdict.PASS

    def _count_requests(self, variant: Scenario, target: TargetSummary) -> None:
        """The rate counts a log's events. One of them may be sent as a view and several calls."""
        events = sum(len(due) for due, _ in Timeline(variant.load).arrivals(variant.seed))
        in_warm_up = target.warm_up.requests if target.warm_up else 0
        if events:
            self._requests_per_unit = (target.requests + in_warm_up) / events
        if target.planned > events:
            self._unit = "events"

    def result(self) -> TargetCapacity:
        passed, missed = self._search.passed, self._search.missed
        edge = self._levels[missed] if missed else None
        broke = [gate.name for gate in edge.gates if gate.verdict is Verdict.FAIL] if edge else []
        return TargetCapacity(
            rate=passed,
            unit=self._unit,
            requests_per_s=passed * self._requests_per_unit if passed else None,
            at_least=bool(passed) and (bool(self._runner.stopped) or not broke),
            bracket=[passed, missed],
            broke_first=broke,
            limited_by="the target" if broke else self._other_limit(),
            bottleneck=self._bottleneck() if broke else None,
            busy=self._busy(),
            problems=edge.problems if edge else [],
            trials=[self._levels[rate] for rate in sorted(self._levels)],
        )

    def _busy(self) -> float | None:
        edge = self._sides.get(self._search.missed or 0)
        return taken_by_others(edge) if edge else None

    def _bottleneck(self) -> LimitingPart | None:
        """From the lowest failed trial that shows one. The very first may have failed too narrowly for that."""
        failed = [rate for rate in sorted(self._levels) if self._levels[rate].verdict is Verdict.FAIL]
        if not failed:
            return None
        lowest = min(self._levels)
        usual_rate = lowest if lowest <= _LIGHTER * failed[0] else None
        for rate in failed:
            summary = self._sides[rate].summary
            if not (summary.server_timing or summary.cpu_percent):
                continue
            for call in summary.calls or [None]:
                lighter = _inside(self._sides[usual_rate], call) if usual_rate else None
                if found := _inside(self._sides[rate], call).bottleneck(lighter):
                    return LimitingPart(**asdict(found), rate=rate, usual_rate=usual_rate)
        return None

    def _other_limit(self) -> str:
        if self._search.missed:
            return "the generator"
        return "an early stop" if self._runner.stopped else "--max-rate"
