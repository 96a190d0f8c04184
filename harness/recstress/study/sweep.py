"""Dose and response: one scenario at several levels of a fault or of the rate."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from msgspec.structs import asdict, replace

from recstress.analyze.comparing.hits_change import hits_change, hits_in_time
from recstress.analyze.comparing.levels import Sweep, SweepLevel, level_of
from recstress.analyze.cost.simulated_clicks import Account, Ctr
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tally import Ratio
from recstress.errors import Refusal, suggest
from recstress.scenario.faults import KINDS
from recstress.scenario.faults.fault import Fault
from recstress.scenario.model import Scenario
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import check
from recstress.scenario.units import Seconds
from recstress.study.trials import RUNS, trial, until_stopped
from recstress.supervise.options import Options
from recstress.verdict import Verdict

MAX_LEVELS = 50
_KINDS = {kind.model_fields["kind"].default: kind for kind in KINDS}


def at_level(scenario: Scenario, varied: str, level: str) -> Scenario:
    """`varied` is `rate`, or FAULT[.KEY]. A kind of fault that the scenario lacks is added, for the whole run."""
    settings, place = scenario.settings(), f"--vary {varied} --values {level}"
    try:
        value: float | str = float(level)
    except ValueError:
        value = level
    if varied == "rate":
        if isinstance(value, str):
            raise Refusal(f"{place}: a rate is a number of messages a second")
        return check(Overrides(rate=value).apply(settings), place)
    faults = {fault["name"]: fault for fault in settings["faults"]}
    name, _, key = (varied, "", "") if varied in faults or "." not in varied else varied.rpartition(".")
    if name not in faults:
        if name not in _KINDS:
            raise Refusal(
                f"--vary: {name!r} is not rate, a fault of the scenario or a kind of fault; "
                f"{suggest(name, ['rate', *faults, *_KINDS])}"
            )
        faults[name] = {"kind": name, "name": name}
    kind = _KINDS[faults[name]["kind"]]
    keys = ["share", *(own for own in kind.fields() if own not in (*Fault.fields(), "direction"))]
    if (key := key or kind.dose) not in keys:
        raise Refusal(f"--vary: a sweep cannot vary {key!r}; {suggest(key, keys)}")
    is_time = all(part in kind.fields()[key].metadata for part in get_args(Seconds)[1:])
    faults[name][key] = "0ms" if value == 0 and is_time else value
    return check(settings | {"faults": list(faults.values())}, place)


def plan_sweep(scenario: Scenario, varied: str, levels: list[str]) -> dict[str, Scenario]:
    if not 2 <= len(set(levels)) <= MAX_LEVELS:
        raise Refusal(f"--values: give 2 to {MAX_LEVELS} different levels")
    return {level: at_level(scenario, varied, level) for level in levels}


def sweep(
    scenarios: dict[str, Scenario], varied: str, options: Options, folder: Path, announce: Callable[[str], None]
) -> Sweep:
    first = next(iter(scenarios.values()))
    targets: dict[str, list[SweepLevel]] = {target.name: [] for target in first.targets}
    problems: list[str] = []
    first_hits: dict[str, Ratio | None] = {}
    with until_stopped(problems, lambda: any(targets.values())):
        for number, (level, scenario) in enumerate(scenarios.items(), 1):
            announce(f"{varied} = {level} ({number} of {len(scenarios)})")
            run, summary = trial(scenario, options, folder / RUNS / str(number))
            for name, target in summary.targets.items():
                runs, found = targets[name], SweepLevel(**asdict(level_of(target)), level=level)
                if first.load.log:
                    hits = hits_in_time(run, name)
                    change, interval = hits_change(first_hits.setdefault(name, hits), hits, paired=varied != "rate")
                    runs.append(replace(found, hits_change=change, hits_change_interval=interval if runs else None))
                else:
                    change, interval = _change(runs[0].ctr if runs else target.ctr, target.ctr)
                    runs.append(replace(found, ctr_change=change, ctr_change_interval=interval))
            # Where faults doom every request the gates have nothing to judge, but the point on the curve is fair.
            undecided = [target for target in summary.targets.values() if target.verdict is Verdict.INCONCLUSIVE]
            if not summary.complete or not all(target.doomed == target.requests > 0 for target in undecided):
                problems += [f"At {level}: {problem}" for problem in summary.problems]
    priced_in: Literal["hits", "clicks"] = "hits" if first.load.log else "clicks"
    return Sweep(first.name, varied, priced_in, first.deadline * 1000, first.clicks.loss_per_100ms, problems, targets)


def _change(first: Ctr, ctr: Ctr) -> tuple[float | None, Interval]:
    """It leaves out what the lists were worth, which differs from run to run by more than a short delay costs."""
    if not isinstance(first, Account) or not isinstance(ctr, Account) or first.relative_loss == 1:
        return None, None
    before, after = (1 - (each.relative_loss or 0) for each in (first, ctr))
    reach = math.hypot(*(np.ptp(each.intervals.relative_loss or [0]) / 2 for each in (first, ctr))) / before
    change = after / before - 1
    return change, None if ctr is first else [max(change - reach, -1), change + reach]
