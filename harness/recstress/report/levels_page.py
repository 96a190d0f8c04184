"""The pages of several runs at different levels: a sweep, and a search for capacity."""

from collections.abc import Mapping, Sequence

from recstress.analyze.levels import Capacity, Level, Sweep, SweepLevel, TargetCapacity
from recstress.analyze.lists.degraded import LIMIT
from recstress.analyze.measure import Measure
from recstress.analyze.measures import MEASURES
from recstress.report.charts import latency_axis
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.plots import Json, axis, figure, label, line, rule, share_axis, stacked, unit_axis
from recstress.report.text import BY_UNIT, NONE, count, listed, number, percent, signed, with_interval
from recstress.taxonomy import TITLES
from recstress.verdict import Verdict

_BY_LEVEL = [measure for measure in MEASURES.values() if measure.by_level]


def _curves(
    title: str,
    levels: Mapping[str, Sequence[tuple[str | float, Level]]],
    xaxis: Json,
    deadline_ms: float,
    measures: list[Measure] = _BY_LEVEL,
) -> Chart:
    panels: list[tuple[Json, list[Json]]] = []
    shapes = []
    for measure in measures:
        traces: list[Json] = [
            line(name, [at for at, _ in runs], [each.measures[measure.name].value for _, each in runs], index)
            | {"mode": "lines+markers", "showlegend": not panels, "legendgroup": str(index)}
            for index, (name, runs) in enumerate(levels.items())
        ]
        if any(value is not None for trace in traces for value in trace["y"]):
            yaxis = unit_axis(measure.title.replace(" (", "<br>("), measure.unit)
            if measure.unit == "ms":
                yaxis["range"] = latency_axis((value for trace in traces for value in trace["y"]), deadline_ms)["range"]
            panels.append((yaxis, traces))
            shapes += [rule("deadline", "paper", f"y{len(panels)}", deadline_ms)] * (measure.unit == "ms")
    return Chart(title, stacked(panels, xaxis, shapes=shapes))


def _table(
    labels: list[str],
    rows: list[tuple[list[str], Level]],
    words: int,
    note: str = "",
    measures: list[Measure] = _BY_LEVEL,
) -> Table:
    """Each row is its first cells and its level. The first `words` columns are no figures."""
    shown = [
        measure for measure in measures if any(level.measures[measure.name].value is not None for _, level in rows)
    ]
    cells = [
        [
            *first,
            *map(count, (level.requests, *level.errors.values())),
            *(BY_UNIT[measure.unit](level.measures[measure.name].value) for measure in shown),
            level.verdict,
        ]
        for first, level in rows
    ]
    header = [*labels, "requests", *TITLES.values(), *(measure.title for measure in shown), "verdict"]
    return Table(
        header, cells, note=note, labels=words, deciding=[labels[-1], "verdict", *["error rate"] * (words == 1)]
    )


_DOOMED_NOTE = "Where a fault dooms every request, the gates have nothing to judge, and the verdict is inconclusive."
_BASIS = "measured; clicks and CTR are simulated"


def _degraded(level: Level) -> str:
    share = level.measures["degraded"].value or 0
    return f" {percent(share, 2)} of lists are degraded, which that figure leaves out." * (share > LIMIT)


def _lists_worth(first: Level, level: Level) -> str:
    before, after = (each.measures["ctr_from_lists"] for each in (first, level))
    if not (before.value and after.value and before.interval and after.interval):
        return ""
    change = after.value / before.value - 1
    apart = after.interval[1] < before.interval[0] or after.interval[0] > before.interval[1]
    return f" Beside that, its lists are worth {percent(abs(change), 2)} {'more' if change > 0 else 'less'}." * (
        apart and abs(change) > LIMIT
    )


def _cost(level: SweepLevel) -> str:
    change, (low, high) = level.ctr_change or 0, level.ctr_change_interval or (0, 0)
    if low < 0 < high:
        return f"makes no clear difference to the clicks: {_change(level)}"
    ends = sorted(map(abs, (low, high)))
    return f"{'costs' if change <= 0 else 'gains'} {with_interval(abs(change), ends, _rounded)} of the clicks"


def _rounded(value: float | None) -> str:
    return percent(value and round(value, 5))


def _change(level: SweepLevel) -> str:
    return with_interval(level.ctr_change, level.ctr_change_interval, lambda value: signed(value, _rounded))


