"""An ORP server around one algorithm: a bare ASGI application on uvicorn."""

import asyncio
import binascii
import socket
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import uvicorn

from recstress_targets.algorithms import ALGORITHMS, Id, View
from recstress_targets.struggle import Behaviour, Struggle

MAX_BODY = 2**20
MAX_LIMIT = 1000

Loose = int | float | str | None


class Simple(msgspec.Struct):
    publisher: Loose = msgspec.field(default=0, name="27")
    item: Loose = msgspec.field(default=0, name="25")
    region: Loose = msgspec.field(default=0, name="7")
    user: Loose = msgspec.field(default=0, name="57")


class Lists(msgspec.Struct):
    categories: list[Loose] = msgspec.field(default=[], name="11")


class Context(msgspec.Struct):
    simple: Simple = msgspec.field(default_factory=Simple)
    lists: Lists = msgspec.field(default_factory=Lists)


class Body(msgspec.Struct):
    """The fields of all four message types that the algorithms read."""

    context: Context = msgspec.field(default_factory=Context)
    type: str | None = None
    limit: int | None = None
    id: Loose = 0
    domainid: Loose = 0
    flag: Loose = 0
    url: str | None = None
    timestamp: Loose = 0


_decode = msgspec.json.Decoder(Body, strict=False).decode


def _id(value: Loose) -> Id:
    if isinstance(value, str):
        return int(value) if value.isascii() and value.isdigit() and str(int(value)) == value else value
    return int(value or 0)


def _view(body: Body) -> View:
    simple = body.context.simple
    category = next(iter(body.context.lists.categories), 0)
    time_ms = body.timestamp if isinstance(body.timestamp, int) else 0
    return View(_id(simple.publisher), _id(simple.item), _id(simple.region), _id(simple.user), _id(category), time_ms)


def _fields(form: bytes) -> dict[bytes, bytes]:
    # Percent-encoding is quoted-printable with another escape character, and binascii is ten times as fast as urllib.
    pairs = (pair.partition(b"=") for pair in form.split(b"&"))
    return {
        name: binascii.a2b_qp(value.replace(b"=", b"=3D").replace(b"%", b"=").replace(b"+", b" "))
        for name, _, value in pairs
    }


def _reply(items: list[Id] | None) -> bytes:
    return b"" if items is None else b'{"recs":{"ints":{"3":%b}}}' % msgspec.json.encode(items)


class Application:
    def __init__(self, algorithm: str, behaviour: Behaviour, seed: int) -> None:
        self.algorithm = ALGORITHMS[algorithm](seed, behaviour.original_defect)
        self.struggle = Struggle(behaviour, seed)
        self.asked = False
        self.fallbacks = 0

    async def __call__(
        self,
        scope: dict[str, Any],
        receive: Callable[[], Awaitable[dict[str, Any]]],
        send: Callable[[dict[str, Any]], Awaitable[None]],
    ) -> None:
        form, more = b"", True
        while more and len(form) <= MAX_BODY:
            event = await receive()
            form += event.get("body", b"")
            more = event.get("more_body", False)
        try:
            if len(form) > MAX_BODY:
                status, reply = 413, b'"message too large"'
            else:
                status, reply = await self.answer(form)
        except (ValueError, OverflowError, RecursionError):
            status, reply = 400, b'"malformed message"'
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    def learn(self, lesson: Callable[..., None], *facts: object) -> None:
        """The priming is learnt at once, as a service has its index before it takes traffic."""
        if self.struggle.behaviour.learn_lag and self.asked:
            asyncio.get_running_loop().call_later(self.struggle.behaviour.learn_lag, lesson, *facts)
        else:
            lesson(*facts)

    async def answer(self, form: bytes) -> tuple[int, bytes]:
        if not form:
            return 200, b'"alive"'
        self.struggle.messages += 1
        fields = _fields(form)
        kind = fields.get(b"type")
        body = _decode(fields.get(b"body", b""))
        view = _view(body)
        if kind == b"recommendation_request":
            self.learn(self.algorithm.view, view)
            self.asked = True
            limit = min(max(body.limit or 6, 1), MAX_LIMIT)
            if self.struggle.falls_back():
                self.fallbacks += 1
                return 200, _reply(self.algorithm.fallback(view, limit))
            if self.struggle.active and not await self.struggle.serve():
                return 503, b'"queue full"'
            return 200, _reply(self.algorithm.recommend(view, limit))
        if kind == b"item_update":
            self.learn(self.algorithm.update, _id(body.domainid), _id(body.id), body.url or "", not _id(body.flag))
        elif kind == b"event_notification":
            if body.type != "click":
                self.learn(self.algorithm.view, view)
        elif kind != b"error_notification":
            return 400, b'"unknown message type"'
        return 200, b'"ok"'


class _Server(uvicorn.Server):
    """Its last words are its own count, against which a report can be held."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        application = self.config.app
        if isinstance(application, Application) and application.fallbacks:
            print(f"{application.fallbacks} requests got the fallback", flush=True)
        await super().shutdown(sockets)


def serve(algorithm: str, listener: socket.socket, behaviour: Behaviour, seed: int = 0) -> None:
    config = uvicorn.Config(
        Application(algorithm, behaviour, seed),
        loop="uvloop",
        http="httptools",
        ws="none",
        lifespan="off",
        interface="asgi3",
        access_log=False,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=600,
        timeout_graceful_shutdown=1,
    )
    config.load()
    _Server(config).run([listener])
