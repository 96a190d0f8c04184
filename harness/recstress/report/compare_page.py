"""The page that sets targets and runs side by side."""

from collections.abc import Iterator

from recstress.analyze.compare import Compared, Rankings
from recstress.analyze.differences import Comparison, Difference
from recstress.analyze.measures import MEASURES
from recstress.analyze.regression import GatedComparison
from recstress.report import charts, click_tables, findings, score_tables, tables
from recstress.report.document import Block, Bullets, Case, Document, Section, Table
from recstress.report.experiment_page import experiment_blocks
from recstress.report.text import BY_UNIT, Format, number, percent, points, signed, with_interval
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
        if found.baseline or found.value or MEASURES[measure].margin
    ]
    header = ["measure", "baseline", "target", "difference (95% interval)", "beyond chance"]
    return Table(header, rows, f"{comparison.target} against {comparison.baseline}")


def _gates(comparison: GatedComparison) -> Iterator[tuple[Case, list[str]]]:
    for gate in comparison.gates:
        name, target = gate.name, comparison.target
        difference = _difference(name, comparison.measures[name])
        margin = signed(-gate.margin if MEASURES[name].higher_is_better else gate.margin, _formats(name)[1])
        case = Case(target, name, gate.verdict, f"difference from {comparison.baseline} {difference}, margin {margin}.")
        yield case, [target, name, difference, margin, gate.verdict]


def _sentences(comparison: GatedComparison) -> Iterator[str]:
    for gate in comparison.gates:
        if gate.verdict == "inconclusive":
            yield (
                f"{comparison.target}: {gate.name} is worse, but only through delays of the generator. Run it again."
            )
        elif gate.large and gate.verdict == "pass":
            yield (
                f"{comparison.target}: {gate.name} is worse by more than the margin, "
                "but within chance. A longer run would tell."
            )
    yield from findings.about_difference(comparison)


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


def compare_page(result: Compared) -> Document:
    comparisons, targets = result.comparisons, result.targets
    gates = [gate for comparison in comparisons for gate in _gates(comparison)]
    sentences = [sentence for comparison in comparisons for sentence in _sentences(comparison)]
    note = "A gate fails on a difference that is both beyond chance and larger than its margin."
    rows = tables.whole(targets)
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
                )
            ],
            brief=True,
        ),
        Section("Findings", [Bullets(result.problems + sentences + result.notes)], brief=True),
        Section("Differences", list(map(differences_table, comparisons)), "measured, but for CTR", brief=True),
        Section(
            "Errors", [tables.errors(rows, ["target"], note=tables.CODES_NOTE), tables.reasons(targets)], "measured"
        ),
        Section(
            "Response times",
            [
                charts.histogram(targets, result.deadline_ms),
                charts.tail(targets, result.deadline_ms),
                tables.latencies([(words, each.latency_ms) for words, each in rows], ["target"]),
            ],
            "measured",
        ),
        Section("Clicks", [click_tables.click_totals(targets), charts.click_losses(targets)], "simulated"),
        Section("Offline score", [score_tables.totals(targets)], "measured", brief=True),
        Section("Ranks", _rankings(result.rankings), brief=True),
        Section(
            "As a live test would see it",
            experiment_blocks(result.experiment, names, courses=True),
            "simulated",
            brief=True,
        ),
    ]
    cases = [case for case, _ in gates] + [
        Case("runs", "conclusive", Verdict.INCONCLUSIVE, problem) for problem in result.problems
    ]
    worse = "; ".join(f"{case.suite} regressed in {case.name}" for case in cases if case.verdict == "fail")
    headline = {
        None: f"{len(targets)} targets side by side. Name a --baseline to gate on the differences.",
        "pass": "No difference is both real and large enough to be a regression.",
        "fail": f"{worse}.",
        "inconclusive": [*result.problems, "The generator's own delays may explain the difference."][0],
    }[result.verdict]
    return Document("recstress compare", headline, sections, result.verdict, cases=cases)
