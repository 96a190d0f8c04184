"""The stream of messages. It depends on the scenario and its files alone, so every worker can make it for itself."""

from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from recstress.errors import Refusal
from recstress.plan.content.contents import Contents
from recstress.plan.content.fields import Content
from recstress.plan.content.user_state import LogSessions, RunViews
from recstress.plan.routing import Routing
from recstress.plan.rows import Codes, Floats, Row, Rows, blank, scatter, sendable
from recstress.plan.timeline import Timeline
from recstress.plan.traces import new_key, traceparents
from recstress.plan.traffic.logged import Logged
from recstress.plan.traffic.simulated import Simulated
from recstress.plan.traffic.source import Inputs, Outline, Source
from recstress.plan.traffic.views_as_requests import outline_with_views, with_views
from recstress.plan.witnesses.visits import Group, Visit, Waiting, visit_rows, with_visits
from recstress.scenario.load_shapes import MAX_MESSAGES, MAX_RATE
from recstress.scenario.model import Scenario
from recstress.taxonomy import CLICK, ERROR_NOTICE, IMPRESSION, ITEM_UPDATE, KINDS, REQUEST


def _with_follow_up(rows: Rows, kind: int, content: Content | None) -> Rows:
    follow_up = rows[rows["kind"] == REQUEST]
    follow_up["kind"] = kind
    follow_up["content"] = content
    return np.concatenate([rows, follow_up])


