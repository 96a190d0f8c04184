"""An approximate index of made-up items, served over HTTP. It writes items.csv, with each item's true neighbours."""

import argparse
import csv
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import faiss
import numpy as np

ITEMS, DIMENSIONS, NEAREST = 3000, 32, 10
LINKS = 12  # of each item in the graph
VECTORS = np.random.default_rng(1).standard_normal((ITEMS, DIMENSIONS)).round(3).astype(np.float32)


def approximate_index(ef_search: int) -> faiss.Index:
    faiss.omp_set_num_threads(1)
    index = faiss.IndexHNSWFlat(DIMENSIONS, LINKS)
    index.add(VECTORS)
    index.hnsw.efSearch = ef_search
    return index


def neighbours(index: faiss.Index, item: int, vector: list[float], count: int) -> list[int]:
    """An item is no neighbour of itself."""
    _, (found,) = index.search(np.array([vector], np.float32), count + 1)
    return [other for other in found.tolist() if other not in (item, -1)][:count]


def write_items(path: Path) -> None:
    exact = faiss.IndexFlatL2(DIMENSIONS)
    exact.add(VECTORS)
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["item", "embedding", "nearest"])
        for item, vector in enumerate(VECTORS.tolist()):
            rows.writerow([item, json.dumps(vector), json.dumps(neighbours(exact, item, vector, NEAREST))])


def serve(index: faiss.Index, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps({"ids": neighbours(index, asked["item"], asked["vector"], asked["k"])}).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 1024
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8490)
    parser.add_argument("--ef-search", type=int, default=64, help="a lower one is quicker, and misses more")
    given = parser.parse_args()
    write_items(Path(__file__).with_name("items.csv"))
    serve(approximate_index(given.ef_search), given.port)
