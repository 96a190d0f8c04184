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
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Behaviour, Service, Started, Target
from recstress.secret import Secrets
from recstress.supervise.faults.schedule import Actor, FaultSchedule
from recstress.supervise.servers.processes import Process, with_places
from recstress.toxiproxy.links import Links
from recstress.toxiproxy.server import Server
from recstress.transport.address import Address


def _linked_services(scenario: Scenario) -> set[str]:
    """A link is there in every group, faulted or not, so that all targets take the same path to the service."""
    faulted = {fault.link for fault in scenario.faults if fault.link}
    return faulted | {service.name for service in scenario.services if service.listen}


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
        self._secrets = secrets
        self._logs = logs
        self._stack = stack
        self._interrupted = interrupted
        self._places = {"python": sys.executable}
        self.services: dict[str, Process] = {}
        self.targets: dict[str, Process] = {}
        linked = _linked_services(scenario)
        links = self._start_links(plan, group) if linked else None
        for service in scenario.services:
            address = self._start_service(service, f"{group[0] + 1}-service-")
            if links and service.name in linked:
                address = links.open(service.name, address, service.listen)
            host, _, port = address.rpartition(":")
            self._places |= {service.name: address, f"{service.name}.host": host, f"{service.name}.port": port}
        self.urls = {index: self._start_target(scenario.targets[index], index) for index in group}
        actors: list[Actor] = [links] if links else []
        self.faults = FaultSchedule(actors, plan.timeline.length)
        stack.callback(self.faults.end)  # last, so that each fault is undone while what it acts on still runs

    def _start_links(self, plan: Plan, group: list[int]) -> Links:
        server = Server(self._scenario.toxiproxy)
        self._stack.callback(server.close)
        names = [self._scenario.targets[index].name for index in group]
        on_links = [bit for bit in plan.routing.bits if bit.fault.link]
        return Links(server, [bit for bit in on_links if any(map(bit.fault.hits, names))])

    def pids(self) -> list[int]:
        """The processes from which all of the targets' and the services' descend."""
        processes = [*self.targets.values(), *self.services.values()]
        return [root.pid for process in processes for root in process.roots()]

    def fill(self, text: str) -> str:
        """With the addresses of the services."""
        return with_places(text, self._places)

    def refuse_if_ended(self) -> None:
        for process in self.targets.values():
            process.refuse_if_ended()

    def local_ports(self) -> set[int]:
        """Those at which a target, a service or the user's Toxiproxy listens on this machine's loopback."""
        scenario = self._scenario
        ports = set()
        services = [f"http://{service.address}" for service in scenario.services if service.address]
        for url in filter(None, [*self.urls.values(), *services, scenario.toxiproxy.url]):
            with suppress(Refusal):  # it may name a variable that only the workers have
                address = Address.parse(url, self._secrets)
                if is_loopback(address.host):
                    ports.add(address.port)
        return ports

    def _start(self, spec: Started, host: str, port: int, prefix: str) -> Process:
        if accepts(host, port):
            raise Refusal(f"{spec.name}: something else already listens on port {port}; use {{port}} for a free one")
        log = self._logs / f"{prefix}{file_name(spec.name)}.log" if self._logs else None
        process = Process(spec, self._places | {"port": str(port)}, self._scenario.folder, self._secrets, log)
        self._stack.callback(process.stop)
        process.wait_until_ready(host, port, self._interrupted)
        return process

    def _start_service(self, service: Service, prefix: str) -> str:
        address = service.address or f"127.0.0.1:{free_port()}"
        url = urlsplit(f"//{address}")
        host = url.hostname or ""
        port = url.port or 0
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
