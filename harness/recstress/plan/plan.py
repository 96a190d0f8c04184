"""The stream of messages. It depends on the scenario and its files alone, so every worker can make it for itself."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from recstress.errors import Refusal
from recstress.plan.logged import Logged
from recstress.plan.routing import Routing
from recstress.plan.rows import Codes, Rows, scatter
from recstress.plan.simulated import Simulated
from recstress.plan.source import Inputs, Source
from recstress.plan.timeline import Timeline
from recstress.scenario.load import MAX_MESSAGES, MAX_RATE
from recstress.scenario.model import Scenario
from recstress.taxonomy import CLICK, ERROR_NOTICE, IMPRESSION, ITEM_UPDATE, KINDS, REQUEST


class Plan:
    def __init__(self, scenario: Scenario, inputs: Inputs, spool: IO[bytes] | None = None) -> None:
        self.scenario, self.inputs = scenario, inputs
        self.spool = spool if inputs.listing or inputs.users else None
        self.timeline = timeline = Timeline(scenario.load, inputs.start_ms)
        self.routing = Routing(scenario)
        self._source: Source = (
            Logged(scenario, inputs, timeline, spool)
            if spool and inputs.events
            else Simulated(scenario, inputs, timeline, spool)
        )
        self.catalogue = self._source.catalogue
        if timeline.rates.max() > MAX_RATE:
            raise Refusal(f"{scenario.name}: load: the rate peaks above the limit of {MAX_RATE:,} messages a second")
        if timeline.expected[-1] * len(scenario.targets) > MAX_MESSAGES:
            raise Refusal(f"{scenario.name}: load: a run has at most {MAX_MESSAGES:,} messages; lower rate or duration")

    def chunks(self, group: list[int], worker: int = 0, workers: int = 1) -> Iterator[Rows]:
        """One worker's share of the messages for these targets, in order of due time."""
        for rows in self._source.messages():
            rows = rows[rows["seq"] % workers == worker] if workers > 1 else rows
            index, targets = self._address(rows["seq"], rows["kind"], rows["time_ms"], group)
            rows = rows if len(group) == 1 and len(index) == len(rows) else rows[index]
            rows["target"] = targets
            rows["faults"] = self.routing.assign(rows)
            yield rows

    def counts(self) -> list[int]:
        """How many messages each target is due. Made apart from the workers, whose records are held against it."""
        totals = np.zeros(len(self.scenario.targets), np.int64)
        for outline in self._source.outlines():
            for group in self.scenario.groups:
                totals += np.bincount(self._address(*outline, group)[1], minlength=len(totals))
        return list(map(int, totals))

    def warm_up(self, target: int) -> Iterator[Rows]:
        for kind in () if self.scenario.cold_start else (ITEM_UPDATE, IMPRESSION):
            for rows in self._source.warm_up(kind) if self.scenario.targets[target].takes(kind) else ():
                rows["target"] = target
                yield rows

    def one_of_each(self, target: int) -> Rows:
        """An item update, an impression, a request and its follow-ups, as far as the target takes them."""
        takes = self.scenario.targets[target].takes
        rows = self._source.examples([kind for kind in (ITEM_UPDATE, IMPRESSION, REQUEST) if takes(kind)])
        for kind, detail in ((CLICK, None), (ERROR_NOTICE, 408)):
            if takes(kind) and (kind == CLICK or self.scenario.error_notices):
                follow_up = rows[rows["kind"] == REQUEST]
                follow_up["kind"], follow_up["detail"] = kind, detail
                rows = np.concatenate([rows, follow_up])
        rows["due"], rows["target"] = 0, target
        return rows

    def _address(self, seq: Codes, kind: Codes, time_ms: Codes, group: list[int]) -> tuple[Codes, Codes]:
        """Pairs of row and target. Each target that is there gets a notification; one of them gets a request."""
        day, there = self.timeline.day(time_ms), np.empty((len(seq), len(group)), bool)
        for column, target in enumerate(self.scenario.targets[index] for index in group):
            there[:, column] = np.array([target.takes(each) for each in range(len(KINDS))])[kind] & (
                day >= target.first_day
            )
            if target.away_days:
                there[:, column] &= ~np.isin(day, target.away_days)
        if len(group) > 1:
            winner = (scatter(seq, self.scenario.seed + 8) * there.sum(axis=1)).astype(np.int64)
            there &= (kind != REQUEST)[:, None] | (there.cumsum(axis=1) == winner[:, None] + 1)
        index, columns = np.nonzero(there)
        return index, np.array(group)[columns]
