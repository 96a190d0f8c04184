"""The report of a run."""

import json
import math
from collections.abc import Iterator
from itertools import chain, zip_longest

import msgspec

from recstress.analyze import Figures
from recstress.analyze.experiment import course_of
from recstress.records.folder import RunFolder
from recstress.records.manifest import Manifest
from recstress.report import charts, findings, tables
from recstress.report.compare_page import differences_table
from recstress.report.document import Block, Bullets, Case, Code, Document, Section, Table, Text, Verdict
from recstress.report.experiment_page import experiment_blocks
from recstress.report.text import NONE, count, counted, ms, number, percent, secs
from recstress.scenario.model import Scenario

_MOST_FINDINGS = 6


def run_page(folder: RunFolder, summary: Figures) -> Document:
    manifest, scenario, targets = folder.manifest, folder.scenario, summary["targets"]
    main, further = sentences(summary, scenario)
    sections = [
        Section("Gates", [_gates(targets)], brief=True),
        Section("Findings", [Bullets(summary["problems"] + main + summary["notes"])], brief=True),
        Section("Errors and latency", _overview(targets), "measured", brief=True),
        Section("Over time", _over_time(targets, scenario, manifest), "measured"),
        Section("Response times", _response_times(targets, scenario), "measured"),
        Section("Errors in detail", [Bullets(further), *_details(targets, manifest)], "measured"),
        Section("Faults and recovery", _faults(targets, scenario), "measured"),
        Section("Clicks", [tables.click_totals(targets)], "simulated", brief=True),
        Section("Where the clicks went", _clicks(targets), "simulated"),
        Section("Offline score", [tables.offline(_scores(targets), None)], "measured", brief=True),
        Section(
            "Offline score in detail",
            [tables.offline(_scores(targets), key, f"By {key[:-1]}") for key in ("publishers", "days")],
            "measured",
        ),
        Section("Targets side by side", list(map(differences_table, summary["comparisons"]))),
        Section(
            "As a live test would see it",
            experiment_blocks(summary["experiment"], list(targets)),
            "simulated",
            brief=True,
        ),
        Section("The generator", _generator(targets, manifest), "measured"),
        Section("Assumptions", _assumptions(scenario), "assumed"),
        Section("Repeat this run", _repeat(manifest)),
    ]
    subtitle = (
        f"{manifest.started[:16].replace('T', ' ')} UTC · {secs(scenario.load.length)} of "
        f"{scenario.load.shape} load · seed {scenario.seed}"
    )
    return Document(
        f"recstress run {scenario.name}",
        _headline(summary),
        sections,
        summary["verdict"],
        subtitle,
        list(_cases(summary)),
    )


def sentences(summary: Figures, scenario: Scenario) -> tuple[list[str], list[str]]:
    """The main findings and the further ones. Failing targets come first, and each target gets its turn."""
    ranked = sorted(summary["targets"].items(), key=lambda entry: entry[1]["verdict"] == "pass")
    each = [findings.about(name, target, scenario.deadline * 1000) for name, target in ranked]
    pairs = sorted(summary["comparisons"], key=lambda pair: not pair["twins"])
    differences = [line for pair in pairs for line in findings.about_difference(pair)]
    room = max(_MOST_FINDINGS - len(differences[:2]), len(each))
    chosen = {*list(filter(None, chain(*zip_longest(*each))))[:room], *differences[:2]}
    everything = list(chain(*each, differences))
    return [line for line in everything if line in chosen], [line for line in everything if line not in chosen]


def gate_name(gate: Figures) -> str:
    return str(gate["name"]) + (f" in {gate['phase']}" if gate["phase"] else "")


def gate_texts(gate: Figures) -> tuple[str, str]:
    """The value and the limit, with as many digits as it takes to tell them apart."""
    show = {"share": percent, "ms": ms, "s": secs, "count": number}[gate["unit"]]
    digits = next(
        (n for n in range(3, 9) if gate["value"] == gate["limit"] or show(gate["value"], n) != show(gate["limit"], n)),
        9,
    )
    value = ("never" if gate["name"] == "recovery" else "no list") if gate["unbounded"] else show(gate["value"], digits)
    return value, f"{'≥' if gate['at_least'] else '≤'} {show(gate['limit'], 6)}"


def _headline(summary: Figures) -> str:
    targets = summary["targets"]
    if summary["verdict"] == "inconclusive":
        return f"{'' if summary['complete'] else 'The run is incomplete. '}{summary['problems'][0]}"
    if summary["verdict"] == "pass":
        return f"{next(iter(targets)) if len(targets) == 1 else f'All {len(targets)} targets'} passed every gate."
    failed = {
        name: [gate_name(gate) for gate in target["gates"] if gate["verdict"] == "fail"]
        for name, target in targets.items()
    }
    return "; ".join(f"{name} failed {', '.join(gates)}" for name, gates in failed.items() if gates) + "."


