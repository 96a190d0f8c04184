"""The profile of the whole run, a phase or a fault, with what happened to its lists."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from recstress.analyze.cost.hits import Hits, rated
from recstress.analyze.cost.hits_lost import HitsLost, hits_lost
from recstress.analyze.loading.blame import mask_of
from recstress.analyze.loading.bundles import OTHER_VALUES
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Estimate, Measure
from recstress.analyze.run.profile import Profile, profile
from recstress.logs.events.event import SLOTS

MOST_VALUES = 12  # of a label
OF_LISTS = [measure for measure in MEASURES.values() if measure.of_lists]
FRESHNESS = [measure for name, measure in MEASURES.items() if name.startswith("freshness.")]


class Total(Struct, frozen=True):
    all: Hits


class PartScore(HitsLost, frozen=True):
    all: Hits
    within_deadline: Total


class Measured(Profile, frozen=True):
    lists: dict[str, float | None]
    measures: dict[str, Estimate]


class Detail(Measured, frozen=True):
    labels: dict[str, dict[str, Measured]]  # by label, then by value, the commonest first


class Part(Detail, frozen=True):
    offline: PartScore | None


class FaultPart(Part, frozen=True):
    """What a fault was set to do, beside what became of the requests that it hit."""

    share: float
    observed_share: float | None
    share_of_all_clicks_lost: float | None


def _measured(records: Records, measures: list[Measure]) -> Measured:
    found = {}
    for measure in measures:
        estimate = measure.estimate(records)
        if measure.always_shown or estimate.value:
            found[measure.name] = Estimate(None, reason="never") if estimate.value == math.inf else estimate
    lists = {measure.name: found[measure.name].value for measure in OF_LISTS}
    return Measured(**asdict(profile(records)), lists=lists, measures=found)


def _by_label(records: Records, column: str, measures: list[Measure]) -> dict[str, Measured]:
    values = records.requests[column]
    counts = records.requests["count"].groupby(values, observed=True).sum().sort_values(ascending=False, kind="stable")
    common = [value for value in counts.index if value != OTHER_VALUES][:MOST_VALUES]
    groups = {str(value): values == value for value in common} | {OTHER_VALUES: ~values.isin(common)}
    return {value: _measured(records.where(its), measures) for value, its in groups.items() if its.any()}


def detail(records: Records, measures: list[Measure]) -> Detail:
    of_requests = [each for each in measures if not each.name.startswith(("delivery", "freshness", "recovery"))]
    columns = [column for column in records.requests.columns if column.startswith("labels.")]
    labels = {column.removeprefix("labels."): _by_label(records, column, of_requests) for column in columns}
    return Detail(**asdict(_measured(records, measures)), labels=labels)


def part(records: Records) -> Part:
    measures = [*OF_LISTS, MEASURES["already_seen"], *(FRESHNESS if records.phase else ())]
    return Part(**asdict(detail(records, measures)), offline=_score(records.scored) if records.score else None)


def _score(records: Records) -> PartScore:
    requests, slots = records.requests, records.scenario.offline.slots or SLOTS
    valid = requests["usable"] | (requests["reason"] == "empty_list")
    in_time = valid & (requests["latency_ms"] <= records.scenario.deadline * 1000)
    lenient, strict = (
        rated(int(requests[column].sum()), int(counted.sum()), int((~counted).sum()), slots)
        for column, counted in (("credited", valid), ("credited_in_time", in_time))
    )
    return PartScore(**asdict(hits_lost(records)), all=lenient, within_deadline=Total(strict))


def by_phase(records: Records) -> dict[str, Part]:
    return {str(phase): part(records.in_phase(phase)) for phase in records.requests["phase"].unique().sort_values()}


def by_fault(records: Records) -> dict[str, FaultPart]:
    """A request under two faults counts for both."""
    requests, found = records.requests, {}
    for fault in (fault for fault in records.scenario.faults if fault.hits(records.target)):
        under = records.where((requests["effects"] & mask_of(records.folder.manifest.fault_bits, fault.name)) != 0)
        edges = requests["due_s"].searchsorted(
            [edge for span in fault.windows(records.timeline.length) for edge in span]
        )
        before = np.append(0, np.cumsum(requests["count"]))[edges]
        hit, exposed = under.requests, int(sum(before[1::2] - before[::2]))
        found[fault.name] = FaultPart(
            **asdict(part(under)),
            share=fault.share,
            observed_share=under.count / exposed if exposed else None,
            share_of_all_clicks_lost=(hit["worth"] * (1 - hit["kept"])).sum() / requests["worth"].sum()
            if len(hit)
            else None,
        )
    return found
