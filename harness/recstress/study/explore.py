"""What a target can take from each of its services: which faults to try next, and when to stop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic

import numpy as np

from recstress.analyze.exploring.readings import Latency, Observation, Reading, Usual, observe
from recstress.analyze.exploring.services import (
    LATENCY,
    OUTAGE,
    STEP,
    Exploration,
    Injection,
    Tried,
    most_harmful_first,
    service_map,
)
from recstress.analyze.measures.recovery import limit_s
from recstress.analyze.witnesses.aftermath import Lingering
from recstress.analyze.witnesses.planting import Planted
from recstress.errors import Refusal
from recstress.records.folder import file_name
from recstress.report.sentences.exploration_findings import injected, minutes
from recstress.report.text import counted, percent
from recstress.scenario.load_shapes import Replay
from recstress.scenario.model import Scenario
from recstress.study.injections import Layout, faults_for, repeat_lines
from recstress.study.search import Search
from recstress.study.trials import Runner
from recstress.verdict import Verdict, worst

_RUNGS = 13  # latencies in one trial
_LEAST_MS = 2
_UNHEALTHY = 0.1  # of the requests fail with no fault on, beyond the gate
_STILL_FALLING_BACK = 0.2  # of the lists, beyond those at the beginning


def check_explorable(scenario: Scenario) -> None:
    name = scenario.name
    if len(scenario.targets) > 1:
        names = ", ".join(target.name for target in scenario.targets)
        raise Refusal(f"{name}: explore takes one target at a time; choose it with --target, from: {names}")
    if not scenario.services:
        raise Refusal(f"{name}: there is no service to explore; name each dependency of the target under [[services]]")
    if not any(faults_for(service, scenario.targets[0]) for service in scenario.services):
        raise Refusal(f"{name}: no fault can reach a service; give each a `listen` address, and point the target there")
    if isinstance(scenario.load, Replay):
        raise Refusal(f"{name}: explore needs a steady load, and a replay has none; give it one with --rate")
    if not Layout.of(scenario).requests_per_s:
        raise Refusal(f"{name}: there is no recommendation_request to judge")


class _Spoilt(Exception):
    """No further trial would tell anything. The message is a sentence on why."""


class _NotItself(_Spoilt):
    """The target was worse off before a trial's first fault than it had been at the beginning."""


def _latencies(search: Search) -> list[Injection]:
    return [Injection(LATENCY, dose) for dose in dict.fromkeys(map(round, search.ladder(_RUNGS)))]


