"""One page with the paper's values beside ours."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from recstress.analyze.live_experiments.experiment import Experiment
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
    recomputed, rerun = result.recomputed, result.rerun
    known = [
        Section("From the published counts", _recomputed(recomputed), "recomputed", brief=True),
        Section("What the paper's own numbers show", _overlooked(recomputed), "recomputed and simulated", brief=True),
    ]
    if not rerun.complete:
        return Document(
            _TITLE, f"The experiment did not run whole. {rerun.problems[0]}", known, Verdict.INCONCLUSIVE, _SOURCE
        )
    found = list(claims(rerun))
    table = Table(
        ["item", "status", "the paper", "ours", "rule"],
        [[c.item, c.status, c.paper, c.ours, c.rule] for c in found],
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
        Section("Online", _online(rerun.experiments), "simulated clicks on measured replies", brief=True),
        Section(
            "Errors, offline score and response times",
            _measured(rerun.runs),
            "measured on simulated traffic",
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
    for (a, b, claimed), p in zip(published.TESTS, found.p_values, strict=True):
        holds = p >= ALPHA if claimed is None else round(p, 4) == claimed
        rows.append(
            [
                f"p, {a[1]} {a[0]} against {b[1]} {b[0]}",
                _agrees(holds),
                "not significant" if claimed is None else number(claimed),
                p_value(p),
            ]
        )
    for system, total in found.error_totals.items():
        rows.append(
            [
                f"Table 4, errors of {system}",
                _agrees(total == published.ERROR_TOTALS[system]),
                count(published.ERROR_TOTALS[system]),
                count(total),
            ]
        )
    for system, each in found.offline.items():
        claimed = published.PER_MILLE[system]
        rows.append(
            [
                f"Table 5, per mille of {system}",
                _agrees(int(each.per_mille or 0) == claimed),
                number(claimed),
                number(each.per_mille),
            ]
        )
    ctrs = [[system, *(percent(period[system]) for period in found.ctr.values())] for system in published.SYSTEMS]
    return [
        Table(
            ["item", "status", "the paper", "from its counts"], rows, note="The paper rounds per mille down.", labels=2
        ),
        Table(["system", *found.ctr], ctrs, "Table 1, CTR from the counts"),
    ]


def _overlooked(found: Recomputed) -> list[Block]:
    split, twins = found.twin_split, published.ONLINE["2016"]
    tests = " and ".join(
        f"{system} (p {p_value(p) if p < 1e-5 else '= ' + p_value(p)})" for system, p in found.offline_p_values.items()
    )
    sentences = [
        "The paper finds no significant offline difference from RecencyRandom. On its Table 5, "
        f"a two-proportion test gives: {tests}.",
        f"The 2016 twins got {count(twins['Recency'][0])} and {count(twins['Recency2'][0])} requests: "
        f"chi-square {count(split.chi_square)}, "
        f"{'an uneven split, so their totals are not comparable' if split.uneven else 'an even split'}.",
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
    rows = [
        [
            period,
            system,
            count(n),
            count(c),
            percent(c / n),
            count(ours.requests),
            count(ours.clicks),
            percent(ours.ctr),
        ]
        for period, systems in published.ONLINE.items()
        for system, (n, c) in systems.items()
        if (ours := periods[period].systems[system])
    ]
    header = ["period", "system", "paper's requests", "clicks", "CTR", "our requests", "clicks", "CTR"]
    blocks: list[Block] = [
        Table(
            header,
            rows,
            "Table 1",
            "RecencyRandom joins on day 13 of 2015, and Recency2 is away for 8 days of 2016.",
            2,
        )
    ]
    for table, (baseline, systems) in enumerate(published.SIGNIFICANT_DAYS.items(), 2):
        rows = [
            [
                period,
                system,
                test.verdict,
                str(days),
                significant_days(test),
                signed(test.difference, points),
                signed(test.discounted, points),
            ]
            for system, by_period in systems.items()
            for period, days in by_period.items()
            if (test := experiments[baseline].periods[period].against_baseline[system])
        ]
        header = ["period", "system", "our verdict", "paper's significant days", "ours", "our difference", "less A/A"]
        blocks.append(Table(header, rows, f"Table {table}: against {baseline}", labels=3, deciding=["our verdict"]))
    for place, (period, key) in enumerate((("2016", "daily"), ("2015", "cumulative"), ("2016", "cumulative")), 1):
        title = f"Figure {place}: {key} CTR in {period}"
        blocks.append(course_chart(title, periods[period], published.SYSTEMS, key == "cumulative"))
    marks = []
    for index, (system, theirs) in enumerate(published.ONLINE["2016"].items()):
        ours = periods["2016"].systems[system]
        trace = line(system, [ours.requests, theirs[0]], [ours.clicks, theirs[1]], index)
        marks.append(
            trace
            | {"mode": "markers", "marker": {"size": 11, "symbol": ["circle", "diamond-open"], "color": colour(index)}}
        )
    layout = {
        "xaxis": axis("requests", rangemode="tozero"),
        "yaxis": axis("clicks", rangemode="tozero"),
        "hovermode": "closest",
    }
    return [
        *blocks,
        Chart(
            "Figure 6: clicks against requests in 2016",
            figure(marks, 320, **layout),
            "Dots are ours, and diamonds the paper's.",
        ),
    ]


def _measured(runs: Mapping[str, Targets]) -> list[Block]:
    def beside(theirs: Sequence[float], ours: Sequence[float | None]) -> list[str]:
        return [f"{number(a)} / {number(b)}" for a, b in zip(theirs, ours, strict=True)]

    errors = [
        [
            system,
            *beside(
                [*published.ERRORS[system], published.ERROR_DAYS[system]],
                [*each.errors.values(), each.days_with_errors],
            ),
        ]
        for system, each in runs["2016"].items()
    ]
    offline = [
        [system, str(publisher), *beside(theirs, (ours.hits, ours.misses, ours.invalid) if ours else (0, 0, 0))]
        for system, each in runs["offline"].items()
        if each.offline
        for publisher, theirs in published.OFFLINE[system].items()
        for ours in [each.offline.publishers.get(str(publisher))]
    ]
    keys = ["mean", "min", "max", "sd"]
    times = [
        [system, *beside(published.RESPONSE_TIMES[system], (took.mean, took.min, took.max, took.sd))]
        for system, each in runs["extreme"].items()
        for took in [each.latency_ms]
    ]
    daily = [
        line(system, list(days), [day.per_mille for day in days.values()], published.SYSTEMS.index(system))
        for system, each in runs["offline"].items()
        if each.offline and (days := each.offline.days)
    ]
    histogram = target_charts.histogram({system: runs["extreme"].get(system) for system in published.SYSTEMS}, 100)
    histogram.title = "Figure 5: response times under extreme load"
    return [
        Table(["system", *TITLES.values(), "days with errors"], errors, "Table 4: errors in 2016, the paper's / ours"),
        Table(
            ["system", "publisher", "hits", "misses", "invalid"],
            offline,
            "Table 5: offline, the paper's / ours",
            labels=2,
        ),
        Chart(
            "Figure 4: offline score by day",
            figure(daily, xaxis=axis("day", type="date"), yaxis=axis("hits per mille", rangemode="tozero")),
        ),
        Table(
            ["system", *keys], times, f"Table 6: milliseconds at {EXTREME_RATE:,} messages a second, the paper's / ours"
        ),
        histogram,
    ]
