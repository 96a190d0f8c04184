"""One of the bench's servers on a socket: `python -m benchmarks.moving.server KIND DEFECT SEED PORT FILE`.

It adds the trace id of each request that it harms to FILE.
"""

import json
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import uvicorn

from benchmarks.moving.defects import Sound
from benchmarks.moving.kinds import server_of


def application(server: Sound, harmed: Path) -> Callable[..., Awaitable[None]]:
    log = harmed.open("a", buffering=1)

    async def answer(
        scope: dict[str, Any], receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]
    ) -> None:
        body = b""
        if scope["method"] == "GET":
            reply = server.recommend(time.monotonic(), dict(parse_qsl(scope["query_string"].decode()))["user"])
            body = json.dumps({"items": [f"sku-{item}" for item in reply.items]}).encode()
            if reply.harmed:
                log.write(dict(scope["headers"])[b"traceparent"][3:35].decode() + "\n")
        else:
            view = json.loads((await receive())["body"])
            server.recommender.view(time.monotonic(), view["user"], int(view["item"].removeprefix("sku-")))
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
        await send({"type": "http.response.body", "body": body})

    return answer


if __name__ == "__main__":
    kind, defect, seed, port, file = sys.argv[1:]
    served = application(server_of(kind, defect, int(seed)), Path(file))
    uvicorn.run(served, port=int(port), lifespan="off", log_level="error", backlog=4096)
