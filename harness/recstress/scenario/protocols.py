"""The protocols, and what the rest of recstress may ask about each. Their codecs are in `recstress.protocols`."""

from typing import NamedTuple


class Traits(NamedTuple):
    """The defaults are those of a described HTTP target."""

    is_described: bool = True  # the scenario describes its calls; otherwise they are fixed, and each reply has a list
    takes_every_kind: bool = False  # of message; otherwise only those for which a call is described
    tells_of_withdrawals: bool = False  # an item update can say that the item is withdrawn
    calm_by_default: bool = True  # it is also asked outside the load, unless the scenario sets `calm`
    needs_descriptors: bool = False  # protobuf's, from `proto` or by reflection
    always_http2: bool = False
    has_grpc_framing: bool = False  # a call, and `ready` too, names a method, and a message has its length before it
    has_grpc_statuses: bool = False


PROTOCOLS = {
    "orp": Traits(is_described=False, takes_every_kind=True, tells_of_withdrawals=True, calm_by_default=False),
    "http": Traits(),
    "grpc": Traits(needs_descriptors=True, always_http2=True, has_grpc_framing=True, has_grpc_statuses=True),
}
