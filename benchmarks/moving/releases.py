"""Releases of each moving recommender, mirrored on the virtual clock."""

import shutil
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.bench import table
from benchmarks.moving.defects import Sound
from benchmarks.moving.healthy import POPULAR, Learns, Reply
from benchmarks.moving.kinds import HEALTHY, settings
from benchmarks.moving.shop import CATEGORY, ITEMS, LIMIT, number_of, write_log
from benchmarks.moving.virtual import virtual_mirror
from recstress.analyze.comparing.compare import compare_runs
from recstress.analyze.run.summary import summarise
from recstress.api import Run
from recstress.records.folder import RunFolder
from recstress.verdict import Verdict

SEED = 100


class Release(NamedTuple):
    description: str
    gate: str | None = None  # that it should fail
    bias: np.ndarray = np.zeros(ITEMS)  # added to each item's score
    popular_share: float = 0  # of the users
    by_category_share: float = 0
    cut_share: float = 0


RELEASES = {
    "same": Release("is the same build"),
    "retrained": Release("is trained again", bias=np.random.default_rng(1).normal(0, 0.04, ITEMS)),
    "partial": Release("lacks a quarter of the items", "lost_items", np.where(np.arange(ITEMS) % 4 == 1, -np.inf, 0)),
    "popular": Release("gives a tenth of the users the popular list", "common_lists", popular_share=0.1),
    "category": Release("gives a third of the users their category's list", "common_lists", by_category_share=1 / 3),
    "cut": Release("cuts the lists of a tenth of the users in half", "short_lists", cut_share=0.1),
}


class Released(Sound):
    def __init__(self, kind: str, release: Release, seed: int) -> None:
        recommender: Learns = HEALTHY[kind](seed)
        scores = recommender.scores
        recommender.scores = lambda *asked: scores(*asked) + release.bias  # type: ignore[method-assign]
        super().__init__(recommender, seed)
        self._release = release

    def answer(self, now: float, user: str, unlucky: bool) -> Reply:
        draw = number_of(f"release of {user}") % 1000 / 1000
        if draw < self._release.popular_share:
            return Reply(POPULAR)
        if draw < self._release.by_category_share:
            return Reply(np.flatnonzero(number_of(user) % 12 == CATEGORY)[:LIMIT].tolist())
        items = self.own(now, user).items
        return Reply(items[: len(items) // 2] if draw < self._release.cut_share else items)


def mirrored(kind: str, names: list[str], seed: int, folder: Path, **changes: Any) -> Run:
    """`main` and these releases of it, each with luck of its own."""
    log = folder / f"views-{seed}.csv"
    if not log.exists():
        write_log(log, seed)
    scenario = settings(log, "http://127.0.0.1:1", seed)
    (target,) = scenario["targets"]
    scenario["load"]["duration"] = "5s"
    scenario["targets"] = [target | {"name": name} for name in ("main", *names)]
    scenario |= {"assignment": "mirror", "calm": False}
    servers = [Released(kind, RELEASES[name], seed + place) for place, name in enumerate(("same", *names))]
    shutil.rmtree(folder / "run", ignore_errors=True)
    run, _, _ = virtual_mirror(scenario | changes, servers, folder / "run")
    return run


def section(folder: Path) -> str:
    right, reverse = Counter[str](), Counter[str]()
    wrong_on: dict[str, list[str]] = {name: [] for name in RELEASES}
    for kind in HEALTHY:
        run = RunFolder.open(mirrored(kind, list(RELEASES), SEED, folder).path)
        summary = summarise(run)
        for name, release in RELEASES.items():
            ahead = compare_runs([run], [summary], "main", targets=[name])
            back = compare_runs([run], [summary], name, targets=["main"])
            failed = [gate.name for gate in ahead.comparisons[0].with_verdict(Verdict.FAIL)]
            is_right = release.gate in failed if release.gate else ahead.verdict is Verdict.PASS
            right[name] += is_right
            reverse[name] += back.verdict is Verdict.PASS
            if not is_right or back.verdict is not Verdict.PASS:
                wrong_on[name].append(f"`{kind}`")
            missed_back = [gate.name for gate in back.comparisons[0].gates if gate.verdict is not Verdict.PASS]
            print(kind, name, ahead.verdict, failed, "and back", back.verdict, missed_back, file=sys.stderr)
    rows = []
    for name, release in RELEASES.items():
        counts = (f"{each[name]} of {len(HEALTHY)}" for each in (right, reverse))
        rightly = f"fails `{release.gate}`" if release.gate else "passes"
        rows.append([release.description, rightly, *counts, ", ".join(wrong_on[name]) or "–"])
    return f"""## Releases of recommenders that move

{table(["the release", "should", "does so", "the other way round passes", "wrong on"], rows)}

These runs are simulated. Each of the {len(HEALTHY)} healthy servers above is mirrored once with its releases, for 1,000
requests on the virtual clock, with no twin ([releases.py](../benchmarks/moving/releases.py)). The gates were developed
on these servers, with another seed."""