def _gates(targets: Figures) -> Table:
    gates = [(name, gate) for name, target in targets.items() for gate in target["gates"]]
    rows = [[name, gate_name(gate), *gate_texts(gate), Verdict(gate["verdict"])] for name, gate in gates]
    notes = ["Gates leave out the requests that an injected fault doomed."] * any(
        any(each["injected"].values()) for each in targets.values()
    )
    notes += ["In a latency gate, a request that got no list counts as endless."] * any(
        gate["unbounded"] and gate["unit"] == "ms" for _, gate in gates
    )
    return Table(["target", "gate", "value", "limit", "verdict"], rows, note=" ".join(notes), labels=2)


def _cases(summary: Figures) -> Iterator[Case]:
    for name, target in summary["targets"].items():
        for gate in target["gates"]:
            why = " " + " ".join(target["problems"] or summary["problems"]) if gate["verdict"] == "inconclusive" else ""
            yield Case(name, gate_name(gate), gate["verdict"], "value {}, limit {}.".format(*gate_texts(gate)) + why)


def _overview(targets: Figures) -> list[Block]:
    rows = tables.whole(targets)
    return [
        tables.errors(rows, ["target"], note=tables.CODES_NOTE),
        tables.latencies([(words, each["latency_ms"]) for words, each in rows], ["latency"]),
    ]


def _over_time(targets: Figures, scenario: Scenario, manifest: Manifest) -> list[Block]:
    usage = msgspec.to_builtins(manifest.usage)
    timelines = [
        charts.over_time(name, index, target, scenario, usage.get(name))
        for index, (name, target) in enumerate(targets.items())
        if target["recorded"]
    ]
    moments = {"start": "the start", "rise": "a rise in load"}
    clusters = [
        [
            name,
            f"{secs(each['window_s'], 2)} after {words}",
            count(each["requests"]),
            percent(each["error_rate"]),
            percent(target["clusters"]["steady"]["error_rate"]),
            number(each["times_likelier"], 2),
            "yes" if each["clustered"] else "no",
        ]
        for name, target in targets.items()
        for key, words in moments.items()
        if (each := target["clusters"].get(key)) and (each["error_rate"] or target["clusters"]["steady"]["error_rate"])
    ]
    days = "; ".join(
        f"{name} {target['days_with_errors']} of {len(target['days'])}" for name, target in targets.items()
    )
    header = ["target", "window", "requests", "error rate", "in steady state", "times likelier", "cluster"]
    return [
        *timelines,
        Table(header, clusters, "Errors after a start or a rise", "Requests under a fault are left out.", 2),
        tables.errors(tables.parts(targets, "phases"), ["target", "phase"], "By phase", True),
        tables.errors(tables.parts(targets, "days"), ["target", "day"], "By day", True, f"Days with errors: {days}."),
    ]


def _response_times(targets: Figures, scenario: Scenario) -> list[Block]:
    kinds = {
        "latency_ms": "all requests, from the due time",
        "ok_latency_ms": "good ones, from the due time",
        "service_ms": "answered ones, from the send",
    }
    rows = [([name, words], target[key]) for name, target in targets.items() for key, words in kinds.items()]
    return [
        charts.histogram(targets, scenario.deadline * 1000),
        charts.tail(targets, scenario.deadline * 1000),
        tables.latencies(rows, ["target", "of"]),
    ]


def _details(targets: Figures, manifest: Manifest) -> list[Block]:
    samples = [
        Code(
            sample.reply,
            f"Sample: {sample.target}, {sample.kind}, {sample.label}, due at {secs(sample.due_s)}, "
            f"after {ms(sample.latency_ms)}",
            True,
        )
        for sample in sorted(
            manifest.samples, key=lambda sample: (list(targets).index(sample.target), sample.kind, sample.label)
        )
    ]
    return [tables.reasons(targets), *samples, tables.publishers(targets), tables.notifications(targets)]


def _faults(targets: Figures, scenario: Scenario) -> list[Block]:
    def setting(name: str) -> str:
        fault = next(each for each in scenario.faults if each.name == name)
        sizes = [ms(fault.latency * 1000)] if fault.latency is not None else []
        sizes += [f"± {ms(fault.jitter * 1000)}"] if fault.jitter else []
        sizes += [f"{number(fault.rate / 1000)} KB/s"] if fault.rate else [f"{fault.size:,} B"] if fault.size else []
        window = f"{secs(fault.start)} to {secs(min(fault.until or scenario.load.length, scenario.load.length))}"
        return (
            " ".join([fault.kind, *sizes])
            + (f" on {fault.link}" if fault.link else "")
            + f", {window}"
            + (f", every {secs(fault.every)}" if fault.every else "")
        )

    rows: tables.Labelled = []
    for name, target in targets.items():
        rows += [
            ([name, fault, setting(fault), percent(each["share"]), percent(each["observed_share"])], each)
            for fault, each in target["faults"].items()
        ]
        rows += [([name, "no fault", NONE, NONE, NONE], target["unfaulted"])] if target["faults"] else []
    recoveries = []
    for name, target in targets.items():
        for cause in dict.fromkeys(each["after"] for each in target["recoveries"]):
            events = [each for each in target["recoveries"] if each["after"] == cause]
            slowest = max(events, key=lambda each: math.inf if each["seconds"] is None else each["seconds"])
            longest = "never" if slowest["seconds"] is None else secs(slowest["seconds"])
            recoveries.append(
                [
                    name,
                    "a rise in load" if cause == "rise" else cause,
                    count(len(events)),
                    longest,
                    secs(slowest["at_s"]),
                ]
            )
    labels = ["target", "fault", "setting", "share set", "share hit"]
    return [
        tables.errors(rows, labels, "Injected and observed", True, "A request under two faults counts for both."),
        Table(
            ["target", "after", "times", "longest time to recover", "from"],
            recoveries,
            "Recovery",
            "Until the error rate is within its gate for a second.",
            2,
        ),
    ]


