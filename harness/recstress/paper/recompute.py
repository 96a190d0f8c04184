"""What the published counts allow, with no load sent."""

from collections import Counter

from recstress.analyze import Figures
from recstress.analyze.offline import rated
from recstress.analyze.significance import paper_test, split_chi_square, uneven, z_test
from recstress.logs.event import SLOTS
from recstress.paper import peeking, published

EXPERIMENTS = 20_000


def recompute() -> Figures:
    online = published.ONLINE
    offline = {
        system: rated(
            Counter(dict(zip(("hits", "misses", "invalid"), map(sum, zip(*rows.values(), strict=True)), strict=True)))
        )
        for system, rows in published.OFFLINE.items()
    }
    slots = {
        system: (each["hits"] + each["misses"] + SLOTS * each["invalid"], each["hits"])
        for system, each in offline.items()
    }
    chi_square = split_chi_square(online["2016"]["Recency"][0], online["2016"]["Recency2"][0])
    return {
        "ctr": {
            period: {system: clicks / requests for system, (requests, clicks) in rows.items()}
            for period, rows in online.items()
        },
        "p_values": [paper_test(*online[a[0]][a[1]], *online[b[0]][b[1]]) for a, b, _ in published.TESTS],
        "error_totals": {system: sum(codes) for system, codes in published.ERRORS.items()},
        "offline": offline,
        "offline_p_values": {
            system: float(z_test(*slots["RecencyRandom"], *slots[system])) for system in ("Recency", "GeoRec")
        },
        "twin_split": {"chi_square": float(chi_square), "uneven": bool(uneven(chi_square))},
        "peeking": {name: peeking.calls(setting, EXPERIMENTS) for name, setting in peeking.SETTINGS.items()},
    }
