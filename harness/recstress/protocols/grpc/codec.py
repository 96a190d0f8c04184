"""`protocol = "grpc"`: a described recommender whose messages are protobuf."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool

from recstress.errors import Refusal, suggest
from recstress.plan.rows import CONTENT, KIND, Row
from recstress.protocols.codec import Peer
from recstress.protocols.grpc.replies import UNREADABLE, MessageReader, parser, plain
from recstress.protocols.grpc.requests import MISFIT, Builder
from recstress.protocols.http.codec import Described
from recstress.protocols.http.replies import Reader
from recstress.scenario.calls import Call, Recommend
from recstress.scenario.grpc import HEADERS
from recstress.taxonomy import REQUEST
from recstress.transport.request import Head, Request

_TIMEOUT = "grpc-timeout"


def _methods(descriptors: bytes) -> dict[str, Any]:
    """By path."""
    pool = descriptor_pool.DescriptorPool()
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptors).file
    for file in files:
        pool.Add(file)
    methods: dict[str, Any] = {}
    for file in files:
        for service in pool.FindFileByName(file.name).services_by_name.values():
            methods |= {f"/{service.full_name}/{method.name}": method for method in service.methods}
    return methods


class Grpc(Described):
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._methods = _methods(peer.descriptors)
        super().__init__(peer)

    def _method(self, call: Call) -> Any:
        name = call.path[1:]
        start = f"target {self._target.name}: "
        method = self._methods.get(call.path)
        if method is None:
            raise Refusal(f"{start}there is no method {name}; {suggest(name, [path[1:] for path in self._methods])}")
        if method.client_streaming or method.server_streaming:
            raise Refusal(f"{start}{name} streams, and recstress makes only unary calls")
        return method

    def reader_for(self, call: Call, keep_items: bool) -> Reader:
        return MessageReader(call, keep_items, self._method(call).output_type)

    def _compile(self, call: Call) -> Callable[[Row], Request]:
        usual = {name: value for name, value in self._address.headers.items() if name != "Accept-Encoding"} | HEADERS
        usual["grpc-accept-encoding"] = "gzip"
        if isinstance(call, Recommend):  # a notification is never late
            deadline_ms = round((call.deadline or self._peer.deadline) * 1000, 6)
            usual[_TIMEOUT] = f"{max(math.ceil(deadline_ms), 1)}m"  # rounded up, or a server could give up too soon
        head = self._head_with(call, usual)
        path = (self._address.path.rstrip("/") + call.path).encode()

        def misfit(error: Exception) -> Refusal:
            said = " ".join(str(error).split())
            return Refusal(self._secrets.mask(f"target {self._target.name}: the json of {call.path[1:]}: {said:.400}"))

        try:
            message = Builder(self._peer).whole(self._method(call).input_type, {} if call.body is None else call.body)
        except MISFIT as error:
            raise misfit(error) from None

        def encode(row: Row) -> Request:
            try:
                return head(row), path, message(row).SerializePartialToString()
            except MISFIT as error:
                raise misfit(error) from None

        return encode

    def unhurried(self, request: Request) -> Request:
        head, path, body = request
        return Head(head.method, tuple((name, value) for name, value in head.headers if name != _TIMEOUT)), path, body

    def _call_of(self, row: Row) -> Call:
        if row[KIND] != REQUEST:
            return self._target.notifications[row[KIND]]
        place = row[CONTENT]["call"] if self._target.calls else 0
        return list(self._target.requests.values())[place]

    def shown(self, row: Row, body: bytes, is_reply: bool) -> bytes:
        method = self._method(self._call_of(row))
        with suppress(*UNREADABLE):
            message = parser(method.output_type if is_reply else method.input_type)(body)
            return json.dumps(plain(message), ensure_ascii=False).encode()
        return body


CODEC = Grpc