def _clicks(targets: Figures) -> list[Block]:
    priced = {name: target if target["ctr"]["potential"] is not None else None for name, target in targets.items()}
    days = sorted({day for target in targets.values() for day in target["days"]}, key=int)
    expected, sampled = {}, {}
    for name, target in priced.items():
        daily = [target["days"].get(day) for day in days] if target else []
        expected[name] = target and {
            "ctr": [day and day["ctr"]["expected"] for day in daily],
            "interval": [day and day["ctr"]["intervals"]["expected"] for day in daily],
        }
        counts = (
            [day["requests"] if day else 0 for day in daily],
            [day["ctr"]["clicks"] if day else 0 for day in daily],
        )
        sampled[name] = target and course_of(*counts)["cumulative"]
    note = "95% intervals in brackets. A request that got no list is imputed the mean worth of the target's lists."
    return [
        charts.click_losses(targets),
        tables.click_account(tables.whole(targets), ["target"], "From potential to expected CTR", note),
        tables.click_account(tables.parts(targets, "phases"), ["target", "phase"], "By phase"),
        tables.click_account(tables.parts(targets, "faults", 1), ["target", "fault"], "By fault"),
        tables.sensitivity(targets),
        charts.course("Daily expected CTR", days, expected, "With 95% intervals."),
        charts.course("Cumulative CTR of sampled clicks", days, sampled, "With 95% intervals."),
    ]


def _scores(targets: Figures) -> dict[str, Figures]:
    return {name: target["offline"] for name, target in targets.items() if target["offline"]}


def _generator(targets: Figures, manifest: Manifest) -> list[Block]:
    rows = [
        [
            name,
            count(target["planned"]),
            count(target["recorded"]),
            *(ms(health["send_lateness_ms"][key]) for key in ("p50", "p99", "max")),
            count(health["disturbed"]),
            count(health["errors_in_doubt"]),
        ]
        for name, target in targets.items()
        if (health := target["generator"])
    ]
    header = [
        "target",
        "planned",
        "recorded",
        "sent late, p50",
        "p99",
        "max",
        "messages near a hiccup",
        "errors in doubt",
    ]
    use = [each for each in manifest.workers if each.memory_mb]
    workers = (
        f"{counted(len(use), 'worker')}: {secs(sum(each.cpu_s for each in use))} of CPU in all, "
        f"at most {count(max(each.memory_mb for each in use))} MiB each."
        if use
        else ""
    )
    return [
        Table(header, rows, note="An error is in doubt if the generator or Toxiproxy may have caused it."),
        Text(workers),
    ]


def _assumptions(scenario: Scenario) -> list[Block]:
    if scenario.load.log:
        return []
    clicks, world = scenario.clicks, scenario.world
    rows = [
        ["clicks.base", "chance of a click on a fresh, average article in the first slot", percent(clicks.base)],
        ["clicks.position_decay", "each later slot, against the one before", f"× {number(clicks.position_decay)}"],
        ["world.half_life", "age at which an article's appeal has halved", f"{number(world.half_life / 3600)} h"],
        ["clicks.popularity", "power of an article's popularity", number(clicks.popularity)],
        ["clicks.interest", "an article in the reader's favourite category", f"× {number(clicks.interest)}"],
        ["clicks.region", "local news for a local reader; the inverse for others", f"× {number(clicks.region)}"],
        ["clicks.already_read", "an article that the reader has just read", f"× {number(clicks.already_read)}"],
        ["clicks.loss_per_100ms", "clicks lost for each 100 ms of waiting", percent(clicks.loss_per_100ms)],
        ["clicks.daily_spread", "day-to-day swing in readers' will to click", percent(clicks.daily_spread)],
    ]
    note = "No latency-to-click curve for news is public, and no hourly curve of traffic: both are assumptions."
    return [Table(["setting", "meaning", "value"], rows, note=note, labels=2)]


def _repeat(manifest: Manifest) -> list[Block]:
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    machine = ", ".join(f"{key} {value}" for key, value in manifest.machine.items())
    settings = json.dumps(manifest.scenario, indent=1, ensure_ascii=False)
    return [
        Code(manifest.command),
        Text(f"{versions}; {machine}."),
        Code(settings, "Every setting of the scenario", True),
    ]
