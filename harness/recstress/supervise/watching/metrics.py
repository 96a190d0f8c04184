"""A run's figures so far, served for Prometheus."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from recstress.errors import Refusal
from recstress.records.record import OUTCOME, REASON_CODES, Batch
from recstress.scenario.faults.fault import Fault
from recstress.scenario.model import Scenario
from recstress.supervise.watching.reply_metrics import ReplyMetrics
from recstress.taxonomy import CODES, REASONS, REQUEST, SKIPPED

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_SKIPPED = [REASONS.index(reason) for reason in SKIPPED]
_LAG_SECONDS = 5
_USUAL_INTERVAL, _LONGEST_WAIT = 15.0, 70.0


class _Counted(NamedTuple):
    in_warm_up: bool
    target: int
    code: int


class _Lag(NamedTuple):
    seen_at: float
    seconds: float


class _Load(NamedTuple):
    """The one that is under way."""

    group: list[int]
    is_on: Callable[[Fault], bool]


class Metrics(Collector):
    """It counts as `summary.json` does, so the warm-up period is apart."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._names = [target.name for target in scenario.targets]
        deadlines = (deadline for target in scenario.targets for deadline in scenario.deadlines(target))
        self._bounds = sorted({*_BUCKETS, *deadlines})
        self._changed = threading.Condition()
        self._counts = Counter[_Counted]()
        self._latencies = np.zeros((len(self._names), len(self._bounds) + 1), np.int64)
        self._seconds = np.zeros(len(self._names))
        self._replies = ReplyMetrics(scenario)
        self._lags: deque[_Lag] = deque()
        self._load: _Load | None = None
        self._scrapes: deque[float] = deque(maxlen=10)
        self._unseen = False

    def load_begins(self, group: list[int], is_on: Callable[[Fault], bool]) -> None:
        self._load = _Load(group, is_on)

    def load_ends(self) -> None:
        self._load = None

    def add(self, batch: Batch) -> None:
        out = np.frombuffer(batch.outcomes, OUTCOME)
        lag = float(out["send_lag_ms"][out["seq"] >= 0].max(initial=0)) / 1000
        requests = out[(out["kind"] == REQUEST) & ~np.isin(out["reason"], _SKIPPED)]
        in_warm_up = requests["due"] < self._scenario.warm_up
        codes = REASON_CODES[requests["reason"]]
        counts = Counter(zip(in_warm_up.tolist(), requests["target"].tolist(), codes.tolist(), strict=True))
        targets = requests["target"][~in_warm_up]
        seconds = requests["latency_ms"][~in_warm_up] / 1000
        with self._changed:
            for key, count in counts.items():
                self._counts[_Counted(*key)] += count
            np.add.at(self._latencies, (targets, np.searchsorted(self._bounds, seconds)), 1)
            np.add.at(self._seconds, targets, seconds)
            self._replies.add(batch, out, out["usable"] & (out["due"] >= self._scenario.warm_up))
            now = monotonic()
            self._lags.append(_Lag(now, lag))
            while self._lags[0].seen_at < now - _LAG_SECONDS:
                self._lags.popleft()
            self._unseen = True

    def collect(self) -> list[Metric]:
        with self._changed:
            self._unseen = False
            self._scrapes.append(monotonic())
            self._changed.notify_all()
            return [*self._requests(), self._histogram(), *self._replies.collect(), self._faults(), self._lag()]

    def _requests(self) -> Iterator[Metric]:
        for in_warm_up, name, words in ((False, "requests", "after"), (True, "warm_up_requests", "in")):
            family = CounterMetricFamily(
                f"recstress_{name}", f"Requests with an outcome, {words} any warm-up period.", labels=["target", "code"]
            )
            for index, target in enumerate(self._names):
                for code in (0, *CODES):
                    family.add_metric([target, str(code or "ok")], self._counts[_Counted(in_warm_up, index, code)])
            yield family

    def _histogram(self) -> Metric:
        family = HistogramMetricFamily(
            "recstress_request_duration_seconds", "From when a request was due to its outcome.", labels=["target"]
        )
        bounds = [*map(str, map(float, self._bounds)), "+Inf"]
        for target, counts, seconds in zip(self._names, self._latencies.cumsum(1).tolist(), self._seconds, strict=True):
            family.add_metric([target], list(zip(bounds, counts, strict=True)), float(seconds))
        return family

    def _faults(self) -> Metric:
        family = GaugeMetricFamily("recstress_fault_active", "1 while a fault is on.", labels=["target", "fault"])
        for index, target in enumerate(self._names):
            for fault in self._scenario.faults:
                if fault.hits(target):
                    family.add_metric([target, fault.name], self._is_on(fault, index))
        return family

    def _is_on(self, fault: Fault, target: int) -> bool:
        load = self._load
        if load is None or target not in load.group:
            return False
        return load.is_on(fault)

    def _lag(self) -> Metric:
        since = monotonic() - _LAG_SECONDS
        most = max((lag.seconds for lag in self._lags if lag.seen_at > since), default=0)
        words = f"The longest time by which a message went late, in the last {_LAG_SECONDS} seconds."
        return GaugeMetricFamily("recstress_generator_lag_seconds", words, most)

    def await_scrape(self) -> None:
        """So that a Prometheus which has been here gets the final counts."""
        with self._changed:
            if self._scrapes:
                interval = max(np.diff(self._scrapes), default=_USUAL_INTERVAL)
                patience = min(self._scrapes[-1] + 1.5 * interval + 1 - monotonic(), _LONGEST_WAIT)
                self._changed.wait_for(lambda: not self._unseen, patience)


@contextmanager
def served(scenario: Scenario, host: str, port: int) -> Iterator[Metrics]:
    registry = CollectorRegistry()
    metrics = Metrics(scenario)
    registry.register(metrics)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise Refusal(f"--metrics: cannot listen on {host}, port {port} ({error.strerror}); choose another") from None
    try:
        yield metrics
        metrics.await_scrape()
    finally:
        server.shutdown()
        server.server_close()
