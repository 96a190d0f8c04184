"""From finished messages to records, samples and reactions, a batch at a time."""

import json
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recstress.drive.connection import Flight
from recstress.ids import Id
from recstress.plan.clicks import Judged, judge, patience
from recstress.plan.plan import Plan
from recstress.plan.rows import DUE, KIND, ROW, TARGET, Row, Rows, blank, choose
from recstress.records.batch import OUTCOME, SAMPLES, Batch, Sample, pack_ids
from recstress.secret import Secrets
from recstress.taxonomy import CLICK, CODE_OF, ERROR_NOTICE, FLAGS, ITEM_UPDATE, KINDS, REASONS, REQUEST

_SAMPLE_CHARACTERS = 600
_WORKER_SKEW = 0.1  # seconds by which another worker may be ahead, and tell the target of a new article
_INDEX = {reason: index for index, reason in enumerate(REASONS)}
_CODES = np.array(list(CODE_OF.values()))


class Outcomes:
    def __init__(self, plan: Plan, secrets: Secrets, keep_everything: bool = False) -> None:
        self._plan, self._scenario, self._secrets = plan, plan.scenario, secrets
        self._deadline = plan.scenario.deadline
        self._keep_everything = keep_everything
        self._takes = np.array([[target.takes(kind) for kind in range(len(KINDS))] for target in plan.scenario.targets])
        self.finished = 0
        self.problems: set[str] = set()
        self.waiting: list[tuple[Any, ...]] = []
        self.listener: Callable[[Rows, NDArray[np.void]], None] | None = None
        self._samples: list[Sample] = []
        self._sampled: Counter[tuple[int, bool, str]] = Counter()

    def add(
        self,
        flight: Flight,
        now: float,
        reason: str,
        status: int = 0,
        items: list[Id] | None = None,
        head: bytes = b"",
        body: bytes | None = None,
    ) -> None:
        """On the hot path. The first row of the taxonomy wins: whatever comes after the deadline is late."""
        row, latency = flight.row, now - flight.due
        if latency > self._deadline and row[1] == REQUEST and CODE_OF[reason] != 408:
            reason = "late"
        self.finished += 1
        self.waiting.append(
            (
                row,
                latency,
                now - flight.sent if flight.sent else 0,
                flight.send_lag,
                flight.lag,
                flight.disturbed,
                _INDEX[reason],
                status,
                items,
            )
        )
        if self._keep_everything or (reason != "ok" and self._wants(row, reason)):
            reply = head if body is None else head.partition(b"\r\n\r\n")[0] + b"\r\n\r\n" + body[:20_000]
            self._sample(row, reason, latency * 1000, reply, flight.request or b"")

    def _wants(self, row: Row, label: str) -> bool:
        key = (row[TARGET], row[KIND] == REQUEST, label)
        self._sampled[key] += 1
        return self._sampled[key] <= SAMPLES

    def _sample(self, row: Row, label: str, latency_ms: float, reply: bytes, request: bytes = b"") -> None:
        most = 4000 if self._keep_everything else _SAMPLE_CHARACTERS
        texts = [self._secrets.mask(data[: most + 100].decode(errors="replace"))[:most] for data in (reply, request)]
        name = self._scenario.targets[row[TARGET]].name
        self._samples.append(
            Sample(
                name, KINDS[row[KIND]], label, row[DUE], float(latency_ms), texts[0], texts[1] * self._keep_everything
            )
        )

    def discard(self) -> int:
        """Forgets all so far, for messages outside the run. Returns how many of them were not ok."""
        failures = sum(1 for outcome in self.waiting if outcome[6])
        self.waiting, self._samples = [], []
        self._sampled.clear()
        return failures

    def flush(self) -> tuple[Batch, Rows]:
        """The batch, and the reactions to it, which have no due time yet."""
        planned, latency, service, send_lag, lag, disturbed, reason, status, lists = zip(*self.waiting, strict=True)
        self.waiting = []
        rows, out = np.array(list(planned), ROW), np.zeros(len(planned), OUTCOME)
        for key in ("seq", "due", "kind", "target", "faults", "limit", "time_ms"):
            out[key] = rows[key]
        out["latency_ms"], out["service_ms"], out["send_lag_ms"], out["lag_ms"] = (
            np.array([latency, service, send_lag, lag]) * 1000
        )
        out["lag_ms"] = np.minimum(out["lag_ms"], out["latency_ms"])
        out["disturbed"], out["reason"], out["status"], out["appeal"] = disturbed, reason, status, np.nan
        out["length"] = [len(items) if items else 0 for items in lists]
        listed = np.flatnonzero(out["length"])
        lists = tuple(filter(None, lists))
        items, reactions = list(chain.from_iterable(lists)), [self._notices(rows, out)]
        if lists:
            answered = self._plan.timeline.time_ms(out["due"][listed] + out["latency_ms"][listed] / 1000 + _WORKER_SKEW)
            requests = rows if len(listed) == len(rows) else rows[listed]
            judged = judge(self._scenario, self._plan.catalogue, requests, lists, answered)
            judged.flags["unrecommendable"] &= self._takes[out["target"][listed], ITEM_UPDATE]
            for bit, flag in enumerate(FLAGS):
                flagged = np.flatnonzero(judged.flags[flag])
                out["flags"][listed[flagged]] |= 1 << bit
                for index in flagged[:SAMPLES]:
                    if self._wants(row := planned[listed[index]], flag):
                        self._sample(
                            row, flag, out["latency_ms"][listed[index]], json.dumps(lists[index][:100]).encode()
                        )
            if not self._scenario.load.log:
                out["appeal"][listed] = judged.appeal
                reactions.append(self._clicks(rows, out, judged, items))
            if self._secrets:
                for index in np.flatnonzero(judged.codes < 0):
                    if (masked := self._secrets.mask(str(items[index]))) != str(items[index]):
                        items[index] = masked
        if self.listener:
            self.listener(rows, out)
        ids = (pack_ids(rows[key].tolist()) for key in ("publisher", "user", "item"))
        samples, self._samples = self._samples, []
        batch = Batch(out.tobytes(), next(ids), next(ids), next(ids), pack_ids(items), samples)
        replies = np.concatenate(reactions) if len(reactions) > 1 and len(reactions[0]) else reactions[-1]
        replies = replies[self._takes[replies["target"], replies["kind"]]]
        replies["seq"] = ~replies["seq"]
        return batch, replies

    def _notices(self, rows: Rows, out: NDArray[np.void]) -> Rows:
        if not self._scenario.error_notices:
            return blank(0)
        withheld = out["disturbed"] & (out["reason"] == _INDEX["not_sent"])
        failed = (out["kind"] == REQUEST) & (out["reason"] > 0) & ~withheld
        notices: Rows = rows[failed]
        notices["kind"], notices["detail"] = ERROR_NOTICE, _CODES[out["reason"][failed]]
        return notices

    def _clicks(self, rows: Rows, out: NDArray[np.void], judged: Judged, items: list[Id]) -> Rows:
        chance = out["appeal"] * patience(out["latency_ms"], self._scenario.clicks.loss_per_100ms)
        out["clicked"] = clicked = (out["reason"] == 0) & (rows["draw"] < chance)
        clicks: Rows = rows[clicked]
        ends = np.cumsum(out["length"])
        clicks["kind"] = CLICK
        for number, index in enumerate(np.flatnonzero(clicked)):
            start = ends[index] - out["length"][index]
            # Given a click, draw / chance is uniform again, and picks the slot.
            slot = choose(np.cumsum(judged.slots[start : ends[index]]), rows["draw"][index] / chance[index])
            clicks["detail"][number] = items[start + slot]
        return clicks
