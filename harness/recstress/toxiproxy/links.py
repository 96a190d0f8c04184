"""The actor for faults between a target and a service that it depends on. Here toxics do change during the run."""

from recstress.plan.routing import Bit
from recstress.scenario.faults.fault import Fault
from recstress.toxiproxy.server import Proxy, Server, chain


class Links:
    deed = "Toxiproxy changed a link's fault"

    def __init__(self, server: Server, bits: list[Bit]) -> None:
        """A fault on a link hits all that crosses it, so each has just one of the `bits`."""
        self._server = server
        self._bits = bits
        self.faults = [bit.fault for bit in bits]
        self._proxies: dict[str | None, Proxy] = {}  # by service
        self._on: list[Fault] = []

    def open(self, service: str, address: str, listen: str | None) -> str:
        """The address at which the target reaches the service."""
        proxy = self._server.proxy(address, listen or "127.0.0.1:0")
        self._proxies[service] = proxy
        self._add_toxics(service)
        return listen or f"127.0.0.1:{proxy.port}"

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
        return self._server.trouble()

    def _add_toxics(self, service: str | None) -> None:
        """One that is off is added too, to be switched on later, unless it would be felt even so."""
        for bit in chain(bit for bit in self._bits if bit.fault.link == service):
            on = bit.fault in self._on
            if on or not bit.fault.connections.always_felt:
                self._server.add(self._proxies[service], bit, on)

    def _switch_toxic(self, fault: Fault, on: bool) -> None:
        proxy = self._proxies[fault.link]
        bit = self._bits[self.faults.index(fault)]
        if fault.connections.always_felt:
            self._server.add(proxy, bit)
        elif bit.effect.toxic:
            self._server.switch(proxy, bit, on)

    def _drop_connections(self, service: str | None) -> None:
        self._server.renew(self._proxies[service])
        self._add_toxics(service)
        self._listen_unless_down(service)

    def _listen_unless_down(self, service: str | None) -> None:
        down = any(fault.link == service and fault.connections.refused for fault in self._on)
        self._server.enable(self._proxies[service], not down)
