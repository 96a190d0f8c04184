"""Recommenders with one planted defect each, and healthy ones that look like them: `planted.py NAME PORT [FILE]`.

GET /recs?user=USER gives {"items": [...]}, and POST /view and /item take notifications. Users are numbers, and items
are 1 to 500. A server that spoils a list on purpose adds a byte to FILE, so that its count can be held against ours.
"""

import asyncio
import json
import os
import random
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import uvicorn

ITEMS, LIMIT = range(1, 501), 6
POPULAR = list(ITEMS[:LIMIT])
_WORK_S, _WORKERS = 0.008, 2
_WEIGHTS = [1 / item for item in ITEMS]


@cache
def best(key: str) -> list[int]:
    """Fifteen items, of which the popular ones are the likeliest, so that users' lists overlap as real ones do."""
    return list(dict.fromkeys(random.Random(key).choices(ITEMS, _WEIGHTS, k=60)))[:15]


class Fixed:
    """Each user always gets the same list."""

    def __init__(self, file: Path | None) -> None:
        self.file = file

    def spoil(self, items: list[int]) -> list[int]:
        if self.file:
            with self.file.open("a") as counter:
                counter.write(".")
        return items

    def own(self, user: str) -> list[int]:
        return best(user)[:LIMIT]

    async def recommend(self, user: str) -> list[int]:
        return self.own(user)

    async def reply(self, user: str) -> tuple[int, bytes]:
        return 200, json.dumps({"items": await self.recommend(user)}).encode()

    def notified(self, path: str, body: dict[str, Any]) -> int:
        return 200


class Random(Fixed):
    def own(self, user: str) -> list[int]:
        return random.sample(best(user), LIMIT)


class Learns(Fixed):
    """The list follows the last item that the user viewed."""

    def __init__(self, file: Path | None) -> None:
        super().__init__(file)
        self._last: defaultdict[str, str] = defaultdict(str)

    def own(self, user: str) -> list[int]:
        return best(user + self._last[user])[:LIMIT]

    def notified(self, path: str, body: dict[str, Any]) -> int:
        if path == "/view":
            self._last[str(body["user"])] = f"/{body['item']}"
        return 200


class Rotates(Fixed):
    def own(self, user: str) -> list[int]:
        turn = int(time.time() / 1.5) % 15
        return (best(user) * 2)[turn : turn + LIMIT]


class Popular(Fixed):
    def own(self, user: str) -> list[int]:
        return POPULAR


class Slow(Fixed):
    async def recommend(self, user: str) -> list[int]:
        await asyncio.sleep(0.4)
        return self.own(user)


class OddJson(Fixed):
    async def reply(self, user: str) -> tuple[int, bytes]:
        return 200, json.dumps({"items": self.own(user), "score": float("nan"), "title": "\ud83d"}).encode("utf-8-sig")


class LoadsItsModel(Fixed):
    """Listens for two seconds before it can serve."""

    def __init__(self, file: Path | None) -> None:
        super().__init__(file)
        self._loaded = time.monotonic() + 2

    async def reply(self, user: str) -> tuple[int, bytes]:
        return (503, b"") if time.monotonic() < self._loaded else await super().reply(user)


class RareErrors(Fixed):
    share = 0.005

    async def reply(self, user: str) -> tuple[int, bytes]:
        return (500, b"") if random.random() < self.share else await super().reply(user)


class NeedsStore(Fixed):
    """Falls back while the store at the address in STORE is slow."""

    async def recommend(self, user: str) -> list[int]:
        reader, writer = await asyncio.open_connection(*os.environ["STORE"].split(":"))
        writer.write(b"GET /recs?user=1 HTTP/1.1\r\nHost: store\r\n\r\n")
        try:
            await asyncio.wait_for(reader.read(1000), 0.05)
        except TimeoutError:
            return self.spoil(POPULAR)
        finally:
            writer.close()
        return self.own(user)


class FallsBack(Fixed):
    """Answers at once with the popular list whenever all its workers are busy."""

    busy = 0

    async def recommend(self, user: str) -> list[int]:
        if self.busy >= _WORKERS:
            return self.spoil(POPULAR)
        self.busy += 1
        items = self.own(user)
        await asyncio.sleep(_WORK_S)
        self.busy -= 1
        return items


class RandomFallsBack(FallsBack, Random):
    pass


class LearnerFallsBack(FallsBack, Learns):
    pass


class CachesFallback(FallsBack):
    def __init__(self, file: Path | None) -> None:
        super().__init__(file)
        self._cache: dict[str, list[int]] = {}

    async def recommend(self, user: str) -> list[int]:
        if user not in self._cache:
            self._cache[user] = await super().recommend(user)
        return self._cache[user]


class MixesUsers(Fixed):
    """Keeps the user in a field that all requests share."""

    async def recommend(self, user: str) -> list[int]:
        self._user = user
        await asyncio.sleep(0.001)
        return self.own(user) if self._user == user else self.spoil(self.own(self._user))


class MinusOnes(Fixed):
    def own(self, user: str) -> list[int]:
        return [-1] * LIMIT


class Strangers(Fixed):
    def own(self, user: str) -> list[int]:
        return [item + 9000 for item in super().own(user)]


class Duplicates(Fixed):
    def own(self, user: str) -> list[int]:
        items = super().own(user)
        return [items[1], *items[1:]] if int(user) % 4 else items


class EmptyForSome(Fixed):
    def own(self, user: str) -> list[int]:
        return super().own(user) if int(user) % 20 else []


class CommonErrors(RareErrors):
    share = 0.02


class RefusesViews(Fixed):
    def notified(self, path: str, body: dict[str, Any]) -> int:
        return 500 if path == "/view" else 200


class RefusesUpdates(Fixed):
    def notified(self, path: str, body: dict[str, Any]) -> int:
        return 500 if path == "/item" else 200


class Dies(Fixed):
    """Exits as many seconds after its first request as LIVES says."""

    doomed = False

    def own(self, user: str) -> list[int]:
        if not self.doomed:
            self.doomed = True
            asyncio.get_running_loop().call_later(float(os.environ["LIVES"]), os._exit, 1)
        return super().own(user)


class Table(Fixed):
    """FILE holds each user's list, the popular one, and the share of requests that get that instead."""

    def __init__(self, file: Path | None) -> None:
        assert file
        self._table = json.loads(file.read_text())

    def own(self, user: str) -> list[int]:
        table = self._table
        return list(
            table["popular"] if random.random() < table["fallback"] else table["lists"].get(user, table["popular"])
        )


def application(server: Fixed) -> Callable[..., Awaitable[None]]:
    async def answer(
        scope: dict[str, Any], receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]
    ) -> None:
        if scope["method"] == "GET":
            status, body = await server.reply(dict(parse_qsl(scope["query_string"].decode()))["user"])
        else:
            status, body = server.notified(scope["path"], json.loads((await receive())["body"])), b""
        await send(
            {"type": "http.response.start", "status": status, "headers": [(b"content-length", b"%d" % len(body))]}
        )
        await send({"type": "http.response.body", "body": body})

    return answer


if __name__ == "__main__":
    name, port, *files = sys.argv[1:]
    chosen: Fixed = globals()[name](Path(files[0]) if files else None)
    uvicorn.run(application(chosen), port=int(port), lifespan="off", log_level="error", backlog=4096)
