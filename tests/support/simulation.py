"""A clock and a transport with no time and no socket in them, so that a test of the send loop is exact and instant."""

import heapq
import itertools

import numpy as np

from recstress.drive.recording.recorder import Recorder
from recstress.drive.sending.outcomes import Outcomes
from recstress.drive.sending.pacer import Pacer
from recstress.drive.sending.pages import Pages
from recstress.drive.sending.pool import Pool
from recstress.drive.sending.routes import Routes
from recstress.plan.plan import Plan
from recstress.plan.traffic.source import Inputs
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.records.record import OUTCOME
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.transport.address import Address
from recstress.transport.http1 import frame
from recstress.transport.sockets import Route, Sockets
from support.servers import GOOD, recs


class FakeClock:
    hiccup, stalled = 0.01, 0.0

    def __init__(self):
        self.heard, self._events, self._order = 1000.0, [], itertools.count()

    def now(self):
        return self.heard

    def at(self, moment, action):
        heapq.heappush(self._events, (moment, next(self._order), action))

    def sleep_until(self, moment):
        while self._events and self._events[0][0] <= max(moment, self.heard):
            at, _, action = heapq.heappop(self._events)
            self.heard = max(self.heard, at)
            action()
        self.heard = max(self.heard + 1e-6, moment)


class FakeConnection:
    open, used, closed, flight, idle_since, head, status = True, False, False, None, 0.0, b"", 0

    def __init__(self, transport, owner):
        self._transport, self.owner = transport, owner

    def send(self, flight):
        self.flight, clock = flight, self._transport.clock
        self._transport.sent.append(flight)
        clock.at(clock.now() + self._transport.takes(clock.now() - self._transport.origin, flight), self._answer)

    def _answer(self):
        if not self.closed:
            self.owner.answered(self, 200, b"", recs(GOOD), True)

    def alive(self):
        return not self.closed

    def close(self):
        self.closed = True
        self._transport.connections.discard(self)


class FakeTransport:
    """`takes(second of the run, flight)` is the time until the reply."""

    handshakes, flush, frame = False, None, staticmethod(frame)

    def __init__(self, clock, takes):
        self.clock, self.takes, self.origin = clock, takes, clock.now()
        self.sent, self.connections, self.most_open = [], set(), 0

    def may_connect(self, route):
        return True

    def connect(self, owner, route):
        self.connections.add(connection := FakeConnection(self, owner))
        self.most_open = max(self.most_open, len(self.connections))
        return connection


def drive(takes, files=25_000, **settings):
    """The outcomes of a scenario's planned messages, the plan, and the transport."""
    url, clock = "http://127.0.0.1:1", FakeClock()
    scenario = Scenario.model_validate({"targets": [{"url": url}], "mix": {"recommendation_request": 1}} | settings)
    plan, transport, batches = Plan(scenario, Inputs()), FakeTransport(clock, takes), []
    routes = Routes({0: codec_for(Peer(scenario.targets[0], Address.parse(url, Secrets()), Secrets()))}, {0: transport})
    outcomes = Outcomes(routes.codecs, Pages(plan, [0]))
    transport.sockets = Sockets(transport, files)
    route = Route(transport.sockets, [None])
    routes.lanes[0] = {mask: Pool(route, clock, outcomes, scenario, requests=not mask) for mask in (0, ~0)}
    Pacer(plan, routes, clock, outcomes, Recorder(plan, routes, Secrets())).run(
        plan.chunks([0]), clock.now(), batches.append
    )
    out = np.frombuffer(b"".join(batch.outcomes for batch in batches), OUTCOME)
    return np.sort(out[out["seq"] >= 0], order="seq"), plan, transport
