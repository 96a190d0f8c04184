"""The highest rate at which a target passes the gates: double until it does not, then close in."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import asdict

from recstress.analyze.comparing.levels import Capacity, TargetCapacity, Trial, level_of
from recstress.analyze.run.target import TargetSummary
from recstress.errors import Refusal
from recstress.plan.timeline import Timeline
from recstress.records.folder import file_name
from recstress.scenario.load import MAX_MESSAGES, Constant
from recstress.scenario.model import Scenario
from recstress.study.trials import RUNS, trial, until_stopped
from recstress.supervise.options import Options
from recstress.verdict import Verdict, worst

PRECISION = 1.08
_FEWEST_REQUESTS = 20  # in a trial; below this a pass would mean little


def next_rate(passed: float | None, missed: float | None, lowest: float, highest: float) -> float | None:
    """From the highest rate that passed and the lowest that did not; None ends the search."""
    if passed and missed:
        return float(f"{(passed * missed) ** 0.5:.3g}") if missed > passed * PRECISION else None
    if passed:
        return min(2 * passed, highest) if passed < highest else None
    return missed / 2 if missed and missed / 2 >= lowest else None


def check_searchable(scenario: Scenario) -> None:
    if not scenario.load.log and not scenario.mix.recommendation_request:
        raise Refusal(f"{scenario.name}: mix: there is no recommendation_request to judge")


class Search:
    """For one target. Each trial is as long as the scenario, with its traffic and faults, at a constant rate."""

    def __init__(self, scenario: Scenario, index: int, highest: float) -> None:
        target, length = scenario.targets[index], scenario.load.length
        settings = scenario.settings()
        self.name, self._length = target.name, length
        self._alone = {
            "targets": [settings["targets"][index] | {"twin_of": None, "first_day": 1, "away_days": []}],
            "faults": [each for each in settings["faults"] if each.get("target") in (None, target.name)],
            "gates": settings["gates"] | {"phases": {}},
        }
        self._scenario, self._highest = scenario, min(highest, MAX_MESSAGES / length)
        self._load = {key: value for key, value in settings["load"].items() if key in ("log", "request_share")}
        taken = [weight for kind, weight in enumerate(scenario.mix.weights) if target.takes(kind)]
        self._requests = 1 if scenario.load.log else scenario.mix.recommendation_request / sum(taken)
        self._unit = "messages"
        self.trials: dict[float, Trial] = {}
        self._passed: float | None = None
        self._missed: float | None = None

    def run(self, options: Options, folder: Path, announce: Callable[[str], None]) -> None:
        lowest = _FEWEST_REQUESTS / self._length / self._requests
        load = self._scenario.load
        rate: float | None = min(max((load if isinstance(load, Constant) else Constant()).rate, lowest), self._highest)
        while rate:
            scenario = self._scenario.changed(
                load=self._load | {"rate": rate, "duration": f"{self._length}s"}, **self._alone
            )
            for attempt in ("", "-again"):  # one hiccup of the generator should not end the search
                summary = trial(scenario, options, folder / f"{rate:g}{attempt}")[1]
                announce(f"{self.name} at {rate:,g} a second: {summary.verdict}")
                if summary.verdict != "inconclusive":
                    break
            if scenario.load.log:
                self._count_requests(scenario, summary.targets[self.name])
            self.trials[rate] = Trial(
                **asdict(level_of(summary.targets[self.name])), rate=rate, problems=summary.problems
            )
            if summary.verdict == "pass":
                self._passed = rate
            else:
                self._missed = rate
            rate = next_rate(self._passed, self._missed, lowest, self._highest)

    def _count_requests(self, scenario: Scenario, found: TargetSummary) -> None:
        """The rate counts a log's events. One of them may be sent as a view and several calls."""
        events = sum(len(due) for due, _ in Timeline(scenario.load).arrivals(scenario.seed))
        if events:
            self._requests = (found.requests + (found.warm_up.requests if found.warm_up else 0)) / events
        if found.planned > events:
            self._unit = "events"

    def result(self, stopped: bool) -> TargetCapacity:
        edge = self.trials.get(self._missed or 0)
        broke = [gate.name for gate in edge.gates if gate.verdict is Verdict.FAIL] if edge else []
        unbroken = "the generator" if self._missed else "an early stop" if stopped else "--max-rate"
        return TargetCapacity(
            rate=self._passed,
            unit=self._unit,
            requests_per_s=self._passed and self._passed * self._requests,
            at_least=bool(self._passed) and (stopped or not broke),
            bracket=[self._passed, self._missed],
            broke_first=broke,
            limited_by="the target" if broke else unbroken,
            problems=edge.problems if edge else [],
            trials=[self.trials[rate] for rate in sorted(self.trials)],
        )


def find_capacity(
    scenario: Scenario, highest: float, options: Options, folder: Path, announce: Callable[[str], None]
) -> Capacity:
    problems = ["Trials run at a constant rate, so the gates on phases were left out."] * bool(scenario.gates.phases)
    targets: dict[str, TargetCapacity] = {}
    stops: list[str] = []
    for index in range(len(scenario.targets)):
        search = Search(scenario, index, highest)
        with until_stopped(stops, lambda: targets or search.trials):  # noqa: B023
            search.run(options, folder / RUNS / f"{index + 1}-{file_name(search.name)}", announce)
        targets[search.name] = search.result(bool(stops))
        problems += targets[search.name].problems + stops
        if stops:
            break
    verdict = Verdict.INCONCLUSIVE if stops else worst(each.verdict for each in targets.values())
    ranking = sorted(targets, key=lambda name: -(targets[name].rate or 0))
    return Capacity(scenario.name, verdict, scenario.deadline * 1000, problems, ranking, targets)
