"""The addresses behind a target's name."""

import socket
import ssl
from time import monotonic
from typing import Any, NamedTuple

import gevent

from recstress.errors import Refusal
from recstress.transport.address import Address
from recstress.transport.tls import tls_mistake

_PATIENCE = 5.0


class Reached(NamedTuple):
    family: int
    endpoint: Any
    round_trip: float


def host_and_port(endpoint: Any) -> str:
    host, port, *_ = endpoint
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _try(family: int, endpoint: Any) -> Reached | OSError:
    start = monotonic()
    try:
        with socket.socket(family) as connection:
            connection.settimeout(_PATIENCE)
            connection.connect(endpoint)
    except OSError as error:
        return error
    return Reached(family, endpoint, monotonic() - start)


def reach(address: Address, tls: ssl.SSLContext | None, http2: bool) -> tuple[list[Reached], list[str]]:
    """The name is resolved once. Returns the addresses that accept a connection, and those that do not."""
    refusal = f"{socket.gethostname()} cannot connect to {address.host}:{address.port}"
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Refusal(f"{refusal} ({error})") from None
    families = {endpoint: family for family, _, _, _, endpoint in found}
    tries = {endpoint: gevent.spawn(_try, family, endpoint) for endpoint, family in families.items()}
    results = {endpoint: attempt.get() for endpoint, attempt in tries.items()}
    reached = [result for result in results.values() if isinstance(result, Reached)]
    if not reached:
        raise Refusal(f"{refusal} ({next(iter(results.values()))})")
    for each in reached:
        mistake = tls_mistake(tls, address.name, each.endpoint[:2], http2) if tls else None
        if mistake:
            raise Refusal(f"at {host_and_port(each.endpoint)}, {mistake}")
    return reached, [host_and_port(endpoint) for endpoint, result in results.items() if isinstance(result, OSError)]
