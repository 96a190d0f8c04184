"""All that one group needs running: services, the links to them, and the targets."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from recstress.children import accepts, free_port, is_loopback
from recstress.errors import Refusal
from recstress.plan.plan import Plan
from recstress.records.folder import file_name
from recstress.scenario.faults.command import Command
from recstress.scenario.faults.fault import Fault
from recstress.scenario.faults.on_process import OnProcess
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Behaviour, Service, Started, Target
from recstress.secret import Secrets
from recstress.supervise.faults.commands import CommandFault, Setting
from recstress.supervise.faults.processes import ProcessFaults
from recstress.supervise.faults.schedule import Actor, FaultSchedule
from recstress.supervise.faults.windows import RealWindows
from recstress.supervise.servers.processes import Process, with_places
from recstress.toxiproxy.kept_links import borrow, closing_note, lasting_services
from recstress.toxiproxy.links import Link, Links, open_link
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
        self.notes: list[str] = []
        names = [scenario.targets[index].name for index in group]
        bits = [bit for bit in plan.routing.bits if any(map(bit.fault.hits, names))]
        links = Links([bit for bit in bits if bit.fault.link])
        for service in scenario.services:
            address = self._start_service(service, f"{group[0] + 1}-service-")
            if service.name in _linked_services(scenario):
                link = borrow(service, address, stack) or self._open_link(service, address)
                links.add(service.name, link)
                address = service.listen or f"127.0.0.1:{link.proxy.port}"
            host, _, port = address.rpartition(":")
            self._places |= {service.name: address, f"{service.name}.host": host, f"{service.name}.port": port}
        self.urls = {index: self._start_target(scenario.targets[index], index) for index in group}
        faults = [bit.fault for bit in bits]
        self.windows = RealWindows(scenario, faults, plan.routing)
        actors = [links, *self._on_processes(faults), *self._commands(faults, f"{group[0] + 1}-fault-")]
        self.faults = FaultSchedule(actors, plan.timeline.length)
        stack.callback(self.faults.end)  # last, so that each fault is undone while what it acts on still runs

    @cached_property
    def _toxiproxy(self) -> Server:
        server = Server(self._scenario.toxiproxy)
        self._stack.callback(server.close)
        return server

    def _open_link(self, service: Service, address: str) -> Link:
        outlives_the_run = any(not target.command and not target.algorithm for target in self._scenario.targets)
        if outlives_the_run and service in lasting_services(self._scenario):
            self.notes.append(closing_note(service, "run"))
        return open_link(self._toxiproxy, service, address)

    def _on_processes(self, faults: list[Fault]) -> Iterator[Actor]:
        for name, process in (self.services | self.targets).items():
            if its_own := [fault for fault in faults if isinstance(fault, OnProcess) and fault.process == name]:
                yield ProcessFaults(name, process, its_own, self.windows, self._interrupted)

    def _commands(self, faults: list[Fault], prefix: str) -> Iterator[Actor]:
        for fault in faults:
            if isinstance(fault, Command):
                log = self._log(prefix, fault.name)
                setting = Setting(self._scenario.folder, self.fill, self._secrets, log, self._interrupted)
                yield CommandFault(fault, setting, self.windows, self.notes)

    def _log(self, prefix: str, name: str) -> Path | None:
        return self._logs / f"{prefix}{file_name(name)}.log" if self._logs else None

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
        places = self._places | {"port": str(port)}
        process = Process(spec, host, places, self._scenario.folder, self._secrets, self._log(prefix, spec.name))
        self._stack.callback(process.stop)
        process.wait_until_ready(self._interrupted)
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
