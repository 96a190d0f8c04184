"""The documents of several runs at different levels: a sweep, and a search for capacity."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from recstress.analyze.comparing.levels import Capacity, Level, Sweep, SweepLevel, TargetCapacity
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.hits import KNEW_THE_VIEWS
from recstress.analyze.measures.measure import Measure
from recstress.report.charts.plots import Json, axis, figure, label, line, rule, share_axis, stacked, unit_axis
from recstress.report.charts.target_charts import latency_axis
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.sentences.bottleneck_findings import about_bottleneck
from recstress.report.sentences.gaps import with_gaps
from recstress.report.sentences.verdicts import gate_texts
from recstress.report.text import BY_UNIT, NONE, count, counted, listed, number, percent, signed, with_interval
from recstress.taxonomy import TITLES
from recstress.verdict import Verdict

_BY_LEVEL = [measure for measure in MEASURES.values() if measure.by_level]
_MEASURED_BY_LEVEL = [measure for measure in _BY_LEVEL if not measure.simulated]  # a sweep gives one figure for clicks
_DOOMED_NOTE = "Where a fault dooms every request, the gates have nothing to judge, and the verdict is inconclusive."
_MOST_GATES = 3  # in a headline
_BASIS = "measured; clicks and CTR are simulated"


class _Point(NamedTuple):
    at: str | float
    level: Level


class _Row(NamedTuple):
    first_cells: list[str]
    level: Level


def _curves(
    title: str, curves: Mapping[str, Sequence[_Point]], xaxis: Json, deadline_ms: float, measures: list[Measure]
) -> Chart:
    """A panel for each measure, with a curve for each target."""
    panels: list[tuple[Json, list[Json]]] = []
    shapes = []
    for measure in measures:
        traces: list[Json] = []
        all_values: list[float | None] = []
        for index, (name, points) in enumerate(curves.items()):
            values = [point.level.measures[measure.name].value for point in points]
            style = {"mode": "lines+markers", "showlegend": not panels, "legendgroup": str(index)}
            traces.append(line(name, [point.at for point in points], values, index) | style)
            all_values += values
        if all(value is None for value in all_values):
            continue
        yaxis = unit_axis(measure.title.replace(" (", "<br>("), measure.unit)
        panels.append((yaxis, traces))
        if measure.unit == "ms":
            yaxis["range"] = latency_axis(all_values, deadline_ms)["range"]
            shapes.append(rule("deadline", "paper", f"y{len(panels)}", deadline_ms))
    return Chart(title, stacked(panels, xaxis, shapes=shapes))


def _table(
    first_columns: list[str],
    rows: list[_Row],
    measures: list[Measure],
    labels: int,
    deciding: list[str],
    note: str = "",
) -> Table:
    shown = [each for each in measures if any(row.level.measures[each.name].value is not None for row in rows)]
    cells = []
    for first_cells, level in rows:
        counts = map(count, (level.requests, *level.errors.values()))
        figures = [BY_UNIT[measure.unit](level.measures[measure.name].value) for measure in shown]
        cells.append([*first_cells, *counts, *figures, level.verdict])
    header = [*first_columns, "requests", *TITLES.values(), *(measure.title for measure in shown), "verdict"]
    return Table(header, cells, note=note, labels=labels, deciding=deciding)


def _about_lists(first: Level, level: Level) -> str | None:
    """How they changed, as a clause."""
    if level.degraded is not None:
        return f"degrades {percent(level.degraded, 2)} of the lists"
    if shift := level.shift_from(first):
        course = f"goes from {percent(shift.before, 2)} to {percent(shift.after, 2)}"
        return f"changes the lists ({shift.measure.title} {course})"
    return None


def _cost(level: SweepLevel, noun: str) -> str:
    change, interval = level.change
    if change is None:
        return f"has too few {noun} to tell what it costs"
    low, high = interval or (0, 0)
    if low <= 0 <= high:
        return f"makes no clear difference to the {noun}: {_signed_change(level)}"
    ends = sorted(map(abs, (low, high)))
    return f"{'costs' if change <= 0 else 'gains'} {with_interval(abs(change), ends, _rounded)} of the {noun}"


def _sentence(sweep: Sweep, name: str, level: SweepLevel) -> str:
    first = sweep.targets[name][0]
    start = f"{name}: against {first.level}, {sweep.varied} = {level.level}"
    fail = f"{percent(level.error_rate)} of requests fail"
    changed = _about_lists(first, level)
    if sweep.priced_in == "hits":
        cost = "cannot be priced in hits" if first.knew_the_views or level.knew_the_views else _cost(level, "hits")
        sentence = f"{start} {cost}, and {fail}."
        return f"{sentence} It {changed}." if changed else sentence
    if changed:
        return f"{start} {changed}, and {fail}. Simulated clicks cannot price that; give a log to see what it costs."
    sentence = f"{start} {_cost(level, 'clicks')} through errors and waiting, and {fail}."
    if worth := level.worth_against(first):
        sentence += f" Beside that, its lists are worth {percent(abs(worth), 2)} {'more' if worth > 0 else 'less'}."
    return sentence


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


def _rounded(value: float | None) -> str:
    return percent(None if value is None else round(value, 5))


def _signed_change(level: SweepLevel) -> str:
    return with_interval(level.change.value, level.change.interval, lambda value: signed(value, _rounded))


def _change_chart(sweep: Sweep) -> Chart:
    traces = []
    for index, (name, levels) in enumerate(sweep.targets.items()):
        changes = [each.change.value if sweep.is_priced(name, each) else None for each in levels]
        traces.append(line(name, [label(each.level) for each in levels], changes, index))
    xaxis = axis(label(sweep.varied), type="category")
    title = "Change in hits (measured)" if sweep.priced_in == "hits" else "Change in clicks (simulated)"
    return Chart(title, figure(traces, 240, xaxis=xaxis, yaxis=share_axis("")))


def _holds_to(name: str, levels: list[SweepLevel], varied: str) -> str:
    if missed := [each.level for each in levels if each.verdict is not Verdict.PASS]:
        return f"{name} does not pass its gates at {varied} = {listed(missed)}."
    return f"{name} passes its gates at all {len(levels)} levels of {varied}."


def _weakest_pass(levels: list[SweepLevel]) -> SweepLevel | None:
    """Of the levels that passed, the one at which the least was judged."""
    passed = [each for each in levels if each.verdict is Verdict.PASS]
    return max(passed, key=lambda each: len(each.not_judged), default=None)


def sweep_document(sweep: Sweep) -> Document:
    targets, varied = sweep.targets, sweep.varied
    curves = {}
    rows = []
    sentences = []
    for name, levels in targets.items():
        curves[name] = [_Point(label(each.level), each) for each in levels]
        for each in levels:
            change = _signed_change(each) if sweep.is_priced(name, each) else NONE
            rows.append(_Row([name, each.level, change], each))
        sentences += [_sentence(sweep, name, each) for each in levels[1:]]
    if sentences:
        sentences.append(_method(sweep))
    change_column = f"change in {sweep.priced_in}"
    xaxis = axis(label(varied), type="category")
    blocks: list[Block] = [
        _curves(f"Against {varied}", curves, xaxis, sweep.deadline_ms, _MEASURED_BY_LEVEL),
        _change_chart(sweep),
        _table(
            ["target", varied, change_column],
            rows,
            _MEASURED_BY_LEVEL,
            labels=2,
            deciding=[change_column, "verdict"],
            note=_DOOMED_NOTE,
        ),
    ]
    sections = [
        Section("Findings", [Bullets([*sweep.problems, *sentences, *_known_views(targets), *sweep.notes])], brief=True),
        Section("Levels", blocks, "measured" if sweep.priced_in == "hits" else _BASIS, brief=True),
    ]
    if sweep.problems:
        headline = sweep.problems[0]
    else:
        headline = " ".join(_holds_to(name, levels, varied) for name, levels in targets.items())
        headline = with_gaps(headline, {name: _weakest_pass(levels) for name, levels in targets.items()})
    return Document(
        f"recstress sweep {sweep.scenario}", headline, sections, Verdict.INCONCLUSIVE if sweep.problems else None
    )


def _holds(name: str, each: TargetCapacity) -> str:
    if each.rate is None:
        return f"{name} passed at no rate that was tried"
    rate = f"at least {number(each.rate)}" if each.at_least else number(each.rate)
    return f"{name} holds {rate} {each.unit} a second ({number(each.requests_per_s)} requests)"


def _what_broke(each: TargetCapacity) -> str | None:
    """As a sentence that lacks its subject."""
    if not each.edge or not each.broke_first:
        return None
    gates = []
    for gate in each.edge.gates:
        if gate.verdict is Verdict.FAIL:
            value, limit = gate_texts(gate)
            gates.append(f"{gate.title} ({value}, limit {limit})")
    if len(gates) > _MOST_GATES:
        gates[_MOST_GATES:] = [counted(len(gates) - _MOST_GATES, "further gate")]
    sentence = f"failed {listed(gates)} at {number(each.edge.rate)} a second"
    if each.bottleneck and each.bottleneck.name:
        sentence += f", and the bottleneck was {each.bottleneck.name}"
    return f"{sentence}."


def _capacity_headline(ranked: Mapping[str, TargetCapacity]) -> str:
    sentences = ["; ".join(_holds(name, each) for name, each in ranked.items()) + "."]
    for name, each in ranked.items():
        if broke := _what_broke(each):
            sentences.append(f"{name if len(ranked) > 1 else 'It'} {broke}")
    return with_gaps(" ".join(sentences), {name: each.held for name, each in ranked.items()})


def _bottlenecks(ranked: Mapping[str, TargetCapacity]) -> Iterator[str]:
    for name, each in ranked.items():
        if found := each.bottleneck:
            usually = f"at {number(found.usual_rate)} a second" if found.usual_rate else "otherwise"
            yield f"{name}: at {number(found.rate)} a second, {about_bottleneck(found, usually)}"


def _known_views(targets: Mapping[str, Sequence[Level]]) -> Iterator[str]:
    for name, levels in targets.items():
        if knowing := sum(level.knew_the_views for level in levels):
            yield f"{name} has no figure for hits in {counted(knowing, 'trial')}, as {KNEW_THE_VIEWS.reason}."


def _ranking_table(ranked: Mapping[str, TargetCapacity]) -> Table:
    header = ["target", "limited by", "gate that broke first", "rate", "requests a second", "lowest rate not passed"]
    rows = [
        [
            name,
            each.bottleneck.name if each.bottleneck and each.bottleneck.name else each.limited_by,
            ", ".join(each.broke_first) or NONE,
            f"≥ {number(each.rate)}" if each.at_least else number(each.rate),
            number(each.requests_per_s),
            number(each.lowest_missed),
        ]
        for name, each in ranked.items()
    ]
    return Table(header, rows, note="Highest first.", labels=3, deciding=["rate"])


def _trial_blocks(capacity: Capacity) -> list[Block]:
    curves = {}
    rows = []
    for name, target in capacity.targets.items():
        curves[name] = [_Point(each.rate, each) for each in target.trials]
        rows += [_Row([name, number(each.rate)], each) for each in target.trials]
    xaxis = axis("rate, a second", "a second", tickformat=",", rangemode="tozero")
    return [
        _curves("Against the rate", curves, xaxis, capacity.deadline_ms, _BY_LEVEL),
        _table(["target", "rate"], rows, _BY_LEVEL, labels=1, deciding=["rate", "verdict", "error rate"]),
    ]


def capacity_document(capacity: Capacity) -> Document:
    ranked = {name: capacity.targets[name] for name in capacity.ranking}
    knowing = _known_views({name: each.trials for name, each in ranked.items()})
    findings = [*capacity.problems, *_bottlenecks(ranked), *knowing, *capacity.notes]
    sections = [
        Section("Capacity", [_ranking_table(ranked), Bullets(findings)], "measured", brief=True),
        Section("Trials", _trial_blocks(capacity), _BASIS, brief=True),
    ]
    verdict = None if capacity.verdict is Verdict.PASS else capacity.verdict
    return Document(f"recstress capacity {capacity.scenario}", _capacity_headline(ranked), sections, verdict)
