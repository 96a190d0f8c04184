"""The profile of the whole run, a phase or a fault, with what happened to its lists."""

import math

import pandas as pd
from msgspec import Struct
from msgspec.structs import asdict

from recstress.analyze.blame import mask_of
from recstress.analyze.cost.hit_matching import Hits, rated
from recstress.analyze.cost.hits_lost import HitsLost, hits_lost
from recstress.analyze.cost.scoring import is_valid, rules_of
from recstress.analyze.loading.bundles import OTHER_VALUES
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Estimate, Measure, Subject
from recstress.analyze.run.profile import Profile, profile
from recstress.scenario.faults.fault import Fault, Window

MOST_VALUES = 12  # of a label
OF_LISTS = [measure for measure in MEASURES.values() if measure.of_lists]
FRESHNESS = [measure for measure in MEASURES.values() if measure.subject is Subject.ITEMS]


class Total(Struct, frozen=True):
    all: Hits


class DetailScore(HitsLost, frozen=True):
    all: Hits
    within_deadline: Total


class Measured(Profile, frozen=True):
    lists: dict[str, float | None]
    measures: dict[str, Estimate]


class Detail(Measured, frozen=True):
    labels: dict[str, dict[str, Measured]]  # by label, then by value, the commonest first


class ScoredDetail(Detail, frozen=True):
    """Of a phase, of a fault, or of the requests under none."""

    offline: DetailScore | None


class FaultDetail(ScoredDetail, frozen=True):
    """What a fault was set to do, beside what became of the requests that it hit."""

    windows: list[Window]  # as they really were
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
    counts = records.requests["count"].groupby(values, observed=True).sum()
    commonest_first = counts.sort_values(ascending=False, kind="stable").index
    common = [value for value in commonest_first if value != OTHER_VALUES][:MOST_VALUES]
    groups = {str(value): values == value for value in common}
    groups[OTHER_VALUES] = ~values.isin(common)
    return {value: _measured(records.where(chosen), measures) for value, chosen in groups.items() if chosen.any()}


def detail(records: Records, measures: list[Measure]) -> Detail:
    of_requests = [each for each in measures if each.subject is Subject.REQUESTS]
    columns = [column for column in records.requests.columns if column.startswith("labels.")]
    labels = {column.removeprefix("labels."): _by_label(records, column, of_requests) for column in columns}
    return Detail(**asdict(_measured(records, measures)), labels=labels)


def scored_detail(records: Records) -> ScoredDetail:
    measures = [*OF_LISTS, MEASURES["already_seen"]]
    if records.phase:
        measures += FRESHNESS
    return ScoredDetail(**asdict(detail(records, measures)), offline=_score(records.scored) if records.score else None)


def _score(records: Records) -> DetailScore:
    requests = records.requests
    rules = rules_of(records.scenario)

    def hits(credited: pd.Series, valid: pd.Series) -> Hits:
        return rated(int(credited.sum()), int(valid.sum()), int((~valid).sum()), rules.slots)

    valid = is_valid(requests)
    in_time = valid & (requests["latency_ms"] <= rules.deadline_ms)
    return DetailScore(
        **asdict(hits_lost(records)),
        all=hits(requests["credited"], valid),
        within_deadline=Total(hits(requests["credited_in_time"], in_time)),
    )


def by_phase(records: Records) -> dict[str, ScoredDetail]:
    phases = records.requests["phase"].unique().sort_values()
    return {str(phase): scored_detail(records.in_phase(phase)) for phase in phases}


def by_fault(records: Records) -> dict[str, FaultDetail]:
    """A request under two faults counts for both."""
    return {fault.name: _under(fault, records) for fault in records.scenario.faults if fault.hits(records.target)}


def _under(fault: Fault, records: Records) -> FaultDetail:
    requests = records.requests
    its_effects = mask_of(records.folder.manifest.fault_bits, fault.name)
    hit = records.where((requests["effects"] & its_effects) != 0)
    exposed = 0
    due = requests["due_s"].to_numpy()
    counts = requests["count"].to_numpy()
    windows = records.folder.windows(fault, records.target)
    for start, end in windows:
        exposed += int(counts[due.searchsorted(start) : due.searchsorted(end)].sum())
    clicks_lost = (hit.requests["worth"] * (1 - hit.requests["kept"])).sum()
    return FaultDetail(
        **asdict(scored_detail(hit)),
        windows=windows,
        share=fault.share,
        observed_share=min(hit.count / exposed, 1) if exposed else None,  # some were hit on their way
        share_of_all_clicks_lost=clicks_lost / requests["worth"].sum() if hit.count else None,
    )
