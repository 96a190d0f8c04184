"""The document of an experiment's counts: the paper's test beside the verdict that decides."""

from collections.abc import Iterator, Sequence

from recstress.analyze.live_experiments.experiment import (
    FIRST_LOOK,
    AgainstBaseline,
    BetweenPeriods,
    Experiment,
    Period,
)
from recstress.report.charts import target_charts
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.text import NONE, count, number, p_value, percent, points, signed, with_interval

_LEAST_DAYS = 5


def _day(day: str | None) -> str:
    if day is None:
        return NONE
    return f"day {day}" if day.isdecimal() else day


def experiment_document(experiment: Experiment, source: str) -> Document:
    blocks = [*experiment_blocks(experiment, experiment.systems, courses=True), Bullets(experiment.notes)]
    section = Section("Click-through rates", blocks, basis="from your counts", brief=True)
    return Document(f"recstress ctr {source}", _headline(experiment), [section])


def _headline(experiment: Experiment) -> str:
    decided = []
    for label, period in experiment.periods.items():
        where = f" in {label}" if label else ""
        for name, each in period.against_baseline.items():
            if each.verdict != "undecided":
                decided.append(
                    f"{name} is {each.verdict} than {experiment.baseline}{where}, from {_day(each.since)} on"
                )
    if not decided:
        return f"Undecided: no system is shown to differ from {experiment.baseline}."
    return "; ".join(decided) + "."


def experiment_blocks(experiment: Experiment | None, names: list[str], courses: bool = False) -> list[Block]:
    """`names` gives the order of the colours."""
    if not experiment:
        return []
    blocks: list[Block] = []
    for label, period in experiment.periods.items():
        prefix = f"{label}: " if label else ""
        blocks.append(totals(period, f"{prefix}Totals"))
        blocks.append(_tests(period, f"{prefix}Against {experiment.baseline}"))
        blocks.append(Bullets(list(_warnings(period, experiment.baseline))))
        if courses:
            blocks.append(course_chart(f"{prefix}Daily CTR", period, names, cumulative=False))
            blocks.append(course_chart(f"{prefix}Cumulative CTR", period, names, cumulative=True))
    for between in experiment.between_periods:
        blocks.append(_between(experiment, between))
    return blocks


def _between(experiment: Experiment, between: BetweenPeriods) -> Table:
    before, after = (experiment.periods[label].systems for label in between.periods)
    rows = [
        [name, percent(before[name].ctr), percent(after[name].ctr), p_value(p)] for name, p in between.p_values.items()
    ]
    note = (
        f"Rank agreement (Kendall's tau): {number(between.rank_agreement, 2)}. "
        "Periods differ in more than the system, so no verdict is given."
    )
    return Table(["system", *between.periods, "paper's p"], rows, title="Period against period", note=note)


def course_chart(title: str, period: Period, names: Sequence[str], cumulative: bool) -> Chart:
    rates = {name: each.cumulative if cumulative else each.daily for name, each in period.systems.items()}
    return target_charts.course(
        title, period.days, {name: rates.get(name) for name in names}, note="With 95% intervals."
    )


def totals(period: Period, title: str) -> Table:
    rows = [
        [name, count(each.requests), count(each.clicks), with_interval(each.ctr, each.interval)]
        for name, each in period.systems.items()
    ]
    return Table(["system", "requests", "clicks", "CTR (95% interval)"], rows, title)


def significant_days(each: AgainstBaseline) -> str:
    days, tested = each.significant_days, each.tested_days
    return f"{days} of {tested} ({percent(days / tested)})" if tested else NONE


def _tests(period: Period, title: str) -> Table:
    twins = period.largest_twin_difference is not None
    header = ["system", "verdict", "holds from", "lift, day for day", "difference"]
    note = "Only the verdict is safe to look at every day; the paper's test is shown for comparison."
    if twins:
        header.append("less A/A")
        note += f" The largest A/A difference is {points(period.largest_twin_difference)}."
    header += ["paper's p", f"significant days from day {FIRST_LOOK}"]
    rows = []
    for name, each in period.against_baseline.items():
        row = [name, each.verdict, _day(each.since), signed(each.lift, percent), signed(each.difference, points)]
        if twins:
            row.append(signed(each.discounted, points))
        rows.append([*row, p_value(each.p_value), significant_days(each)])
    return Table(header, rows, title=title, note=note, labels=3, deciding=["holds from", "lift, day for day"])


def _warnings(period: Period, baseline: str) -> Iterator[str]:
    systems = period.systems
    compared = period.against_baseline
    if baseline not in systems:
        yield f"{baseline} had no requests in this period, so nothing is compared."
    for name, each in compared.items():
        if each.uneven_split:
            yield (
                f"Uneven split: {name} got {systems[name].requests:,} requests and {baseline} "
                f"{systems[baseline].requests:,} (chi-square {count(each.split_chi_square)}). "
                "Unless that was meant, they did not see the same traffic, and their totals are not comparable."
            )
    if compared and all(each.shared_days < _LEAST_DAYS for each in compared.values()):
        yield (
            f"A verdict needs counts for each day, from {_LEAST_DAYS} days or more: "
            "totals cannot show the day-to-day noise."
        )
