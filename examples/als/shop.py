"""One instance of the shop's recommender. It learns through Redis, caches, explores, and falls back on what is popular.

GET /users/USER/recommendations?n=6 gives {"data": [{"id": ...}]}, and POST /views takes {"user": ..., "item": ...}.
For each list it adds a line to a file: the request's trace id, and `own`, `fallback` or `mixed`.
The header Server-Timing says how long it waited for each service.
"""

import argparse
import asyncio
import csv
import json
import math
import random
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qs

import redis
import redis.asyncio
import uvicorn
from builds import BUILDS, Build

T = TypeVar("T")
REMEMBERED, CACHE_S = 30, 20
REDIS_TIMEOUT_S, RETRIEVAL_TIMEOUT_S, WRITE_TIMEOUT_S = 0.04, 0.05, 2
OPEN_S = 0.2  # for which a breaker stays open
CONSENT_CHECK_S = 0.004  # a stand-in for a call that every request makes first
TROUBLE = (TimeoutError, OSError, ValueError, redis.RedisError)


Waits = defaultdict[str, float]  # by service, the seconds for which one request waited


class Breaker:
    """It guards the calls to one service. After five failures in a row, it lets none through for a moment."""

    def __init__(self, service: str, timeout_s: float | None, open_s: float = OPEN_S) -> None:
        self._service, self._timeout_s, self._open_s = service, timeout_s, open_s
        self._failures, self._open_until = 0, 0.0

    async def call(self, work: Callable[[], Awaitable[T]], waits: Waits) -> T:
        began = time.perf_counter()
        if began < self._open_until:
            raise TimeoutError
        try:
            result = await asyncio.wait_for(work(), self._timeout_s)
        except TROUBLE:
            self._failures += 1
            if self._failures >= 5:
                self._open_until = time.perf_counter() + self._open_s
            raise
        finally:
            waits[self._service] += time.perf_counter() - began
        self._failures = 0
        return result


def connect(address: str) -> Any:
    return redis.asyncio.Redis.from_url(f"redis://{address}", decode_responses=True, max_connections=5000)


class Shop:
    def __init__(self, products: list[str], addresses: dict[str, str], build: Build) -> None:
        """The `products` come with the most popular first, and the `addresses` are by service."""
        self._products, self._build = products, build
        self._redis, self._features = connect(addresses["redis"]), connect(addresses["features"])
        self._retrieval = addresses["retrieval"].split(":")
        self._to_redis = Breaker("redis", REDIS_TIMEOUT_S)
        self._to_features = Breaker("features", build.features_timeout_s)
        self._start_afresh(generation=None)
        self._current_user = ""
        self._writes: set[asyncio.Task[None]] = set()

    def _start_afresh(self, generation: str | None) -> None:
        """reset.py begins a new generation, which stands in for a restart."""
        self._generation = generation
        open_s = OPEN_S if self._build.breaker_closes else math.inf
        self._to_retrieval = Breaker("retrieval", RETRIEVAL_TIMEOUT_S, open_s)

    def _write(self, work: Awaitable[object]) -> asyncio.Task[None]:
        """In the background, so that a slow Redis delays a reply only once."""

        async def write() -> None:
            with suppress(*TROUBLE):
                await asyncio.wait_for(work, WRITE_TIMEOUT_S)

        task = asyncio.create_task(write())
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        return task

    async def view(self, user: str, item: str) -> None:
        writes = self._redis.pipeline(transaction=False).rpush(f"history:{user}", item).delete(f"list:{user}")
        await asyncio.wait([self._write(writes.execute())], timeout=REDIS_TIMEOUT_S)

    async def recommend(self, user: str, count: int, waits: Waits) -> tuple[list[str], str]:
        """The list, and the truth about it."""
        self._current_user = user
        await asyncio.sleep(CONSENT_CHECK_S + self._build.slower_by_s)
        served = self._current_user if self._build.mixes_up else user  # the bug: all requests share that field
        try:
            items = await self._personal(served, count, waits)
        except TROUBLE:
            return self._products[:count], "fallback"
        items = (items or self._products)[: count - 1]
        explored = next(item for item in random.sample(self._products, count) if item not in items)
        return [*items, explored], "own" if served == user else "mixed"

    async def _personal(self, user: str, count: int, waits: Waits) -> list[str]:
        if zlib.crc32(user.encode()) / 2**32 >= self._build.personal_share:
            return []
        platform = await self._to_features.call(lambda: self._features.get(f"platform:{user}"), waits)
        reads = self._redis.pipeline(transaction=False).get(f"list:{user}").lrange(f"history:{user}", -REMEMBERED, -1)
        cached, history, generation = await self._to_redis.call(reads.get("generation").execute, waits)
        if generation != self._generation:
            self._start_afresh(generation)
        if platform and platform == self._build.platform_without_history:
            history = []
        if not cached:
            cached = await self._to_retrieval.call(lambda: self._retrieve(history, count), waits)
            self._write(self._redis.set(f"list:{user}", cached, ex=CACHE_S))
        return list(json.loads(cached))

    async def _retrieve(self, history: list[str], count: int) -> str:
        reader, writer = await asyncio.open_connection(*self._retrieval)
        try:
            writer.write(json.dumps({"history": history, "count": count}).encode() + b"\n")
            return (await reader.readuntil()).decode()
        except asyncio.IncompleteReadError:
            raise ConnectionError from None
        finally:
            writer.close()


def application(shop: Shop, truth: Path) -> Callable[..., Awaitable[None]]:
    log = truth.open("a", buffering=1)

    async def answer(
        scope: dict[str, Any], receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]
    ) -> None:
        status, reply = 200, dict[str, Any]()
        waits = Waits(float)
        match scope["method"], scope["path"].split("/"):
            case "GET", ["", "users", user, "recommendations"]:
                count = int(parse_qs(scope["query_string"].decode()).get("n", ["6"])[0])
                items, outcome = await shop.recommend(user, count, waits)
                reply["data"] = [{"id": item} for item in items]
                traceparent = dict(scope["headers"]).get(b"traceparent", b"").decode()
                log.write(f"{traceparent[3:35]},{outcome}\n")
            case "POST", ["", "views"]:
                view = json.loads((await receive())["body"])
                await shop.view(view["user"], view["item"])
            case _:
                status = 404
        body = json.dumps(reply).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        if waits:
            timings = ", ".join(f"{service};dur={seconds * 1000:.1f}" for service, seconds in waits.items())
            headers.append((b"server-timing", timings.encode()))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    return answer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--redis", required=True, metavar="HOST:PORT")
    parser.add_argument("--features", required=True, metavar="HOST:PORT")
    parser.add_argument("--retrieval", required=True, metavar="HOST:PORT")
    parser.add_argument("--truth", type=Path, required=True)
    parser.add_argument("--build", choices=BUILDS, default="main")
    given = parser.parse_args()
    with given.history.open() as file:
        by_popularity = [item for item, _ in Counter(row["item"] for row in csv.DictReader(file)).most_common()]
    services = {"redis": given.redis, "features": given.features, "retrieval": given.retrieval}
    served = application(Shop(by_popularity, services, BUILDS[given.build]), given.truth)
    uvicorn.run(served, host="127.0.0.1", port=given.port, lifespan="off", log_level="warning")
