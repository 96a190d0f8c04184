"""Puts the shop's Redis back to the end of history.csv, so that the shop forgets all that a run has told it.

Each instance also closes its breaker for retrieval, as a restart would.
"""

import argparse
import csv
import uuid
from collections import defaultdict
from pathlib import Path

import redis


def load_histories(history: Path, port: int) -> None:
    viewed = defaultdict(list)
    with history.open() as file:
        for row in csv.DictReader(file):
            viewed[row["user"]].append(row["item"])
    with redis.Redis(port=port).pipeline() as loading:
        loading.flushall()
        loading.set("generation", uuid.uuid4().hex)
        for user, items in viewed.items():
            loading.rpush(f"history:{user}", *items)
        loading.execute()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--history", type=Path, default=Path("history.csv"))
    parser.add_argument("--redis-port", type=int, default=8481)
    given = parser.parse_args()
    load_histories(given.history, given.redis_port)
