"""The shop's retrieval service: an ALS model and an HNSW index, which find products for a history of views.

It takes a line of JSON, {"history": [...], "count": 6}, and answers with a line that holds the products' ids.
"""

import argparse
import asyncio
import csv
import json
import random
from contextlib import suppress
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from builds import BUILDS, Build
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

WORKERS, SEARCH_S = 3, 0.01  # a stand-in for a large index, which makes this service the shop's limit
RECENT, RECENT_WEIGHT = 2, 4  # the last views count for more
NEIGHBOURS = 8  # of each product in the index


class Model:
    def __init__(self, views: list[tuple[str, str]], build: Build) -> None:
        self._products = sorted({item for _, item in views})
        self._columns = {item: column for column, item in enumerate(self._products)}
        rows = {user: row for row, user in enumerate(dict.fromkeys(user for user, _ in views))}
        cells = [rows[user] for user, _ in views], [self._columns[item] for _, item in views]
        model: Any = AlternatingLeastSquares(
            48, alpha=5, iterations=8, num_threads=1, random_state=build.model_seed, use_gpu=False
        )
        model.fit(csr_matrix((np.ones(len(views), np.float32), cells)), show_progress=False)
        self._factors = model.item_factors
        faiss.omp_set_num_threads(1)
        indexed = round(len(self._products) * build.indexed_share)
        self._indexed = np.array(sorted(random.Random(1).sample(range(len(self._products)), indexed)))
        self._index = faiss.IndexHNSWFlat(self._factors.shape[1], NEIGHBOURS, faiss.METRIC_INNER_PRODUCT)
        self._index.add(self._factors[self._indexed])
        self._index.hnsw.efSearch = build.ef_search

    def best(self, history: list[str], count: int) -> list[str]:
        """Products that are not in the history."""
        seen = [self._columns[item] for item in history if item in self._columns]
        if not seen:
            return []
        weights = np.ones(len(seen))
        weights[-RECENT:] = RECENT_WEIGHT
        taste = (weights @ self._factors[seen]).astype(np.float32)
        _, places = self._index.search(taste[None, :], count + len(seen))
        found = self._indexed[places[places >= 0]]
        return [self._products[column] for column in found if column not in seen][:count]


async def serve(model: Model, port: int) -> None:
    workers = asyncio.Semaphore(WORKERS)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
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
    parser.add_argument("--build", choices=BUILDS, default="main")
    given = parser.parse_args()
    with given.history.open() as file:
        trained = Model([(row["user"], row["item"]) for row in csv.DictReader(file)], BUILDS[given.build])
    asyncio.run(serve(trained, given.port))
