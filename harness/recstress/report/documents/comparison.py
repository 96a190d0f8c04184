"""The document that sets targets and runs side by side."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from recstress.analyze.comparing.compare import Compared, Rankings
from recstress.analyze.comparing.differences import Comparison, Difference
from recstress.analyze.comparing.regression import GatedComparison, RegressionGate
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.gate_checker import Limit
from recstress.analyze.measures.measure import Measure
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.report.charts import target_charts
from recstress.report.document import Block, Bullets, Case, Document, Section, Table
from recstress.report.documents.experiment import experiment_blocks
from recstress.report.sentences import findings, list_findings
from recstress.report.tables import click_tables, list_tables, score_tables, target_tables
from recstress.report.text import BY_UNIT, NONE, listed, number, per_mille, percent, points, signed, with_interval
from recstress.verdict import Verdict


class _GateRow(NamedTuple):
    cells: list[str]
    case: Case


def _signed(measure: Measure, difference: float | None) -> str:
    return signed(difference, points if measure.unit == "share" else BY_UNIT[measure.unit])


def _difference(measure: Measure, found: Difference) -> str:
    return with_interval(found.difference, found.interval, lambda value: _signed(measure, value))


def differences_table(comparison: Comparison) -> Table:
    rows = []
    for name, found in comparison.measures.items():
        measure = MEASURES[name]
        if found.baseline or found.value or measure.in_every_table:
            show = BY_UNIT[measure.unit]
            real = "yes" if found.real else "no"
            rows.append([measure.title, show(found.baseline), show(found.value), _difference(measure, found), real])
    deciding = ["difference (95% interval)", "beyond chance"]
    header = ["measure", "baseline", "target", *deciding]
    return Table(header, rows, f"{comparison.target} against {comparison.baseline}", deciding=deciding)


def _gate_row(comparison: GatedComparison, gate: RegressionGate) -> _GateRow:
    difference = margin = NONE
    if gate.margin is not None:
        measure = MEASURES[gate.name]
        margin = _signed(measure, Limit.on_difference(measure, gate.margin).bound)
        if gate.name in comparison.measures:
            difference = _difference(measure, comparison.measures[gate.name])
    name = f"{gate.name} (its own gate)" if gate.own else gate.name
    message = gate.reason or f"difference from {comparison.baseline} {difference}, margin {margin}"
    return _GateRow(
        [comparison.target, name, difference, margin, gate.verdict],
        Case(comparison.target, name, gate.verdict, f"{message}."),
    )


def _gates_table(rows: list[_GateRow]) -> Table:
    return Table(
        ["target", "gate", "difference", "margin", "verdict"],
        [row.cells for row in rows],
        note="A gate fails on a difference that is both beyond chance and larger than its margin.",
        labels=2,
        deciding=["difference", "verdict"],
    )


def _reasons(comparison: GatedComparison, verdict: Verdict) -> list[str]:
    gates = (gate for gate in comparison.gates if gate.reason and gate.verdict is verdict)
    return [f"{comparison.target}, {gate.name}: {gate.reason}." for gate in gates]


def _sentences(comparison: GatedComparison) -> Iterator[str]:
    yield from _reasons(comparison, Verdict.FAIL)
    yield from findings.about_difference(comparison)
    if comparison.movement:
        yield from list_findings.about_movement(comparison.target, comparison.baseline, comparison.movement)
    yield from _not_judged(comparison)


def _not_judged(comparison: GatedComparison) -> Iterator[str]:
    for name, reason in comparison.not_judged.items():
        yield f"{comparison.target} is not judged on {MEASURES[name].title}: {reason}."


def _about_standing(comparison: Comparison) -> str | None:
    standing = comparison.standing
    better = listed([measure.title for measure in standing.better])
    worse = listed([measure.title for measure in standing.worse])
    start = f"Beyond chance, {comparison.target} is"
    if better and worse:
        return f"{start} better than {comparison.baseline} in {better}, and worse in {worse}."
    if better:
        return f"{start} better than {comparison.baseline} in {better}."
    if worse:
        return f"{start} worse than {comparison.baseline} in {worse}."
    return None


def _order(scores: dict[str, float], setting: str) -> str:
    show = percent if setting == "online" else per_mille
    return " > ".join(f"{name} ({show(score)})" for name, score in scores.items())


def _rankings(rankings: Rankings) -> list[Block]:
    rows = [[run, setting, _order(rankings.scores[run], setting)] for run, setting in rankings.settings.items()]
    agreement = [[*each.runs, number(each.tau, 2)] for each in rankings.agreement]
    return [
        Table(
            ["run", "setting", "order"],
            rows,
            note="Online by simulated, expected CTR; offline by hits per mille.",
            labels=3,
        ),
        Table(
            ["run", "against", "Kendall's tau"], agreement, "Agreement", "1 is the same order, and -1 the reverse.", 2
        ),
    ]


def _is_replayed(target: TargetSummary) -> bool:
    return any(each.offline for each in (target, *target.calls.values()))


def _figures(result: Compared) -> list[Section]:
    """Each target's own, side by side."""
    targets = result.targets
    rows = target_tables.whole(targets)
    parts = with_parts(targets)
    simulated = {name: each for name, each in targets.items() if not _is_replayed(each)}
    names = result.experiment.systems if result.experiment else []
    return [
        Section(
            "Errors",
            [
                target_tables.errors(rows, ["target"], note=target_tables.CODES_NOTE),
                target_tables.statuses(targets),
                target_tables.reasons(targets),
            ],
            "measured",
        ),
        Section(
            "Response times",
            [
                target_charts.histogram(targets, result.deadline_ms),
                target_charts.tail(targets, result.deadline_ms),
                target_tables.latencies([(words, each.latency_ms) for words, each in rows], ["target"]),
            ],
            "measured",
        ),
        Section("Lists", [list_tables.totals(parts), list_tables.hits_lost(parts)], "measured"),
        Section("Clicks", [click_tables.click_totals(simulated), target_charts.click_losses(simulated)], "simulated"),
        Section("Offline score", [score_tables.totals(parts)], "measured", brief=True),
        Section("Ranks", _rankings(result.rankings), brief=True),
        Section(
            "As a live test would see it",
            experiment_blocks(result.experiment, names, courses=True),
            "simulated",
            brief=True,
        ),
    ]