class Explorer:
    def __init__(self, scenario: Scenario, runner: Runner) -> None:
        self._scenario = scenario
        self._runner = runner
        (self._target,) = scenario.targets
        self.layout = Layout.of(scenario)
        self._limit_s = limit_s(scenario.gates)
        self._services = [Tried(each.name, faults_for(each, self._target)) for each in scenario.services]
        self._observations: list[Observation] = []
        self._trials = 0
        self.starts_afresh = bool(self._target.command or self._target.reset)  # in each trial
        self._stuck_on: str | None = None  # the service that left the target stuck, until it is seen to be itself again

    def run(self) -> Exploration:
        began = monotonic()
        self._runner.announce(
            f"Exploring {counted(len(self._services), 'service')} takes about {self._time_for(self._services)}, and "
            f"longer if {self._target.name} is slow to recover. Ctrl-C keeps what has been found."
        )
        with self._runner.until_stopped():
            try:
                for tried in self._services:
                    _ServiceSearch(self, tried, self._limit_s).run()
            except _Spoilt as spoilt:
                self._runner.stopped = str(spoilt)
        return self._result(monotonic() - began)

    def new_search(self) -> Search:
        """More latency than the deadline fails any request that waits for it, and silence tries that."""
        return Search(lowest=_LEAST_MS, highest=max(STEP * self.layout.deadline * 1000, _LEAST_MS), precision=STEP)

    def _time_for(self, services: list[Tried]) -> str:
        variants = []
        for tried in services:
            if LATENCY in tried.faults and not tried.ladder:
                variants.append(self.layout.ladder(tried.name, _latencies(self.new_search())))
            if others := _all_but_latency(tried):
                variants.append(self.layout.spaced(tried.name, others, recovery_s=0))
        return minutes(sum(map(self.layout.seconds_for, variants)))

    def observe(self, tried: Tried, injections: Sequence[Injection], variant: Scenario) -> Observation:
        """Runs once more if the trial cannot be trusted: one hiccup should not end the exploration."""
        if self._stuck_on and not self.starts_afresh:
            raise _Spoilt(
                f"{self._target.name} stayed stuck after a fault of {self._stuck_on}, which would spoil every further "
                "trial. Restart it, and give it a `reset` that does so before each trial."
            )
        try:
            found = self._trial(tried, injections, variant)
        except _Spoilt as spoilt:
            self._runner.announce(str(spoilt))
            found = self._trial(tried, injections, variant)
        self._observations.append(found)
        self._stuck_on = tried.name if found.outlasts else None
        if found.usual.requests_per_s < self.layout.requests_per_s / STEP:  # only a trial shows what a log holds
            self.layout = replace(self.layout, requests_per_s=found.usual.requests_per_s)
        return found

    def _trial(self, tried: Tried, injections: Sequence[Injection], variant: Scenario) -> Observation:
        name = self._target.name
        self._trials += 1
        left = self._time_for(self._services[self._services.index(tried) :])
        self._runner.announce(f"Trial {self._trials}: {tried.name} with {injected(injections)}; about {left} left.")
        trial = self._runner.run(variant, f"{self._trials}-{file_name(tried.name)}")
        if not trial.summary.targets[name].trusted:
            raise _Spoilt(f"A trial could not be trusted. {trial.summary.problems[0]}")
        found = observe(trial.folder)
        is_worse = self._is_worse_than_at_first(found.usual)
        # A personal fallback does not show before the first fault. But one that is stuck takes no more harm.
        cut_off = self._stuck_on == tried.name and Injection(OUTAGE) in injections
        unmoved = cut_off and not any(each.harms for each in found.readings)
        if self._stuck_on and not self._target.command and (is_worse or unmoved):
            raise _Spoilt(
                f"{name} was still stuck after its `reset`, which would spoil every further trial. "
                "Restart it, and let `reset` do so too."
            )
        if is_worse:
            raise _NotItself(f"{name} was in trouble before a trial's first fault. Restart it, or lower --rate.")
        if found.usual.error_rate > self._scenario.gates.error_rate + _UNHEALTHY:
            failed = percent(found.usual.error_rate, 2)
            raise _Spoilt(f"{name} failed {failed} of its requests with no fault on. Fix that, or lower --rate.")
        if found.usual.one_list:
            raise _Spoilt(
                f"{name} gave nearly all users one list with no fault on. See that it reaches its services, or set "
                "personal = false on it."
            )
        return found

    def _is_worse_than_at_first(self, usual: Usual) -> bool:
        if not self._observations:
            return False
        first = self._observations[0].usual
        fails_more = usual.error_rate > first.error_rate + _UNHEALTHY
        return fails_more or usual.fallback_share > first.fallback_share + _STILL_FALLING_BACK

    def _left_open(self) -> Iterator[str]:
        """What a second try has not settled either."""
        for tried in self._services:
            if tried.in_doubt:
                yield (
                    f"Some requests failed while {tried.name} had {injected(tried.in_doubt)}, but this machine stalled "
                    "then too. Run it again when the machine is quiet."
                )
            if tried.unwatched:
                yield (
                    f"The trial ended before {tried.name} was back from {injected(tried.unwatched)}. "
                    "Raise `recovery` under [gates] to give it more time."
                )

    def _result(self, seconds: float) -> Exploration:
        scenario = self._scenario
        seen = self._observations
        usual = Latency(*np.median([each.usual.latency for each in seen] or [Latency(0, 0)], axis=0).tolist())
        has_log = bool(scenario.load.log)
        services = [service_map(each, usual, has_log, partial(repeat_lines, scenario)) for each in self._services]
        problems = [self._runner.stopped] if self._runner.stopped else list(self._left_open())
        if not problems and not any(service.felt for service in services):
            problems.append(f"No fault changed anything, so {self._target.name} may not go through the links.")
        verdicts = [cell.outcome.verdict for service in services for cell in service.cells]
        notes = list(self._runner.users.notes)
        if scenario.faults:
            notes.append("The scenario's own faults were left out.")
        # A trial that stuck has spoilt its own calm answers, and says nothing of what the others could see.
        sighted = [each for each in seen if not each.outlasts] or seen
        return Exploration(
            scenario=scenario.name,
            target=self._target.name,
            verdict=worst([*verdicts, Verdict.INCONCLUSIVE] if problems else verdicts),
            rate=self.layout.rate,
            deadline_ms=self.layout.deadline * 1000,
            recovery_limit_s=self._limit_s,
            usual_latency_ms=usual.median_ms if seen else None,
            has_log=has_log,
            trials=self._trials,
            seconds=round(seconds, 1),
            services=most_harmful_first(services),
            lists_not_judged=next((each.unjudged for each in sighted if each.unjudged), None),
            blind_to=[kind for kind in Planted if sighted and all(kind in each.blind_to for each in sighted)],
            busy=float(np.median([each.busy for each in seen] or [0])),
            problems=problems,
            notes=notes,
        )


