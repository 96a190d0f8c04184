"""Setting up a worker's lanes before the clock starts. Nothing here runs in the send loop."""

import math
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import psutil

from recstress.children import raise_open_file_limit
from recstress.drive.cluster.orders import Prepare
from recstress.drive.sending.lanes import Lane, Spread, Void
from recstress.drive.sending.outcomes import Outcomes, replies_can_wait
from recstress.drive.sending.pages import Pages
from recstress.drive.sending.pool import Pool
from recstress.drive.sending.proxy_ping import ProxyPing
from recstress.drive.sending.routes import Routes
from recstress.errors import Refusal
from recstress.plan.plan import Plan
from recstress.plan.routing import Bit
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.toxiproxy.server import Server, chain
from recstress.transport.address import Address
from recstress.transport.http1 import Http1
from recstress.transport.http2.connections import Http2
from recstress.transport.interfaces import Transport
from recstress.transport.loop_clock import LoopClock
from recstress.transport.name_lookup import Reached, host_and_port, reach
from recstress.transport.sockets import Route, Sockets
from recstress.transport.tls import tls_context
from recstress.transport.wire import Dialler

_MOST_PROXIES = 32
_MANY_CONNECTIONS = 100
_SPARE_FILES = 48  # for imports, Toxiproxy's API, the ping and a user's own tasks
_LOCAL_PORTS = 25_000  # a little under what Linux has for connections to one address


class _Lanes(NamedTuple):
    """The two of one route."""

    requests: Lane
    notifications: Lane


class _Proxying(NamedTuple):
    server: Server
    ping: ProxyPing


def _as_one_lane(pools: list[Pool]) -> Lane:
    return pools[0] if len(pools) == 1 else Spread(pools)


def _is_ipv6(place: str) -> bool:
    return place.startswith("[")