def _clicks(sweep: Sweep) -> Chart:
    traces = [
        line(name, [label(each.level) for each in runs], [each.ctr_change for each in runs], index)
        for index, (name, runs) in enumerate(sweep.targets.items())
    ]
    xaxis = axis(label(sweep.varied), type="category")
    return Chart("Change in clicks (simulated)", figure(traces, 240, xaxis=xaxis, yaxis=share_axis("")))


def _holds_to(name: str, runs: list[SweepLevel], varied: str) -> str:
    if missed := [each.level for each in runs if each.verdict is not Verdict.PASS]:
        return f"{name} does not pass its gates at {varied} = {listed(missed)}."
    return f"{name} passes its gates at all {len(runs)} levels of {varied}."


def sweep_page(sweep: Sweep) -> Document:
    targets, varied = sweep.targets, sweep.varied
    rows: list[tuple[list[str], Level]] = [
        ([name, each.level, _change(each)], each) for name, runs in targets.items() for each in runs
    ]
    sentences = [
        f"{name}: against {runs[0].level}, {varied} = {each.level} {_cost(each)}, and {percent(each.error_rate)} of "
        f"requests fail.{_degraded(each) or _lists_worth(runs[0], each)}"
        for name, runs in targets.items()
        for each in runs[1:]
        if each.ctr_change is not None
    ]
    sentences += [
        "Clicks are simulated, with 95% intervals in brackets. It is assumed that a failed request earns none, and "
        f"that each 100 ms of waiting loses {percent(sweep.loss_per_100ms)} of them (clicks.loss_per_100ms)."
    ] * bool(sentences)
    measures = [measure for measure in _BY_LEVEL if not measure.name.startswith("ctr")]  # so that there is one figure
    blocks: list[Block] = [
        _curves(
            f"Against {varied}",
            {name: [(label(each.level), each) for each in runs] for name, runs in targets.items()},
            axis(label(varied), type="category"),
            sweep.deadline_ms,
            measures,
        ),
        _clicks(sweep),
        _table(["target", varied, "change in clicks"], rows, 2, _DOOMED_NOTE, measures),
    ]
    sections = [
        Section("Findings", [Bullets(sweep.problems + sentences)], brief=True),
        Section("Levels", blocks, _BASIS, brief=True),
    ]
    headline = (
        sweep.problems[0]
        if sweep.problems
        else " ".join(_holds_to(name, runs, varied) for name, runs in targets.items())
    )
    return Document(
        f"recstress sweep {sweep.scenario}", headline, sections, Verdict.INCONCLUSIVE if sweep.problems else None
    )


def _holds(name: str, each: TargetCapacity) -> str:
    if each.rate is None:
        return f"{name} passed at no rate that was tried"
    return (
        f"{name} holds {'at least ' * each.at_least}{number(each.rate)} {each.unit} a second "
        f"({number(each.requests_per_s)} requests)"
    )


def capacity_page(capacity: Capacity) -> Document:
    targets = capacity.targets
    ranked = {name: targets[name] for name in capacity.ranking}
    rows = [
        [
            name,
            each.limited_by,
            ", ".join(each.broke_first) or NONE,
            "≥ " * each.at_least + number(each.rate),
            number(each.requests_per_s),
            number(each.bracket[1]),
        ]
        for name, each in ranked.items()
    ]
    trials = {name: each.trials for name, each in targets.items()}
    header = [
        "target",
        "limited by",
        "gate that broke first",
        "rate",
        "requests a second",
        "lowest rate not passed",
    ]
    blocks: list[Block] = [
        _curves(
            "Against the rate",
            {name: [(each.rate, each) for each in runs] for name, runs in trials.items()},
            axis("rate, a second", "a second", tickformat=",", rangemode="tozero"),
            capacity.deadline_ms,
        ),
        _table(
            ["target", "rate"], [([name, number(each.rate)], each) for name, runs in trials.items() for each in runs], 1
        ),
    ]
    sections = [
        Section(
            "Capacity",
            [
                Table(header, rows, note="Highest first.", labels=3, deciding=["rate"]),
                Bullets(capacity.problems),
            ],
            "measured",
            brief=True,
        ),
        Section("Trials", blocks, _BASIS, brief=True),
    ]
    headline = "; ".join(_holds(name, each) for name, each in ranked.items()) + "."
    verdict = None if capacity.verdict == "pass" else capacity.verdict
    return Document(f"recstress capacity {capacity.scenario}", headline, sections, verdict)
