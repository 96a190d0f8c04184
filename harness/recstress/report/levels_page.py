"""The pages of several runs at different levels: a sweep, and a search for capacity."""

from typing import Any

from recstress.analyze import Figures
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table, Verdict
from recstress.report.plots import Json, axis, label, line, log_axis, rule, share_axis, stacked
from recstress.report.text import NONE, count, ms, number, percent, signed
from recstress.taxonomy import CODES


def _curves(title: str, levels: dict[str, list[Figures]], key: str, xaxis: Json, deadline_ms: float) -> Chart:
    def panel(read: Any, first: bool = False) -> list[Json]:
        return [
            line(
                name,
                [label(each[key]) if isinstance(each[key], str) else each[key] for each in runs],
                list(map(read, runs)),
                index,
            )
            | {"mode": "lines+markers", "showlegend": first, "legendgroup": str(index)}
            for index, (name, runs) in enumerate(levels.items())
        ]

    panels = [
        (log_axis("p99, ms"), panel(lambda each: each["latency_ms"]["p99"], True)),
        (share_axis("error rate"), panel(lambda each: each["error_rate"])),
    ]
    if any(each["ctr"]["expected"] is not None for runs in levels.values() for each in runs):
        panels.append((share_axis("expected CTR"), panel(lambda each: each["ctr"]["expected"])))
    return Chart(title, stacked(panels, xaxis, shapes=[rule("deadline", "paper", "y", deadline_ms)]))


def _cells(each: Figures) -> list[str]:
    return [
        *map(count, (each["requests"], *each["errors"].values())),
        percent(each["error_rate"]),
        *(ms(each["latency_ms"][key]) for key in ("p50", "p99")),
        percent(each["ctr"]["expected"]),
        percent(each["ctr"]["relative_loss"]),
        Verdict(each["verdict"]),
    ]


_HEADER = ["requests", *map(str, CODES), "error rate", "p50", "p99", "expected CTR", "clicks lost", "verdict"]
_DOOMED_NOTE = "Where a fault dooms every request, the gates have nothing to judge, and the verdict is inconclusive."
_BASIS = "measured; CTR is simulated"


def sweep_page(sweep: Figures) -> Document:
    targets, varied = sweep["targets"], sweep["varied"]
    rows = [
        [name, each["level"], signed(each["ctr_change"], percent), *_cells(each)]
        for name, runs in targets.items()
        for each in runs
    ]
    sentences = [
        f"{name}: {varied} = {each['level']} {'costs' if each['ctr_change'] <= 0 else 'gains'} "
        f"{percent(abs(each['ctr_change']), 2)} of the clicks "
        f"at {runs[0]['level']}, and {percent(each['error_rate'])} of requests fail."
        for name, runs in targets.items()
        for each in runs[1:]
        if each["ctr_change"] is not None
    ]
    blocks: list[Block] = [
        _curves(f"Against {varied}", targets, "level", axis(label(varied), type="category"), sweep["deadline_ms"]),
        Table(["target", varied, "change in clicks", *_HEADER], rows, note=_DOOMED_NOTE, labels=2),
    ]
    sections = [
        Section("Findings", [Bullets(sweep["problems"] + sentences)], brief=True),
        Section("Levels", blocks, _BASIS, brief=True),
    ]
    headline = sweep["problems"][0] if sweep["problems"] else f"{len(next(iter(targets.values())))} levels of {varied}."
    return Document(
        f"recstress sweep {sweep['scenario']}", headline, sections, "inconclusive" if sweep["problems"] else None
    )


def _holds(name: str, each: Figures) -> str:
    if each["rate"] is None:
        return f"{name} passed at no rate that was tried"
    return (
        f"{name} holds {'at least ' * each['at_least']}{number(each['rate'])} messages a second "
        f"({number(each['requests_per_s'])} requests)"
    )


def capacity_page(capacity: Figures) -> Document:
    targets = capacity["targets"]
    ranked = {name: targets[name] for name in capacity["ranking"]}
    rows = [
        [
            name,
            each["limited_by"],
            ", ".join(each["broke_first"]) or NONE,
            "≥ " * each["at_least"] + number(each["rate"]),
            number(each["requests_per_s"]),
            number(each["bracket"][1]),
        ]
        for name, each in ranked.items()
    ]
    trials = {name: each["trials"] for name, each in targets.items()}
    header = [
        "target",
        "limited by",
        "gate that broke first",
        "messages a second",
        "requests a second",
        "lowest rate not passed",
    ]
    blocks: list[Block] = [
        _curves(
            "Against the rate",
            trials,
            "rate",
            axis("messages a second", tickformat=",", rangemode="tozero"),
            capacity["deadline_ms"],
        ),
        Table(
            ["target", "rate", *_HEADER],
            [[name, number(each["rate"]), *_cells(each)] for name, runs in trials.items() for each in runs],
        ),
    ]
    sections = [
        Section(
            "Capacity",
            [Table(header, rows, note="Highest first.", labels=3), Bullets(capacity["problems"])],
            "measured",
            brief=True,
        ),
        Section("Trials", blocks, _BASIS, brief=True),
    ]
    headline = "; ".join(_holds(name, each) for name, each in ranked.items()) + "."
    verdict = None if capacity["verdict"] == "pass" else capacity["verdict"]
    return Document("recstress capacity", headline, sections, verdict, f"scenario {capacity['scenario']}")
