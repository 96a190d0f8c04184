"""One document with the paper's values beside ours."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from recstress.analyze.live_experiments.experiment import Experiment, Period
from recstress.analyze.live_experiments.significance import ALPHA
from recstress.analyze.run.summary import Targets
from recstress.paper import published
from recstress.paper.claims import claims
from recstress.paper.recompute import EXPERIMENTS, Recomputed
from recstress.paper.rerun import EXTREME_RATE, Rerun
from recstress.report.charts import target_charts
from recstress.report.charts.plots import axis, colour, figure, line
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.documents.experiment import course_chart, significant_days
from recstress.report.text import count, number, p_value, percent, points, signed
from recstress.taxonomy import TITLES
from recstress.verdict import Verdict

_TITLE = "recstress paper"
_SOURCE = "Gebremeskel and de Vries, CLEF 2016"


class Paper(Struct, frozen=True):
    recomputed: Recomputed
    rerun: Rerun


def paper_document(result: Paper) -> Document:
    recomputed = result.recomputed
    rerun = result.rerun
    known = [
        Section("From the published counts", _recomputed(recomputed), basis="recomputed", brief=True),
        Section(
            "What the paper's own numbers show", _overlooked(recomputed), basis="recomputed and simulated", brief=True
        ),
    ]
    if not rerun.complete:
        return Document(
            _TITLE,
            f"The experiment did not run whole. {rerun.problems[0]}",
            known,
            verdict=Verdict.INCONCLUSIVE,
            subtitle=_SOURCE,
        )
    found = list(claims(rerun))
    table = Table(
        ["item", "status", "the paper", "ours", "rule"],
        [[claim.item, claim.status, claim.paper, claim.ours, claim.rule] for claim in found],
        labels=5,
        deciding=["ours"],
    )
    table.note = (
        "Emerged: it came out of the mechanisms. Calibrated: a setting was chosen to give it. "
        "RecencyRandom fails where a publisher has under six recent items. Two publishers were given one "
        "article a day, so that it fails as in Table 5, and its code 442 in Table 4 follows from that. With flows "
        "like those in a real log of 2014, neither arises. "
        "The paper's daily counts were never "
        "published, so only its method is repeated; Figure 6's other teams are not."
    )
    sections = [
        *known,
        Section("The experiment, run again", [table, Bullets(rerun.problems)], brief=True),
        Section("Online", _online(rerun.experiments), basis="simulated clicks on measured replies", brief=True),
        Section(
            "Errors, offline score and response times",
            _measured(rerun.runs),
            basis="measured on simulated traffic",
            brief=True,
        ),
    ]
    tally = ", ".join(f"{times} {status}" for status, times in Counter(claim.status for claim in found).items())
    volume = "the paper's volume" if rerun.full else "a reduced volume"
    return Document(
        _TITLE,
        f"Of {len(found)} findings, run again at {volume}: {tally}.",
        sections,
        subtitle=f"{_SOURCE} · on {rerun.cores} cores",
    )


def _agrees(holds: bool) -> str:
    return "recomputed" if holds else "not reproduced"


def _recomputed(found: Recomputed) -> list[Block]:
    rows = []
    for (first, second, claimed), p in zip(published.TESTS, found.p_values, strict=True):
        item = f"p, {first.system} {first.period} against {second.system} {second.period}"
        if claimed is None:
            rows.append([item, _agrees(p >= ALPHA), "not significant", p_value(p)])
        else:
            rows.append([item, _agrees(round(p, 4) == claimed), number(claimed), p_value(p)])
    for system, total in found.error_totals.items():
        claimed = published.ERROR_TOTALS[system]
        rows.append([f"Table 4, errors of {system}", _agrees(total == claimed), count(claimed), count(total)])
    for system, each in found.offline.items():
        claimed = published.PER_MILLE[system]
        status = _agrees(int(each.per_mille or 0) == claimed)
        rows.append([f"Table 5, per mille of {system}", status, number(claimed), number(each.per_mille)])
    ctrs = [[system, *(percent(period[system]) for period in found.ctr.values())] for system in published.SYSTEMS]
    return [
        Table(
            ["item", "status", "the paper", "from its counts"], rows, note="The paper rounds per mille down.", labels=2
        ),
        Table(["system", *found.ctr], ctrs, title="Table 1, CTR from the counts"),
    ]


def _p_is(p: float) -> str:
    return f"p {p_value(p)}" if p < 1e-5 else f"p = {p_value(p)}"


def _overlooked(found: Recomputed) -> list[Block]:
    split = found.twin_split
    twins = published.ONLINE["2016"]
    tests = " and ".join(f"{system} ({_p_is(p)})" for system, p in found.offline_p_values.items())
    evenness = "an uneven split, so their totals are not comparable" if split.uneven else "an even split"
    sentences = [
        "The paper finds no significant offline difference from RecencyRandom. On its Table 5, "
        f"a two-proportion test gives: {tests}.",
        f"The 2016 twins got {count(twins['Recency'].requests)} and {count(twins['Recency2'].requests)} requests: "
        f"chi-square {count(split.chi_square)}, {evenness}.",
        "Testing every day calls identical systems different far more often than 5% of the time:",
    ]
    rows = [[name, percent(each.paper), percent(each.verdict)] for name, each in found.peeking.items()]
    note = (
        f"The share of {EXPERIMENTS:,} simulated 70-day experiments, at the paper's volume, "
        "in which a difference is called on some day."
    )
    return [Bullets(sentences), Table(["simulated experiment", "the paper's test", "our verdict"], rows, note=note)]


def _online(experiments: dict[str, Experiment]) -> list[Block]:
    periods = experiments["Recency2"].periods
    return [
        _table_1(periods),
        _significant_days("Table 2", experiments["Recency2"]),
        _significant_days("Table 3", experiments["RecencyRandom"]),
        course_chart("Figure 1: daily CTR in 2016", periods["2016"], published.SYSTEMS, cumulative=False),
        course_chart("Figure 2: cumulative CTR in 2015", periods["2015"], published.SYSTEMS, cumulative=True),
        course_chart("Figure 3: cumulative CTR in 2016", periods["2016"], published.SYSTEMS, cumulative=True),
        _figure_6(periods["2016"]),
    ]


def _table_1(periods: dict[str, Period]) -> Table:
    rows = []
    for period, systems in published.ONLINE.items():
        for system, theirs in systems.items():
            ours = periods[period].systems[system]
            row = [period, system]
            row += [count(theirs.requests), count(theirs.clicks), percent(theirs.clicks / theirs.requests)]
            row += [count(ours.requests), count(ours.clicks), percent(ours.ctr)]
            rows.append(row)
    header = ["period", "system", "paper's requests", "clicks", "CTR", "our requests", "clicks", "CTR"]
    note = "RecencyRandom joins on day 13 of 2015, and Recency2 is away for 8 days of 2016."
    return Table(header, rows, title="Table 1", note=note, labels=2)


def _significant_days(name: str, experiment: Experiment) -> Table:
    rows = []
    for system, by_period in published.SIGNIFICANT_DAYS[experiment.baseline].items():
        for period, days in by_period.items():
            test = experiment.periods[period].against_baseline[system]
            differences = [signed(test.difference, points), signed(test.discounted, points)]
            rows.append([period, system, test.verdict, str(days), significant_days(test), *differences])
    header = ["period", "system", "our verdict", "paper's significant days", "ours", "our difference", "less A/A"]
    return Table(header, rows, title=f"{name}: against {experiment.baseline}", labels=3, deciding=["our verdict"])


def _figure_6(period: Period) -> Chart:
    marks = []
    for index, (system, theirs) in enumerate(published.ONLINE["2016"].items()):
        ours = period.systems[system]
        trace = line(system, [ours.requests, theirs.requests], [ours.clicks, theirs.clicks], index)
        marker = {"size": 11, "symbol": ["circle", "diamond-open"], "color": colour(index)}
        marks.append(trace | {"mode": "markers", "marker": marker})
    xaxis = axis("requests", rangemode="tozero")
    yaxis = axis("clicks", rangemode="tozero")
    return Chart(
        "Figure 6: clicks against requests in 2016",
        figure(marks, xaxis=xaxis, yaxis=yaxis, hovermode="closest"),
        note="Dots are ours, and diamonds the paper's.",
    )


def _measured(runs: Mapping[str, Targets]) -> list[Block]:
    return [
        _table_4(runs["2016"]),
        _table_5(runs["offline"]),
        _figure_4(runs["offline"]),
        _table_6(runs["extreme"]),
        _figure_5(runs["extreme"]),
    ]


def _beside(theirs: Sequence[float], ours: Sequence[float | None]) -> list[str]:
    return [f"{number(their)} / {number(our)}" for their, our in zip(theirs, ours, strict=True)]


def _table_4(targets: Targets) -> Table:
    rows = []
    for system, target in targets.items():
        theirs = [*published.ERRORS[system], published.ERROR_DAYS[system]]
        ours = [*target.errors.values(), target.days_with_errors]
        rows.append([system, *_beside(theirs, ours)])
    header = ["system", *TITLES.values(), "days with errors"]
    return Table(header, rows, title="Table 4: errors in 2016, the paper's / ours")


def _table_5(targets: Targets) -> Table:
    rows = []
    for system, target in targets.items():
        if not target.offline:
            continue
        for publisher, theirs in published.OFFLINE[system].items():
            score = target.offline.publishers.get(str(publisher))
            ours = (score.hits, score.misses, score.invalid) if score else (0, 0, 0)
            rows.append([system, str(publisher), *_beside(theirs, ours)])
    header = ["system", "publisher", "hits", "misses", "invalid"]
    return Table(header, rows, title="Table 5: offline, the paper's / ours", labels=2)


def _figure_4(targets: Targets) -> Chart:
    traces = []
    for system, target in targets.items():
        if target.offline and target.offline.days:
            days = target.offline.days
            scores = [day.per_mille for day in days.values()]
            traces.append(line(system, list(days), scores, published.SYSTEMS.index(system)))
    return Chart(
        "Figure 4: offline score by day",
        figure(traces, xaxis=axis("day", type="date"), yaxis=axis("hits per mille", rangemode="tozero")),
    )


def _table_6(targets: Targets) -> Table:
    rows = []
    for system, target in targets.items():
        took = target.latency_ms
        rows.append([system, *_beside(published.RESPONSE_TIMES[system], (took.mean, took.min, took.max, took.sd))])
    title = f"Table 6: milliseconds at {EXTREME_RATE:,} messages a second, the paper's / ours"
    return Table(["system", "mean", "min", "max", "sd"], rows, title=title)


def _figure_5(targets: Targets) -> Chart:
    chart = target_charts.histogram({system: targets.get(system) for system in published.SYSTEMS}, deadline_ms=100)
    chart.title = "Figure 5: response times under extreme load"
    return chart
