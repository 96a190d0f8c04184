"""A shop's recommender behind a JSON API: an implicit ALS model, with each customer's history in Redis.

GET /users/USER/recommendations?n=6 gives {"data": [{"id": ...}]}, and POST /views takes {"user": ..., "item": ...}.
"""

import argparse
import asyncio
import csv
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import numpy as np
import redis
import redis.asyncio
import uvicorn
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

REMEMBERED = 30


class Popular:
    def __init__(self, views: list[tuple[str, str]]) -> None:
        self.ranked = [item for item, _ in Counter(item for _, item in views).most_common()]

    async def recommend(self, user: str, count: int) -> list[str]:
        return self.ranked[:count]

    async def view(self, user: str, item: str) -> None:
        """The ranking is that of the history."""


class Als(Popular):
    """With a `timeout`, it stops waiting for Redis and falls back on what is popular."""

    def __init__(self, views: list[tuple[str, str]], address: str, timeout: float | None) -> None:
        super().__init__(views)
        self._timeout = timeout
        self._columns = {item: column for column, item in enumerate(self.ranked)}
        histories: dict[str, list[str]] = {}
        for user, item in views:
            histories.setdefault(user, []).append(item)
        self._model = AlternatingLeastSquares(factors=8, alpha=5, num_threads=1, random_state=1, use_gpu=False)
        self._model.fit(self._matrix(list(histories.values())), show_progress=False)
        with redis.Redis.from_url(f"redis://{address}").pipeline() as loading:
            for user, items in histories.items():
                loading.rpush(f"history:{user}", *items)
            loading.execute()
        self._redis: Any = redis.asyncio.Redis.from_url(
            f"redis://{address}", decode_responses=True, max_connections=5000
        )

    def _matrix(self, histories: list[list[str]]) -> Any:
        cells = [(row, self._columns[item]) for row, items in enumerate(histories) for item in items]
        rows, columns = np.array(cells).T
        return csr_matrix((np.ones(len(cells), np.float32), (rows, columns)), (len(histories), len(self.ranked)))

    async def recommend(self, user: str, count: int) -> list[str]:
        history = []
        with suppress(TimeoutError):
            history = await asyncio.wait_for(self._redis.lrange(f"history:{user}", -REMEMBERED, -1), self._timeout)
        if not (known := [item for item in history if item in self._columns]):
            return await super().recommend(user, count)
        columns, _ = self._model.recommend(
            0, self._matrix([known]), count, filter_already_liked_items=False, recalculate_user=True
        )
        return [self.ranked[column] for column in columns]

    async def view(self, user: str, item: str) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._redis.rpush(f"history:{user}", item), self._timeout)


def application(model: Popular) -> Callable[..., Awaitable[None]]:
    async def answer(
        scope: dict[str, Any], receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]
    ) -> None:
        status, reply = 200, dict[str, Any]()
        match scope["method"], scope["path"].split("/"):
            case "GET", ["", "users", user, "recommendations"]:
                query = parse_qs(scope["query_string"].decode())
                count, page = int(query.get("n", ["6"])[0]), query.get("page", [""])[0]
                items = [item for item in await model.recommend(user, count + 1) if item != page]
                reply["data"] = [{"id": item} for item in items[:count]]
            case "POST", ["", "views"]:
                view = json.loads((await receive())["body"])
                await model.view(view["user"], view["item"])
            case _:
                status = 404
        await send(
            {"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]}
        )
        await send({"type": "http.response.body", "body": json.dumps(reply).encode()})

    return answer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--redis", help="HOST:PORT; without it, everyone gets the most popular items")
    parser.add_argument("--timeout", type=float, help="seconds to wait for Redis")
    given = parser.parse_args()
    with given.history.open() as file:
        seen = [(row["user"], row["item"]) for row in csv.DictReader(file)]
    chosen = Als(seen, given.redis, given.timeout) if given.redis else Popular(seen)
    uvicorn.run(application(chosen), host="127.0.0.1", port=given.port, lifespan="off", log_level="warning")
