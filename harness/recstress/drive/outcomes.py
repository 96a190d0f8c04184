"""From finished messages to records, samples and reactions, a batch at a time."""

import json
import struct
from collections import Counter
from collections.abc import Callable
from itertools import chain
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from recstress.drive.batch import OUTCOME, REASON_CODES, SAMPLES, Batch, Sample
from recstress.drive.flight import Flight
from recstress.ids import Id, pack_ids
from recstress.plan.clicks import Judged, judge, patience
from recstress.plan.plan import Plan
from recstress.plan.rows import DUE, ITEM, KIND, NUMBERS, PACKED, PUBLISHER, TARGET, USER, Rows, blank, choose
from recstress.protocols.wire import Wire
from recstress.secret import Secrets
from recstress.taxonomy import CLICK, ERROR_NOTICE, FLAGS, ITEM_UPDATE, KINDS, REASONS, REQUEST

SAMPLE_BYTES = 5000
_SAMPLE_CHARACTERS = 600
_SMALL_BODY = 500
_WORKER_SKEW = 0.1  # seconds by which another worker may be ahead, and tell the target of a new article
_pack = struct.Struct("9d").pack
_INDEX = {reason: index for index, reason in enumerate(REASONS)}
Packed = NDArray[np.void]


class Outcomes:
    def __init__(self, plan: Plan, secrets: Secrets, keep_everything: bool = False) -> None:
        self._plan, self._scenario, self._secrets = plan, plan.scenario, secrets
        self._keep_everything = keep_everything
        self._takes = np.array([[target.takes(kind) for kind in range(len(KINDS))] for target in plan.scenario.targets])
        self.wires: dict[int, Wire] = {}  # by target
        self.finished = 0
        self.problems: set[str] = set()
        self.waiting: list[Flight] = []
        self.listener: Callable[[Packed], None] | None = None
        self._samples: list[Sample] = []
        self._sampled: Counter[tuple[int, bool, str]] = Counter()

    def add(self, flight: Flight, now: float, reason: str, status: int = 0) -> None:
        """On the hot path. Small bodies are read later, all in one go, which costs half as much."""
        flight.ended, flight.reason, flight.status = now, reason, status
        if flight.body and len(flight.body) > _SMALL_BODY:
            self._read([flight])
            flight.body = flight.body[:SAMPLE_BYTES]
        self.finished += 1
        self.waiting.append(flight)

    def _read(self, flights: list[Flight]) -> None:
        wires = self.wires
        for flight in flights:
            if flight.reason == "ok" and flight.row[KIND] == REQUEST and flight.items is None:
                found = wires[flight.row[TARGET]].decode(flight.body or b"")
                if type(found) is list:
                    flight.items = found
                else:
                    flight.reason = str(found)

    def discard(self) -> int:
        """Forgets all so far, for messages outside the run. Returns how many of them were not delivered."""
        flights, self.waiting = self.waiting, []
        return sum(flight.reason != "ok" for flight in flights)

    def flush(self) -> tuple[Batch, Rows]:
        """The batch, and the reactions to it, which have no due time yet."""
        flights, self.waiting = self.waiting, []
        self._read(flights)
        rows = [flight.row for flight in flights]
        numbers = np.frombuffer(b"".join(map(itemgetter(PACKED), rows)), NUMBERS)
        out = self._measure(flights, numbers)
        for index in np.flatnonzero((out["reason"] > 0) | self._keep_everything).tolist():
            self._sample(flights[index], REASONS[out["reason"][index]])
        lists = [flight.items for flight in flights if flight.items]
        items, clicked = list(chain.from_iterable(lists)), []
        if lists:
            judged = self._judge(flights, numbers, out, lists)
            if not self._scenario.load.log:
                out["appeal"][out["length"] > 0] = judged.appeal
                clicked = self._click(numbers, out, judged, items)
            for index in np.flatnonzero(judged.codes < 0).tolist() if self._secrets else ():
                if (masked := self._secrets.mask(str(items[index]))) != str(items[index]):
                    items[index] = masked
        if self.listener:
            self.listener(out)
        publishers, users, pages = (list(map(itemgetter(field), rows)) for field in (PUBLISHER, USER, ITEM))
        samples, self._samples = self._samples, []
        batch = Batch(out.tobytes(), pack_ids(publishers), pack_ids(users), pack_ids(pages), pack_ids(items), samples)
        return batch, self._react(flights, numbers, out, clicked)

    def _measure(self, flights: list[Flight], numbers: Packed) -> Packed:
        out = np.zeros(len(flights), OUTCOME)
        for key in ("seq", "due", "kind", "target", "faults", "anonymous", "no_item", "limit", "time_ms"):
            out[key] = numbers[key]
        # Packing all of a flight's numbers at once is much quicker than reading them into a column each.
        packed = [
            _pack(
                f.due, f.sent, f.ended, f.send_lag, f.lag, f.disturbed, f.status, _INDEX[f.reason], len(f.items or ())
            )
            for f in flights
        ]
        due, sent, ended, send_lag, lag, *others = np.frombuffer(b"".join(packed)).reshape(len(flights), -1).T
        out["disturbed"], out["status"], out["reason"], out["length"] = others
        out["latency_ms"] = latency = (ended - due) * 1000
        out["service_ms"], out["send_lag_ms"] = np.where(sent, ended - sent, 0) * 1000, send_lag * 1000
        out["lag_ms"], out["appeal"] = np.minimum(lag * 1000, latency), np.nan
        # The first row of the taxonomy wins: whatever comes after the deadline is late.
        late = (
            (latency > self._scenario.deadline * 1000) & (out["kind"] == REQUEST) & (REASON_CODES[out["reason"]] != 408)
        )
        out["reason"][late] = _INDEX["late"]
        return out

    def _sample(self, flight: Flight, label: str, reply: bytes | None = None) -> None:
        row = flight.row
        self._sampled[key := (row[TARGET], row[KIND] == REQUEST, label)] += 1
        if self._sampled[key] > SAMPLES and not self._keep_everything:
            return
        reply = reply or flight.head + (b"" if flight.body is None else b"\r\n\r\n" + flight.body)
        most, request = (4000, flight.request) if self._keep_everything else (_SAMPLE_CHARACTERS, b"")
        texts = (self._secrets.mask(data[: most + 100].decode(errors="replace"))[:most] for data in (reply, request))
        name, latency_ms = self._scenario.targets[row[TARGET]].name, (flight.ended - flight.due) * 1000
        self._samples.append(Sample(name, KINDS[row[KIND]], label, row[DUE], latency_ms, *texts))

    def _judge(self, flights: list[Flight], numbers: Packed, out: Packed, lists: list[list[Id]]) -> Judged:
        listed = np.flatnonzero(out["length"])
        answered = self._plan.timeline.time_ms(out["due"][listed] + out["latency_ms"][listed] / 1000 + _WORKER_SKEW)
        judged = judge(self._scenario, self._plan.catalogue, numbers.take(listed), lists, answered)
        judged.flags["unrecommendable"] &= self._takes[out["target"][listed], ITEM_UPDATE]
        for bit, flag in enumerate(FLAGS):
            if len(flagged := judged.flags[flag].nonzero()[0]):
                out["flags"][listed[flagged]] |= 1 << bit
                for index in flagged[:SAMPLES].tolist():
                    self._sample(flights[listed[index]], flag, json.dumps(lists[index][:100]).encode())
        return judged

    def _click(self, numbers: Packed, out: Packed, judged: Judged, items: list[Id]) -> list[tuple[int, Id]]:
        """Marks the requests whose readers click. Returns the place of each, and the item."""
        chance = out["appeal"] * patience(out["latency_ms"], self._scenario.clicks.loss_per_100ms)
        out["clicked"] = (out["reason"] == 0) & (numbers["draw"] < chance)
        ends, clicked = np.cumsum(out["length"]), []
        for index in np.flatnonzero(out["clicked"]).tolist():
            start = ends[index] - out["length"][index]
            # Given a click, draw / chance is uniform again, and picks the slot.
            slot = choose(judged.slots[start : ends[index]].cumsum(), numbers["draw"][index] / chance[index])
            clicked.append((index, items[start + slot]))
        return clicked

    def _react(self, flights: list[Flight], numbers: Packed, out: Packed, clicked: list[tuple[int, Id]]) -> Rows:
        # The target is not told of a 408 that may be the generator's own, or falling behind would double the load.
        withheld = out["disturbed"] & (REASON_CODES[out["reason"]] == 408)
        failed = np.flatnonzero(
            (out["kind"] == REQUEST) & (out["reason"] > 0) & ~withheld & self._scenario.error_notices
        )
        places = [*failed.tolist(), *(index for index, _ in clicked)]
        reactions = blank(len(places))
        if places:
            reactions[list(NUMBERS.names or ())] = numbers.take(places)
            for key, field in (("publisher", PUBLISHER), ("user", USER), ("item", ITEM)):
                reactions[key] = np.array([flights[index].row[field] for index in places], object)
            reactions["kind"], reactions["seq"] = (
                [ERROR_NOTICE] * len(failed) + [CLICK] * len(clicked),
                ~reactions["seq"],
            )
            reactions["detail"] = np.array(
                REASON_CODES[out["reason"][failed]].tolist() + [item for _, item in clicked], object
            )
        return reactions.compress(self._takes[reactions["target"], reactions["kind"]])
