"""The trials of `explore` on a virtual clock, against a target whose time-out and breaker are known."""

import math

import pyarrow as pa
import pyarrow.parquet as pq
from benchmarks.moving.defects import Sound
from benchmarks.moving.kinds import DEFECTS, HEALTHY
from benchmarks.moving.virtual import virtual_run

from recstress.records.folder import RunFolder
from recstress.study.trials import Runner, Trial
from recstress.supervise.options import Options
from recstress.taxonomy import CODE_OF

URL = "http://127.0.0.1:1"
STORE = {"name": "store", "address": "127.0.0.1:1", "listen": "127.0.0.1:2"}
OTHER_MS, OWN_MS = 5, 12  # of a request, outside the call to the store and in it


class Caller(Sound):
    """It calls the service `store` for a `share` of the requests, behind a breaker that five failures open."""

    def __init__(self, timeout_ms=50, open_s=0.3, defect="popular", share=1, hiccup=None):
        super().__init__(HEALTHY["explores"](1), 1)
        self._defect = DEFECTS[defect](self.recommender, 1) if defect else None
        self._timeout_ms, self._open_s, self._share, self.hiccup = timeout_ms, open_s, share, hiccup
        self.restart()

    def restart(self):
        self._failures, self._open_until = 0, 0

    def begin(self, scenario):
        self._faults, self._length = [each for each in scenario.faults if each.link == "store"], scenario.load.length
        self.load_began, self.outcomes = math.inf, []
        if self._open_until < math.inf:  # the clock of each trial starts anew
            self.restart()

    def _call(self, second):
        """How long it takes, and whether it succeeds."""
        fault = next((each for each in self._faults if each.is_on(second, self._length)), None)
        if fault and fault.kind in ("reset", "down"):
            return 0, False
        if fault and fault.kind == "blackhole":
            return min(self._timeout_ms, 1000 * (fault.until - second)), False
        needs_ms = OWN_MS + (1000 * fault.latency if fault else 0)
        return min(needs_ms, self._timeout_ms), needs_ms < self._timeout_ms

    def answer(self, now, user, unlucky):
        second = now - self.load_began
        waited_ms, served = 0, True
        if self.dice.random() < self._share:
            served = False
            if now >= self._open_until:
                waited_ms, served = self._call(second)
                self._failures = 0 if served else self._failures + 1
                if self._failures >= 5:
                    self._open_until = now + self._open_s
        if self.hiccup and 0 <= second - self.hiccup < 0.1:
            waited_ms += 200
        if second >= 0:
            reason = "late" if OTHER_MS + waited_ms > 100 else "ok"
            self.outcomes.append((OTHER_MS + waited_ms, reason if served or self._defect else "http_status"))
        return self.own(now, user) if served or not self._defect else self._defect.harmed(now, user)


class VirtualRunner(Runner):
    def __init__(self, folder, server, reset_restarts=True, interrupt_at=None):
        self.said = []
        super().__init__(Options(), folder, self.said.append)
        self._server, self._reset_restarts, self._interrupt_at = server, reset_restarts, interrupt_at

    def run(self, variant, place):
        if int(place.partition("-")[0]) == self._interrupt_at:
            raise KeyboardInterrupt
        server, out = self._server, self._folder / place
        if variant.targets[0].reset and self._reset_restarts:
            server.restart()
        server.begin(variant)
        virtual_run(variant.settings(), server, out)
        server.hiccup = None
        (file,) = (out / "records").iterdir()
        table = pq.read_table(file)
        rows, outcomes = table.to_pylist(), iter(server.outcomes)
        for row in rows:
            if row["usable"]:
                latency_ms, reason = next(outcomes)
                row.update(latency_ms=latency_ms, reason=reason, code=CODE_OF[reason], usable=reason != "http_status")
        pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
        return Trial.of(RunFolder.open(out))
