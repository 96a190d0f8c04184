"""What the published counts allow, with no load sent."""

from msgspec import Struct

from recstress.analyze.cost.hits import Hits, rated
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


def recompute() -> Recomputed:
    online = published.ONLINE
    offline = {
        system: rated(hits, (hits + misses) // SLOTS, invalid, SLOTS)
        for system, rows in published.OFFLINE.items()
        for hits, misses, invalid in [map(sum, zip(*rows.values(), strict=True))]
    }
    slots = {system: (each.hits + each.misses + SLOTS * each.invalid, each.hits) for system, each in offline.items()}
    chi_square = split_chi_square(online["2016"]["Recency"][0], online["2016"]["Recency2"][0])
    return Recomputed(
        ctr={
            period: {system: clicks / requests for system, (requests, clicks) in rows.items()}
            for period, rows in online.items()
        },
        p_values=[paper_test(*online[a[0]][a[1]], *online[b[0]][b[1]]) for a, b, _ in published.TESTS],
        error_totals={system: sum(codes) for system, codes in published.ERRORS.items()},
        offline=offline,
        offline_p_values={
            system: float(z_test(*slots["RecencyRandom"], *slots[system])) for system in ("Recency", "GeoRec")
        },
        twin_split=Split(float(chi_square), bool(uneven(chi_square))),
        peeking={name: peeking.calls(setting, EXPERIMENTS) for name, setting in peeking.SETTINGS.items()},
    )
