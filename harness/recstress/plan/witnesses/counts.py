"""How many witnesses a run gets, how fast they are asked, and where in the load they visit."""

from typing import NamedTuple

import numpy as np

from recstress.plan.rows import Floats
from recstress.plan.timeline import Timeline
from recstress.plan.witnesses.visits import MOST_TOLD, Group
from recstress.scenario.load_shapes import Replay
from recstress.scenario.model import Scenario

CALM_RATE = 30  # requests a second
BUDGET = 30  # seconds
FEWEST_LOADED = 20
_FULL = {Group.PROBE: 10, Group.CALM: 150, Group.LOADED: 400, Group.SETTLING: 40, Group.AFTER: 30}
_FEWEST = {Group.PROBE: 5, Group.CALM: 25, Group.LOADED: 30, Group.SETTLING: 0, Group.AFTER: 20}
FEWEST_USERS = sum(_FEWEST.values())
_LONGEST_WAIT = 0.75  # seconds
_USABLE = 0.8  # of the budget; the rest goes on waiting
# The largest share of the requests that may be witnesses with visits of their own.
_OF_REQUESTS = 1 / 3
_OF_A_REPLAY = 1 / 5
_OF_A_SPAN = 1 / 2
_MORE_VIEWS = 0.05  # of all messages, that a visit's earlier views may add

Counts = dict[Group, int]


class Curve(NamedTuple):
    """How many of the messages that the rate counts are due by each of some moments."""

    moments: Floats
    counts: Floats
    request_share: float

    @classmethod
    def of(cls, timeline: Timeline, request_share: float) -> "Curve":
        return cls(timeline.edges, timeline.expected, request_share)

    @property
    def length(self) -> float:
        return float(self.moments[-1])

    @property
    def requests(self) -> float:
        return float(self.counts[-1]) * self.request_share


def targets_sharing(scenario: Scenario) -> int:
    """How many targets the requests of one load are split among."""
    return 1 if scenario.mirrored else len(scenario.groups[0])


def calm_rate(scenario: Scenario, curve: Curve) -> float:
    """Calm must be calm, so by default it is at most half of the run's own rate."""
    if scenario.calm_rate:
        return scenario.calm_rate
    own = curve.requests / max(curve.length, 1e-3) / targets_sharing(scenario)
    return min(CALM_RATE, own / 2)


def budget_s(scenario: Scenario, curve: Curve) -> float:
    """The targets of a split run share it."""
    budget = scenario.calm_budget or max(BUDGET, curve.length)
    return budget / targets_sharing(scenario)


def _answers(counts: Counts, sharing: int) -> float:
    """That one target gives outside the load, if it needs no time to settle."""
    asked_again = counts[Group.CALM] + counts[Group.LOADED] / sharing
    return 3 * counts[Group.PROBE] + counts[Group.CALM] + asked_again + counts[Group.SETTLING] / 4 + counts[Group.AFTER]


def witness_counts(scenario: Scenario, curve: Curve, apart: bool, users: float = np.inf) -> Counts:
    """The full numbers, or as many as the run's requests, the budget and so many `users` allow."""
    sharing = targets_sharing(scenario)
    most_share = 1.0
    if apart:
        most_share = _OF_A_REPLAY if isinstance(scenario.load, Replay) else _OF_REQUESTS
    affordable = _USABLE * calm_rate(scenario, curve) * budget_s(scenario, curve)
    for scale in np.linspace(1, 0, 101):
        counts = {group: round(_FEWEST[group] + scale * (_FULL[group] - _FEWEST[group])) for group in Group}
        counts[Group.LOADED] = int(min(counts[Group.LOADED] * sharing, most_share * curve.requests))
        counts[Group.CALM] = min(counts[Group.CALM], max(counts[Group.LOADED], _FEWEST[Group.CALM]))
        if _answers(counts, sharing) <= affordable and sum(counts.values()) <= users:
            break
    return counts


def views_told(curve: Curve, loaded: int) -> int:
    return min(1 + int(_MORE_VIEWS * curve.counts[-1] / loaded), MOST_TOLD)


class Spans:
    """The run, cut wherever its phase or its faults change.

    The spans with the same phase and faults are a stratum. Each stratum gets witnesses in proportion to the square root
    of its requests, so that a short peak or fault has enough of them. The analysis weighs them accordingly.
    """

    def __init__(self, scenario: Scenario, curve: Curve, lead_s: float) -> None:
        """No witness asks in the first `lead_s`, which its views need."""
        self._curve = curve
        length = curve.length
        windows = [np.ravel(fault.windows(length)) for fault in scenario.faults]
        timeline = Timeline(scenario.load)
        changes = timeline.edges[1:-1][np.diff(timeline.phase_at(timeline.edges[:-1])) != 0]
        start = min(max(scenario.warm_up, lead_s), length)
        self.edges = np.unique(np.concatenate([[0, start, length], changes, *windows]).clip(0, length))
        middles = (self.edges[:-1] + self.edges[1:]) / 2
        faults_on = [np.searchsorted(edges, middles) % 2 for edges in windows]
        _, strata = np.unique([timeline.phase_at(middles), *faults_on], axis=1, return_inverse=True)
        self._strata = strata.ravel()
        self._reached = np.interp(self.edges, curve.moments, curve.counts)
        self._requests = np.diff(self._reached) * curve.request_share
        self._requests[middles <= start] = 0
        for fault, active in zip(scenario.faults, faults_on, strict=True):
            if fault.share == 1 and fault.reasons and not fault.link and not fault.target:
                self._requests[active > 0] = 0  # no list comes back

    def shares(self, loaded: int, apart: bool) -> Floats:
        """For each span, the share of its requests that are witnesses."""
        requests = np.bincount(self._strata, self._requests)
        weights = np.sqrt(requests)
        shares = loaded * weights / max(weights.sum(), 1) / np.maximum(requests, 1)
        shares = np.minimum(shares, _OF_A_SPAN if apart else 1)
        return np.where(self._requests > 0, shares[self._strata], 0.0)

    def moments(self, shares: Floats, dice: np.random.Generator) -> Floats:
        """Due times, which within a span are spread as its other requests are."""
        expected = np.append(0, np.cumsum(shares * self._requests))
        count = int(expected[-1])
        spans = np.searchsorted(expected, np.arange(count) + 0.5) - 1
        reached = self._reached[spans] + dice.random(count) * np.diff(self._reached)[spans]
        return np.sort(np.interp(reached, self._curve.counts, self._curve.moments))


def wait_s(curve: Curve) -> float:
    """Before a witness asks. Many targets learn of a view a moment later, with load or without."""
    return min(_LONGEST_WAIT, curve.length / 10)
