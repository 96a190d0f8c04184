"""The trials of `explore`. A run costs far more than a fault does, so each has several faults, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import tomlkit

from recstress.analyze.exploring.services import KILL, LATENCY, OUTAGE, RESET, SILENCE, Injection
from recstress.analyze.measures.recovery import limit_s
from recstress.plan.timeline import Timeline
from recstress.plan.witnesses.counts import BUDGET
from recstress.scenario.load_shapes import Load
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Service, Target

# Each span lasts at least so many seconds, and so many requests.
_RUNG_S, _RUNG_REQUESTS = 0.7, 60
_WINDOW_S, _WINDOW_REQUESTS = 1.3, 100
_QUIET_S, _QUIET_REQUESTS = 1.8, 120
_STARTS_WITHIN_S = 3  # a service that was killed, unless a trial shows otherwise
_CALM_ANSWERS = 700
_CALM_WAITS_S = 5  # between the witnesses' views and their requests
_LEAST_CALM_S = 10
_SETTING_UP_S = 4  # of a trial, with its analysis


def faults_for(service: Service, target: Target) -> list[str]:
    """A target goes through a link only if the run starts it, or if it has been pointed at `listen`."""
    faults = [LATENCY, RESET, SILENCE, OUTAGE] if target.command or service.listen else []
    if service.command:
        faults.append(KILL)
    return faults


def _fault(service: str, injection: Injection, start_s: float, end_s: float) -> dict[str, Any]:
    fault = {"kind": injection.fault, "process" if injection.fault == KILL else "link": service}
    if injection.dose:
        fault["latency"] = f"{injection.dose}ms"
    return fault | {"from": f"{round(start_s, 3):g}s", "until": f"{round(end_s, 3):g}s"}


def repeat_lines(scenario: Scenario, service: str, injection: Injection) -> str:
    """For the scenario as it is, with time left to recover."""
    length = scenario.load.length
    return tomlkit.dumps({"faults": [_fault(service, injection, length / 5, 2 * length / 5)]})


@dataclass(frozen=True)
class Layout:
    """Every trial runs at the scenario's mean rate, and begins with no fault on."""

    scenario: Scenario
    rate: float
    requests_per_s: float

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        load = scenario.load
        rate = round(float(Timeline(load).expected[-1]) / load.length, 3)
        share = load.request_share if load.log else scenario.share_of_requests(scenario.targets[0])
        return cls(scenario, rate, rate * share)

    @property
    def deadline(self) -> float:
        return max(self.scenario.deadlines(self.scenario.targets[0]))

    @property
    def _quiet_s(self) -> float:
        """Enough to see that the target is itself."""
        return max(_QUIET_S, _QUIET_REQUESTS / self.requests_per_s) + self.deadline

    @property
    def _calm_rate(self) -> float:
        """Here calm means that no fault is on, and the target takes its own rate then."""
        return self.scenario.calm_rate or min(max(self.requests_per_s, 0.1), 1000)

    @property
    def _calm_s(self) -> float:
        if self.scenario.calm is False:
            return 0
        enough = _CALM_WAITS_S + _CALM_ANSWERS / self._calm_rate
        return self.scenario.calm_budget or min(max(enough, _LEAST_CALM_S), BUDGET)

    def ladder(self, service: str, injections: Sequence[Injection]) -> Scenario:
        """Rising latencies with no pause between them, since none spoils a higher one."""
        faults = []
        now = self.scenario.warm_up + self._quiet_s
        for each in injections:
            lasts = max(_RUNG_S, _RUNG_REQUESTS / self.requests_per_s, 3 * (each.dose or 0) / 1000)
            faults.append(_fault(service, each, now, now + lasts))
            now += lasts
        return self._variant(faults, now, self._quiet_s)

    def spaced(self, service: str, injections: Sequence[Injection], recovery_s: float) -> Scenario:
        """After each fault, there is room for a recovery of so many seconds."""
        faults = []
        lasts = max(_WINDOW_S, _WINDOW_REQUESTS / self.requests_per_s, 4 * self.deadline)
        end = self.scenario.warm_up
        pause = self._quiet_s
        for each in injections:
            faults.append(_fault(service, each, end + pause, end + pause + lasts))
            end += pause + lasts
            pause = self._quiet_s + recovery_s
            if each.fault == KILL:
                pause += _STARTS_WITHIN_S + recovery_s
        return self._variant(faults, end, pause)

    def _variant(self, faults: list[dict[str, Any]], end_s: float, pause_s: float) -> Scenario:
        """The last calm requests come once the time to recover is up, so what they still show is stuck."""
        duration = end_s + max(pause_s, limit_s(self.scenario.gates) - self._calm_s / 2)
        settings = self.scenario.settings()
        traffic = {key: value for key, value in settings["load"].items() if key in Load.fields()}
        calm = {"calm": True, "calm_rate": self._calm_rate, "calm_budget": f"{self._calm_s:.1f}s"}
        return self.scenario.changed(
            load=traffic | {"shape": "constant", "rate": self.rate, "duration": f"{duration:.3f}s"},
            targets=[settings["targets"][0] | {"first_day": 1, "away_days": []}],
            faults=faults,
            gates=settings["gates"] | {"phases": {}},
            cold_start=False,
            **(calm if self._calm_s else {}),
        )

    def seconds_for(self, variant: Scenario) -> float:
        return variant.load.length + self._calm_s + _SETTING_UP_S