def _cases(result: Compared, rows: list[_GateRow]) -> list[Case]:
    cases = [row.case for row in rows]
    for comparison in result.comparisons:
        for name, reason in comparison.not_judged.items():
            cases.append(Case(comparison.target, name, None, f"Not judged, because {reason}."))
    return cases + [Case("runs", "conclusive", Verdict.INCONCLUSIVE, problem) for problem in result.problems]


def _regressions(cases: list[Case]) -> str:
    failed = [case for case in cases if case.verdict is Verdict.FAIL]
    clauses = []
    for target, its_cases in groupby(failed, lambda case: case.suite):
        clauses.append(f"{target} regressed in {', '.join(case.name for case in its_cases)}")
    return "; ".join(clauses) + "."


def _headline(result: Compared, standings: list[str], undecided: list[str], cases: list[Case]) -> str:
    if result.verdict is Verdict.INCONCLUSIVE:
        return next(iter(result.problems + undecided), "")
    if result.verdict is Verdict.FAIL:
        return " ".join([*standings[:1], _regressions(cases)])
    sentences = standings[:2] or ["No target is better than another: no large difference is beyond chance."]
    if result.verdict is None:
        sentences.append("Name a --baseline to gate on the differences.")
    else:
        sentences.append("Nothing is worse than the baseline by more than its margin.")
        for comparison in result.comparisons:
            sentences += _not_judged(comparison)
    return " ".join(sentences)


def compare_document(result: Compared) -> Document:
    rows: list[_GateRow] = []
    standings: list[str] = []
    undecided: list[str] = []
    details: list[str] = []
    for comparison in result.comparisons:
        rows += [_gate_row(comparison, gate) for gate in comparison.gates]
        if standing := _about_standing(comparison):
            standings.append(standing)
        undecided += _reasons(comparison, Verdict.INCONCLUSIVE)
        details += _sentences(comparison)
    sections = [
        Section("Regression gates", [_gates_table(rows)], brief=True),
        Section("Findings", [Bullets(result.problems + standings + undecided + details + result.notes)], brief=True),
        Section("Differences", list(map(differences_table, result.comparisons)), "measured, but for CTR", brief=True),
        *_figures(result),
    ]
    cases = _cases(result, rows)
    headline = _headline(result, standings, undecided, cases)
    return Document("recstress compare", headline, sections, result.verdict, cases=cases)
