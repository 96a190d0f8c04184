"""How long after it is told the target acts on an item."""

from functools import partial
from typing import NamedTuple

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import Measure, Subject, Unknown
from recstress.analyze.statistics.distributions import censored_median
from recstress.analyze.statistics.tally import Exact, Tally
from recstress.taxonomy import WARM_UP


class _Kind(NamedTuple):
    title: str
    why_none: str


_KINDS = {
    "new": _Kind("shows a new item", "it was told of no item that came out during the run"),
    "withdrawn": _Kind("drops a withdrawn item", "no item that it offered was withdrawn"),
    "seen": _Kind("drops an item just seen", "it was told of no view of an item that it offered that user"),
}


def _read(kind: str, records: Records) -> Tally | Unknown:
    if records.step > 1:
        return Unknown("the run is so long that its lists are sampled; measure freshness in a shorter one")
    cases = records.evidence.delays[kind]
    if records.phase:
        cases = cases[cases["phase"] == records.phase]
    elif records.scenario.warm_up:
        cases = cases[cases["phase"] != WARM_UP]
    if cases.empty:
        return Unknown(_KINDS[kind].why_none)
    if kind != "new":  # most users ask too seldom to show the delay, so only the longest tells
        return Exact(float(cases["delay_s"].max()))
    return Exact(censored_median(cases["delay_s"].to_numpy(), cases["shown"].to_numpy()))  # some are never shown


MEASURES = [
    Measure(
        f"freshness.{name}",
        kind.title,
        "s",
        partial(_read, name),
        subject=Subject.ITEMS,
        gate=f"freshness.{name}",
        compared=False,
        timed=True,
    )
    for name, kind in _KINDS.items()
]
