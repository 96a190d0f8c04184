"""`summary.json`: every figure of a run, from its folder alone. All reports are laid out from it."""

import msgspec
import numpy as np
import pandas as pd

from recstress.analyze import Figures
from recstress.analyze.blame import best_case, judged
from recstress.analyze.clicks import foreign
from recstress.analyze.differences import Blocks, cause, condense, differences
from recstress.analyze.experiment import assess
from recstress.analyze.faults import under_faults
from recstress.analyze.frames import notifications_of, requests_of
from recstress.analyze.gates import Reading, gate_name, judge, worst
from recstress.analyze.overtime import clusters, intervals, recoveries
from recstress.analyze.profile import deliveries, distribution, profile, profiles, spread
from recstress.analyze.scoring import score_replay
from recstress.plan.timeline import Timeline
from recstress.records.folder import RunFolder
from recstress.records.manifest import FORMAT, INTERRUPTED
from recstress.scenario.model import Scenario

MOST_PUBLISHERS = 50
_FAR_BEHIND_MS, _FAR_BEHIND_SHARE = 250, 0.05
_ADVICE = "Lower the rate, add --workers, or give the generator a core of its own"


def summarise(folder: RunFolder) -> Figures:
    manifest, scenario = folder.manifest, folder.scenario
    timeline = Timeline(scenario.load, manifest.log_start_ms)
    targets, blocks = {}, {}
    for name in (target.name for target in scenario.targets):
        requests = requests_of(folder, name)
        targets[name] = _target(folder, timeline, name, requests, notifications_of(folder, name))
        if len(scenario.targets) > 1:
            blocks[name] = condense(requests, timeline.length)
        del requests
    problems = [problem[0].upper() + problem[1:] + "." for problem in manifest.problems]
    problems += (
        [] if manifest.finished else ["The run did not finish: it was killed, its disk was full, or it is still going."]
    )
    whole = all(each["planned"] == each["recorded"] for each in targets.values())
    if problems:  # a broken run clears nobody and blames nobody
        for each in targets.values():
            _withhold(each)
    return {
        "format": FORMAT,
        "verdict": worst([each["verdict"] for each in targets.values()]) if whole else "inconclusive",
        "complete": whole and manifest.finished and INTERRUPTED not in manifest.problems,
        "scenario": scenario.name,
        "seed": scenario.seed,
        "problems": problems + [problem for each in targets.values() for problem in each["problems"]],
        "notes": [*dict.fromkeys(manifest.notes), *_hiccups(targets, scenario)],
        "targets": targets,
        "comparisons": _side_by_side(scenario, blocks) if whole else [],
        "experiment": _experiment(scenario, targets),
    }


def _target(
    folder: RunFolder, timeline: Timeline, name: str, requests: pd.DataFrame, notifications: pd.DataFrame
) -> Figures:
    manifest, scenario = folder.manifest, folder.scenario
    best = best_case(requests, scenario)
    days = profiles(requests, "day")
    gates = judge(requests, notifications, scenario, timeline, name)
    if crash := manifest.crashes.get(name):
        gates.append(Reading("crashes", "count", limit=0, value=1).gate("fail"))
    figures = {
        "verdict": worst([gate["verdict"] for gate in gates]),
        "planned": manifest.planned.get(name, 0),
        "recorded": len(requests) + int(notifications["planned"].sum()),
        **profile(requests),
        "service_ms": spread(requests["service_ms"][requests["status"] > 0]),
        "foreign_catalogue": foreign(requests),
        "gates": gates,
        "crash": msgspec.to_builtins(crash),
        "notifications": deliveries(notifications),
        "generator": _generator(requests, notifications, best),
        "clusters": _clusters(requests, best, scenario, timeline),
        "recoveries": recoveries(judged(requests), scenario, timeline, name),
        "days_with_errors": sum(day["ok"] < day["requests"] for day in days.values()),
        "offline": score_replay(folder, name) if scenario.load.log else None,
        "faults": under_faults(requests, folder, name),
        "unfaulted": profile(requests[requests["effects"] == 0]) if scenario.faults else None,
        "phases": profiles(requests, "phase"),
        "publishers": profiles(requests, "publisher", MOST_PUBLISHERS),
        "days": days,
        "distribution": distribution(requests["latency_ms"]),
        "intervals": intervals(requests, notifications, timeline.length).replace({np.nan: None}).to_dict("list"),
    }
    doubts = _doubts(name, figures)
    if doubts:
        _withhold(figures)
    return figures | {"problems": doubts or _undecided(name, figures)}


