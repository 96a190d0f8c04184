"""The report of a run."""

import math
from itertools import groupby

from recstress.analyze.cost.simulated_clicks import Account
from recstress.analyze.live_experiments.experiment import Rates, course_of
from recstress.analyze.run.summary import Summary, Targets
from recstress.analyze.run.target import with_parts
from recstress.records.folder import RunFolder
from recstress.records.manifest import Manifest
from recstress.records.record import Sample
from recstress.report.charts import target_charts
from recstress.report.charts.timeline import over_time
from recstress.report.document import Block, Bullets, Code, Document, Section, Table
from recstress.report.documents.comparison import differences_table
from recstress.report.documents.experiment import experiment_blocks
from recstress.report.sentences import findings, slice_findings, verdicts, witness_findings
from recstress.report.tables import click_tables, list_tables, provenance, score_tables, target_tables
from recstress.report.text import NONE, count, moment, ms, number, percent, secs, tags
from recstress.scenario.model import Scenario
from recstress.taxonomy import status_name


def run_document(folder: RunFolder, summary: Summary) -> Document:
    manifest, scenario, targets = folder.manifest, folder.scenario, summary.targets
    main, further = findings.sentences(summary, scenario)
    assumed = (
        f"Assumes that {percent(scenario.clicks.loss_per_100ms)} of clicks go with each 100 ms; "
        "report.html lists all assumptions."
    ) + " This prices errors and latency alone, and says nothing of the lists." * (not scenario.world_is_ours)
    simulated = {name: target for name, target in targets.items() if not scenario.load.log}  # a log's hits say more
    each = with_parts(targets)
    sections = [
        Section("Gates", [verdicts.gates_table(targets)], brief=True),
        Section(
            "Findings",
            [Bullets(summary.problems + main + summary.notes + witness_findings.outside_notes(targets))],
            brief=True,
        ),
        Section("Errors and latency", _overview(targets), "measured", brief=True),
        Section("Lists", [list_tables.totals(each), list_tables.hits_lost(each)], "measured", brief=True),
        Section("Over time", _over_time(targets, scenario, manifest), "measured"),
        Section(
            "Lists in detail",
            [list_tables.in_parts(each), *witness_findings.tables(each), list_tables.freshness(each)],
            "measured",
        ),
        Section("Response times", _response_times(targets, scenario), "measured"),
        Section("The slowest requests", slice_findings.slowest(dict(findings.worst_first(targets))), "measured"),
        Section(
            "Errors in detail", [Bullets(further), *_details(targets, folder.publishable(manifest.samples))], "measured"
        ),
        Section("Faults and recovery", _faults(each, scenario), "measured"),
        Section("Clicks", [click_tables.click_totals(simulated, assumed)], "simulated", brief=True),
        Section("Where the clicks went", _clicks(simulated), "simulated"),
        Section("Offline score", [score_tables.totals(each)], "measured", brief=True),
        Section(
            "Offline score in detail",
            [
                list_tables.hits_lost(each, by_part=True),
                *(score_tables.in_parts(each, by) for by in score_tables.PARTS),
            ],
            "measured",
        ),
        Section("Targets side by side", list(map(differences_table, summary.comparisons))),
        Section(
            "As a live test would see it",
            experiment_blocks(summary.experiment, list(targets)),
            "simulated",
            brief=True,
        ),
        Section("The generator", provenance.generator(targets, manifest), "measured"),
        Section("Assumptions", provenance.assumptions(scenario), "assumed"),
        Section("Repeat this run", provenance.repeat(manifest)),
    ]
    subtitle = (
        f"{moment(manifest.started)} · {secs(scenario.load.length)} of {scenario.load.shape} load · "
        f"seed {scenario.seed}" + f" · {tags(summary.tags)}" * bool(summary.tags)
    )
    return Document(
        f"recstress run {scenario.name}",
        verdicts.headline(summary),
        sections,
        summary.verdict,
        subtitle,
        list(verdicts.cases(summary)),
        manifest.command,
    )


def _overview(targets: Targets) -> list[Block]:
    rows, several = target_tables.whole(targets), any(target.calls for target in targets.values())
    note = (
        target_tables.CODES_NOTE + " A target's own row adds up its calls, and a page's row counts its views." * several
    )
    return [
        target_tables.errors(rows, ["target"], note=note),
        target_tables.latencies([(words, each.latency_ms) for words, each in rows], ["latency"]),
        target_tables.statuses(targets),
        target_tables.by_label(targets),
    ]


def _over_time(targets: Targets, scenario: Scenario, manifest: Manifest) -> list[Block]:
    timelines = [
        over_time(name, targets, scenario, manifest.usage.get(name))
        for name, target in findings.worst_first(targets)
        if target.recorded
    ]
    clusters = [
        [
            name,
            f"{secs(each.window_s, 2)} after {words}",
            count(each.requests),
            percent(each.error_rate),
            percent(steady.error_rate),
            number(each.times_likelier, 2),
            "yes" if each.clustered else "no",
        ]
        for name, target in targets.items()
        for each, words in ((target.clusters.start, "the start"), (target.clusters.rise, "a rise in load"))
        if each and (steady := target.clusters.steady) and (each.error_rate or steady.error_rate)
    ]
    days = "; ".join(f"{name} {target.days_with_errors} of {len(target.days)}" for name, target in targets.items())
    header = ["target", "window", "requests", "error rate", "in steady state", "times likelier", "cluster"]
    return [
        *timelines,
        Table(
            header,
            clusters,
            "Errors after a start or a rise",
            "Requests under a fault are left out.",
            2,
            ["error rate", "cluster"],
        ),
        target_tables.errors(
            target_tables.parts(with_parts(targets), lambda target: target.phases),
            ["target", "phase"],
            "By phase",
            True,
        ),
        target_tables.errors(
            target_tables.parts(targets, lambda target: target.days),
            ["target", "day"],
            "By day",
            True,
            f"Days with errors: {days}.",
        ),
    ]


