"""The page that sets targets and runs side by side."""

from collections.abc import Iterator
from itertools import groupby

from recstress.analyze.comparing.compare import Compared, Rankings
from recstress.analyze.comparing.differences import Comparison, Difference
from recstress.analyze.comparing.regression import GatedComparison
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Margins
from recstress.analyze.run.target import with_parts
from recstress.report.charts import target_charts
from recstress.report.document import Block, Bullets, Case, Document, Section, Table
from recstress.report.documents.experiment import experiment_blocks
from recstress.report.sentences import findings, list_findings
from recstress.report.tables import click_tables, list_tables, score_tables, target_tables
from recstress.report.text import BY_UNIT, NONE, Format, listed, number, percent, points, signed, with_interval
from recstress.verdict import Verdict


def _formats(measure: str) -> tuple[Format, Format]:
    """For a value, and for a difference."""
    unit = MEASURES[measure].unit
    return BY_UNIT[unit], points if unit == "share" else BY_UNIT[unit]


def _difference(measure: str, found: Difference) -> str:
    return with_interval(found.difference, found.interval, lambda value: signed(value, _formats(measure)[1]))


def differences_table(comparison: Comparison) -> Table:
    rows = [
        [
            MEASURES[measure].title,
            *map(_formats(measure)[0], (found.baseline, found.value)),
            _difference(measure, found),
            "yes" if found.real else "no",
        ]
        for measure, found in comparison.measures.items()
        if found.baseline or found.value or measure == "error_rate"
    ]
    header = ["measure", "baseline", "target", "difference (95% interval)", "beyond chance"]
    return Table(header, rows, f"{comparison.target} against {comparison.baseline}", deciding=header[-2:])


def _gates(comparison: GatedComparison) -> Iterator[tuple[Case, list[str]]]:
    for gate in comparison.gates:
        name, target, difference, margin = gate.name, comparison.target, NONE, NONE
        if gate.margin is not None:
            difference = _difference(name, found) if (found := comparison.measures.get(name)) else NONE
            margin = signed(-gate.margin if MEASURES[name].higher_is_better else gate.margin, _formats(name)[1])
        message = gate.reason or f"difference from {comparison.baseline} {difference}, margin {margin}"
        name += " (its own gate)" * gate.own
        yield Case(target, name, gate.verdict, f"{message}."), [target, name, difference, margin, gate.verdict]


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


def _standing(comparison: Comparison) -> str | None:
    """From the differences that are beyond chance, and at least half as large as what would fail a release."""
    sides: dict[bool, list[str]] = {True: [], False: []}
    for name, found in comparison.measures.items():
        measure = MEASURES[name]
        if measure.margin and found.real and abs(found.difference) > measure.margin(Margins(), found.baseline) / 2:
            sides[(found.difference > 0) == measure.higher_is_better].append(measure.title)
    target, baseline, (better, worse) = comparison.target, comparison.baseline, map(listed, sides.values())
    if better and worse:
        return f"Beyond chance, {target} is better than {baseline} in {better}, and worse in {worse}."
    if better or worse:
        return f"Beyond chance, {target} is {'better' if better else 'worse'} than {baseline} in {better or worse}."
    return None


def _rankings(rankings: Rankings) -> list[Block]:
    rows = [
        [
            run,
            setting,
            " > ".join(
                f"{name} ({percent(value) if setting == 'online' else number(value) + '‰'})"
                for name, value in rankings.scores[run].items()
            ),
        ]
        for run, setting in rankings.settings.items()
    ]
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


def compare_document(result: Compared) -> Document:
    comparisons, targets = result.comparisons, result.targets
    gates = [gate for comparison in comparisons for gate in _gates(comparison)]
    undecided = [sentence for comparison in comparisons for sentence in _reasons(comparison, Verdict.INCONCLUSIVE)]
    standings = list(filter(None, map(_standing, comparisons)))
    sentences = standings + undecided + [sentence for each in comparisons for sentence in _sentences(each)]
    note = "A gate fails on a difference that is both beyond chance and larger than its margin."
    rows, parts = target_tables.whole(targets), with_parts(targets)
    simulated = {
        name: each for name, each in targets.items() if not any(part.offline for part in (each, *each.calls.values()))
    }
    names = result.experiment.systems if result.experiment else []
    sections = [
        Section(
            "Regression gates",
            [
                Table(
                    ["target", "gate", "difference", "margin", "verdict"],
                    [row for _, row in gates],
                    note=note,
                    labels=2,
                    deciding=["difference", "verdict"],
                )
            ],
            brief=True,
        ),
        Section("Findings", [Bullets(result.problems + sentences + result.notes)], brief=True),
        Section("Differences", list(map(differences_table, comparisons)), "measured, but for CTR", brief=True),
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
    gaps = [sentence for each in comparisons for sentence in _not_judged(each)]
    skipped = [
        Case(each.target, name, None, f"Not judged, because {reason}.")
        for each in comparisons
        for name, reason in each.not_judged.items()
    ]
    cases = (
        [case for case, _ in gates]
        + skipped
        + [Case("runs", "conclusive", Verdict.INCONCLUSIVE, problem) for problem in result.problems]
    )
    failed = groupby((case for case in cases if case.verdict is Verdict.FAIL), lambda case: case.suite)
    worse = "; ".join(f"{name} regressed in {', '.join(case.name for case in group)}" for name, group in failed)
    opening = " ".join(standings[:2]) or "No target is better than another: no large difference is beyond chance."
    headline = {
        None: f"{opening} Name a --baseline to gate on the differences.",
        "pass": " ".join([opening, "Nothing is worse than the baseline by more than its margin.", *gaps]),
        "fail": " ".join([*standings[:1], f"{worse}."]),
        "inconclusive": " ".join([*result.problems, *undecided][:1]),
    }[result.verdict]
    return Document("recstress compare", headline, sections, result.verdict, cases=cases)