class Plan:
    def __init__(self, scenario: Scenario, inputs: Inputs, spool: IO[bytes] | None = None) -> None:
        self.scenario, self.inputs = scenario, inputs
        self.spool = spool if inputs.listing or inputs.users else None
        self.timeline = timeline = Timeline(scenario.load, inputs.start_ms)
        self.routing = Routing(scenario)
        self._source: Source
        if spool and inputs.events:
            self._source = Logged(scenario, inputs, timeline, spool)
        else:
            self._source = Simulated(scenario, inputs, timeline, spool)
        self.catalogue = self._source.catalogue
        self.contents = Contents(scenario, inputs, timeline, self.catalogue, spool)
        self._histories = inputs.witnesses.histories() if inputs.witnesses else {}
        self.first_witness = inputs.witnesses.first_seq if inputs.witnesses else 2**62
        if timeline.rates.max() > MAX_RATE:
            raise Refusal(f"{scenario.name}: load: the rate peaks above the limit of {MAX_RATE:,} messages a second")
        if timeline.expected[-1] * len(scenario.targets) > MAX_MESSAGES:
            raise Refusal(f"{scenario.name}: load: a run has at most {MAX_MESSAGES:,} messages; lower rate or duration")
        self._loaded_visits = self._rows_of_loaded_visits()  # made now, so that the load does not start with a pause

    def chunks(self, group: list[int], worker: int = 0, workers: int = 1) -> Iterator[Rows]:
        """One worker's share of the messages for these targets, in order of due time. A page is one row."""
        targets = [self.scenario.targets[index] for index in group]
        has_stand_ins = any(target.anonymous is not None or target.no_item is not None for target in targets)
        if has_stand_ins or self.contents.needs.keys() & group:
            return self._with_content(group, worker, workers)
        return (self._share(rows, "seq", group, worker, workers) for rows in self._messages(group))

    def _tells_views(self, group: list[int]) -> bool:
        """An ORP request tells of its current item by itself. A described target has a call for that."""
        return self.inputs.views_ask and any(self.scenario.targets[index].impression for index in group)

    def _messages(self, group: list[int]) -> Iterator[Rows]:
        messages = self._source.messages()
        if len(self._loaded_visits):
            messages = with_visits(messages, Waiting(self._loaded_visits))
        return with_views(messages, self.first_witness) if self._tells_views(group) else messages

    def _outlines(self, group: list[int]) -> Iterator[Outline]:
        waiting = Waiting(self._loaded_visits)
        for outline in self._source.outlines():
            yield outline_with_views(outline) if self._tells_views(group) else outline
            visits = waiting.up_to(outline.due, outline.time_ms)
            if len(visits):
                yield Outline(*(visits[field] for field in Outline._fields))
        yield Outline(*(waiting.rest()[field] for field in Outline._fields))

    def _rows_of_loaded_visits(self) -> Rows:
        witnesses = self.inputs.witnesses
        if not witnesses:
            return blank(0)
        visits = [visit for visit in witnesses.of(Group.LOADED) if visit.due < self.timeline.length]
        return self._visit_rows(visits, witnesses.told)

    def _visit_rows(self, visits: Sequence[Visit], told: int) -> Rows:
        assert self.inputs.witnesses
        wait_s = self.inputs.witnesses.wait_s
        limit = self.scenario.world.limit
        return visit_rows(visits, told, wait_s, self.catalogue, limit, self.timeline.start_ms)

    def calm_visits(self, visits: Sequence[Visit], told: int, target: int) -> Rows:
        """The messages of visits outside the load, as far as the target takes them."""
        rows = self._visit_rows(visits, told)
        rows = rows[(rows["kind"] == REQUEST) | self.scenario.targets[target].takes(IMPRESSION)]
        rows["target"] = target
        if target in self.contents.needs:
            self.contents.choose_calls(rows, target)
        self.contents.fill(rows, self._histories)
        return np.asarray(rows)

    def loaded_witnesses(self, rows: Rows) -> Rows:
        """Their requests, among these rows of the plan."""
        witnesses = self.inputs.witnesses
        if not witnesses:
            return rows[:0]
        if witnesses.apart:
            chosen = rows["seq"] >= witnesses.first_seq
        else:
            chosen = scatter(rows["seq"], self.scenario.seed + 9) < witnesses.share_at(rows["due"])
        return np.asarray(rows[chosen & (rows["kind"] == REQUEST)])

    def _share(self, rows: Rows, by: str, group: list[int], worker: int, workers: int) -> Rows:
        """The worker's share of these rows, divided by the field `by`, each with its target and its effects."""
        if workers > 1:
            rows = rows[rows[by] % workers == worker]
        index, targets = self._address(rows["seq"], rows["kind"], rows["time_ms"], group)
        if len(group) > 1 or len(index) < len(rows):
            rows = rows[index]
        rows["target"] = targets
        rows["effects"] = self.routing.assign(rows)
        return rows

    def _with_content(self, group: list[int], worker: int, workers: int) -> Iterator[Rows]:
        """A session stays with one worker, if that has to keep its cookies or its replies."""
        contents = self.contents
        needs = {index: contents.needs[index] for index in group if index in contents.needs}
        by_session = any(self.scenario.targets[index].keeps_sessions for index in group)
        history = contents.longest("history", group)
        sessions = views = None
        if not self.inputs.events:
            views = RunViews(history) if history else None
        elif by_session or any("session" in each.names for each in needs.values()):
            sessions = LogSessions()
        step = contents.rows_at_once(group)
        for rows in self._messages(group):
            if sessions:
                sessions.assign(rows)
            viewed = views.before(rows) | self._histories if views else self._histories
            rows = self._share(rows, "session" if by_session else "seq", group, worker, workers)
            for index in needs:
                contents.choose_calls(rows, index)
            yield rows[:0]  # the send loop gets a turn between the making of the rows and that of their content
            for start in range(0, len(rows), step):
                chunk = rows[start : start + step]
                contents.fill(chunk, viewed)
                yield chunk

    def sendable(self, rows: Rows, outside: bool = False) -> list[Row]:
        """A message `outside` the run has a trace id that no record has, even if it repeats one of the run's."""
        key = new_key() if outside else self.inputs.run_key
        return sendable(rows, traceparents(rows, key, self.scenario.traced))

    def counts(self, only_requests: bool = False) -> list[int]:
        """How many messages each target is due, a page counting with all its calls.

        Made apart from the workers, whose records are held against it.
        """
        totals = np.zeros(len(self.scenario.targets), np.int64)
        for group in self.scenario.groups:
            for outline in self._outlines(group):
                index, targets = self._address(outline.seq, outline.kind, outline.time_ms, group)
                asking = outline.kind[index] == REQUEST
                totals += np.bincount(targets[asking] if only_requests else targets, minlength=len(totals))
                for target in group:
                    if self.scenario.targets[target].pages:
                        choices = self.contents.choices(outline.seq[index][asking & (targets == target)], target)
                        further_calls = self.contents.needs[target].calls_in_choice[choices] - 1
                        totals[target] += further_calls.sum()
        return list(map(int, totals))

    def priming(self, target: int) -> Iterator[Rows]:
        """The priming: the item updates and views that a target gets before the load."""
        if self.scenario.cold_start:
            return
        for kind in filter(self.scenario.targets[target].takes, (ITEM_UPDATE, IMPRESSION)):
            for rows in self._source.priming(kind):
                rows["target"] = target
                self.contents.fill(rows)
                yield rows

    def one_of_each(self, target: int) -> Rows:
        """An item update, an impression, a request for each page or call, and follow-ups, as far as they are taken."""
        settings = self.scenario.targets[target]
        if self.scenario.load.requests:
            rows = self._source.examples(list(filter(settings.takes, (ITEM_UPDATE, IMPRESSION, REQUEST, CLICK))))
        else:
            rows = self._examples_for_calls(target)
        rows["due"], rows["target"] = 0, target
        self.contents.fill(rows)
        return rows

    def _examples_for_calls(self, target: int) -> Rows:
        settings = self.scenario.targets[target]
        takes = settings.takes
        rows = self._source.examples([kind for kind in (ITEM_UPDATE, IMPRESSION, REQUEST) if takes(kind)])
        if self._tells_views([target]) and IMPRESSION not in rows["kind"]:
            asked = rows["kind"] == REQUEST
            rows = np.concatenate([rows[~asked], *with_views([rows[asked]])])
        if takes(CLICK):
            rows = _with_follow_up(rows, CLICK, None)
        if takes(ERROR_NOTICE) and self.scenario.error_notices:
            rows = _with_follow_up(rows, ERROR_NOTICE, {"error_code": 408})
        if settings.calls:
            rows = np.repeat(rows, np.where(rows["kind"] == REQUEST, len(settings.choices), 1))
            asking = np.flatnonzero(rows["kind"] == REQUEST)
            rows["choice"][asking] = np.arange(len(asking))
        return rows

    def _turns(self, messages: Codes, targets: Codes) -> Floats:
        """The copies of a message go in the order of these draws, so that no target is always the first to get it."""
        return scatter((messages << 8) + targets, self.scenario.seed + 14)

    def in_sending_order(self, rows: Rows) -> Rows:
        """For messages outside the load. Those for one target keep their order if they are due together."""
        microseconds = (rows["due"] * 1e6).astype(np.int64)
        return np.asarray(rows[np.lexsort((self._turns(microseconds, rows["target"]), rows["due"]))])

    def _address(self, seq: Codes, kind: Codes, time_ms: Codes, group: list[int]) -> tuple[Codes, Codes]:
        """Pairs of row and target. Each target that is there gets the message, but a split gives a request to one."""
        day = self.timeline.day(time_ms)
        there = np.empty((len(seq), len(group)), bool)
        for column, target in enumerate(self.scenario.targets[index] for index in group):
            takes_kind = np.array([target.takes(each) for each in range(len(KINDS))])
            there[:, column] = takes_kind[kind] & (day >= target.first_day)
            if target.away_days:
                there[:, column] &= ~np.isin(day, target.away_days)
        if self.scenario.mirrored:
            turns = np.argsort(self._turns(seq[:, None], np.array(group)), axis=1)
            index, places = np.nonzero(np.take_along_axis(there, turns, axis=1))
            return index, np.array(group)[turns[index, places]]
        if len(group) > 1:
            winner = (scatter(seq, self.scenario.seed + 8) * there.sum(axis=1)).astype(np.int64)
            there &= (kind != REQUEST)[:, None] | (there.cumsum(axis=1) == winner[:, None] + 1)
        index, columns = np.nonzero(there)
        return index, np.array(group)[columns]
