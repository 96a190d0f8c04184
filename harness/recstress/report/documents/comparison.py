"""The document that sets targets and runs side by side."""

from dataclasses import replace

from recstress.analyze.comparing.compare import Compared, Rankings
from recstress.analyze.comparing.differences import Comparison
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.report.charts import target_charts
from recstress.report.document import Block, Bullets, Case, Document, Section, Story, Table
from recstress.report.documents.experiment import experiment_blocks
from recstress.report.sentences import findings
from recstress.report.sentences.release_story import harmless_differences, roles, story
from recstress.report.tables import click_tables, comparison_tables, list_tables, score_tables, target_tables
from recstress.report.text import counted, listed, number, per_mille, percent
from recstress.verdict import Verdict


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


def _cases(result: Compared) -> list[Case]:
    cases = [case for comparison in result.comparisons for case in comparison_tables.cases(comparison)]
    return cases + [Case("runs", "conclusive", Verdict.INCONCLUSIVE, problem) for problem in result.problems]


def _side_by_side(result: Compared) -> Section:
    return Section("Lists side by side", [*comparison_tables.examples_tables(result.comparisons)], brief=True)


def _story_sections(result: Compared, told: Story) -> list[Section]:
    return [
        *told.opening.sections(),
        _side_by_side(result),
        Section("Regression gates", [comparison_tables.gates_table(result.comparisons)], brief=True),
    ]


def _without_gates(result: Compared, further: list[Section]) -> Document:
    standings = list(filter(None, map(_about_standing, result.comparisons)))
    details: list[str] = []
    for comparison in result.comparisons:
        details += [*findings.about_difference(comparison), *harmless_differences(comparison)]
    found = Section("Findings", [Bullets(result.problems + standings + details + result.notes)], brief=True)
    sentences = standings[:2] or ["No target is better than another: no large difference is beyond chance."]
    headline = " ".join([*sentences, "Name a --baseline to gate on the differences."])
    return Document("recstress compare", headline, [found, _side_by_side(result), *further], cases=_cases(result))


def compare_document(result: Compared) -> Document:
    tables: list[Block] = list(map(comparison_tables.differences_table, result.comparisons))
    further = [Section("Differences", tables, "measured, but for CTR", brief=True), *_figures(result)]
    if result.verdict is None:
        return _without_gates(result, further)
    told = story(result)
    sections = _story_sections(result, told) + further
    names = list(with_parts(result.targets))
    requests = max(target.requests for target in result.targets.values())
    subtitle = f"{roles(result)}, on {counted(requests, 'request')}"
    return Document("recstress compare", told.headline, sections, result.verdict, subtitle, _cases(result), names=names)


def release_document(of_the_run: Document, release: Compared) -> Document:
    """The report of a mirrored run: the story of the release, and then each target's own figures."""
    told = story(release)
    titles = {"Gates": "Each target's own gates", "Findings": "Findings on each target"}
    figures = [section for section in of_the_run.sections if not section.opens]
    own = [replace(section, title=titles.get(section.title, section.title)) for section in figures]
    candidates = {comparison.target for comparison in release.comparisons}
    held = [case for case in of_the_run.cases if case.suite in candidates and case.verdict in (Verdict.PASS, None)]
    held = [case._replace(name=f"{case.name} (its own gate)") for case in held]
    return replace(
        of_the_run,
        headline=told.headline,
        subtitle=f"{of_the_run.subtitle} · {roles(release)}",
        sections=_story_sections(release, told) + own,
        verdict=release.verdict,
        cases=_cases(release) + held,
    )
