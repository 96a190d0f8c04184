"""The example shop's builds as releases, on sockets: mirrored, in separate runs, and on a noisy machine."""

import random
import runpy
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.bench import table
from benchmarks.cases import scenario_file
from benchmarks.example import EXAMPLE, running_shop
from recstress.analyze.comparing.compare import Compared, compare_runs
from recstress.analyze.comparing.own_gates import own_failures
from recstress.analyze.comparing.regression import GatedComparison
from recstress.analyze.run.summary import Summary, summarise
from recstress.children import Child
from recstress.records.folder import RunFolder
from recstress.report.sentences.release_story import story
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.supervise.options import Options
from recstress.supervise.start import recorded
from recstress.verdict import Verdict

SEEDS = range(3, 8)
NOISY_SEEDS = range(1, 21)
_BURNER = """
import random, time
while True:
    time.sleep(random.expovariate(1 / 0.4))
    until = time.monotonic() + random.expovariate(1 / 0.4)
    while time.monotonic() < until:
        pass
"""


class Release(NamedTuple):
    description: str
    verdict: Verdict
    cause: str  # words that its headline must have


RELEASES = {
    "partial-index": Release("has an index without a quarter of the items", Verdict.FAIL, "no longer recommends"),
    "low-recall": Release("has a lower `ef_search`, with `least_overlap = 0.95`", Verdict.FAIL, "weighted by rank"),
    "half-popular": Release("gives half of the users the popular list", Verdict.FAIL, "the same few popular items"),
    "tv-feature": Release("has lost a feature for users on a TV", Verdict.FAIL, "users with platform = tv"),
    "slower": Release("takes 20 ms longer", Verdict.FAIL, " ms"),
    "retrained": Release("is trained again", Verdict.PASS, "no worse"),
}
Shops = dict[str, int]  # the port of each


@contextmanager
def running_shops(folder: Path) -> Iterator[Shops]:
    builds = {"main": "main", "twin": "main"} | {name: name for name in RELEASES}
    with ExitStack() as stack:
        yield {name: stack.enter_context(running_shop(folder / name, "--build", builds[name])) for name in builds}


def _target(name: str, shops: Shops, reset: bool = True) -> dict[str, Any]:
    target: dict[str, Any] = {
        "name": name,
        "url": f"http://127.0.0.1:{shops[name]}",
        "protocol": "http",
        "recommend": {"path": "/users/{user}/recommendations?n={limit}", "items": "data[].id"},
        "impression": {"path": "/views", "json": {"user": "{user}", "item": "{item}"}},
    }
    if reset:
        target["reset"] = [sys.executable, f"{name}/reset.py", "--history", f"{name}/history.csv"]
    if name == "low-recall":
        target["compare"] = {"least_overlap": 0.95}
    return target


def _record(folder: Path, name: str, **settings: object) -> None:
    """It writes no report, since each pair is judged later."""
    world = {"catalogue": "main/products.csv", "users": "main/users.csv"}
    file = scenario_file(folder, **{"assignment": "mirror", "world": world} | settings)
    with recorded(read_scenario(file, Overrides()), Options(folder / name, quiet=True)):
        pass


def _day(folder: Path, seed: int, rate: int, duration: str) -> dict[str, Any]:
    """Each seed has a day of its own, with other visits."""
    log = folder / f"day-{seed}.csv"
    write = runpy.run_path(str(EXAMPLE / "make_events.py"))["write"]
    write(log, datetime(2026, 3, 8, 8), timedelta(hours=12), 5000, random.Random(100 + seed))
    return {"log": log.name, "rate": rate, "duration": duration}


def record_releases(folder: Path, shops: Shops, seed: int) -> None:
    """Two runs of all the builds. Before the second, `main` alone is not reset, so it knows that day's views."""
    settings = {"seed": seed, "load": _day(folder, seed, 35, "15s"), "deadline": "250ms", "calm": False}
    for name in ("first", "second"):
        targets = [_target(each, shops, reset=name == "first" or each != "main") for each in shops]
        targets[1]["twin_of"] = "main"
        _record(folder, f"{name}-{seed}", targets=targets, **settings)
    targets = [_target(each, shops, reset=False) for each in ("main", "half-popular")]
    simulated = {"load": {"rate": 200, "duration": "3s"}, "mix": {"recommendation_request": 1, "impression": 1}}
    _record(folder, f"no-log-{seed}", assignment="each", seed=seed, calm=False, targets=targets, **simulated)


def record_noisy(folder: Path, shops: Shops, seeds: Iterable[int]) -> None:
    """`twin` is the identical build here, and not a noise floor."""
    burner = Child([sys.executable, "-c", _BURNER])
    try:
        for seed in seeds:
            targets = [_target(name, shops, reset=False) for name in ("main", "twin", "slower")]
            load = _day(folder, 10 + seed, 70, "3s")
            _record(folder, f"noisy-{seed}", seed=seed, load=load, calm=False, targets=targets)
    finally:
        burner.stop()


