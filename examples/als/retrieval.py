"""The shop's retrieval service: an implicit ALS model that finds the best products for a history of views.

It takes a line of JSON, {"history": [...], "count": 6}, and answers with a line that holds the products' ids.
"""

import argparse
import asyncio
import csv
import json
from pathlib import Path
from typing import Any

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

WORKERS, SEARCH_S = 3, 0.01  # a stand-in for a large index, which makes this service the shop's limit
RECENT, RECENT_WEIGHT = 2, 4  # the last views count for more


class Model:
    def __init__(self, views: list[tuple[str, str]]) -> None:
        self._products = sorted({item for _, item in views})
        self._columns = {item: column for column, item in enumerate(self._products)}
        rows = {user: row for row, user in enumerate(dict.fromkeys(user for user, _ in views))}
        cells = [rows[user] for user, _ in views], [self._columns[item] for _, item in views]
        model: Any = AlternatingLeastSquares(48, alpha=5, iterations=8, num_threads=1, random_state=1, use_gpu=False)
        model.fit(csr_matrix((np.ones(len(views), np.float32), cells)), show_progress=False)
        self._factors = model.item_factors

    def best(self, history: list[str], count: int) -> list[str]:
        """Products that are not in the history."""
        seen = [self._columns[item] for item in history if item in self._columns]
        if not seen:
            return []
        weights = np.ones(len(seen))
        weights[-RECENT:] = RECENT_WEIGHT
        scores = self._factors @ (weights @ self._factors[seen])
        scores[seen] = -np.inf
        return [self._products[column] for column in np.argsort(-scores)[:count]]


async def serve(model: Model, port: int) -> None:
    workers = asyncio.Semaphore(WORKERS)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if line := await reader.readline():
            async with workers:
                if not reader.at_eof():  # else the shop has stopped waiting
                    await asyncio.sleep(SEARCH_S)
                    writer.write(json.dumps(model.best(**json.loads(line))).encode() + b"\n")
        writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path)
    parser.add_argument("--port", type=int, required=True)
    given = parser.parse_args()
    with given.history.open() as file:
        asyncio.run(serve(Model([(row["user"], row["item"]) for row in csv.DictReader(file)]), given.port))
