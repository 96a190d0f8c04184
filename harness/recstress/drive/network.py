"""Setting up a worker's pools before the clock starts. Nothing here runs in the send loop."""

import math
import os
import socket
import ssl
from contextlib import ExitStack
from functools import cached_property, partial
from time import monotonic
from typing import Any

from recstress.drive.http1 import Http1
from recstress.drive.loop_clock import LoopClock
from recstress.drive.orders import Prepare
from recstress.drive.outcomes import Outcomes
from recstress.drive.pool import Pool
from recstress.drive.proxy_ping import ProxyPing
from recstress.drive.routes import FOLLOW_UPS, Routes
from recstress.errors import Refusal
from recstress.plan.plan import Plan
from recstress.protocols import codec_for
from recstress.protocols.address import Address
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.toxiproxy.server import Server

_FOLLOW_UP_CONNECTIONS = 32
_MOST_PROXIES = 32


class Network:
    def __init__(self, plan: Plan, order: Prepare, clock: LoopClock, secrets: Secrets, stack: ExitStack) -> None:
        self._plan, self._order, self._stack, self._clock, self._secrets = plan, order, stack, clock, secrets
        self.routes = Routes()
        self.outcomes = Outcomes(self.routes.codecs)
        for index, url in order.urls.items():
            self._set_up(index, plan.scenario.targets[index], Address.parse(url, secrets))
        for pool in self.routes.all():
            stack.callback(pool.close)

    @cached_property
    def _toxiproxy(self) -> tuple[Server, ProxyPing]:
        server = Server(self._plan.scenario.toxiproxy)
        self._stack.callback(server.close)
        ping = ProxyPing(server, self._clock.hiccup, self.outcomes.problems)
        self._stack.callback(ping.close)
        return server, ping

    def _set_up(self, index: int, target: Target, address: Address) -> None:
        scenario, routing, pools = self._plan.scenario, self._plan.routing, self.routes.pools.setdefault(index, {})
        self.routes.codecs[index] = codec_for(target, address, self._secrets, self._plan.inputs.text_ids)
        tls = self._tls(target, self._order.authorities.get(index)) if address.tls else None
        transport = self.routes.transports[index] = Http1(self._clock.loop, address.host, tls, scenario.max_reply)
        pool_to = partial(Pool, transport, self._clock, self.outcomes)
        family, endpoint, round_trip = self._reach(target, address)
        pools[0] = pool_to([(family, endpoint)], scenario.connections)
        pools[FOLLOW_UPS] = pool_to([(family, endpoint)], min(scenario.connections, _FOLLOW_UP_CONNECTIONS))
        nowhere = self._stack.enter_context(socket.socket())
        nowhere.bind(("127.0.0.1", 0))  # held but not listening: it refuses, and nobody else can take the port
        down = pool_to([(socket.AF_INET, nowhere.getsockname())], scenario.connections)
        for mask, first in ({} if self._order.check else routing.routes(target.name)).items():
            bits = routing.of(mask)
            if any(bit.fault.connections.refused for bit in bits):
                pools[mask] = down
                continue
            server, ping = self._toxiproxy
            peak = self._plan.timeline.rates.max() or 1000
            rate = peak / self._order.workers * math.prod(bit.effect.share for bit in bits)
            lost = any(bit.fault.connections.lost for bit in bits)
            dials = rate * round_trip * 4 if lost else 0  # a proxy dials its upstream one connection at a time
            host = f"[{endpoint[0]}]" if family == socket.AF_INET6 else endpoint[0]
            proxies = [server.proxy(f"{host}:{endpoint[1]}") for _ in range(min(int(dials) + 1, _MOST_PROXIES))]
            for proxy in proxies:
                for bit in bits:
                    server.add(proxy, bit)
            endpoints = [(socket.AF_INET, ("127.0.0.1", proxy.port)) for proxy in proxies]
            reusable = all(bit.fault.connections.reusable for bit in bits)
            pools[mask] = pool_to(endpoints, scenario.connections, reusable, ping.stalled_since)
            least_ms, most_ms = (sum(bit.effect.least_ms for bit in bits), sum(bit.effect.most_ms for bit in bits))
            if tls and most_ms and not lost and least_ms < scenario.deadline * 1000:  # a delay hits handshakes too
                busy = rate * (most_ms / 1000 + 0.05)
                self.routes.events.append(
                    (first - 1, partial(pools[mask].open_spares, math.ceil(busy + 4 * busy**0.5 + 2)))
                )
        for place, fault in enumerate(bit.fault for bit in routing.bits):
            if fault.connections.refused and fault.share == 1 and fault.hits(target.name) and not fault.link:
                pools[1 << place] = down
                for start, end in fault.windows(self._plan.timeline.length):
                    self.routes.outages.append((index, start, end, 1 << place))
                    self.routes.events += [(start, pool.drop_connections) for pool in set(pools.values()) - {down}]

    def _reach(self, target: Target, address: Address) -> tuple[int, Any, float]:
        """The name is resolved once, to the first of its addresses that accepts."""
        try:
            with socket.create_connection((address.host, address.port), 5) as connection:
                family, endpoint = connection.family, connection.getpeername()
            start = monotonic()
            socket.create_connection(endpoint[:2], 5).close()
        except OSError as error:
            place = self._secrets.mask(f"{address.host}:{address.port}")
            raise Refusal(f"target {target.name}: {socket.gethostname()} cannot connect to {place} ({error})") from None
        return family, endpoint, monotonic() - start

    @staticmethod
    def _tls(target: Target, authority: str | None) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cadata=authority)
            if target.client_cert:
                key = target.client_key and os.path.expandvars(target.client_key)
                context.load_cert_chain(os.path.expandvars(target.client_cert), key, password=b"")
        except (OSError, ValueError, TypeError) as error:
            raise Refusal(
                f"target {target.name}: cannot load ca, client_cert or client_key as unencrypted PEM ({error})"
            ) from None
        context.set_alpn_protocols(["http/1.1"])
        return context
