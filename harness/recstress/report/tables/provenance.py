"""What a run's figures rest on: the generator's health, the assumptions, and the way to repeat it."""

import json

from recstress.analyze.run.summary import Targets
from recstress.records.manifest import Manifest
from recstress.report.document import Block, Code, Table, Text
from recstress.report.text import count, counted, ms, number, percent, secs
from recstress.scenario.model import Scenario


def generator(targets: Targets, manifest: Manifest) -> list[Block]:
    rows = []
    for name, target in targets.items():
        if health := target.generator:
            lateness = health.send_lateness_ms
            row = [name, count(target.planned), count(target.recorded)]
            row += [ms(lateness.p50), ms(lateness.p99), ms(lateness.max)]
            row += [count(health.disturbed), count(health.errors_in_doubt)]
            rows.append(row)
    header = [
        "target",
        "planned",
        "recorded",
        "sent late, p50",
        "p99",
        "max",
        "messages near a hiccup",
        "errors in doubt",
    ]
    note = "An error is in doubt if the generator or Toxiproxy may have caused it."
    return [Table(header, rows, note=note, deciding=["p99", "errors in doubt"]), Text(_workers(manifest))]


def _workers(manifest: Manifest) -> str:
    use = [each for each in manifest.workers if each.memory_mb]
    if not use:
        return ""
    return (
        f"{counted(len(use), 'worker')}: {secs(sum(each.cpu_s for each in use))} of CPU in all, "
        f"at most {count(max(each.memory_mb for each in use))} MiB each."
    )


def assumptions(scenario: Scenario) -> list[Block]:
    if scenario.load.log:
        return []
    clicks, world = scenario.clicks, scenario.world
    waiting = ["clicks.loss_per_100ms", "clicks lost for each 100 ms of waiting", percent(clicks.loss_per_100ms)]
    rows = [
        ["clicks.base", "chance of a click on a fresh, average article in the first slot", percent(clicks.base)],
        ["clicks.position_decay", "each later slot, against the one before", f"× {number(clicks.position_decay)}"],
        ["world.half_life", "age at which an article's appeal has halved", f"{number(world.half_life / 3600)} h"],
        ["clicks.popularity", "power of an article's popularity", number(clicks.popularity)],
        ["clicks.interest", "an article in the reader's favourite category", f"× {number(clicks.interest)}"],
        ["clicks.region", "local news for a local reader; the inverse for others", f"× {number(clicks.region)}"],
        ["clicks.already_read", "an article that the reader has just read", f"× {number(clicks.already_read)}"],
        waiting,
        ["clicks.daily_spread", "day-to-day swing in readers' will to click", percent(clicks.daily_spread)],
    ]
    if not scenario.world_is_ours:
        rows = [waiting]
    note = "No latency-to-click curve for news is public, and no hourly curve of traffic: both are assumptions."
    return [Table(["setting", "meaning", "value"], rows, note=note, labels=2)]


def repeat(manifest: Manifest) -> list[Block]:
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    machine = ", ".join(f"{key} {value}" for key, value in manifest.machine.items())
    settings = json.dumps(manifest.scenario, indent=1, ensure_ascii=False)
    return [
        Code(manifest.command),
        Text(f"{versions}; {machine}."),
        Code(settings, title="Every setting of the scenario", folded=True),
    ]
