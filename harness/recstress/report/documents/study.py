"""The pages of several runs at different levels: a sweep, and a search for capacity."""

from collections.abc import Mapping, Sequence

from recstress.analyze.comparing.levels import Capacity, Level, Sweep, SweepLevel, TargetCapacity
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.degraded import LIMIT
from recstress.analyze.measures.measure import Estimate, Measure
from recstress.report.charts.plots import Json, axis, figure, label, line, rule, share_axis, stacked, unit_axis
from recstress.report.charts.target_charts import latency_axis
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.sentences.gaps import with_gaps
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


def _lists_changed(first: Level, level: Level) -> str | None:
    """How, as a clause. The simulated clicks know nothing of it."""
    degraded = level.measures["degraded"]
    if degraded.above_chance and (degraded.value or 0) > LIMIT:
        return f"degrades {percent(degraded.value, 2)} of the lists"
    for name in ("personalisation", "commonest"):
        before, after = first.measures[name], level.measures[name]
        if _apart(before, after) and abs((after.value or 0) - (before.value or 0)) > LIMIT:
            title = MEASURES[name].title
            return f"changes the lists ({title} goes from {percent(before.value, 2)} to {percent(after.value, 2)})"
    return None


def _apart(before: Estimate, after: Estimate) -> bool:
    if not before.interval or not after.interval:
        return False
    return after.interval[1] < before.interval[0] or after.interval[0] > before.interval[1]


def _lists_worth(first: Level, level: Level) -> str:
    before, after = (each.measures["ctr_from_lists"] for each in (first, level))
    if not (before.value and after.value and _apart(before, after)):
        return ""
    change = after.value / before.value - 1
    if abs(change) <= LIMIT:
        return ""
    return f" Beside that, its lists are worth {percent(abs(change), 2)} {'more' if change > 0 else 'less'}."


def _cost(level: SweepLevel, noun: str) -> str:
    change, interval = level.change
    if change is None:
        return f"has too few {noun} to tell what it costs"
    low, high = interval or (0, 0)
    if low <= 0 <= high:
        return f"makes no clear difference to the {noun}: {_change(level)}"
    ends = sorted(map(abs, (low, high)))
    return f"{'costs' if change <= 0 else 'gains'} {with_interval(abs(change), ends, _rounded)} of the {noun}"


def _sentence(sweep: Sweep, name: str, level: SweepLevel) -> str:
    first = sweep.targets[name][0]
    start = f"{name}: against {first.level}, {sweep.varied} = {level.level}"
    fail = f"{percent(level.error_rate)} of requests fail"
    changed = _lists_changed(first, level)
    if sweep.priced_in == "hits":
        return f"{start} {_cost(level, 'hits')}, and {fail}." + (f" It {changed}." if changed else "")
    if changed:
        return f"{start} {changed}, and {fail}. Simulated clicks cannot price that; give a log to see what it costs."
    return f"{start} {_cost(level, 'clicks')} through errors and waiting, and {fail}.{_lists_worth(first, level)}"


def _method(sweep: Sweep) -> str:
    if sweep.priced_in == "hits":
        return (
            "A hit is a recommended item that its user went on to view, according to the log. Only the lists that came "
            "in time count. The brackets hold 95% intervals."
        )
    return (
        "Clicks are simulated, with 95% intervals in brackets. It is assumed that a failed request earns none, and "
        f"that each 100 ms of waiting loses {percent(sweep.loss_per_100ms)} of them (clicks.loss_per_100ms)."
    )


def _shown_change(sweep: Sweep, name: str, level: SweepLevel) -> float | None:
    """A change in simulated clicks would mislead where the lists changed."""
    if sweep.priced_in == "clicks" and _lists_changed(sweep.targets[name][0], level):
        return None
    return level.change[0]


def _rounded(value: float | None) -> str:
    return percent(value and round(value, 5))


def _change(level: SweepLevel) -> str:
    return with_interval(*level.change, lambda value: signed(value, _rounded))


def _clicks(sweep: Sweep) -> Chart:
    traces = [
        line(name, [label(each.level) for each in runs], [_shown_change(sweep, name, each) for each in runs], index)
        for index, (name, runs) in enumerate(sweep.targets.items())
    ]
    xaxis = axis(label(sweep.varied), type="category")
    title = "Change in hits (measured)" if sweep.priced_in == "hits" else "Change in clicks (simulated)"
    return Chart(title, figure(traces, 240, xaxis=xaxis, yaxis=share_axis("")))


def _holds_to(name: str, runs: list[SweepLevel], varied: str) -> str:
    if missed := [each.level for each in runs if each.verdict is not Verdict.PASS]:
        return f"{name} does not pass its gates at {varied} = {listed(missed)}."
    return f"{name} passes its gates at all {len(runs)} levels of {varied}."


def _weakest_pass(runs: list[SweepLevel]) -> SweepLevel | None:
    """Of the levels that passed, the one at which the least was judged."""
    passed = [each for each in runs if each.verdict is Verdict.PASS]
    return max(passed, key=lambda each: len(each.not_judged), default=None)


def sweep_document(sweep: Sweep) -> Document:
    targets, varied = sweep.targets, sweep.varied
    rows: list[tuple[list[str], Level]] = [
        ([name, each.level, NONE if _shown_change(sweep, name, each) is None else _change(each)], each)
        for name, runs in targets.items()
        for each in runs
    ]
    sentences = [_sentence(sweep, name, each) for name, runs in targets.items() for each in runs[1:]]
    if sentences:
        sentences.append(_method(sweep))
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
        _table(["target", varied, f"change in {sweep.priced_in}"], rows, 2, _DOOMED_NOTE, measures),
    ]
    sections = [
        Section("Findings", [Bullets(sweep.problems + sentences)], brief=True),
        Section("Levels", blocks, "measured" if sweep.priced_in == "hits" else _BASIS, brief=True),
    ]
    if sweep.problems:
        headline = sweep.problems[0]
    else:
        headline = " ".join(_holds_to(name, runs, varied) for name, runs in targets.items())
        headline = with_gaps(headline, {name: _weakest_pass(runs) for name, runs in targets.items()})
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


def capacity_document(capacity: Capacity) -> Document:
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
    headline = with_gaps(headline, {name: each.held for name, each in ranked.items()})
    verdict = None if capacity.verdict == "pass" else capacity.verdict
    return Document(f"recstress capacity {capacity.scenario}", headline, sections, verdict)