def _all_but_latency(tried: Tried) -> list[Injection]:
    return [Injection(fault) for fault in tried.faults if fault != LATENCY and Injection(fault) not in tried.readings]


class _ServiceSearch:
    """First rising latencies, then the other faults with room to recover. What stays in doubt is tried once more."""

    def __init__(self, explorer: Explorer, tried: Tried, limit_s: float) -> None:
        self._explorer = explorer
        self._tried = tried
        self._limit_s = limit_s
        self._waiting = _all_but_latency(tried)
        self._repeated: set[Injection] = set()
        self._recovery_s = 0.0  # for which a trial leaves room
        self._unrecovered: Injection | None = None  # of the last trial, if that did not show the target back

    def run(self) -> None:
        try:
            if LATENCY in self._tried.faults:
                self._climb()
            while self._waiting:
                self._try_spaced()
        except _NotItself:
            if self._unrecovered:
                self._tried.stuck[self._unrecovered] = Lingering.STUCK
            raise

    def _climb(self) -> None:
        """If even the least latency does harm, the next trial has lower ones."""
        search = self._explorer.new_search()
        tried = self._tried
        while not search.passed and (rungs := _latencies(search)):
            found = self._observe(rungs, self._explorer.layout.ladder(tried.name, rungs))
            tried.readings |= zip(rungs, found.readings, strict=True)
            sure = False  # of the failures at the next higher latency
            for rung, reading in zip(rungs[::-1], found.readings[::-1], strict=True):
                sure = reading.fails_surely or (sure and reading.fails)
                if reading.in_doubt or (reading.fails and not sure):
                    self._repeat(rung)
            self._judge_recovery(rungs[-1], found, is_last=True)
            if all(reading.harms for reading in found.readings[:2]):
                search.missed = rungs[0].dose
            else:
                search.passed = rungs[0].dose

    def _try_spaced(self) -> None:
        """A fault that comes before the target has recovered from the one before is tried again."""
        tried = self._tried
        batch = list(self._waiting)
        found = self._observe(batch, self._explorer.layout.spaced(tried.name, batch, self._recovery_s))
        for place, (injection, reading) in enumerate(zip(batch, found.readings, strict=True)):
            self._waiting.remove(injection)
            tried.readings[injection] = reading
            if reading.in_doubt or (reading.fails and not reading.fails_surely):
                self._repeat(injection)
            self._judge_recovery(injection, found, _is_last_to_harm(reading, found.readings[place + 1 :]))
            if not reading.came_back:
                return

    def _observe(self, injections: list[Injection], variant: Scenario) -> Observation:
        found = self._explorer.observe(self._tried, injections, variant)
        self._unrecovered = None
        return found

    def _judge_recovery(self, injection: Injection, found: Observation, is_last: bool) -> None:
        """What outlasts the load is put down to the fault that `is_last` to have done harm."""
        tried = self._tried
        reading = tried.readings[injection]
        tail = reading.tail
        if found.outlasts and is_last:
            # Harm that had been seen to end may have come back for another reason.
            relapsed = reading.harms and reading.came_back and found.outlasts is not Lingering.CACHED
            if relapsed and self._explorer.starts_afresh and injection not in self._repeated:
                self._repeat(injection)
            else:
                self._stick(injection, found.outlasts)
        elif tail and tail.seconds > self._limit_s:
            self._stick(injection, None)
        elif tail and tail.ended:
            self._recovery_s = max(self._recovery_s, min(1.5 * tail.seconds, self._limit_s))
        else:
            self._recovery_s = self._limit_s
            self._unrecovered = injection if tail else None
            self._repeat(injection)

    def _stick(self, injection: Injection, outlasts: Lingering | None) -> None:
        self._tried.stuck[injection] = outlasts
        if injection in self._waiting:
            self._waiting.remove(injection)

    def _repeat(self, injection: Injection) -> None:
        if injection not in self._repeated:
            self._repeated.add(injection)
            self._waiting.append(injection)


def _is_last_to_harm(reading: Reading, later: list[Reading]) -> bool:
    """Where the target does not come back, the later faults only seem to do harm."""
    if not reading.came_back:
        return not any(each.came_back for each in later)
    return reading.harms and not any(each.harms for each in later)
