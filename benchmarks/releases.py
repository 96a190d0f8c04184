"""Releases of an ALS model, healthy and broken, for `compare`. The shop that it is trained on is made up."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.cases import scenario_file, target
from benchmarks.planted import LIMIT

BROKEN = {
    "fallback": "falls back on 60% of requests",
    "one-list": "gives everyone one list",
    "stale": "has an index without the newest tenth of the items",
    "consumed": "offers items that the user has already consumed",
    "shard": "gives one user in eight another user's list",
}
_USERS, _ITEMS, _TASTES, _DAYS = 600, 400, 12, 30


def write_shop(folder: Path, seed: int) -> None:
    """`history.csv` and `today.csv`. Items come out over the month, and nobody takes one twice."""
    random, start, rows = np.random.default_rng(seed), 1_767_225_600, []
    out_on = np.sort(random.uniform(-_DAYS, _DAYS - 2, _ITEMS))
    kinds, appeal = random.integers(_TASTES, size=_ITEMS), random.lognormal(0, 0.8, _ITEMS)
    for user in range(1, _USERS + 1):
        liking = appeal * np.where(np.isin(kinds, random.choice(_TASTES, 2)), 25, 1)
        for day in [*sorted(random.uniform(0, _DAYS, 6)), _DAYS + random.random()]:
            weights = liking * (out_on < day) * np.where(out_on > day - 8, 3, 1)
            for place, item in enumerate(random.choice(_ITEMS, 4, replace=False, p=weights / weights.sum())):
                liking[item] = 0
                rows.append((round(start + day * 86400) + 40 * place, user, item + 1, day >= _DAYS))
    events = pd.DataFrame(rows, columns=["time", "user", "item", "today"]).sort_values("time")
    for today, part in events.groupby("today"):
        part.drop(columns="today").to_csv(folder / ("today.csv" if today else "history.csv"), index=False)


def scenario_of(release: str, folder: Path, seed: int) -> Path:
    """For `healthy`, `retrained` or one of BROKEN, trained on the folder's history, under its day's log."""
    history = pd.read_csv(folder / "history.csv")
    (rows, users), (columns, items) = (pd.factorize(history[key]) for key in ("user", "item"))  # the oldest item first
    matrix = csr_matrix((np.ones(len(history), np.float32), (rows, columns)))
    threadpool_limits(1, "blas")  # as implicit asks
    model = AlternatingLeastSquares(16, alpha=3, num_threads=1, random_state=seed + (release == "retrained"))
    model.fit(matrix, show_progress=False)
    missing = np.arange(len(items) * 9 // 10, len(items)) if release == "stale" else None
    best, _ = model.recommend(np.arange(len(users)), matrix, LIMIT, release != "consumed", filter_items=missing)
    if release == "shard":
        best = np.where((users.to_numpy() % 8 == 3)[:, None], np.roll(best, 1, axis=0), best)
    table = {
        "lists": dict(zip(map(str, users), items.to_numpy()[best].tolist(), strict=True)),
        "popular": history["item"].value_counts().index[:LIMIT].tolist(),
        "fallback": {"fallback": 0.6, "one-list": 1}.get(release, 0),
    }
    (file := folder / f"{release}.json").write_text(json.dumps(table))
    seconds = len(pd.read_csv(folder / "today.csv")) / 800
    load = {"log": "today.csv", "rate": 750, "duration": f"{seconds}s"}
    return scenario_file(
        folder, seed=seed, load=load, world={"catalogue": "history.csv"}, targets=[target("Table", file)]
    )
