"""A run's figures so far, served for Prometheus."""

import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import numpy as np
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from recstress.errors import Refusal
from recstress.records.record import OUTCOME, REASON_CODES, Batch
from recstress.scenario.model import Scenario
from recstress.taxonomy import CODES, REASONS, REQUEST, SKIPPED

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_SKIPPED = [REASONS.index(reason) for reason in SKIPPED]
_LAG_SECONDS = 5
_USUAL_INTERVAL, _LONGEST_WAIT = 15.0, 70.0


class Metrics(Collector):
    """It counts as `summary.json` does, so the warm-up period is apart."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._names = scenario, [target.name for target in scenario.targets]
        deadlines = (deadline for target in scenario.targets for deadline in scenario.deadlines(target))
        self._bounds = sorted({*_BUCKETS, *deadlines})
        self._changed = threading.Condition()
        self._counts = Counter[tuple[bool, int, int]]()  # by whether it is in the warm-up, target and code
        self._latencies = np.zeros((len(self._names), len(self._bounds) + 1), np.int64)
        self._seconds = np.zeros(len(self._names))
        self._lags: deque[tuple[float, float]] = deque()
        self._loading: tuple[list[int], float, float] = ([], 0, 0)
        self._scrapes: deque[float] = deque(maxlen=10)
        self._unseen = False

    def loading(self, group: list[int], origin: float, length: float) -> None:
        self._loading = group, origin, length

    def add(self, batch: Batch) -> None:
        out = np.frombuffer(batch.outcomes, OUTCOME)
        lag = float(out["send_lag_ms"][out["seq"] >= 0].max(initial=0)) / 1000
        out = out[(out["kind"] == REQUEST) & ~np.isin(out["reason"], _SKIPPED)]
        early, seconds = out["due"] < self._scenario.warm_up, out["latency_ms"] / 1000
        with self._changed:
            self._counts.update(
                zip(early.tolist(), out["target"].tolist(), REASON_CODES[out["reason"]].tolist(), strict=True)
            )
            np.add.at(self._latencies, (out["target"][~early], np.searchsorted(self._bounds, seconds[~early])), 1)
            np.add.at(self._seconds, out["target"][~early], seconds[~early])
            self._lags.append((now := monotonic(), lag))
            while self._lags[0][0] < now - _LAG_SECONDS:
                self._lags.popleft()
            self._unseen = True

    def collect(self) -> list[Metric]:
        with self._changed:
            self._unseen = False
            self._scrapes.append(monotonic())
            self._changed.notify_all()
            return [*self._requests(), self._histogram(), self._faults(), self._lag()]

    def _requests(self) -> Iterator[Metric]:
        for early, name, words in ((False, "requests", "after"), (True, "warm_up_requests", "in")):
            family = CounterMetricFamily(
                f"recstress_{name}", f"Requests with an outcome, {words} any warm-up period.", labels=["target", "code"]
            )
            for index, target in enumerate(self._names):
                for code in (0, *CODES):
                    family.add_metric([target, str(code or "ok")], self._counts[early, index, code])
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
        group, origin, length = self._loading
        for index, target in enumerate(self._names):
            for fault in (fault for fault in self._scenario.faults if fault.hits(target)):
                on = index in group and any(start <= monotonic() - origin < end for start, end in fault.windows(length))
                family.add_metric([target, fault.name], on)
        return family

    def _lag(self) -> Metric:
        most = max((lag for at, lag in self._lags if at > monotonic() - _LAG_SECONDS), default=0)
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
    registry.register(metrics := Metrics(scenario))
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
