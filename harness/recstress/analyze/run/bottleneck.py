"""What held a target back: the step of its `Server-Timing` that grew, or a process that ran out of CPU.

A mean over all requests would miss it. A time-out stops a step from growing, and an open breaker then makes most
requests quick and leaves the step out. So a step is looked at only in those troubled requests that still name it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.loading.frames import Records
from recstress.analyze.run.cpu_use import CpuUse, OutOfCpu, cpu_use, out_of_cpu
from recstress.analyze.run.gates import Gate
from recstress.analyze.run.server_timing import StepTime, Timings
from recstress.verdict import Verdict

DEGRADED, SLOW = "degraded", "slow"  # any other trouble goes by the name of the gate that the requests missed
_FEWEST = 8  # requests
_MOST_SPANS, _IN_A_SPAN = 30, 20
_SLOWER_TIMES, _SLOWER_MS = 2, 10  # by which a span's p90 must exceed that of the run's first quarter
_LEAST_SLOW = 0.05  # of the requests, since any machine stalls for a moment
_GROWN_TIMES, _GROWN_MS = 1.25, 2
_OF_THE_GROWTH = 1 / 3  # of the latency, that a step must account for
_CLOSE_SECOND = 0.7  # of the largest growth
_OVERLAPPING = 1.3  # times the growth of the latency, beyond which steps cannot have followed each other
_LEFT_OUT = 0.5  # of the replies, beyond the usual share


class Grown(Struct, frozen=True):
    """Medians, of the replies that name the step."""

    step: str
    ms: float
    usual_ms: float


class LeftOut(Struct, frozen=True):
    step: str
    share: float  # of the troubled replies, which lack it
    usual_share: float


class Bottleneck(Struct, frozen=True):
    name: str | None  # of the step or the process; None if steps were only left out
    trouble: str
    grown: Grown | None
    left_out: LeftOut | None
    out_of_cpu: list[OutOfCpu]


class _Growth(NamedTuple):
    grown: Grown
    by_ms: float
    latency_by_ms: float  # in the same requests


class _Replies(NamedTuple):
    """Some rows of `Timings`."""

    ms: pd.DataFrame
    service_ms: pd.Series

    @classmethod
    def of(cls, timings: Timings, chosen: pd.Series) -> "_Replies":
        chosen = chosen & timings.ms.notna().any(axis=1)
        return cls(timings.ms[chosen], timings.requests["service_ms"][chosen])

    def naming(self, step: str) -> pd.DataFrame:
        """The `step` and the `service_ms` of those that name it."""
        return pd.DataFrame({"step": self.ms.get(step, np.nan), "service_ms": self.service_ms}).dropna()


class Inside:
    """What a run shows of the inside of one target, or of one of its calls."""

    def __init__(self, records: Records, gates: Sequence[Gate]) -> None:
        self._records = records
        self._gates = gates
        self._timings = Timings(records)
        self.steps: dict[str, StepTime] = self._timings.by_step()
        self.cpu: dict[str, CpuUse] = cpu_use(records.folder.manifest, records.target)

    def bottleneck(self, lighter: "Inside | None" = None) -> Bottleneck | None:
        """Held against a `lighter` run, or else against this run's untroubled requests."""
        records = self._records
        if not (self.steps or self.cpu) or not records.count or records.folder.page or records.settings.calls:
            return None
        usual = (lighter or self)._untroubled()
        for trouble, marks in self._troubles().items():
            troubled = _Replies.of(self._timings, marks)
            grown = _grown(troubled, usual)
            left_out = _left_out(troubled, usual, grown) if trouble != SLOW else None
            trouble_s = self._timings.requests["due_s"][marks].to_numpy()
            processes = out_of_cpu(records.folder.manifest, records.target, trouble_s, lighter.cpu if lighter else {})
            if grown:
                return Bottleneck(grown.step, trouble, grown, left_out, processes)
            if processes:
                return Bottleneck(processes[0].process, trouble, None, None, processes)
            if left_out:
                return Bottleneck(None, trouble, None, left_out, [])
        return None

    def _troubles(self) -> dict[str, pd.Series]:
        """A mark for each request, unless the generator may be to blame. Slow spans, the vaguest, come last."""
        requests = self._timings.requests
        found = dict(_missing_gates(requests, self._gates))
        if "harm" in requests:
            found[DEGRADED] = (requests["degraded"] == 1) & (requests["harm"] > 0)
        found = {trouble: found[trouble] for trouble in sorted(found, key=lambda trouble: -found[trouble].sum())}
        found[SLOW] = _in_slow_spans(requests)
        found = {trouble: marks & ~requests["excused"] for trouble, marks in found.items()}
        return {trouble: marks for trouble, marks in found.items() if marks.sum() >= _FEWEST}

    def _untroubled(self) -> _Replies:
        """If the whole run was in trouble, its quickest tenth."""
        requests = self._timings.requests
        chosen = requests["code"] == 0
        for trouble, marks in self._troubles().items():
            chosen &= (requests["degraded"] == 0) if trouble == DEGRADED else ~marks
        if chosen.sum() < _FEWEST:
            chosen = requests["service_ms"] <= requests["service_ms"].quantile(0.1)
        return _Replies.of(self._timings, chosen)


