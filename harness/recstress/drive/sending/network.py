"""Setting up a worker's lanes before the clock starts. Nothing here runs in the send loop."""

import math
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import product

import psutil

from recstress.children import raise_open_file_limit
from recstress.drive.cluster.orders import Prepare
from recstress.drive.sending.lanes import Lane, Spread, Void
from recstress.drive.sending.outcomes import Outcomes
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

_MOST_PROXIES, _MANY_CONNECTIONS = 32, 100
_SPARE_FILES = 48  # for imports, Toxiproxy's API, the ping and a user's own tasks
_LOCAL_PORTS = 25_000  # a little under what Linux has for connections to one address


class Network:
    def __init__(self, plan: Plan, order: Prepare, clock: LoopClock, secrets: Secrets, stack: ExitStack) -> None:
        self._plan, self._order, self._stack, self._clock, self._secrets = plan, order, stack, clock, secrets
        self.routes = Routes()
        # A pool serves all of a target's calls, so it waits as long as the most patient of them.
        deadlines = [each for index in order.urls for each in plan.scenario.deadlines(plan.scenario.targets[index])]
        self._patient = plan.scenario.model_copy(update={"deadline": max(deadlines)})
        self.outcomes = Outcomes(self.routes.codecs, Pages(plan, order.urls))
        self.addresses: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self._sockets: dict[str, list[Sockets]] = {}
        self._files = (raise_open_file_limit() - psutil.Process().num_fds() - _SPARE_FILES) // len(order.urls)
        for index, url in order.urls.items():
            self._set_up(index, plan.scenario.targets[index], Address.parse(url, secrets))
        stack.callback(self._close)

    def held_up(self) -> dict[str, int]:
        counts = {name: sum(each.held_up for each in sockets) for name, sockets in self._sockets.items()}
        return {name: count for name, count in counts.items() if count}

    def _close(self) -> None:
        for sockets in (each for group in self._sockets.values() for each in group):
            for connection in list(sockets.open):
                sockets.close(connection)

    @cached_property
    def _toxiproxy(self) -> tuple[Server, ProxyPing]:
        server = Server(self._plan.scenario.toxiproxy)
        self._stack.callback(server.close)
        ping = ProxyPing(server, self._clock.hiccup, self.outcomes.problems)
        self._stack.callback(ping.close)
        return server, ping

    @cached_property
    def _nowhere(self) -> tuple[int, object]:
        held = self._stack.enter_context(socket.socket())
        held.bind(("127.0.0.1", 0))  # held but not listening: it refuses, and nobody else can take the port
        return socket.AF_INET, held.getsockname()

    def _set_up(self, index: int, target: Target, address: Address) -> None:
        scenario, routing, lanes = self._plan.scenario, self._plan.routing, self.routes.lanes.setdefault(index, {})
        descriptors, http2 = self._order.descriptors.get(index, b""), target.speaks_http2
        peer = Peer(target, address, self._secrets, self._plan.inputs.text_ids, scenario.deadline, descriptors)
        self.routes.codecs[index] = codec_for(peer)
        tls = tls_context(target, self._order.authorities.get(index), http2) if address.tls else None
        dialler, most = Dialler(self._clock, address.host, tls), scenario.max_reply
        transport: Transport = Http2(dialler, most, target.traits.has_grpc_framing) if http2 else Http1(dialler, most)
        self.routes.transports[index] = transport
        try:
            reached, silent = reach(address, tls, http2)
        except Refusal as refusal:
            raise Refusal(self._secrets.mask(f"target {target.name}: {refusal}")) from None
        self._note_addresses(target.name, reached, silent)
        files = max(min(self._files // len(reached), _LOCAL_PORTS), 2)
        ways = {Sockets(transport, files): each for each in reached}
        self._sockets[target.name] = list(ways)
        lanes[0], lanes[~0] = self._lanes([Route(sockets, [way[:2]]) for sockets, way in ways.items()], bool(tls))
        down = self._lanes([Route(next(iter(ways)), [self._nowhere], silent=True)])
        void = Void(self._clock, self.outcomes, "connect_timeout" if transport.handshakes else "no_reply")
        for mask, first in ({} if self._order.check else routing.routes(target.name)).items():
            bits = routing.of(mask)
            if any(bit.fault.connections.refused for bit in bits):
                lanes[mask], lanes[~mask] = down
            elif any(bit.fault.connections.swallowed for bit in bits):
                lanes[mask] = lanes[~mask] = void
            else:
                lanes[mask], lanes[~mask] = self._lanes(
                    [self._proxied(sockets, way, bits, first, len(ways)) for sockets, way in ways.items()]
                )
        for place, fault in enumerate(bit.fault for bit in routing.bits):
            if fault.connections.refused and fault.share == 1 and fault.hits(target.name) and not fault.link:
                lanes[1 << place], lanes[~(1 << place)] = down
                for start, end in fault.windows(self._plan.timeline.length):
                    self.routes.outages.append((index, start, end, 1 << place))
                    self.routes.events += [(start, lane.drop_connections) for lane in set(lanes.values()) - set(down)]

    def _note_addresses(self, name: str, reached: list[Reached], silent: list[str]) -> None:
        used = self.addresses[name] = sorted(self._secrets.mask(host_and_port(each.endpoint)) for each in reached)
        if len(used) > 1:
            self.notes.append(f"The load on {name} was spread evenly over {', '.join(used)}.")
        # It is usual for a name to have an IPv6 address that this machine, or the server, does not use.
        if left := [each for each in silent if each.startswith("[") in {place.startswith("[") for place in used}]:
            self.notes.append(
                self._secrets.mask(
                    f"{name} accepted no connection at {', '.join(sorted(left))}, so no load went there."
                )
            )

    def _pool(self, route: Route, requests: bool) -> Pool:
        return Pool(route, self._clock, self.outcomes, self._patient, requests)

    def _lanes(self, routes: Sequence[Route], ahead: bool = False) -> list[Lane]:
        """The lane of requests and that of notifications, given a route to each address.

        With `ahead`, connections are opened in the second before the load starts or jumps.
        """
        pools = [[self._pool(route, requests) for route in routes] for requests in (True, False)]
        timeline, among = self._plan.timeline, self._order.workers * len(routes)
        for piece, pool in product([timeline.pieces[0], *timeline.rises()], pools[0]) if ahead else ():
            self.routes.events.append((piece.start - 1, partial(pool.expect, piece.rate / among)))
        return [each[0] if len(each) == 1 else Spread(each) for each in pools]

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
        least_ms, most_ms = sum(bit.effect.least_ms for bit in bits), sum(bit.effect.most_ms for bit in bits)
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
            busy, pool = rate * (most_ms / 1000 + 0.05), self._pool(route, True)

            def open_ahead() -> None:
                """A delay hits handshakes too, and Toxiproxy falls behind if hundreds are opened under load."""
                if sockets.transport.handshakes or (not first and busy > _MANY_CONNECTIONS and sockets.keeps_alive):
                    pool.open_spares(math.ceil(busy + 4 * busy**0.5 + 2))

            self.routes.events.append((first - 1, open_ahead))
        return route
