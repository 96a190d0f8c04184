"""Asking a target's witnesses without hurry: some before the load, and all of them again once it has drained."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from recstress.analyze.witnesses.likeness import differs, share_alike
from recstress.drive.cluster.orders import Answer
from recstress.plan.plan import Plan
from recstress.plan.rows import Rows, blank
from recstress.plan.witnesses.visits import CLEAR_AFTER, Group, Visit, lead_s
from recstress.records.calm import CalmAnswer, Stage
from recstress.scenario.model import Scenario
from recstress.supervise.probing.probe import Clock
from recstress.taxonomy import IMPRESSION, REQUEST

_REST = 0.5  # seconds after the load
_ROUND_SECONDS = 2.5
_FEWEST_IN_ROUND = 10
_SETTLING_ROUND = 10  # visits
_SETTLING_SHARE = 0.25  # of the budget
_BEFORE_SHARE = 0.45  # of the budget, at most
_SLACK = 0.85  # of the time left, in which the answers are planned to come

Ask = Callable[[Rows, float], tuple[list[list[Answer]], Rows]]  # as `Probe.ask`
Lists = Mapping[tuple[int, str], list[str]]  # by seq and call


def asked_together(scenario: Scenario, group: list[int]) -> list[list[int]]:
    """Those of a group that have witnesses. Mirrored targets are asked all at once, and others one after another."""
    asked = [index for index in group if scenario.asks_calmly(scenario.targets[index])]
    return [asked] if asked and scenario.mirrored else [[index] for index in asked]


def _current_item(visit: Visit | None) -> str | None:
    return str(visit.items[-1]) if visit and visit.items else None


def _seqs(requests: Rows) -> list[int]:
    """One for each witness, however many targets it asks."""
    return list(dict.fromkeys(requests["seq"].tolist()))


class CalmRequests:
    """For some targets, which all get each message at the same moment. All that they answer is in `answers`."""

    def __init__(
        self, plan: Plan, targets: list[int], ask: Ask, tell: Callable[[str], None], clock: Clock = time
    ) -> None:
        assert plan.inputs.witnesses
        self._plan = plan
        self._targets = {index: plan.scenario.targets[index] for index in targets}
        self._ask = ask
        self._tell = tell
        self._clock = clock
        self._witnesses = plan.inputs.witnesses
        self._names = ", ".join(target.name for target in self._targets.values())
        self._visits = {visit.seq: visit for visit in self._witnesses.visits}
        self._left = self._witnesses.budget_s
        self._end = 0.0  # the moment after which the present step asks no more
        self._rate = self._witnesses.rate
        self._calm = blank(0)  # the requests of the calm group
        self.answers: list[CalmAnswer] = []

    def before_the_load(self) -> None:
        """A cold start must stay cold, so then the calm group visits right after the load."""
        if not self._plan.scenario.cold_start:
            start = self._clock.monotonic()
            self._end = start + _BEFORE_SHARE * self._left
            self._calm_group()
            self._left -= self._clock.monotonic() - start

    def after_the_load(self, loaded: Rows, their_lists: Mapping[int, Lists]) -> None:
        """`loaded` holds the requests of the loaded witnesses. `their_lists` is by target, for those that still run."""
        self._targets = {index: target for index, target in self._targets.items() if index in their_lists}
        running = {target.name for target in self._targets.values()}
        self.answers = [answer for answer in self.answers if answer.target in running]
        if not running:
            return
        self._calm = self._calm[np.isin(self._calm["target"], list(self._targets))]
        end = self._end = self._clock.monotonic() + self._left
        self._clock.sleep(min(_REST, self._left / 20))
        if self._plan.scenario.cold_start:
            self._calm_group()
        else:
            self._settle()
        after = self._witnesses.of(Group.AFTER)
        self._end = end - (len(after) / self._witnesses.rate + self._lead_s(self._witnesses.told)) / _SLACK
        self._ask_again(loaded, their_lists)
        self._end = end
        self._rate = self._witnesses.rate
        self._visit(after, Group.AFTER)

    def _calm_group(self) -> None:
        probes = self._witnesses.of(Group.PROBE)
        calm = self._witnesses.of(Group.CALM)
        if self._witnesses.told and any(target.impression for target in self._targets.values()):
            self._visit(probes, Group.PROBE, Stage.UNTOLD)
        rows = self._visit(probes, Group.PROBE)
        self._slow_down()
        self._send(self._paced(rows, _seqs(rows)), Group.PROBE, Stage.AGAIN)
        for visits in self._rounds(len(calm), 2 * _ROUND_SECONDS):
            self._tell(f"{self._names}  witnesses before the load: {visits.start:,} of {len(calm):,}")
            self._calm = np.concatenate([self._calm, self._visit(calm[visits], Group.CALM)])

    def _slow_down(self) -> None:
        """To one request at a time, if the budget allows that. A target may mix up those that overlap."""
        waits: dict[str, list[float]] = {}
        for answer in self.answers:
            if answer.items:
                waits.setdefault(answer.target, []).append(answer.latency_ms / 1000)
        if waits:
            witnesses = self._witnesses
            answers = 2 * len(witnesses.of(Group.CALM)) + witnesses.loaded + len(witnesses.of(Group.AFTER))
            usual_wait = max(map(statistics.median, waits.values()))
            needed = answers / (_SLACK * (witnesses.budget_s - 5 * usual_wait))
            alone = 1 / (1.5 * usual_wait)
            self._rate = float(min(witnesses.rate, max(alone, needed if needed > 0 else math.inf)))

    def _settle(self) -> None:
        """Waits while new users still get much the same list, as they do from a breaker that is about to close."""
        visits = self._witnesses.of(Group.SETTLING)
        rounds = [visits[start : start + _SETTLING_ROUND] for start in range(0, len(visits), _SETTLING_ROUND)]
        usual = {index: self._alike(index, _seqs(self._calm)) for index in self._targets}
        for some in rounds:
            start = self._clock.monotonic()
            self._visit(some, Group.SETTLING)
            seqs = [visit.seq for visit in some]
            settled = all(self._alike(index, seqs) <= (1 + share) / 2 for index, share in usual.items())
            if settled or some is rounds[-1]:
                return
            pause = _SETTLING_SHARE * self._witnesses.budget_s / (len(rounds) - 1)
            self._clock.sleep(max(min(start + pause, self._end) - self._clock.monotonic(), 0))

    def _alike(self, target: int, seqs: list[int]) -> float:
        """The share of these witnesses whose first lists are one and the same, as a mean over the calls."""
        wanted = set(seqs)
        by_call: dict[str, list[Sequence[str]]] = {}
        for answer in self._answers_of(target):
            if answer.seq in wanted and answer.stage == Stage.FIRST and answer.items:
                by_call.setdefault(answer.call, []).append(answer.items)
        if not by_call:
            return 0.0
        return float(np.mean([share_alike(lists) for lists in by_call.values()]))

    def _answers_of(self, target: int) -> list[CalmAnswer]:
        return [answer for answer in self.answers if answer.target == self._targets[target].name]

    def _ask_again(self, loaded: Rows, their_lists: Mapping[int, Lists]) -> None:
        """Both groups in one random order, so that any beginning stands fairly for each."""
        rows = self._calm
        for index in self._targets:
            listed = np.isin(loaded["seq"], [seq for seq, _ in their_lists[index]])
            rows = np.concatenate([rows, loaded[listed & (loaded["target"] == index)]])
            for seq, call in their_lists[index]:
                self.answers.append(self._record(index, Group.LOADED, Stage.FIRST, seq, call))
        seqs = np.random.default_rng(self._witnesses.draw).permutation(_seqs(rows)).tolist()
        for some in self._rounds(len(seqs), _ROUND_SECONDS):
            self._tell(f"{self._names}  witnesses asked again: {some.start:,} of {len(seqs):,}")
            self._send(self._paced(rows, seqs[some]), None, Stage.LATER)
            if all(self._is_clear(index, their_lists[index]) for index in self._targets):
                return

    def _is_clear(self, target: int, loaded_lists: Lists) -> bool:
        """Whether so many have shown one and the same outcome that more would not move the figure."""
        answers = self._answers_of(target)
        first = {
            (each.seq, each.call): each.items
            for each in answers
            if each.group == Group.CALM and each.stage == Stage.FIRST
        }
        first.update(loaded_lists)
        changed: dict[tuple[str, str], list[bool]] = {}
        for later in answers:
            earlier = first.get((later.seq, later.call))
            if later.stage == Stage.LATER and later.items and earlier:
                current_item = _current_item(self._visits.get(later.seq))
                changed.setdefault((later.call, later.group), []).append(differs(earlier, later.items, current_item))
        for (_, group), marks in changed.items():
            if group == Group.CALM and any(marks):
                return False
            if group == Group.LOADED and (len(marks) < CLEAR_AFTER or len(set(marks)) > 1):
                return False
        return bool(changed)

    def _rounds(self, count: int, seconds: float) -> Iterator[slice]:
        size = min(max(round(self._rate * seconds), _FEWEST_IN_ROUND), CLEAR_AFTER)
        for start in range(0, count, size):
            if self._clock.monotonic() >= self._end:
                return
            yield slice(start, start + size)

    def _lead_s(self, told: int) -> float:
        takes_views = any(target.takes(IMPRESSION) for target in self._targets.values())
        return lead_s(told, self._witnesses.wait_s) if takes_views else 0

    def _paced(self, requests: Rows, seqs: list[int]) -> Rows:
        """Those of these witnesses, who ask in this order."""
        places = {seq: place for place, seq in enumerate(seqs)}
        rows = requests[np.isin(requests["seq"], seqs)]
        rows["due"] = [places[seq] / self._rate for seq in rows["seq"].tolist()]
        return np.asarray(rows)

    def _visit(self, visits: Sequence[Visit], group: Group, stage: Stage = Stage.FIRST) -> Rows:
        """They are timed as under the load: a request goes at its time, whatever became of its views."""
        told = 0 if stage == Stage.UNTOLD else self._witnesses.told
        timed = [replace(visit, due=self._lead_s(told) + place / self._rate) for place, visit in enumerate(visits)]
        rows = [self._plan.calm_visits(timed, told, index) for index in self._targets]
        return self._send(np.concatenate(rows), group, stage)

    def _send(self, rows: Rows, group: Group | None, stage: Stage) -> Rows:
        """Returns the requests that had an outcome. Without a `group`, each is of the calm or the loaded one."""
        left = self._end - self._clock.monotonic()
        if not len(rows) or left <= 0:
            return blank(0)
        answers, rows = self._ask(self._plan.in_sending_order(rows), left)
        calm = set(self._calm["seq"].tolist())
        answered = np.array([bool(each) for each in answers]) & (rows["kind"] == REQUEST)
        for place in np.flatnonzero(answered).tolist():
            seq = int(rows["seq"][place])
            target = int(rows["target"][place])
            calls = list(self._targets[target].calls) or [""]
            publisher = str(rows["publisher"][place])
            its_group = group
            if its_group is None:
                its_group = Group.CALM if seq in calm else Group.LOADED
            for answer in answers[place]:
                if not answer.skipped:
                    found = self._record(target, its_group, stage, seq, calls[answer.call], answer)
                    self.answers.append(replace(found, publisher=publisher))
        return np.asarray(rows[answered])

    def _record(
        self, target: int, group: Group, stage: Stage, seq: int, call: str, answer: Answer | None = None
    ) -> CalmAnswer:
        """Without an `answer`, it only names a loaded witness, whose list is in the records."""
        found = CalmAnswer(self._targets[target].name, call, group, stage, seq)
        if answer:
            items = list(map(str, answer.items))
            found = replace(
                found, reason=answer.reason, status=answer.status, latency_ms=answer.latency_ms, items=items
            )
            found.hook_flag = answer.hook_flag
        visit = self._visits.get(seq)
        if stage == Stage.FIRST and visit:
            user = None if visit.user is None else str(visit.user)
            found = replace(found, user=user, item=_current_item(visit), next_views=visit.next_views)
        return found
