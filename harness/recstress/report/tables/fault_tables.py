"""The tables of what faults and changes in load did to a target, and of how it recovered."""

import math

from recstress.analyze.run.recovery import RISE, Recovery
from recstress.analyze.run.summary import Targets
from recstress.report.document import Table
from recstress.report.sentences.recovery_findings import hits_lost
from recstress.report.tables import target_tables
from recstress.report.text import NONE, count, number, percent, secs
from recstress.scenario.model import Scenario


def _setting(scenario: Scenario, name: str) -> str:
    fault = next(each for each in scenario.faults if each.name == name)
    end = min(fault.until or scenario.load.length, scenario.load.length)
    setting = f"{fault.kind} {fault.strength}".strip()
    if fault.link:
        setting += f" on {fault.link}"
    setting += f", at {secs(fault.start)}" if fault.ends_by_itself else f", {secs(fault.start)} to {secs(end)}"
    if fault.every:
        setting += f", every {secs(fault.every)}"
    return setting


def injected(targets: Targets, scenario: Scenario) -> Table:
    rows: target_tables.Labelled = []
    for name, target in targets.items():
        for fault, figures in target.faults.items():
            words = [name, fault, _setting(scenario, fault), percent(figures.share), percent(figures.observed_share)]
            rows.append((words, figures))
        if target.faults and target.unfaulted:
            rows.append(([name, "no fault", NONE, NONE, NONE], target.unfaulted))
    return target_tables.errors(
        rows,
        ["target", "fault", "setting", "share set", "share hit"],
        title="Injected and observed",
        latency=True,
        note="A row has only the requests that its fault hit. A request under two faults counts for both.",
    )


def _time(seconds: float | None, at_least: bool = False) -> str:
    if seconds is None:
        return "never"
    return f"over {secs(seconds, 2)}" if at_least else secs(seconds, 2)


def _lists_time(each: Recovery) -> str:
    if each.lists_s is None:
        return NONE
    return _time(None if each.stuck else each.lists_s, each.at_least)


def recoveries(targets: Targets) -> Table:
    rows = []
    for name, target in targets.items():
        for cause in dict.fromkeys(each.after for each in target.recoveries):
            events = [each for each in target.recoveries if each.after == cause]
            slowest = max(events, key=lambda each: math.inf if each.seconds is None else each.seconds)
            after = "a rise in load" if cause == RISE else cause
            times = [_time(slowest.seconds, slowest.at_least), _time(slowest.errors_s), _lists_time(slowest)]
            rows.append([name, after, count(len(events)), secs(slowest.at_s), *times, hits_lost(slowest)])
    return Table(
        ["target", "after", "times", "from", "longest time to recover", "errors", "lists", "hits lost meanwhile"],
        rows,
        title="Recovery",
        note="Until the errors and the degraded lists are within their gates. Hits are a share of the whole run's.",
        labels=2,
        deciding=["longest time to recover"],
    )


def clusters(targets: Targets) -> Table:
    rows = []
    for name, target in targets.items():
        steady = target.clusters.steady
        for cluster, event in ((target.clusters.start, "the start"), (target.clusters.rise, "a rise in load")):
            if cluster and steady and (cluster.error_rate or steady.error_rate):
                row = [
                    name,
                    f"{secs(cluster.window_s, 2)} after {event}",
                    count(cluster.requests),
                    percent(cluster.error_rate),
                    percent(steady.error_rate),
                    number(cluster.times_likelier, 2),
                    "yes" if cluster.clustered else "no",
                ]
                rows.append(row)
    return Table(
        ["target", "window", "requests", "error rate", "in steady state", "times likelier", "cluster"],
        rows,
        title="Errors after a start or a rise",
        note="Requests under a fault are left out.",
        labels=2,
        deciding=["error rate", "cluster"],
    )
