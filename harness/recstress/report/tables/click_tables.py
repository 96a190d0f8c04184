"""The tables of simulated clicks."""

from recstress.analyze.cost.simulated_clicks import LOSSES, Account, Outcome
from recstress.analyze.run.summary import Targets
from recstress.report.document import Table
from recstress.report.tables.target_tables import Labelled
from recstress.report.text import NONE, count, percent, with_interval
from recstress.taxonomy import CLASSES

_WORDS = {str(code): word for code, word in CLASSES.items()} | {"slow": "waiting"}


def click_totals(targets: Targets, note: str = "") -> Table:
    rows = [
        [
            name,
            percent(ctr.potential),
            with_interval(ctr.expected, ctr.intervals.expected),
            with_interval(ctr.relative_loss, ctr.intervals.relative_loss),
            *(percent(round(ctr.relative[cause] or 0, 4)) for cause in LOSSES),
            NONE if ctr.potential is None else count(ctr.clicks),
        ]
        for name, target in targets.items()
        if isinstance(ctr := target.ctr, Account)
    ]
    return Table(
        [
            "target",
            "potential CTR",
            "expected CTR",
            "clicks lost",
            *(f"to {_WORDS[cause]}" for cause in LOSSES),
            "sampled clicks",
        ],
        rows,
        note=note,
        deciding=["expected CTR", "clicks lost"],
    )


def click_account(rows: Labelled, labels: list[str], title: str, note: str = "") -> Table:
    cells = [
        [
            *words,
            with_interval(ctr.potential, ctr.intervals.potential),
            *(with_interval(ctr.loss[cause], ctr.intervals.loss[cause], _ctr) for cause in LOSSES),
            with_interval(ctr.expected, ctr.intervals.expected),
            percent(ctr.relative_loss),
            count(ctr.imputed),
        ]
        for words, figures in rows
        if isinstance(ctr := figures.ctr, Account)
    ]
    header = [
        *labels,
        "potential",
        *(f"− {_WORDS[cause]}" for cause in LOSSES),
        "= expected",
        "clicks lost",
        "imputed requests",
    ]
    return Table(header, cells, title, note, len(labels), ["clicks lost"])


def _ctr(value: float | None) -> str:
    return percent(value and round(value, 6))


def sensitivity(targets: Targets) -> Table:
    rows = [
        [
            name,
            *(
                f"{percent(each.expected)}, {percent(each.relative_loss)} lost"
                for each in (
                    ctr.sensitivity["flat"],
                    Outcome(ctr.expected, ctr.relative_loss),
                    ctr.sensitivity["twice_as_steep"],
                )
            ),
        ]
        for name, target in targets.items()
        if isinstance(ctr := target.ctr, Account)
    ]
    return Table(
        ["target", "flat curve", "as assumed", "twice as steep"],
        rows,
        "Expected CTR if readers mind latency less, or more",
        deciding=["as assumed"],
    )
