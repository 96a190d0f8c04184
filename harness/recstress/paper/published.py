"""The paper's figures. Its daily counts were never published."""

from typing import NamedTuple


class Counts(NamedTuple):
    requests: int
    clicks: int


class Cell(NamedTuple):
    """Of Table 1."""

    period: str
    system: str

    @property
    def counts(self) -> Counts:
        return ONLINE[self.period][self.system]


SYSTEMS = ("Recency", "Recency2", "RecencyRandom", "GeoRec")
OFFLINE_SYSTEMS = ("Recency", "RecencyRandom", "GeoRec")
DAYS = {"2015": 86, "2016": 70}

# Table 1, by period and system.
ONLINE = {
    "2015": {
        "Recency": Counts(90663, 870),
        "Recency2": Counts(88063, 810),
        "RecencyRandom": Counts(73969, 596),
        "GeoRec": Counts(88543, 847),
    },
    "2016": {
        "Recency": Counts(450332, 3741),
        "Recency2": Counts(398162, 3589),
        "RecencyRandom": Counts(438850, 3623),
        "GeoRec": Counts(448819, 3785),
    },
}
# Two cells of Table 1, and the p-value in the text; None for "not significant".
TESTS = [
    (Cell("2015", "Recency"), Cell("2016", "Recency"), 0.0001),
    (Cell("2015", "GeoRec"), Cell("2016", "GeoRec"), 0.0009),
    (Cell("2015", "Recency2"), Cell("2016", "Recency2"), None),
    (Cell("2015", "RecencyRandom"), Cell("2016", "RecencyRandom"), None),
    (Cell("2016", "Recency"), Cell("2016", "Recency2"), 0.0005),
    (Cell("2015", "Recency"), Cell("2015", "Recency2"), None),
]
# Tables 2 and 3: by baseline, system and period, the days with a significant difference.
SIGNIFICANT_DAYS = {
    "Recency2": {"Recency": {"2015": 2, "2016": 27}, "GeoRec": {"2015": 25, "2016": 8}},
    "RecencyRandom": {"Recency": {"2015": 20, "2016": 0}, "GeoRec": {"2015": 41, "2016": 5}},
}
# Table 4, for 2016: codes 408, 442 and 455, their printed total, and the days with errors.
ERRORS = dict(zip(SYSTEMS, [(40, 1377, 281), (118, 1390, 217), (14, 26608, 348), (159, 1360, 252)], strict=True))
ERROR_TOTALS = dict(zip(SYSTEMS, (1698, 1725, 26970, 1771), strict=True))
ERROR_DAYS = dict(zip(SYSTEMS, (16, 19, 51, 24), strict=True))
# Table 5: hits, misses and invalid replies by publisher, and the printed per mille. Its "Request" column is the misses.
OFFLINE = {
    "Recency": {13554: (0, 21504, 0), 694: (13, 4337, 0), 1677: (69, 46101, 0), 35774: (3489, 518367, 0)},
    "RecencyRandom": {13554: (0, 12798, 1451), 694: (3, 4347, 0), 1677: (0, 0, 7695), 35774: (2297, 519559, 0)},
    "GeoRec": {13554: (0, 21504, 0), 694: (13, 4337, 0), 1677: (69, 46101, 0), 35774: (3445, 518411, 0)},
}
PER_MILLE = {"Recency": 6, "RecencyRandom": 3, "GeoRec": 5}
# Table 6: mean, min, max and sd in milliseconds, under extreme load.
RESPONSE_TIMES = {
    "Recency": (9.057, 0, 2530, 41.619),
    "RecencyRandom": (83.868, 1, 5380, 319.463),
    "GeoRec": (11.549, 1, 2320, 56.570),
}
