"""Faults between a target and a service that it depends on. Here toxics do change during the run."""

import threading
import time
from itertools import groupby

from recstress.errors import Refusal
from recstress.plan.routing import Bit
from recstress.toxiproxy.server import Proxy, Server, chain

_TOO_LATE = 0.5


class Links:
    def __init__(self, server: Server, bits: list[Bit], length: float) -> None:
        self._server, self._bits, self._length = server, bits, length
        self._proxies: dict[str | None, Proxy] = {}
        self._on: set[int] = set()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None
        self._problem: str | None = None

    def open(self, service: str, address: str, listen: str | None) -> str:
        """The address at which the target reaches the service."""
        proxy = self._proxies[service] = self._server.proxy(address, listen or "127.0.0.1:0")
        self._add_toxics(service)
        return listen or f"127.0.0.1:{proxy.port}"

    def _add_toxics(self, service: str | None) -> None:
        active = [self._bits[index] for index in self._on]
        for bit in chain(bit for bit in self._bits if bit.fault.link == service):
            if bit in active or not bit.fault.connections.always_felt:
                self._server.add(self._proxies[service], bit, on=bit in active)

    def start(self, origin: float) -> None:
        self._thread = threading.Thread(target=self._follow, args=[origin], daemon=True)
        self._thread.start()

    def stop(self) -> str | None:
        """Returns what went wrong, if anything did."""
        self._ended.set()
        if self._thread:
            self._thread.join()
        try:
            for index in sorted(self._on):  # what is sent after the run meets no fault
                self._switch(index, False)
        except Refusal as error:
            self._problem = self._problem or str(error)
        return self._server.trouble() or self._problem

    def _follow(self, origin: float) -> None:
        changes = [
            (moment, on, index)
            for index, bit in enumerate(self._bits)
            for window in bit.fault.windows(self._length)
            for moment, on in zip(window, (True, False), strict=True)
            if moment < self._length
        ]
        try:
            for moment, group in groupby(sorted(changes), key=lambda change: change[0]):
                if self._ended.wait(origin + moment - time.monotonic()):
                    return
                for _, on, index in group:
                    self._switch(index, on)
                if (late := time.monotonic() - origin - moment) > _TOO_LATE:
                    self._problem = f"Toxiproxy changed a link's fault {late:.1f} s late"
        except Refusal as error:
            self._problem = str(error)

    def _switch(self, index: int, on: bool) -> None:
        bit = self._bits[index]
        connections, proxy = bit.fault.connections, self._proxies[bit.fault.link]
        (self._on.add if on else self._on.discard)(index)
        drop = connections.corrupted and not on
        if drop:
            self._server.renew(proxy)
            self._add_toxics(bit.fault.link)
        elif connections.always_felt:
            self._server.add(proxy, bit)
        elif bit.effect.toxic:
            self._server.switch(proxy, bit, on)
        if drop or connections.refused:
            faults = [self._bits[other].fault for other in self._on]
            self._server.enable(proxy, not any(f.connections.refused and f.link == bit.fault.link for f in faults))