class Network:
    def __init__(self, plan: Plan, order: Prepare, clock: LoopClock, secrets: Secrets, stack: ExitStack) -> None:
        self._plan = plan
        self._order = order
        self._stack = stack
        self._clock = clock
        self._secrets = secrets
        self.routes = Routes()
        # A pool serves all of a target's calls, so it waits as long as the most patient of them.
        deadlines = [each for index in order.urls for each in plan.scenario.deadlines(plan.scenario.targets[index])]
        self._patient = plan.scenario.model_copy(update={"deadline": max(deadlines)})
        can_wait = {index for index in order.urls if replies_can_wait(plan.scenario.targets[index])}
        self.outcomes = Outcomes(self.routes.codecs, Pages(plan, order.urls), can_wait)
        self.addresses: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self._sockets: dict[str, list[Sockets]] = {}
        self._files = (raise_open_file_limit() - psutil.Process().num_fds() - _SPARE_FILES) // len(order.urls)
        for index, url in order.urls.items():
            target = plan.scenario.targets[index]
            self._set_up(index, target, Address.parse(url, secrets, target.tls_name))
        stack.callback(self._close)

    def held_up(self) -> dict[str, int]:
        counts = {name: sum(each.held_up for each in sockets) for name, sockets in self._sockets.items()}
        return {name: count for name, count in counts.items() if count}

    def _close(self) -> None:
        for of_target in self._sockets.values():
            for sockets in of_target:
                for connection in list(sockets.open):
                    sockets.close(connection)

    @cached_property
    def _toxiproxy(self) -> _Proxying:
        server = Server(self._plan.scenario.toxiproxy)
        self._stack.callback(server.close)
        ping = ProxyPing(server, self._clock.hiccup, self.outcomes.problems)
        self._stack.callback(ping.close)
        return _Proxying(server, ping)

    @cached_property
    def _nowhere(self) -> tuple[int, object]:
        held = self._stack.enter_context(socket.socket())
        held.bind(("127.0.0.1", 0))  # held but not listening: it refuses, and nobody else can take the port
        return socket.AF_INET, held.getsockname()

    def _set_up(self, index: int, target: Target, address: Address) -> None:
        descriptors = self._order.descriptors.get(index, b"")
        peer = Peer(
            target, address, self._secrets, self._plan.inputs.text_ids, self._plan.scenario.deadline, descriptors
        )
        self.routes.codecs[index] = codec_for(peer)
        tls = tls_context(target, self._order.authorities.get(index), target.speaks_http2) if address.tls else None
        transport = self._transport(target, Dialler(self._clock, address.name, tls, target.connection_age))
        self.routes.transports[index] = transport
        try:
            reached, silent = reach(address, tls, target.speaks_http2)
        except Refusal as refusal:
            raise Refusal(self._secrets.mask(f"target {target.name}: {refusal}")) from None
        self._note_addresses(target.name, reached, silent)
        files = max(min(self._files // len(reached), _LOCAL_PORTS), 2)
        ways = {Sockets(transport, files): each for each in reached}
        self._sockets[target.name] = list(ways)

        direct = [Route(sockets, [(way.family, way.endpoint)]) for sockets, way in ways.items()]
        self._lay(index, 0, self._lanes(direct, opens_early=address.tls))
        down = self._lanes([Route(next(iter(ways)), [self._nowhere], silent=True)])
        if not self._order.check:
            self._lay_faulted(index, ways, down)
        self._plan_outages(index, down)

    def _transport(self, target: Target, dialler: Dialler) -> Transport:
        if target.speaks_http2:
            return Http2(dialler, self._plan.scenario.max_reply, target.traits.has_grpc_framing)
        return Http1(dialler, self._plan.scenario.max_reply)

    def _lay(self, index: int, mask: int, lanes: _Lanes) -> None:
        """From now on, the target's messages with these effects take these lanes."""
        of_target = self.routes.lanes.setdefault(index, {})
        of_target[mask] = lanes.requests
        of_target[~mask] = lanes.notifications

    def _lay_faulted(self, index: int, ways: dict[Sockets, Reached], down: _Lanes) -> None:
        routing = self._plan.routing
        handshakes = self.routes.transports[index].handshakes
        void = Void(self._clock, self.outcomes, "connect_timeout" if handshakes else "no_reply")
        for mask, first in routing.routes(self._plan.scenario.targets[index].name).items():
            bits = routing.of(mask)
            if any(bit.fault.connections.refused for bit in bits):
                self._lay(index, mask, down)
            elif any(bit.fault.connections.swallowed for bit in bits):
                self._lay(index, mask, _Lanes(void, void))
            else:
                proxied = [self._proxied(sockets, way, bits, first, len(ways)) for sockets, way in ways.items()]
                self._lay(index, mask, self._lanes(proxied))

    def _plan_outages(self, index: int, down: _Lanes) -> None:
        """A fault that refuses every message also drops the connections that are open when it starts."""
        name = self._plan.scenario.targets[index].name
        for place, bit in enumerate(self._plan.routing.bits):
            fault = bit.fault
            if not (fault.on_wire and fault.connections.refused and fault.share == 1 and fault.hits(name)):
                continue
            mask = 1 << place
            self._lay(index, mask, down)
            others = set(self.routes.lanes[index].values()) - set(down)
            for window in fault.windows(self._plan.timeline.length):
                self.routes.outages.append((index, window.start, window.end, mask))
                self.routes.events += [(window.start, lane.drop_connections) for lane in others]

    def _note_addresses(self, name: str, reached: list[Reached], silent: list[str]) -> None:
        used = sorted(self._secrets.mask(host_and_port(each.endpoint)) for each in reached)
        self.addresses[name] = used
        if len(used) > 1:
            self.notes.append(f"The load on {name} was spread evenly over {', '.join(used)}.")
        # It is usual for a name to have an IPv6 address that this machine, or the server, does not use.
        families = set(map(_is_ipv6, used))
        left_out = sorted(place for place in silent if _is_ipv6(place) in families)
        if left_out:
            note = f"{name} accepted no connection at {', '.join(left_out)}, so no load went there."
            self.notes.append(self._secrets.mask(note))

    def _pool(self, route: Route, requests: bool) -> Pool:
        return Pool(route, self._clock, self.outcomes, self._patient, requests)

    def _lanes(self, routes: Sequence[Route], opens_early: bool = False) -> _Lanes:
        """Given a route to each address.

        With `opens_early`, connections are opened in the second before the load starts or jumps.
        """
        for_requests = [self._pool(route, requests=True) for route in routes]
        for_notifications = [self._pool(route, requests=False) for route in routes]
        if opens_early:
            timeline = self._plan.timeline
            among = self._order.workers * len(routes)
            for piece, pool in product([timeline.pieces[0], *timeline.rises()], for_requests):
                self.routes.events.append((piece.start - 1, partial(pool.expect, piece.rate / among)))
        return _Lanes(_as_one_lane(for_requests), _as_one_lane(for_notifications))

    def _proxied(self, sockets: Sockets, way: Reached, bits: list[Bit], first: float, addresses: int) -> Route:
        """`first` is the second of the run at which these faults first act together."""
        server, ping = self._toxiproxy
        peak = self._plan.timeline.rates.max() or 1000
        rate = peak / self._order.workers / addresses * math.prod(bit.effect.share for bit in bits)
        connections = [bit.fault.connections for bit in bits]
        lost = any(each.lost for each in connections)
        dials = rate * way.round_trip * 4 if lost else 0  # a proxy dials its upstream one connection at a time
        proxies = [server.proxy(host_and_port(way.endpoint)) for _ in range(min(int(dials) + 1, _MOST_PROXIES))]
        for proxy in proxies:
            for bit in chain(bits):
                server.add(proxy, bit)
        least_ms = sum(bit.effect.least_ms for bit in bits)
        most_ms = sum(bit.effect.most_ms for bit in bits)
        route = Route(
            sockets,
            [(socket.AF_INET, ("127.0.0.1", proxy.port)) for proxy in proxies],
            reuse=all(each.reusable for each in connections),
            silent=any(each.silent for each in connections),
            shared=all(each.shared for each in connections),
            delay=most_ms / 1000,
            proxy_stalled=ping.stalled_since,
        )
        if most_ms and not lost and least_ms < self._plan.scenario.deadline * 1000:
            busy = rate * (most_ms / 1000 + 0.05)
            pool = self._pool(route, requests=True)

            def open_early() -> None:
                """A delay hits handshakes too, and Toxiproxy falls behind if hundreds are opened under load."""
                if sockets.transport.handshakes or (not first and busy > _MANY_CONNECTIONS and sockets.keeps_alive):
                    pool.open_spares(math.ceil(busy + 4 * busy**0.5 + 2))

            self.routes.events.append((first - 1, open_early))
        return route
