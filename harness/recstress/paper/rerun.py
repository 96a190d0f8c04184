"""The paper's experiment over real HTTP. The paper gives the systems, days and volumes; the rest is assumed."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd
from msgspec import Struct

from recstress.analyze.live_experiments.experiment import Experiment, assess
from recstress.analyze.run.summary import Summary, daily_counts
from recstress.analyze.run.target import TargetSummary
from recstress.export import write_world
from recstress.logs.events.event import SLOTS
from recstress.paper import published
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
from recstress.study.trials import RUNS, trial
from recstress.supervise.options import Options

_ALGORITHMS = dict(zip(published.SYSTEMS, ("recency", "recency", "recency-random", "georec"), strict=True))
_SLOTS = {publisher: hits + misses for publisher, (hits, misses, _) in published.OFFLINE["Recency"].items()}
# The two flows are the lowest there is, chosen so that RecencyRandom has invalid replies there, as in Table 5.
# In the NewsREEL log of 2014, 1677 has 60 articles a day. No system has a hit on 13554, and 694 is as in that log.
_FITTED: dict[int, dict[str, float]] = {
    13554: {"articles_per_day": 1, "no_item": 1},
    1677: {"articles_per_day": 1, "no_item": 0},
    694: {"no_item": 0.84},
}
_MIX = {"recommendation_request": 96, "impression": 1, "item_update": 3}
_COMMON = {
    "cold_start": True,
    "give_up": "2s",
    "mix": _MIX,
    "world": {
        "publishers": [
            {"id": publisher, "share": slots} | _FITTED.get(publisher, {}) for publisher, slots in _SLOTS.items()
        ]
    },
    "gates": {"error_rate": "100%"},
}
# All four run on the same kind of server, so that any difference between them comes from the algorithm or by chance.
_SERVER = {
    "service_time": "3ms",
    "service_spread": 0.5,
    "workers": 2,
    "scale_lag": "300ms",
    "warm_up": 100,
    "warm_up_factor": 20,
}
_RATES = {"2015": 1200, "2016": 1600}
_SECONDS = {"2015": 69, "2016": 98}
_ABSENCES: dict[str, dict[str, dict[str, object]]] = {
    "2015": {"RecencyRandom": {"first_day": 13}},
    "2016": {"Recency2": {"away_days": list(range(32, 40))}},
}
_OFFLINE_DAYS, _OFFLINE_RATE = 7, 2500
EXTREME_RATE = 12_000


def _target(system: str, server: Mapping[str, object]) -> dict[str, object]:
    behaviour = dict(server) | {"original_defect": system == "RecencyRandom"}
    return {"name": system, "algorithm": _ALGORITHMS[system], "behaviour": behaviour}


def _scenario(name: str, **settings: object) -> Scenario:
    return Scenario.model_validate(_COMMON | {"name": f"paper-{name}"} | settings)


def online(period: str, full: bool) -> Scenario:
    days = published.DAYS[period]
    rate = _RATES[period]
    requests = sum(counts.requests for counts in published.ONLINE[period].values())
    length = round(requests * sum(_MIX.values()) / _MIX["recommendation_request"] / rate) if full else _SECONDS[period]
    day = length / days
    bursts = [{"day": number, "hour": 0, "hours": 6, "factor": 6} for number in range(10, days, 18)]
    faults = [
        {"kind": "reset", "share": 0.02, "from": f"{4 * day}s", "until": f"{5 * day}s", "every": f"{12 * day}s"},
        {
            "kind": "latency",
            "latency": "60ms",
            "jitter": "50ms",
            "share": 0.05,
            "from": f"{7 * day}s",
            "until": f"{8 * day}s",
            "every": f"{20 * day}s",
        },
    ]
    targets = [_target(system, _SERVER) | _ABSENCES[period].get(system, {}) for system in published.SYSTEMS]
    targets[1]["twin_of"] = "Recency"
    load = {"shape": "diurnal", "rate": rate, "duration": f"{length}s", "days": days, "bursts": bursts}
    return _scenario(
        period,
        seed=int(period),
        assignment="split",
        load=load,
        clicks={"daily_spread": 0.65},
        faults=faults,
        targets=targets,
    )


def _offline(log: Path, full: bool) -> Scenario:
    length = sum(_SLOTS.values()) / SLOTS / _OFFLINE_RATE if full else 10
    targets = [_target(system, {}) for system in published.OFFLINE_SYSTEMS]
    load = {"shape": "diurnal", "rate": _OFFLINE_RATE, "duration": f"{length}s", "days": _OFFLINE_DAYS}
    with log.open("w", encoding="utf-8") as file:
        write_world(_scenario("world", load=load, targets=targets), Inputs(), file)
    return _scenario(
        "offline", load={"shape": "replay", "log": str(log), "speed": _OFFLINE_DAYS * 86400 / length}, targets=targets
    )


def _extreme() -> Scenario:
    targets = [_target(system, {}) for system in published.OFFLINE_SYSTEMS]
    return _scenario(
        "extreme", cold_start=False, give_up="10s", load={"rate": EXTREME_RATE, "duration": "4s"}, targets=targets
    )


class Rerun(Struct, frozen=True):
    complete: bool
    full: bool
    cores: int | None
    problems: list[str]
    experiments: dict[str, Experiment] = {}  # by baseline
    runs: dict[str, dict[str, TargetSummary]] = {}


def rerun(full: bool, folder: Path, announce: Callable[[str], None]) -> Rerun:
    def run(name: str, scenario: Scenario) -> Summary:
        announce(f"Running {name}")
        options = Options(command="recstress paper --full" if full else "recstress paper")
        return trial(scenario, options, folder / RUNS / name).summary

    summaries = {period: run(period, online(period, full)) for period in published.DAYS}
    log = folder / RUNS / "world.log"
    summaries["offline"] = run("offline", _offline(log, full))
    log.unlink()
    summaries["extreme"] = run("extreme", _extreme())
    problems = [f"{name}: {problem}" for name, summary in summaries.items() for problem in summary.problems]
    if not all(summary.complete for summary in summaries.values()):
        return Rerun(complete=False, full=full, cores=os.cpu_count(), problems=problems)
    counts = pd.concat([daily_counts(summaries[period].targets).assign(period=period) for period in published.DAYS])
    experiments = {
        baseline: assess(counts, baseline, [("Recency", "Recency2")]) for baseline in published.SIGNIFICANT_DAYS
    }
    runs = {name: summary.targets for name, summary in summaries.items()}
    return Rerun(complete=True, full=full, cores=os.cpu_count(), problems=problems, experiments=experiments, runs=runs)
