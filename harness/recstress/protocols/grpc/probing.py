"""What the supervisor needs of a gRPC target before the load. It can be imported without the extra for gRPC."""

from importlib.util import find_spec

from recstress.errors import Refusal
from recstress.scenario.targets import Target
from recstress.transport.single_request import Client, NotYet, require_success

_YES = b"\x08\x01"  # a first field of 1: SERVING in gRPC's health check, and ready in KServe's


def check_health(client: Client, method: str, headers: dict[str, str]) -> None:
    reply = client.call(method, headers)
    require_success(reply, method)
    if not reply.body.startswith(_YES):
        raise NotYet(f"{method} answered that it does not serve")


def needs_reflection(target: Target) -> bool:
    return target.traits.needs_descriptors and not target.proto


def descriptors_from_proto(target: Target) -> bytes:
    """Nothing, for a target that needs reflection."""
    if not find_spec("grpc_tools") or not find_spec("grpc_reflection"):
        raise Refusal(f'target {target.name}: gRPC needs the extra of that name; in a clone, run pip install ".[grpc]"')
    from recstress.protocols.grpc.descriptors import from_file

    try:
        return from_file(target.proto) if target.proto else b""
    except Refusal as refusal:
        raise Refusal(f"target {target.name}: {refusal}") from None


def descriptors_by_reflection(target: Target, client: Client, headers: dict[str, str]) -> bytes:
    from recstress.protocols.grpc.descriptors import reflected

    return reflected(target, client, headers)
