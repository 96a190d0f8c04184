"""The actor for faults between a target and a service that it depends on. Here toxics do change during the run."""

from collections.abc import Callable
from typing import NamedTuple

from recstress.children import accepts
from recstress.errors import Refusal
from recstress.plan.routing import Bit
from recstress.scenario.faults.fault import Fault
from recstress.scenario.targets import Service
from recstress.toxiproxy.server import Proxy, Server, chain


class Link(NamedTuple):
    server: Server
    proxy: Proxy
    trouble: Callable[[], str | None]  # what has gone wrong with the link itself


def open_link(server: Server, service: Service, address: str) -> Link:
    if service.listen:
        host, _, port = service.listen.rpartition(":")
        if accepts(host.strip("[]"), int(port)):
            raise Refusal(f"service {service.name}: something else already listens at {service.listen}")
    return Link(server, server.proxy(address, service.listen or "127.0.0.1:0"), server.trouble)


class Links:
    deed = "Toxiproxy changed a link's fault"

    def __init__(self, bits: list[Bit]) -> None:
        """A fault on a link hits all that crosses it, so each has just one of the `bits`."""
        self._bits = bits
        self.faults = [bit.fault for bit in bits]
        self._links: dict[str | None, Link] = {}  # by service
        self._on: list[Fault] = []

    def add(self, service: str, link: Link) -> None:
        self._links[service] = link
        self._add_toxics(service)

    def start(self, fault: Fault) -> None:
        self._on.append(fault)
        self._switch_toxic(fault, on=True)
        if fault.connections.refused:
            self._listen_unless_down(fault.link)

    def stop(self, fault: Fault) -> None:
        self._on.remove(fault)
        if fault.connections.corrupted:
            self._drop_connections(fault.link)
            return
        self._switch_toxic(fault, on=False)
        if fault.connections.refused:
            self._listen_unless_down(fault.link)

    def trouble(self) -> str | None:
        return next(filter(None, (link.trouble() for link in self._links.values())), None)

    def _add_toxics(self, service: str | None) -> None:
        """One that is off is added too, to be switched on later.

        Not so one that spoils connections: it is felt while it is off, or when it is taken out after the run.
        """
        link = self._links[service]
        for bit in chain(bit for bit in self._bits if bit.fault.link == service):
            on = bit.fault in self._on
            if on or not bit.fault.connections.corrupted:
                link.server.add(link.proxy, bit, on)

    def _switch_toxic(self, fault: Fault, on: bool) -> None:
        link = self._links[fault.link]
        bit = self._bits[self.faults.index(fault)]
        if fault.connections.corrupted:
            link.server.add(link.proxy, bit)
        elif bit.effect.toxic:
            link.server.switch(link.proxy, bit, on)

    def _drop_connections(self, service: str | None) -> None:
        link = self._links[service]
        link.server.renew(link.proxy)
        self._add_toxics(service)
        self._listen_unless_down(service)

    def _listen_unless_down(self, service: str | None) -> None:
        link = self._links[service]
        down = any(fault.link == service and fault.connections.refused for fault in self._on)
        link.server.enable(link.proxy, not down)
