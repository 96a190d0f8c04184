"""All that one group needs running: services, the links to them, and the targets."""

import json
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from recstress.children import accepts, free_port, is_loopback
from recstress.errors import Refusal
from recstress.plan.plan import Plan
from recstress.records.folder import file_name
from recstress.scenario.targets import Behaviour, Service, Started, Target
from recstress.secret import Secrets
from recstress.supervise.servers.processes import Process, with_places
from recstress.toxiproxy.links import Links
from recstress.toxiproxy.server import Server
from recstress.transport.address import Address


class Servers:
    def __init__(
        self,
        plan: Plan,
        group: list[int],
        secrets: Secrets,
        logs: Path | None,
        stack: ExitStack,
        interrupted: Callable[[], bool],
    ) -> None:
        self._scenario = scenario = plan.scenario
        self._secrets, self._logs, self._stack, self._interrupted = secrets, logs, stack, interrupted
        self._places = {"python": sys.executable}
        self.services: dict[str, Process] = {}
        self.targets: dict[str, Process] = {}
        self.links: Links | None = None
        names = [scenario.targets[index].name for index in group]
        # A link is there in every group, faulted or not, so that all targets take the same path to it.
        linked = {fault.link for fault in scenario.faults} | {
            service.name for service in scenario.services if service.listen
        }
        if linked - {None}:
            server = Server(scenario.toxiproxy)
            stack.callback(server.close)
            bits = [bit for bit in plan.routing.bits if bit.fault.link and any(map(bit.fault.hits, names))]
            self.links = Links(server, bits, plan.timeline.length)
            stack.callback(self.links.stop)
        for service in scenario.services:
            address = self._start_service(service, f"{group[0] + 1}-service-")
            if self.links and service.name in linked:
                address = self.links.open(service.name, address, service.listen)
            host, _, port = address.rpartition(":")
            self._places |= {service.name: address, f"{service.name}.host": host, f"{service.name}.port": port}
        self.urls = {index: self._start_target(scenario.targets[index], index) for index in group}

    def fill(self, text: str) -> str:
        """With the addresses of the services."""
        return with_places(text, self._places)

    def refuse_if_ended(self) -> None:
        for process in self.targets.values():
            process.refuse_if_ended()

    def local_ports(self) -> set[int]:
        """Those at which a target, a service or the user's Toxiproxy listens on this machine's loopback."""
        scenario, ports = self._scenario, set()
        services = [f"http://{service.address}" for service in scenario.services if service.address]
        for url in filter(None, [*self.urls.values(), *services, scenario.toxiproxy.url]):
            with suppress(Refusal):  # it may name a variable that only the workers have
                address = Address.parse(url, self._secrets)
                ports |= {address.port} if is_loopback(address.host) else set()
        return ports

    def _start(self, spec: Started, host: str, port: int, prefix: str) -> Process:
        if accepts(host, port):
            raise Refusal(f"{spec.name}: something else already listens on port {port}; use {{port}} for a free one")
        log = self._logs and self._logs / f"{prefix}{file_name(spec.name)}.log"
        process = Process(spec, self._places | {"port": str(port)}, self._scenario.folder, self._secrets, log)
        self._stack.callback(process.stop)
        process.wait_until_ready(host, port, self._interrupted)
        return process

    def _start_service(self, service: Service, prefix: str) -> str:
        address = service.address or f"127.0.0.1:{free_port()}"
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname or "", parts.port or 0
        if service.command:
            self.services[service.name] = self._start(service, host, port, prefix)
        elif not accepts(host, port):
            raise Refusal(f"service {service.name}: nothing accepts connections at {address}")
        return address

    def _start_target(self, target: Target, index: int) -> str:
        if not target.algorithm and not target.command:
            return target.url or ""
        url = (target.url or "http://127.0.0.1:{port}").replace("{port}", str(free_port()))
        spec: Started = target
        if target.algorithm:
            behaviour = json.dumps(dict(target.behaviour or Behaviour()))
            seed = str(self._scenario.seed + index)
            command = ["{python}", "-P", "-m", "recstress_targets", target.algorithm, "{port}", seed, behaviour]
            spec = Started(name=target.name, command=command)
        address = Address.parse(url, self._secrets)
        self.targets[target.name] = self._start(spec, address.host, address.port, f"{index + 1}-")
        return url
