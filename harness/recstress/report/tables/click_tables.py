"""The tables of simulated clicks."""

from recstress.analyze.cost.simulated_clicks import LOSSES, Account, Outcome
from recstress.analyze.run.summary import Targets
from recstress.report.document import Table
from recstress.report.tables.target_tables import Labelled
from recstress.report.text import NONE, count, percent, rounded_percent, with_interval
from recstress.taxonomy import CLASSES

_WORDS = {str(code): word for code, word in CLASSES.items()} | {"slow": "waiting"}


def accounts(targets: Targets) -> dict[str, Account]:
    """Of the targets whose clicks were simulated."""
    return {name: target.ctr for name, target in targets.items() if isinstance(target.ctr, Account)}


def click_totals(targets: Targets, note: str = "") -> Table:
    header = ["target", "potential CTR", "expected CTR", "clicks lost"]
    header += [f"to {_WORDS[cause]}" for cause in LOSSES]
    header.append("sampled clicks")
    rows = [
        [
            name,
            percent(ctr.potential),
            with_interval(ctr.expected, ctr.intervals.expected),
            with_interval(ctr.relative_loss, ctr.intervals.relative_loss),
            *(rounded_percent(ctr.relative[cause] or 0, 4) for cause in LOSSES),
            NONE if ctr.potential is None else count(ctr.clicks),
        ]
        for name, ctr in accounts(targets).items()
    ]
    return Table(header, rows, note=note, deciding=["expected CTR", "clicks lost"])


def click_account(rows: Labelled, labels: list[str], title: str, note: str = "") -> Table:
    losses = [f"− {_WORDS[cause]}" for cause in LOSSES]
    header = [*labels, "potential", *losses, "= expected", "clicks lost", "imputed requests"]
    cells = [words + _account_cells(figures.ctr) for words, figures in rows if isinstance(figures.ctr, Account)]
    return Table(header, cells, title=title, note=note, labels=len(labels), deciding=["clicks lost"])


def _account_cells(ctr: Account) -> list[str]:
    return [
        with_interval(ctr.potential, ctr.intervals.potential),
        *(with_interval(ctr.loss[cause], ctr.intervals.loss[cause], _loss) for cause in LOSSES),
        with_interval(ctr.expected, ctr.intervals.expected),
        percent(ctr.relative_loss),
        count(ctr.imputed),
    ]


def _loss(value: float | None) -> str:
    return rounded_percent(value, 6)


def sensitivity(targets: Targets) -> Table:
    rows = []
    for name, ctr in accounts(targets).items():
        as_assumed = Outcome(ctr.expected, ctr.relative_loss)
        outcomes = (ctr.sensitivity["flat"], as_assumed, ctr.sensitivity["twice_as_steep"])
        rows.append([name, *(f"{percent(each.expected)}, {percent(each.relative_loss)} lost" for each in outcomes)])
    return Table(
        ["target", "flat curve", "as assumed", "twice as steep"],
        rows,
        title="Expected CTR if readers mind latency less, or more",
        deciding=["as assumed"],
    )
