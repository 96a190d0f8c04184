"""What the published counts allow, with no load sent."""

from msgspec import Struct

from recstress.analyze.cost.hit_matching import Hits, rated
from recstress.analyze.live_experiments.significance import paper_test, split_chi_square, uneven, z_test
from recstress.logs.events.event import SLOTS
from recstress.paper import peeking, published
from recstress.paper.peeking import Calls

EXPERIMENTS = 20_000


class Split(Struct, frozen=True):
    chi_square: float
    uneven: bool


class Recomputed(Struct, frozen=True):
    ctr: dict[str, dict[str, float]]  # by period, then by system
    p_values: list[float]
    error_totals: dict[str, int]
    offline: dict[str, Hits]
    offline_p_values: dict[str, float]
    twin_split: Split
    peeking: dict[str, Calls]


def _offline_total(system: str) -> Hits:
    by_publisher = published.OFFLINE[system].values()
    hits, misses, invalid = map(sum, zip(*by_publisher, strict=True))
    return rated(hits, (hits + misses) // SLOTS, invalid, SLOTS)


def _slots(score: Hits) -> int:
    return score.hits + score.misses + SLOTS * score.invalid


def _offline_p_value(baseline: Hits, other: Hits) -> float:
    return float(z_test(_slots(baseline), baseline.hits, _slots(other), other.hits))


def recompute() -> Recomputed:
    online = published.ONLINE
    offline = {system: _offline_total(system) for system in published.OFFLINE}
    chi_square = split_chi_square(online["2016"]["Recency"].requests, online["2016"]["Recency2"].requests)
    return Recomputed(
        ctr={
            period: {system: counts.clicks / counts.requests for system, counts in rows.items()}
            for period, rows in online.items()
        },
        p_values=[paper_test(*first.counts, *second.counts) for first, second, _ in published.TESTS],
        error_totals={system: sum(codes) for system, codes in published.ERRORS.items()},
        offline=offline,
        offline_p_values={
            system: _offline_p_value(offline["RecencyRandom"], offline[system]) for system in ("Recency", "GeoRec")
        },
        twin_split=Split(float(chi_square), bool(uneven(chi_square))),
        peeking={name: peeking.calls(setting, EXPERIMENTS) for name, setting in peeking.SETTINGS.items()},
    )