def _missing_gates(requests: pd.DataFrame, gates: Sequence[Gate]) -> Iterator[tuple[str, pd.Series]]:
    """For each failed gate that a request meets or misses by itself."""
    for gate in gates:
        if gate.verdict is not Verdict.FAIL:
            continue
        if gate.key == "labels":
            column, _, value = gate.name.partition("=")
            marks = requests[column].str.casefold() == value.casefold()
        elif gate.measure and gate.measure.per_request:
            marks = gate.measure.per_request.misses(requests, gate.limit)
        else:
            continue
        yield gate.title, marks & (requests["phase"] == gate.phase) if gate.phase else marks


def _in_slow_spans(requests: pd.DataFrame) -> pd.Series:
    spans = int(np.clip(len(requests) // _IN_A_SPAN, 1, _MOST_SPANS))
    p90 = (
        requests["service_ms"]
        .groupby(np.arange(len(requests)) * spans // max(len(requests), 1))
        .transform("quantile", 0.9)
    )
    quiet = p90.iloc[: 1 + len(p90) // 4].median()  # the quickest spans may be those of a fallback
    marks = p90 >= max(_SLOWER_TIMES * quiet, quiet + _SLOWER_MS)
    return marks if marks.mean() >= _LEAST_SLOW else pd.Series(False, requests.index)


def _growths(troubled: _Replies, usual: _Replies) -> Iterator[_Growth]:
    """Of the steps for which three in four of the troubled times are above three in four of the usual ones."""
    for step in troubled.ms.columns:
        after, before = troubled.naming(step), usual.naming(step)
        if step.lower() == "total" or min(len(after), len(before)) < _FEWEST:
            continue
        ms, usual_ms = after["step"].median(), before["step"].median()
        is_apart = after["step"].quantile(0.25) > before["step"].quantile(0.75)
        if is_apart and ms >= max(_GROWN_TIMES * usual_ms, usual_ms + _GROWN_MS):
            latency_by_ms = after["service_ms"].median() - before["service_ms"].median()
            yield _Growth(Grown(step, ms, usual_ms), ms - usual_ms, latency_by_ms)


def _grown(troubled: _Replies, usual: _Replies) -> Grown | None:
    """Of steps that lie within each other, the innermost. If several in a row grew alike, none is the cause."""
    growths = list(_growths(troubled, usual))
    if not growths:
        return None
    largest = max(growths, key=lambda each: each.by_ms)
    if largest.by_ms < _OF_THE_GROWTH * largest.latency_by_ms:
        return None
    leading = [each for each in growths if each.by_ms >= _CLOSE_SECOND * largest.by_ms]
    if len(leading) > 1 and sum(each.by_ms for each in leading) < _OVERLAPPING * largest.latency_by_ms:
        return None
    return min(leading, key=lambda each: each.grown.ms).grown


def _left_out(troubled: _Replies, usual: _Replies, grown: Grown | None) -> LeftOut | None:
    """The step that grew if there is one, and else the first that the troubled replies mostly lack."""
    if min(len(troubled.ms), len(usual.ms)) < _FEWEST:
        return None
    for step in [grown.step] if grown else usual.ms.columns:
        share, usual_share = (1 - len(each.naming(step)) / len(each.ms) for each in (troubled, usual))
        if share - usual_share >= _LEFT_OUT:
            return LeftOut(step, share, usual_share)
    return None