def _clusters(requests: pd.DataFrame, best: pd.DataFrame, scenario: Scenario, timeline: Timeline) -> Figures:
    """The figures are as measured, but a cluster must also show without the errors that the harness may have caused."""
    found, certain = clusters(requests, scenario, timeline), clusters(best, scenario, timeline)
    for key in found.keys() - {"steady"}:
        found[key]["clustered"] &= certain[key]["clustered"]
    return found


def _generator(requests: pd.DataFrame, notifications: pd.DataFrame, best: pd.DataFrame) -> Figures:
    parts = (requests, notifications[notifications["planned"]])
    lateness = np.concatenate([part["send_lag_ms"] for part in parts])
    return {
        "send_lateness_ms": spread(lateness),
        "far_behind": int((lateness > _FAR_BEHIND_MS).sum()),
        "disturbed": sum(int(part["disturbed"].sum()) for part in parts),
        "errors_in_doubt": int((requests["code"] != best["code"]).sum()),
    }


def _hiccups(targets: Figures, scenario: Scenario) -> list[str]:
    return [
        f"The generator sent some messages to {name} up to {longest:,.0f} ms late, which does not change the verdict."
        for name, target in targets.items()
        if target["verdict"] != "inconclusive"
        and (longest := target["generator"]["send_lateness_ms"]["max"]) > scenario.deadline * 1000 / 2
    ]


def _withhold(target: Figures) -> None:
    target["verdict"] = "inconclusive"
    for gate in target["gates"]:
        if gate["name"] != "crashes":
            gate["verdict"] = "inconclusive"


def _doubts(name: str, target: Figures) -> list[str]:
    """Reasons for which none of a target's gates can be trusted."""
    planned, recorded, behind = target["planned"], target["recorded"], target["generator"]["far_behind"]
    if recorded < planned:
        return [
            f"{name}: {planned - recorded:,} of {planned:,} planned messages "
            f"({1 - recorded / planned:.1%}) have no record."
        ]
    if recorded > planned:
        return [
            f"{name} has {recorded:,} records for {planned:,} planned messages; do the workers run the same version?"
        ]
    if not target["requests"]:
        return [f"{name} was sent no recommendation request, so there is nothing to judge. Check the mix or the log."]
    if behind > _FAR_BEHIND_SHARE * recorded:
        return [
            f"The generator sent {behind / recorded:.0%} of the messages to {name} over "
            f"{_FAR_BEHIND_MS} ms late. {_ADVICE}."
        ]
    return []


def _undecided(name: str, target: Figures) -> list[str]:
    problems = []
    for gate in (gate for gate in target["gates"] if gate["verdict"] == "inconclusive"):
        which = gate_name(gate)
        if gate["value"] is None and not gate["unbounded"]:
            problems.append(
                f"{name}: the gate {which} has nothing to judge; no such message was sent, or faults doomed them all."
            )
        else:
            problems.append(
                f"{name} missed the gate {which} only through delays of the generator or Toxiproxy. {_ADVICE}."
            )
    return problems


def _side_by_side(scenario: Scenario, blocks: dict[str, Blocks]) -> list[Figures]:
    """Each target against its twin, or else against the first."""
    first, comparisons = scenario.targets[0], []
    for target in scenario.targets[1:]:
        baseline = target.twin_of or first.name
        found = differences(blocks[baseline], blocks[target.name], paired=True)
        twins = scenario.are_twins(target.name, baseline)
        comparisons.append(
            {"target": target.name, "baseline": baseline, "twins": twins, "cause": cause(found), "measures": found}
        )
    return comparisons


def daily_counts(targets: Figures) -> pd.DataFrame:
    """The sampled clicks of the targets whose lists the click model could judge."""
    rows = [
        (name, int(day), figures["requests"], figures["ctr"]["clicks"])
        for name, target in targets.items()
        if target["ctr"]["potential"] is not None
        for day, figures in target["days"].items()
    ]
    return pd.DataFrame(rows, columns=["system", "day", "requests", "clicks"])


def _experiment(scenario: Scenario, targets: Figures) -> Figures | None:
    """Only in a split run are the targets' clicks independent draws, as the tests assume."""
    counts = daily_counts(targets)
    systems = list(counts["system"].unique())
    if scenario.assignment != "split" or len(systems) < 2 or counts["day"].nunique() < 2:
        return None
    return assess(counts, systems[0], [pair for pair in scenario.twins if set(pair) <= set(systems)])
