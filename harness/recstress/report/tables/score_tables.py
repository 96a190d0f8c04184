"""The tables of offline scores."""

from collections.abc import Callable

from recstress.analyze.cost.hits import Breakdown, Hits, Score
from recstress.analyze.run.summary import Targets
from recstress.report.document import Table
from recstress.report.text import count, number

_HEADER = [
    "hits",
    "misses",
    "invalid",
    "per mille",
    "hits in time",
    "misses in time",
    "invalid or late",
    "per mille in time",
]
Parts = Callable[[Breakdown], dict[str, Hits]]
PARTS: dict[str, Parts] = {"publisher": lambda score: score.publishers, "day": lambda score: score.days}


def _cells(*both: Hits) -> list[str]:
    return [
        cell for each in both for cell in (*map(count, (each.hits, each.misses, each.invalid)), number(each.per_mille))
    ]


def _rows(score: Score, by: str) -> list[list[str]]:
    in_time = PARTS[by](score.within_deadline)
    return [[part, *_cells(hits, in_time[part])] for part, hits in PARTS[by](score).items()]


def of_file(score: Score, by: str, total: bool = False) -> Table:
    return Table([by, *_HEADER], _rows(score, by) + [["all", *_cells(score.all, score.within_deadline.all)]] * total)


def totals(targets: Targets) -> Table:
    rows = [
        [name, *_cells(score.all, score.within_deadline.all)]
        for name, each in targets.items()
        if (score := each.offline)
    ]
    note = "A miss is a slot without a hit, and a request with no list is invalid. Per mille is of all slots."
    return Table(["target", *_HEADER], rows, note=note, deciding=["hits", "per mille", _HEADER[-1]])


def in_parts(targets: Targets, by: str) -> Table:
    rows = [[name, *row] for name, each in targets.items() if each.offline for row in _rows(each.offline, by)]
    return Table(["target", by, *_HEADER], rows, f"By {by}", labels=2)
