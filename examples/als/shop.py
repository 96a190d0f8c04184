"""One instance of the shop's recommender. It learns through Redis, caches, explores, and falls back on what is popular.

GET /users/USER/recommendations?n=6 gives {"data": [{"id": ...}]}, and POST /views takes {"user": ..., "item": ...}.
For each list it adds a line to a file: the request's trace id, and `own`, `fallback` or `mixed`.
"""

import argparse
import asyncio
import csv
import json
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qs

import redis
import redis.asyncio
import uvicorn

T = TypeVar("T")
REMEMBERED, CACHE_S = 30, 20
REDIS_TIMEOUT_S, RETRIEVAL_TIMEOUT_S, VIEW_TIMEOUT_S = 0.04, 0.05, 2
CONSENT_CHECK_S = 0.004  # a stand-in for a call that every request makes first
TROUBLE = (TimeoutError, OSError, ValueError, redis.RedisError)


class Breaker:
    """After five failures in a row, it lets no call through for a moment."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s, self._failures, self._open_until = timeout_s, 0, 0.0

    async def call(self, work: Callable[[], Awaitable[T]]) -> T:
        if time.monotonic() < self._open_until:
            raise TimeoutError
        try:
            result = await asyncio.wait_for(work(), self._timeout_s)
        except TROUBLE:
            self._failures += 1
            if self._failures >= 5:
                self._open_until = time.monotonic() + 0.2
            raise
        self._failures = 0
        return result


class Shop:
    def __init__(self, products: list[str], redis_address: str, retrieval_address: str, mixes_up: bool) -> None:
        """The `products` come with the most popular first."""
        self._products, self._retrieval, self._mixes_up = products, retrieval_address.split(":"), mixes_up
        self._redis: Any = redis.asyncio.Redis.from_url(
            f"redis://{redis_address}", decode_responses=True, max_connections=5000
        )
        self._to_redis, self._to_retrieval = Breaker(REDIS_TIMEOUT_S), Breaker(RETRIEVAL_TIMEOUT_S)
        self._current_user = ""

    async def view(self, user: str, item: str) -> None:
        with suppress(*TROUBLE):
            writes = self._redis.pipeline(transaction=False).rpush(f"history:{user}", item).delete(f"list:{user}")
            await asyncio.wait_for(writes.execute(), VIEW_TIMEOUT_S)

    async def recommend(self, user: str, count: int) -> tuple[list[str], str]:
        """The list, and the truth about it."""
        self._current_user = user
        await asyncio.sleep(CONSENT_CHECK_S)
        served = self._current_user if self._mixes_up else user  # the bug: all requests share that field
        try:
            items = await self._personal(served, count)
        except TROUBLE:
            return self._products[:count], "fallback"
        items = (items or self._products)[: count - 1]
        explored = next(item for item in random.sample(self._products, count) if item not in items)
        return [*items, explored], "own" if served == user else "mixed"

    async def _personal(self, user: str, count: int) -> list[str]:
        reads = self._redis.pipeline(transaction=False).get(f"list:{user}").lrange(f"history:{user}", -REMEMBERED, -1)
        cached, history = await self._to_redis.call(reads.execute)
        if not cached:
            cached = await self._to_retrieval.call(lambda: self._retrieve(history, count))
            await self._to_redis.call(lambda: self._redis.set(f"list:{user}", cached, ex=CACHE_S))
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
        match scope["method"], scope["path"].split("/"):
            case "GET", ["", "users", user, "recommendations"]:
                count = int(parse_qs(scope["query_string"].decode()).get("n", ["6"])[0])
                items, outcome = await shop.recommend(user, count)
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
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    return answer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--redis", required=True, metavar="HOST:PORT")
    parser.add_argument("--retrieval", required=True, metavar="HOST:PORT")
    parser.add_argument("--truth", type=Path, required=True)
    parser.add_argument("--mix-up", action="store_true")
    given = parser.parse_args()
    with given.history.open() as file:
        by_popularity = [item for item, _ in Counter(row["item"] for row in csv.DictReader(file)).most_common()]
    served = application(Shop(by_popularity, given.redis, given.retrieval, given.mix_up), given.truth)
    uvicorn.run(served, host="127.0.0.1", port=given.port, lifespan="off", log_level="warning")
