"""The tables of offline scores."""

from typing import Literal

from recstress.analyze.cost.hit_matching import Breakdown, Hits, Score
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
By = Literal["publisher", "day"]


def _cells(whenever: Hits, in_time: Hits) -> list[str]:
    cells = []
    for each in (whenever, in_time):
        cells += [count(each.hits), count(each.misses), count(each.invalid), number(each.per_mille)]
    return cells


def _groups(score: Breakdown, by: By) -> dict[str, Hits]:
    return score.publishers if by == "publisher" else score.days


def _rows(score: Score, by: By) -> list[list[str]]:
    in_time = _groups(score.within_deadline, by)
    return [[name, *_cells(hits, in_time[name])] for name, hits in _groups(score, by).items()]


def of_file(score: Score, by: By, total: bool = False) -> Table:
    rows = _rows(score, by)
    if total:
        rows.append(["all", *_cells(score.all, score.within_deadline.all)])
    return Table([by, *_HEADER], rows)


def totals(targets: Targets) -> Table:
    rows = []
    for name, target in targets.items():
        if score := target.offline:
            rows.append([name, *_cells(score.all, score.within_deadline.all)])
    note = (
        "A slot is a place in a list, and a miss is a slot without a hit. A request with no list is invalid. "
        "Per mille is for each thousand slots. Only the log's own requests count, and not those of witnesses."
    )
    return Table(["target", *_HEADER], rows, note=note, deciding=["hits", "per mille", "per mille in time"])


def broken_down(targets: Targets, by: By) -> Table:
    rows = []
    for name, target in targets.items():
        if target.offline:
            rows += [[name, *row] for row in _rows(target.offline, by)]
    return Table(["target", by, *_HEADER], rows, title=f"By {by}", labels=2)
