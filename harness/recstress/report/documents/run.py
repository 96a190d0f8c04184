"""The report of a run."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from recstress.analyze.run.early_ends import early_ends
from recstress.analyze.run.summary import Summary, Targets
from recstress.analyze.run.target import with_parts
from recstress.records.folder import RunFolder
from recstress.records.manifest import Manifest
from recstress.records.record import Sample
from recstress.report.charts import target_charts
from recstress.report.charts.timeline import timelines
from recstress.report.document import Block, Bullets, Code, Document, Section
from recstress.report.documents.experiment import experiment_blocks
from recstress.report.sentences import findings, verdicts, witness_findings
from recstress.report.sentences.run_story import run_story, stop_in_words
from recstress.report.tables import click_tables, fault_tables, list_tables, provenance, score_tables, target_tables
from recstress.report.tables.comparison_tables import differences_table
from recstress.report.tables.inside_tables import inside_tables
from recstress.report.tables.slowest_requests import slowest_requests
from recstress.report.tables.witness_tables import witness_tables
from recstress.report.text import moment, ms, number, percent, secs, tags
from recstress.scenario.model import Scenario
from recstress.taxonomy import status_name

_SHAPES = {"diurnal": "load that follows a day's curve", "steps": "load in steps", "replay": "a log at its own pace"}


def run_document(folder: RunFolder, summary: Summary) -> Document:
    ends = early_ends(folder, summary)
    told = run_story(summary, folder.scenario, ends)
    return Document(
        title=f"recstress run {folder.scenario.name}",
        headline=told.headline,
        sections=told.opening.sections() + _sections(folder, summary),
        verdict=summary.verdict,
        subtitle=_subtitle(folder, summary, ends),
        cases=list(verdicts.cases(summary)),
        command=folder.manifest.command,
        names=[*with_parts(summary.targets), *(service.name for service in folder.scenario.services)],
    )


def _subtitle(folder: RunFolder, summary: Summary, ends: dict[str, float]) -> str:
    scenario = folder.scenario
    shape = _SHAPES.get(scenario.load.shape, f"{scenario.load.shape} load")
    load = f"{secs(scenario.load.length)} of {shape}"
    if ends:
        load = f"{shape}, {stop_in_words(max(ends.values()), scenario)}"
    elif summary.complete:
        load += f", on average {_request_rates(summary.targets, scenario)} requests a second"
    facts = [moment(folder.manifest.started), load, f"seed {scenario.seed}"]
    if len(summary.targets) > 1 and not scenario.mirrored:
        facts.append(f"{len(summary.targets):,} recommenders")
    if summary.tags:
        facts.append(tags(summary.tags))
    return " · ".join(facts)


def _request_rates(targets: Targets, scenario: Scenario) -> str:
    """That of each target, or their range."""
    counts = [target.requests + (target.warm_up.requests if target.warm_up else 0) for target in targets.values()]
    lowest, highest = (number(each / scenario.load.length, 2) for each in (min(counts), max(counts)))
    return highest if lowest == highest else f"{lowest} to {highest}"


def _sections(folder: RunFolder, summary: Summary) -> list[Section]:
    manifest, scenario = folder.manifest, folder.scenario
    targets = summary.targets
    and_parts = with_parts(targets)
    simulated = {} if scenario.load.log else targets  # a log's hits say more
    found = findings.sentences(summary, scenario)
    notes = summary.notes + witness_findings.outside_notes(targets)
    samples = folder.publishable(manifest.samples)
    return [
        Section("Findings", [Bullets(found.main)], brief=True),
        Section("Notes", [Bullets(summary.problems + notes)], brief=True),
        Section("Gates", [verdicts.gates_table(targets)], brief=True),
        Section("Errors and latency", _overview(targets), basis="measured", brief=True),
        Section("Lists", _lists(and_parts), basis="measured", brief=True),
        Section("Faults and recovery", _faults(and_parts, scenario), basis="measured", brief=True),
        Section("Over time", _over_time(targets, scenario, manifest), basis="measured"),
        Section("Lists in detail", _lists_in_detail(and_parts), basis="measured"),
        Section("Response times", _response_times(targets, scenario), basis="measured"),
        Section("Inside the target", inside_tables(and_parts), basis="measured"),
        Section("The slowest requests", slowest_requests(findings.worst_first(targets)), basis="measured"),
        Section("Errors in detail", _errors_in_detail(targets, samples), basis="measured"),
        Section("Clicks", _clicks(simulated, scenario), basis="simulated", brief=True),
        Section("Where the clicks went", _clicks_in_detail(simulated), basis="simulated"),
        Section("Offline score", [score_tables.totals(and_parts)], basis="measured", brief=True),
        Section("Offline score in detail", _score_in_detail(and_parts), basis="measured"),
        Section("Targets side by side", list(map(differences_table, summary.comparisons))),
        Section(
            "As a live test would see it",
            experiment_blocks(summary.experiment, list(targets)),
            basis="simulated",
            brief=True,
        ),
        Section("Further findings", [Bullets(found.further)]),
        Section("The generator", provenance.generator(targets, manifest), basis="measured"),
        Section("Assumptions", provenance.assumptions(scenario), basis="assumed"),
        Section("Repeat this run", provenance.repeat(manifest)),
    ]


def _overview(targets: Targets) -> list[Block]:
    rows = target_tables.whole(targets)
    note = target_tables.CODES_NOTE
    if any(target.calls for target in targets.values()):
        note += " A target's own row adds up its calls, and a page's row counts its views."
    latencies = target_tables.latencies([(words, each.latency_ms) for words, each in rows], ["latency"])
    return [
        target_tables.errors(rows, ["target"], note=note),
        replace(latencies, note="p50, p95 and p99 are the times within which 50%, 95% and 99% of requests ended."),
        target_tables.statuses(targets),
        target_tables.by_label(targets),
    ]


def _lists(targets: Targets) -> list[Block]:
    return [list_tables.totals(targets), list_tables.hits_lost(targets)]


def _lists_in_detail(targets: Targets) -> list[Block]:
    return [list_tables.in_detail(targets), *witness_tables(targets), list_tables.freshness(targets)]


def _score_in_detail(targets: Targets) -> list[Block]:
    return [
        list_tables.hits_lost_in_detail(targets),
        score_tables.broken_down(targets, by="publisher"),
        score_tables.broken_down(targets, by="day"),
    ]


def _over_time(targets: Targets, scenario: Scenario, manifest: Manifest) -> list[Block]:
    phases = target_tables.broken_down(with_parts(targets), lambda target: target.phases)
    days = target_tables.broken_down(targets, lambda target: target.days)
    bad_days = "; ".join(f"{name} {target.days_with_errors} of {len(target.days)}" for name, target in targets.items())
    return [
        *timelines(findings.worst_first(targets), targets, scenario, manifest),
        fault_tables.clusters(targets),
        target_tables.errors(phases, ["target", "phase"], title="By phase", latency=True),
        target_tables.errors(
            days, ["target", "day"], title="By day", latency=True, note=f"Days with errors: {bad_days}."
        ),
    ]


def _response_times(targets: Targets, scenario: Scenario) -> list[Block]:
    rows = []
    for name, target in targets.items():
        rows.append(([name, "all requests, from the due time"], target.latency_ms))
        rows.append(([name, "good ones, from the due time"], target.ok_latency_ms))
        rows.append(([name, "answered ones, from the send"], target.service_ms))
    return [
        target_charts.histogram(targets, scenario.deadline * 1000),
        target_charts.tail(targets, scenario.deadline * 1000),
        target_tables.latencies(rows, ["target", "of"]),
    ]


def _errors_in_detail(targets: Targets, samples: list[Sample]) -> list[Block]:
    return [
        target_tables.reasons(targets),
        *_samples(list(targets), samples),
        target_tables.publishers(targets),
        target_tables.notifications(targets),
    ]


def _samples(names: list[str], samples: list[Sample]) -> Iterator[Code]:
    """A block for those that show the same thing."""
    ordered = sorted(samples, key=lambda sample: (names.index(sample.target), sample.shows))
    for shown, group in groupby(ordered, lambda sample: sample.shows):
        title = f"Samples: {shown.target}, {shown.call or shown.kind}, {shown.label}"
        if shown.status:
            title += f" ({status_name(shown.status)})"
        yield Code("\n\n".join(map(_sample, group)), title=title, folded=True)


def _sample(sample: Sample) -> str:
    when = f"Due at {secs(sample.due_s)}"
    if sample.phase:
        when += f", in {sample.phase}"
    if sample.faults:
        when += f", under {sample.faults}"
    lines = [f"{when}; it took {ms(sample.latency_ms)}."]
    if sample.request_id:
        lines.append(f"Trace id: {sample.request_id}")
    lines.append(sample.reply or "No reply came.")
    return "\n".join(lines)


def _faults(targets: Targets, scenario: Scenario) -> list[Block]:
    return [fault_tables.injected(targets, scenario), fault_tables.recoveries(targets)]


def _clicks(targets: Targets, scenario: Scenario) -> list[Block]:
    note = (
        "CTR is clicks for each request. Worse lists lower the potential CTR; "
        "clicks lost are the share of it that failures and waiting took. "
        f"Assumes that {percent(scenario.clicks.loss_per_100ms)} of clicks go with each 100 ms; "
        "report.html lists all assumptions."
    )
    if not scenario.world_is_ours:
        note += " This prices errors and latency alone, and says nothing of the lists."
    return [click_tables.click_totals(targets, note=note)]


def _clicks_in_detail(targets: Targets) -> list[Block]:
    whole = target_tables.whole(targets)
    phases = target_tables.broken_down(targets, lambda target: target.phases)
    faults = target_tables.broken_down(targets, lambda target: target.faults, least=1)
    note = "95% intervals in brackets. A request that got no list is imputed the mean worth of the target's lists."
    return [
        target_charts.click_losses(targets),
        click_tables.click_account(whole, ["target"], title="From potential to expected CTR", note=note),
        click_tables.click_account(phases, ["target", "phase"], title="By phase"),
        click_tables.click_account(faults, ["target", "fault"], title="By fault"),
        click_tables.sensitivity(targets),
        *target_charts.simulated_courses(targets),
    ]
