"""All that can be checked before a target is started or sent anything."""

import re
from pathlib import Path

from recstress.children import accepts
from recstress.errors import Refusal
from recstress.plan.plan import Plan
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.protocols.grpc.probing import descriptors_from_proto
from recstress.scenario.model import Scenario
from recstress.scenario.small_files import small_file
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.supervise.workers import WorkerOptions
from recstress.toxiproxy.install import find_server
from recstress.transport.address import Address
from recstress.transport.tls import tls_context, tls_mistake


class TargetFiles:
    """What the targets' own files hold, by target. Workers on other hosts cannot read them."""

    def __init__(self, scenario: Scenario) -> None:
        targets = list(enumerate(scenario.targets))
        self.authorities = {index: _read_ca(target.ca) for index, target in targets if target.ca}
        self.descriptors = {
            index: descriptors_from_proto(target) for index, target in targets if target.traits.needs_descriptors
        }


def _read_ca(path: str) -> str:
    try:
        return small_file("ca", path).read_text(encoding="ascii", errors="ignore")
    except OSError as error:
        raise Refusal(f"ca: {path}: {error.strerror}") from None


def check_path(path: str | Path) -> None:
    if re.search("[\ud800-\udfff]", str(path)):
        raise Refusal(f"the path {str(path)!a} is not UTF-8; use another folder")


def check_plan(plan: Plan, workers: WorkerOptions, secrets: Secrets, files: TargetFiles) -> None:
    scenario = plan.scenario
    _check_phases(plan)
    if _needs_a_proxy(plan) and not scenario.toxiproxy.url and workers.local:
        find_server(scenario.toxiproxy.server)
    for started in (*scenario.targets, *scenario.services):
        for text in (*started.command, *started.env.values()):
            secrets.expand(text)  # which refuses a variable that is not set
    for index, target in enumerate(scenario.targets):
        for word in target.reset:
            secrets.expand(word)
        if workers.remote:  # other hosts have their own network and their own environment, so no more can be checked
            if not target.url:
                raise Refusal(f"target {target.name}: workers on other hosts need a url that they can reach")
        elif target.url:
            address = Address.parse(target.url.replace("{port}", "1"), secrets, target.tls_name)
            descriptors = files.descriptors.get(index, b"")
            if descriptors or not target.traits.needs_descriptors:  # or else they are yet to come by reflection
                codec_for(Peer(target, address, secrets, plan.inputs.text_ids, scenario.deadline, descriptors))
            _check_connection(target, address, files.authorities.get(index), secrets)


def _check_phases(plan: Plan) -> None:
    phases = plan.timeline.phases
    for phase in plan.scenario.gates.phases:
        if phase not in phases:
            raise Refusal(f"{plan.scenario.name}: gates.phases: no phase {phase!r}; there are {', '.join(phases)}")


def _needs_a_proxy(plan: Plan) -> bool:
    """A route on which connections are refused, or messages swallowed, has none."""
    masks = [mask for target in plan.scenario.targets for mask in plan.routing.routes(target.name)]
    for mask in masks:
        connections = [bit.fault.connections for bit in plan.routing.of(mask)]
        if not any(each.refused or each.swallowed for each in connections):
            return True
    return False


def _check_connection(target: Target, address: Address, authority: str | None, secrets: Secrets) -> None:
    if not target.command and not target.ready and not accepts(address.host, address.port, 5):
        place = secrets.mask(f"{address.host}:{address.port}")
        raise Refusal(f"target {target.name}: nothing accepts connections at {place}; start it first")
    if not address.tls:
        return
    context = tls_context(target, authority, target.speaks_http2)  # which refuses a bad certificate or key
    if target.command:
        return
    mistake = tls_mistake(context, address.name, (address.host, address.port), target.speaks_http2)
    if mistake:
        raise Refusal(secrets.mask(f"target {target.name}: {mistake}"))
