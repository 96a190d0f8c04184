"""What happened when: figures for each interval, clusters of errors, and the time to recover."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import stats

from recstress.analyze import Figures
from recstress.analyze.profile import by_code, percentiles
from recstress.plan.timeline import Timeline
from recstress.scenario.model import Scenario
from recstress.taxonomy import CODES

RISE = 1.5
_MOST_INTERVALS = 120
_SETTLE = 4.0
_CALM_SECONDS, _CALM_REQUESTS = 1.0, 20


def intervals(requests: pd.DataFrame, notifications: pd.DataFrame, length: float) -> pd.DataFrame:
    """A request counts where it was due. Only `answered_per_s` goes by the time at which a reply came."""
    least = max(length / _MOST_INTERVALS, min(0.5, length / 20))
    width = min(step for unit in (1, 2, 5, 10) if (step := unit * 10.0 ** math.floor(math.log10(least))) >= least)
    edges = np.append(np.arange(max(round(length / width), 1)) * width, length)
    parts = (requests, notifications[notifications["planned"]])
    answered = ((part["due_s"] + part["latency_ms"] / 1000)[part["status"] > 0] for part in parts)
    cuts = np.searchsorted(requests["due_s"], edges)
    latencies = [requests["latency_ms"].to_numpy()[start:end] for start, end in pairwise(cuts)]
    table = pd.DataFrame(
        [percentiles(each, (50, 95, 99)) if len(each) else [np.nan] * 3 for each in latencies],
        columns=["p50", "p95", "p99"],
    )
    return table.assign(
        start_s=edges[:-1],
        end_s=edges[1:],
        planned_per_s=sum(np.histogram(part["due_s"], edges)[0] for part in parts) / np.diff(edges),
        answered_per_s=sum(np.histogram(times, edges)[0] for times in answered) / np.diff(edges),
        requests=np.diff(cuts),
        **{str(code): np.histogram(requests["due_s"][requests["code"] == code], edges)[0] for code in CODES},
    )


def rises(scenario: Scenario, timeline: Timeline) -> list[float]:
    """The moments at which the planned rate steps up by half or more. A ramp has no steps."""
    pairs = pairwise([] if scenario.load.gradual else timeline.pieces)
    return [after.start for before, after in pairs if after.rate >= RISE * before.rate and after.rate]


def _since(moments: list[float], due: np.ndarray) -> np.ndarray:
    marks = np.array([-np.inf, *moments])
    return np.asarray(due - marks[np.searchsorted(marks, due, side="right") - 1])


def clusters(requests: pd.DataFrame, scenario: Scenario, timeline: Timeline) -> Figures:
    """How much likelier an error is just after the start, or a rise in load. Requests under a fault are left out."""
    if requests.empty:
        return {}
    due, failed = requests["due_s"].to_numpy(), requests["code"].to_numpy() != 0
    settle = min(_SETTLE, timeline.length / 4)
    windows = {"start": settle, "rise": min(settle, 3 * 3600 / timeline.speed)}
    plain = requests["effects"].to_numpy() == 0
    risen = _since(rises(scenario, timeline), due) < windows["rise"]
    fresh = due < due[0] + settle
    steady = plain & ~risen & ~fresh
    calm, calm_errors = int(steady.sum()), int((steady & failed).sum())
    found: Figures = {"steady": {"requests": calm, "error_rate": calm_errors / calm if calm else None}}
    for name, inside in (("start", plain & fresh & ~risen), ("rise", plain & risen)):
        if calm and (count := int(inside.sum())):
            errors = int((inside & failed).sum())
            likelier = errors / count / (calm_errors / calm) if calm_errors else None
            chance = stats.hypergeom.sf(errors - 1, count + calm, errors + calm_errors, count)
            worth = requests["worth"].to_numpy() if "worth" in requests else None
            found[name] = {
                "window_s": windows[name],
                "requests": count,
                "errors": by_code(requests["code"][inside]),
                "error_rate": errors / count,
                "times_likelier": likelier,
                "clustered": bool(errors >= 5 and chance < 0.001 and (likelier or math.inf) >= 3),
                "relative_loss": None if worth is None else float(worth[inside & failed].sum() / worth.sum()),
            }
    return found


def recoveries(requests: pd.DataFrame, scenario: Scenario, timeline: Timeline, target: str) -> list[Figures]:
    """After each fault and each rise, the time until the error rate is within its gate for a second. None: never."""
    events = [(moment, "rise") for moment in rises(scenario, timeline)]
    for fault in scenario.faults:
        events += [(end, fault.name) for _, end in fault.windows(timeline.length) if fault.hits(target)]
    due, failed = requests["due_s"].to_numpy(), requests["code"].to_numpy() != 0
    events = sorted(event for event in events if len(due) and event[0] < due[-1])
    if not events:
        return []
    starts, total = np.arange(len(due)), np.append(0, np.cumsum(failed))
    ends = np.minimum(np.maximum(np.searchsorted(due, due + _CALM_SECONDS), starts + _CALM_REQUESTS), len(due))
    within = total[ends] - total[:-1] <= scenario.gates.error_rate * (ends - starts)
    calm = np.flatnonzero(within & ~failed & (ends - starts >= _CALM_REQUESTS))
    found = []
    for moment, cause in events:
        first = np.searchsorted(due, moment)
        later = calm[np.searchsorted(calm, first) :][:1]
        if total[-1] == total[first] or first in later:
            seconds = 0.0
        else:
            seconds = float(due[later[0] - 1] - moment) if len(later) else None  # type: ignore[assignment]
        found.append({"after": cause, "at_s": moment, "seconds": seconds})
    return found
