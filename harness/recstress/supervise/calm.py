"""Asking a sample of the run's own requests without hurry: a few before the load, and more once it has drained."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count, product

import numpy as np
import pyarrow.dataset as ds

from recstress.analyze.lists.calm import CalmAnswers
from recstress.drive import orders
from recstress.errors import Refusal
from recstress.plan.rows import Codes, Rows, blank, scatter
from recstress.records.calm import Answer, Stage, write_calm
from recstress.records.folder import RunFolder, requests_to
from recstress.supervise.supervisor import Supervisor
from recstress.taxonomy import REQUEST

MOST_SECONDS = 10  # for all of it; a shorter run gets its own length
_SAMPLE, _PROBES, _TWICE, _PLAINLY_WELL, _FEWEST_OF_A_CALL = 2000, 150, 20, 200, 50  # requests
_BEFORE_SHARE, _REST_SHARE = 0.18, 0.03  # of the time
_SLOWEST, _FASTEST = 50, 500  # a second
_ROUNDS, _WATCHED, _AT_A_TIME = 4, 10, 40
_PLANNING_SECONDS = 0.3


def _turns(choices: Codes) -> list[int]:
    """For each entry, how many like it came before."""
    counters = defaultdict[int, Iterator[int]](count)
    return [next(counters[choice]) for choice in choices.tolist()]


class CalmRequests:
    """For one group of targets, which share the time."""

    def __init__(self, supervisor: Supervisor, folder: RunFolder, group: list[int], answers: list[Answer]) -> None:
        """New answers are added to `answers`, which are those of the whole run."""
        self._supervisor, self._folder, self._group, self._answers = supervisor, folder, group, answers
        self._scenario, self._plan = supervisor.scenario, supervisor.plan
        self._targets = [index for index in group if self._scenario.asks_calmly(self._scenario.targets[index])]
        self._seconds = min(MOST_SECONDS, self._plan.timeline.length) / max(len(self._targets), 1)
        self._spent = dict.fromkeys(self._targets, 0.0)
        self._end = self._next_at = 0.0
        self._wants_control, self._differs, self._quickest = False, set[str](), np.inf
        self.keep_share, self._gap, self._probes = 0.0, 0.0, dict[int, Rows]()
        if self._targets:
            self._look_ahead()

    def _look_ahead(self) -> None:
        """Finds the pace and the probes in as much of the plan as can be made in a moment."""
        limit, requests, messages = time.monotonic() + _PLANNING_SECONDS, [blank(0)], 0
        for rows in self._plan.chunks(self._group):
            requests.append(rows[rows["kind"] == REQUEST])
            messages += len(rows)
            if time.monotonic() > limit:
                break
        early = np.concatenate(requests)
        for index, needs in self._plan.contents.needs.items():  # `planned` counts each call, and the pace a page once
            messages += int((needs.sizes[early["choice"][early["target"] == index]] - 1).sum())
        planned = sum(self._folder.manifest.planned[self._scenario.targets[index].name] for index in self._group)
        each = max(planned * len(early) / max(messages, 1) / len(self._group), 1)
        self.keep_share = min(_SAMPLE / each, 1)
        self._gap = 1 / np.clip(each / self._plan.timeline.length / 2, _SLOWEST, _FASTEST)  # half the run's own rate
        self._probes = {index: self._probes_from(early[early["target"] == index], index) for index in self._targets}

    def _probes_from(self, requests: Rows, index: int) -> Rows:
        """What to ask before the load. A request tells of its page, and no target may learn what is yet to come."""
        sample = self._shuffled(requests)[:_PROBES].copy()
        target = self._scenario.targets[index]
        if not target.asked_with_views and not target.cookies:  # in the run, the same request would have cookies
            return sample
        out = self._plan.catalogue.created_ms(np.maximum(requests["article"], 0)) <= self._plan.timeline.start_ms
        probes = requests[out][: len(sample)]
        probes[["user", "anonymous"]] = sample[["user", "anonymous"]][: len(probes)]
        probes["seq"] = ~probes["seq"]  # as they are no longer requests of the run
        if target.asked_with("history"):
            probes["time_ms"] = self._plan.timeline.start_ms
        self._plan.contents.fill(probes)
        return probes

    def _shuffled(self, rows: Rows) -> Rows:
        """In an order of which any beginning is a fair sample."""
        return np.asarray(rows[np.argsort(scatter(rows["seq"], self._scenario.seed + 9))])

    def before(self) -> None:
        """A cold start must stay cold."""
        for index in () if self._scenario.cold_start else self._targets:
            start = time.monotonic()
            asked = self._ask(self._probes[index], start + _BEFORE_SHARE * self._seconds, Stage.BEFORE)
            self._probes[index], self._spent[index] = self._probes[index][:asked], time.monotonic() - start

    def after(self, kept: list[Rows]) -> bool:
        """`kept` holds the requests that the workers sampled. Returns whether any target is asked calmly."""
        sample = self._shuffled(np.concatenate([blank(0), *kept]))
        manifest = self._folder.manifest
        for index in self._targets:
            if self._scenario.targets[index].name in (*manifest.crashes, *manifest.dead):
                continue
            self._end = time.monotonic() + self._seconds - self._spent[index]
            self._next_at = time.monotonic() + _REST_SHARE * self._seconds
            probes = blank(0) if self._scenario.cold_start else self._probes[index]
            others = sample[(sample["target"] == index) & ~np.isin(sample["seq"], probes["seq"])]
            self._ask_again(index, np.concatenate([probes, others]))
        self._save()
        return bool(self._targets)

    def _ask_again(self, index: int, rows: Rows) -> None:
        """In rounds. Each ends with the same few requests, which show whether the answers move with the clock."""
        # The first few of each page or call, so that a rare one is asked twice too.
        turns = np.array(_turns(rows["choice"]), int)
        watched, rows = rows[turns < _WATCHED], rows[np.argsort(np.minimum(turns, _TWICE), kind="stable")]
        done = self._ask(rows[: (turns < _TWICE).sum()], self._end, Stage.AFTER, Stage.AGAIN)
        enough = min(_PLAINLY_WELL + int((rows["seq"] < 0).sum()), len(rows))
        left = max(self._end - time.monotonic(), 0)
        watching = min(1.5 * len(watched) * max(self._gap, self._quickest), left / _ROUNDS / 2)
        for round_ends in np.linspace(time.monotonic(), self._end, _ROUNDS + 1)[1:] - watching:
            while not (moved := self._moved(index)) and done < len(rows):
                steady = all(calm.steady for calm in self._by_call(index))
                stages = [Stage.AFTER] if steady else [Stage.AFTER, Stage.AGAIN]
                done += (asked := self._ask(rows[done : done + _AT_A_TIME], round_ends, *stages))
                if asked < _AT_A_TIME or (done >= enough and self._plainly_well(index)):
                    break
            if moved:
                self._wants_control = True
            if moved or (done >= enough and self._plainly_well(index)):
                return
            self._next_at = round_ends
            self._ask(watched, self._end, Stage.LATER)

    def _by_call(self, index: int) -> list[CalmAnswers]:
        """Those of each call that gives a list."""
        answers, calls = self._of(index), self._scenario.targets[index].calls
        names = [name for name, call in calls.items() if call.items] if calls else [""]
        return [CalmAnswers(answer for answer in answers if answer.call == name) for name in names]

    def _moved(self, index: int) -> bool:
        """Whether more asking can tell nothing, of any call."""

        def moved(calm: CalmAnswers) -> bool:
            drifts = (calm.shift(Stage.BEFORE), calm.shift(Stage.LATER))
            return calm.enough and (calm.too_random or any(drift and drift.real for drift in drifts))

        return all(map(moved, self._by_call(index)))

    def _plainly_well(self, index: int) -> bool:
        """Whether each calm list so far is the one that its request got in the run, so that more would not tell."""
        name = self._scenario.targets[index].name
        calm = {(answer.seq, answer.call): answer.items for answer in self._of(index) if answer.stage == Stage.AFTER}
        if name not in self._differs:
            asked = requests_to(name) & ds.field("usable") & ds.field("seq").isin([seq for seq, _ in calm] or [-1])
            run = self._folder.table(["seq", "call", "items"], asked).to_pylist()
            if any(row["items"] != calm.get((row["seq"], row["call"] or ""), row["items"]) for row in run):
                self._differs.add(name)
        enough = all(len(each.after) >= _FEWEST_OF_A_CALL for each in self._by_call(index))
        return name not in self._differs and (enough or not self._scenario.targets[index].calls)

    def control(self, start_s: float) -> None:
        """Gives a new instance of a target that learns the whole plan, one message at a time and with no fault.

        Call it once the group's servers have stopped. `start_s` is how long they took to start.
        """
        if not self._wants_control or len(self._group) > 1 or time.monotonic() + start_s > self._end:
            return
        (index,), scenario = self._group, self._scenario
        target = scenario.targets[index]
        if target.calls or target.cookies:  # its messages go in an order, or with cookies, that cannot be had again
            return
        ours = (target.command or target.algorithm) and all(service.command for service in scenario.services)
        calm, planned = CalmAnswers(self._of(index)), self._folder.manifest.planned[target.name]
        in_time = planned * self._quickest < self._end - time.monotonic() - start_s
        if not (ours and in_time and calm.personal and not calm.too_random) or scenario.cold_start:
            return
        probes = self._probes[index]
        ends = probes[np.isin(probes["seq"], list(calm.after))]
        rows = np.concatenate([probes, *self._plan.chunks(self._group), ends])
        with ExitStack() as stack, suppress(Refusal):
            self._supervisor.prepare(self._group, None, stack)
            found = self._supervisor.ask_calls(rows, self._end - time.monotonic())
            if len(found) == len(rows):
                run = slice(len(probes), len(rows) - len(ends))
                self._keep(probes, found, Stage.CONTROL_START)
                self._keep(rows[run], found[run], Stage.CONTROL)
                self._keep(ends, found[run.stop :], Stage.CONTROL_END)
                self._save()

    def _ask(self, rows: Rows, until: float, *stages: Stage) -> int:
        """Each request once for each stage. Returns how many there was time for."""
        for done, stage in product(range(len(rows)), stages):
            if max(time.monotonic(), self._next_at) >= until or self._supervisor.interrupted:
                return done
            time.sleep(max(self._next_at - time.monotonic(), 0))
            start = time.monotonic()
            found = self._supervisor.ask_calls(rows[done : done + 1], max(until, self._end) - start)
            self._keep(rows[done : done + 1], found, stage)
            self._next_at, self._quickest = (
                start + self._gap,
                min(self._quickest, time.monotonic() - start),
            )
        return len(rows)

    def _keep(self, rows: Rows, found: list[list[orders.Answer]], stage: Stage) -> None:
        for (index, seq), answers in zip(rows[["target", "seq"]].tolist(), found, strict=False):
            target = self._scenario.targets[index]
            names = list(target.calls) or [""]
            self._answers += [
                Answer(target.name, stage, seq, list(map(str, answer.items)), names[answer.call])
                for answer in answers
                if answer.items
            ]

    def _of(self, index: int) -> list[Answer]:
        return [answer for answer in self._answers if answer.target == self._scenario.targets[index].name]

    def _save(self) -> None:
        try:
            if self._targets:
                write_calm(self._folder.path, self._answers)
        except OSError as error:
            raise Refusal(f"the run folder could not be written: {error.strerror or error}") from None