@cache
def _opened(path: Path) -> tuple[RunFolder, Summary]:
    folder = RunFolder.open(path)
    return folder, summarise(folder)


def _compared(paths: list[Path], baseline: str, target: str) -> Compared:
    """The baseline is a target of the first run, and the candidate one of the last."""
    folders, summaries = map(list, zip(*map(_opened, paths), strict=True))
    label = f"{paths[-1].name}/{target}" if len(paths) > 1 else target
    found = compare_runs(folders, summaries, baseline, targets=[label])
    print(f"{paths[0].name}/{baseline} to {label}: {found.verdict}: {story(found).headline}", file=sys.stderr)
    return found


def _is(release: Release, found: Compared) -> bool:
    return found.verdict is release.verdict and release.cause in story(found).headline


def _row(release: Release, how: str, compared: Callable[[int, bool], Compared]) -> list[str]:
    """`compared` takes a seed, and whether to go the other way round."""
    ahead = [compared(seed, False) for seed in SEEDS]
    right = sum(_is(release, each) for each in ahead)
    back = sum(compared(seed, True).verdict is Verdict.PASS for seed in SEEDS)
    gates = Counter(gate for each in ahead for gate in _missed(each.comparisons[0]))
    named = ", ".join(f"`{gate}`" for gate, count in gates.items() if count > len(SEEDS) / 2) or "–"
    return [release.description, how, release.verdict, f"{right} of {len(SEEDS)}", f"{back} of {len(SEEDS)}", named]


def _missed(comparison: GatedComparison) -> list[str]:
    return [gate.name for gate in comparison.gates if gate.verdict is not Verdict.PASS]


def releases_table(folder: Path) -> str:
    def pair(runs: list[str], name: str) -> Callable[[int, bool], Compared]:
        def compared(seed: int, reverse: bool) -> Compared:
            paths = [folder / f"{run}-{seed}" for run in runs]
            return _compared(paths[::-1], name, "main") if reverse else _compared(paths, "main", name)

        return compared

    again = Release("is the same build, run again with no `reset`", Verdict.INCONCLUSIVE, "reset")
    rows = [_row(again, "two runs", pair(["first", "second"], "main"))]
    for name, release in RELEASES.items():
        rows.append(_row(release, "mirrored", pair(["first"], name)))
        rows.append(_row(release, "two runs", pair(["first", "second"], name)))
    rows.append(_row(RELEASES["half-popular"], "in turn, with no log", pair(["no-log"], "half-popular")))
    header = ["the release", "how", "should be", "verdict and cause are right", "the other way round passes"]
    return table([*header, "gates missed"], rows)


def noisy_table(folder: Path) -> str:
    runs = [folder / f"noisy-{seed}" for seed in NOISY_SEEDS]
    rows = []
    for name, description in (("twin", "is identical"), ("slower", "takes 20 ms longer")):
        found = [_compared([run], "main", name) for run in runs]
        verdicts = Counter(each.verdict for each in found)
        borne = [each for each in found if own_failures(each.targets["main"]) <= 0.5]
        gaps = [each.comparisons[0].changes["latency"].found.difference for each in borne]
        counts = [str(verdicts[verdict]) for verdict in Verdict]
        rows.append([description, *counts, str(len(found) - len(borne)), f"{min(gaps):+.1f} to {max(gaps):+.1f} ms"])
    return table(["the build", *Verdict, "`main` was overloaded", "median difference in latency, in the others"], rows)


def text(folder: Path) -> str:
    return f"""## Releases of the example shop

{releases_table(folder)}

These runs are measured, on sockets ([shop_releases.py](../benchmarks/shop_releases.py)). Each build is a whole
[example shop](../examples/als) that learns, caches and explores, and each seed is another day of visits. `main`, its
twin and all the releases are mirrored in one run, at 35 page views a second for 15 s, with a deadline of 250 ms and no
witnesses. Each pair is taken from that run. "Two runs" holds `main` against the release in a second such run. With no
log, each of the two gets simulated users for 3 s. The cause is right if the headline names it.

A shop that already knows the day's views has no hits to compare. So it is inconclusive as a candidate, and the headline
names `reset`. The reverse of the lower `ef_search` has no `least_overlap`, which would fail either way round.
The eight shops share two cores with recstress, so latency varies from run to run. Any other verdict than the one due
counts as wrong. The rules on lost items and on latency were developed on these builds, so they are not unseen.

## Mirrored on a noisy machine

{noisy_table(folder)}

These are {len(NOISY_SEEDS)} measured runs of three example shops, at 70 page views a second for 3 s, with no twin and
no witnesses. Another process burns one of the two cores for half of the time, in random spells of 0.4 s on average.
`main` was overloaded if it failed over half of its requests, which makes a run inconclusive."""


def section(folder: Path) -> str:
    with running_shops(folder) as shops:
        for seed in SEEDS:
            record_releases(folder, shops, seed)
        record_noisy(folder, shops, NOISY_SEEDS)
    return text(folder)