def _response_times(targets: Targets, scenario: Scenario) -> list[Block]:
    rows = [
        ([name, words], latency)
        for name, target in targets.items()
        for words, latency in (
            ("all requests, from the due time", target.latency_ms),
            ("good ones, from the due time", target.ok_latency_ms),
            ("answered ones, from the send", target.service_ms),
        )
    ]
    return [
        target_charts.histogram(targets, scenario.deadline * 1000),
        target_charts.tail(targets, scenario.deadline * 1000),
        target_tables.latencies(rows, ["target", "of"]),
    ]


def _sample(sample: Sample) -> str:
    when = [
        f"Due at {secs(sample.due_s)}",
        sample.phase and f"in {sample.phase}",
        sample.faults and f"under {sample.faults}",
    ]
    lines = [
        f"{', '.join(filter(None, when))}; it took {ms(sample.latency_ms)}.",
        sample.request_id and f"Trace id: {sample.request_id}",
        sample.reply or "No reply came.",
    ]
    return "\n".join(filter(None, lines))


def _details(targets: Targets, kept: list[Sample]) -> list[Block]:
    ordered = sorted(kept, key=lambda sample: (list(targets).index(sample.target), sample.shows))
    samples = [
        Code(
            "\n\n".join(map(_sample, group)),
            f"Samples: {target}, {call or kind}, {label}" + f" ({status_name(status)})" * bool(status),
            True,
        )
        for (target, kind, call, label, status), group in groupby(ordered, lambda sample: sample.shows)
    ]
    return [
        target_tables.reasons(targets),
        *samples,
        target_tables.publishers(targets),
        target_tables.notifications(targets),
    ]


def _faults(targets: Targets, scenario: Scenario) -> list[Block]:
    def setting(name: str) -> str:
        fault = next(each for each in scenario.faults if each.name == name)
        window = f"{secs(fault.start)} to {secs(min(fault.until or scenario.load.length, scenario.load.length))}"
        return (
            f"{fault.kind} {fault.strength}".strip()
            + (f" on {fault.link}" if fault.link else "")
            + f", {window}"
            + (f", every {secs(fault.every)}" if fault.every else "")
        )

    rows: target_tables.Labelled = []
    for name, target in targets.items():
        rows += [
            ([name, fault, setting(fault), percent(each.share), percent(each.observed_share)], each)
            for fault, each in target.faults.items()
        ]
        rows += [([name, "no fault", NONE, NONE, NONE], target.unfaulted)] if target.faults and target.unfaulted else []
    recoveries = []
    for name, target in targets.items():
        for cause in dict.fromkeys(each.after for each in target.recoveries):
            events = [each for each in target.recoveries if each.after == cause]
            slowest = max(events, key=lambda each: math.inf if each.seconds is None else each.seconds)
            longest = "never" if slowest.seconds is None else secs(slowest.seconds)
            recoveries.append(
                [
                    name,
                    "a rise in load" if cause == "rise" else cause,
                    count(len(events)),
                    longest,
                    secs(slowest.at_s),
                ]
            )
    labels = ["target", "fault", "setting", "share set", "share hit"]
    return [
        target_tables.errors(
            rows, labels, "Injected and observed", True, "A request under two faults counts for both."
        ),
        Table(
            ["target", "after", "times", "longest time to recover", "from"],
            recoveries,
            "Recovery",
            "Until the error rate is within its gate, and stays there.",
            2,
            ["longest time to recover"],
        ),
    ]


def _clicks(targets: Targets) -> list[Block]:
    days = sorted({day for target in targets.values() for day in target.days}, key=int)
    expected: dict[str, Rates | None] = dict.fromkeys(targets)
    sampled: dict[str, Rates | None] = dict.fromkeys(targets)
    for name, target in targets.items():
        if target.ctr.potential is not None:
            daily = [target.days.get(day) for day in days]
            accounts = [day.ctr if day and isinstance(day.ctr, Account) else None for day in daily]
            intervals = [ctr.intervals.expected if ctr else None for ctr in accounts]
            expected[name] = Rates([ctr.expected if ctr else None for ctr in accounts], intervals)
            clicks = [ctr.clicks if ctr else 0 for ctr in accounts]
            sampled[name] = course_of([day.requests if day else 0 for day in daily], clicks).cumulative
    note = "95% intervals in brackets. A request that got no list is imputed the mean worth of the target's lists."
    return [
        target_charts.click_losses(targets),
        click_tables.click_account(target_tables.whole(targets), ["target"], "From potential to expected CTR", note),
        click_tables.click_account(
            target_tables.parts(targets, lambda target: target.phases), ["target", "phase"], "By phase"
        ),
        click_tables.click_account(
            target_tables.parts(targets, lambda target: target.faults, 1), ["target", "fault"], "By fault"
        ),
        click_tables.sensitivity(targets),
        target_charts.course("Daily expected CTR", days, expected, "With 95% intervals."),
        target_charts.course("Cumulative CTR of sampled clicks", days, sampled, "With 95% intervals."),
    ]
