"""Asking a target's witnesses without hurry: some before the load, and all of them again once it has drained."""

import math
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


def _current_item(visit: Visit | None) -> str | None:
    return str(visit.items[-1]) if visit and visit.items else None


class CalmRequests:
    """For one target. All that it answers is in `answers`."""

    def __init__(self, plan: Plan, index: int, ask: Ask, tell: Callable[[str], None], clock: Clock = time) -> None:
        assert plan.inputs.witnesses
        self._plan = plan
        self._index = index
        self._ask = ask
        self._tell = tell
        self._clock = clock
        self._witnesses = plan.inputs.witnesses
        self._target = plan.scenario.targets[index]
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

    def after_the_load(self, loaded: Rows, their_lists: Lists) -> None:
        """`loaded` holds the requests of the loaded witnesses."""
        end = self._end = self._clock.monotonic() + self._left
        self._clock.sleep(min(_REST, self._left / 20))
        if self._plan.scenario.cold_start:
            self._calm_group()
        else:
            self._settle()
        after = self._witnesses.of(Group.AFTER)
        self._end = end - (len(after) / self._witnesses.rate + self._lead_s(self._witnesses.told)) / _SLACK
        self._ask_again(loaded[np.isin(loaded["seq"], [seq for seq, _ in their_lists])], their_lists)
        self._end = end
        self._rate = self._witnesses.rate
        self._visit(after, Group.AFTER)

    def _calm_group(self) -> None:
        probes = self._witnesses.of(Group.PROBE)
        calm = self._witnesses.of(Group.CALM)
        if self._witnesses.told and self._target.impression:
            self._visit(probes, Group.PROBE, Stage.UNTOLD)
        rows = self._visit(probes, Group.PROBE)
        self._slow_down()
        self._send(self._paced(rows), Group.PROBE, Stage.AGAIN)
        for visits in self._rounds(len(calm), 2 * _ROUND_SECONDS):
            self._tell(f"{self._target.name}  witnesses before the load: {visits.start:,} of {len(calm):,}")
            self._calm = np.concatenate([self._calm, self._visit(calm[visits], Group.CALM)])

    def _slow_down(self) -> None:
        """To one request at a time, if the budget allows that. A target may mix up those that overlap."""
        waits = [answer.latency_ms / 1000 for answer in self.answers if answer.items]
        if waits:
            witnesses = self._witnesses
            answers = 2 * len(witnesses.of(Group.CALM)) + witnesses.loaded + len(witnesses.of(Group.AFTER))
            usual_wait = np.median(waits)
            needed = answers / (_SLACK * (witnesses.budget_s - 5 * usual_wait))
            alone = 1 / (1.5 * usual_wait)
            self._rate = float(min(witnesses.rate, max(alone, needed if needed > 0 else math.inf)))

    def _settle(self) -> None:
        """Waits while new users still get much the same list, as they do from a breaker that is about to close."""
        visits = self._witnesses.of(Group.SETTLING)
        rounds = [visits[start : start + _SETTLING_ROUND] for start in range(0, len(visits), _SETTLING_ROUND)]
        usual = self._alike(self._calm["seq"].tolist())
        for some in rounds:
            start = self._clock.monotonic()
            self._visit(some, Group.SETTLING)
            if self._alike([visit.seq for visit in some]) <= (1 + usual) / 2 or some is rounds[-1]:
                return
            pause = _SETTLING_SHARE * self._witnesses.budget_s / (len(rounds) - 1)
            self._clock.sleep(max(min(start + pause, self._end) - self._clock.monotonic(), 0))

    def _alike(self, seqs: list[int]) -> float:
        """The share of these witnesses whose first lists are one and the same, as a mean over the calls."""
        wanted = set(seqs)
        by_call: dict[str, list[Sequence[str]]] = {}
        for answer in self.answers:
            if answer.seq in wanted and answer.stage == Stage.FIRST and answer.items:
                by_call.setdefault(answer.call, []).append(answer.items)
        if not by_call:
            return 0.0
        return float(np.mean([share_alike(lists) for lists in by_call.values()]))

    def _ask_again(self, loaded: Rows, their_lists: Lists) -> None:
        """Both groups in one random order, so that any beginning stands fairly for each."""
        for seq, call in their_lists:
            self.answers.append(self._record(Group.LOADED, Stage.FIRST, seq, call))
        first = {(each.seq, each.call): each.items for each in self.answers if each.group == Group.CALM}
        first.update(their_lists)
        rows = np.random.default_rng(self._witnesses.draw).permutation(np.concatenate([self._calm, loaded]))
        for some in self._rounds(len(rows), _ROUND_SECONDS):
            self._tell(f"{self._target.name}  witnesses asked again: {some.start:,} of {len(rows):,}")
            self._send(self._paced(rows[some]), None, Stage.LATER)
            if self._is_clear(first):
                return

    def _is_clear(self, first: Lists) -> bool:
        """Whether so many have shown one and the same outcome that more would not move the figure."""
        changed: dict[tuple[str, str], list[bool]] = {}
        for later in self.answers:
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
        return lead_s(told, self._witnesses.wait_s) if self._target.takes(IMPRESSION) else 0

    def _paced(self, requests: Rows) -> Rows:
        rows = requests.copy()
        rows["due"] = np.arange(len(rows)) / self._rate
        return rows

    def _visit(self, visits: Sequence[Visit], group: Group, stage: Stage = Stage.FIRST) -> Rows:
        """They are timed as under the load: a request goes at its time, whatever became of its views."""
        told = 0 if stage == Stage.UNTOLD else self._witnesses.told
        timed = [replace(visit, due=self._lead_s(told) + place / self._rate) for place, visit in enumerate(visits)]
        return self._send(self._plan.calm_visits(timed, told, self._index), group, stage)

    def _send(self, rows: Rows, group: Group | None, stage: Stage) -> Rows:
        """Returns the requests that had an outcome. Without a `group`, each is of the calm or the loaded one."""
        left = self._end - self._clock.monotonic()
        if not len(rows) or left <= 0:
            return blank(0)
        answers, rows = self._ask(rows, left)
        calls = list(self._target.calls) or [""]
        calm = set(self._calm["seq"].tolist())
        answered = np.array([bool(each) for each in answers]) & (rows["kind"] == REQUEST)
        for place in np.flatnonzero(answered).tolist():
            seq = int(rows["seq"][place])
            publisher = str(rows["publisher"][place])
            its_group = group
            if its_group is None:
                its_group = Group.CALM if seq in calm else Group.LOADED
            for answer in answers[place]:
                if not answer.skipped:
                    found = self._record(its_group, stage, seq, calls[answer.call], answer)
                    self.answers.append(replace(found, publisher=publisher))
        return np.asarray(rows[answered])

    def _record(self, group: Group, stage: Stage, seq: int, call: str, answer: Answer | None = None) -> CalmAnswer:
        """Without an `answer`, it only names a loaded witness, whose list is in the records."""
        found = CalmAnswer(self._target.name, call, group, stage, seq)
        if answer:
            items = list(map(str, answer.items))
            found = replace(
                found, reason=answer.reason, status=answer.status, latency_ms=answer.latency_ms, items=items
            )
        visit = self._visits.get(seq)
        if stage == Stage.FIRST and visit:
            user = None if visit.user is None else str(visit.user)
            found = replace(found, user=user, item=_current_item(visit), next_views=visit.next_views)
        return found
