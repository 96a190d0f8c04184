"""The tables of targets' figures, shared by the pages."""

from collections.abc import Iterator

from recstress.analyze import Figures
from recstress.analyze.clicks import LOSSES
from recstress.report.document import Table
from recstress.report.findings import EXPLANATIONS
from recstress.report.text import NONE, count, ms, number, percent, with_interval
from recstress.taxonomy import CODE_OF, CODES, MEANINGS

Labelled = list[tuple[list[str], Figures]]
_SPREAD = ("p50", "p95", "p99", "mean", "min", "max", "sd")
CODES_NOTE = " ".join(f"{code}: {meaning}." for code, meaning in MEANINGS.items())


def whole(targets: Figures) -> Labelled:
    return [([name], target) for name, target in targets.items() if target["requests"]]


def parts(targets: Figures, key: str, least: int = 2) -> Labelled:
    """Each target's phases, faults, publishers or days, if it has enough of them to be worth a table."""
    return [
        ([name, part], figures)
        for name, target in targets.items()
        if len(target[key]) >= least
        for part, figures in target[key].items()
    ]


def errors(rows: Labelled, labels: list[str], title: str = "", latency: bool = False, note: str = "") -> Table:
    injected = any(any(figures["injected"].values()) for _, figures in rows)
    header = [
        *labels,
        "requests",
        "ok",
        *map(str, CODES),
        "error rate",
        *["injected"] * injected,
        *["p50", "p99"] * latency,
    ]
    cells = [
        [
            *words,
            *map(count, (figures["requests"], figures["ok"], *figures["errors"].values())),
            percent(figures["error_rate"]),
            *[count(sum(figures["injected"].values()))] * injected,
            *[ms(figures["latency_ms"]["p50"]), ms(figures["latency_ms"]["p99"])] * latency,
        ]
        for words, figures in rows
    ]
    return Table(header, cells, title, note, len(labels))


def latencies(rows: Labelled, labels: list[str], title: str = "", note: str = "") -> Table:
    """Here each row's figures are those of one latency."""
    cells = [[*words, *(ms(figures[key]) for key in _SPREAD)] for words, figures in rows if figures["mean"] is not None]
    return Table([*labels, *_SPREAD], cells, title, note, len(labels))


def reasons(targets: Figures) -> Table:
    def rows() -> Iterator[list[str]]:
        for name, target in targets.items():
            for word, times in (target["reasons"] | target["flags"]).items():
                yield [
                    name,
                    str(CODE_OF.get(word, "flag")),
                    word,
                    EXPLANATIONS[word],
                    count(times),
                    percent(times / target["requests"]),
                ]

    return Table(
        ["target", "code", "reason or flag", "meaning", "requests", "share"],
        list(rows()),
        "Reasons and flags",
        labels=4,
    )


def publishers(targets: Figures) -> Table:
    rows = parts(targets, "publishers")
    words = [
        [*labels, ", ".join(f"{word} {times:,}" for word, times in (each["reasons"] | each["flags"]).items()) or NONE]
        for labels, each in rows
    ]
    return errors(
        list(zip(words, (each for _, each in rows), strict=True)),
        ["target", "publisher", "reasons and flags"],
        "By publisher",
        True,
    )


def notifications(targets: Figures) -> Table:
    rows = [
        [
            name,
            kind,
            *map(count, (each["sent"], each["delivered"], each["injected"])),
            ms(each["latency_ms"]["p50"]),
            ms(each["latency_ms"]["p99"]),
        ]
        for name, target in targets.items()
        for kind, each in target["notifications"].items()
    ]
    return Table(
        ["target", "kind", "sent", "delivered", "lost to faults", "p50", "p99"], rows, "Notifications", labels=2
    )


def click_totals(targets: Figures, note: str = "") -> Table:
    rows = [
        [
            name,
            percent(ctr["potential"]),
            with_interval(ctr["expected"], ctr["intervals"]["expected"]),
            with_interval(ctr["relative_loss"], ctr["intervals"]["relative_loss"]),
            *(percent(round(ctr["relative"][cause], 4)) for cause in LOSSES),
            NONE if ctr["potential"] is None else count(ctr["clicks"]),
        ]
        for name, target in targets.items()
        if (ctr := target["ctr"])["relative_loss"] is not None
    ]
    return Table(
        [
            "target",
            "potential CTR",
            "expected CTR",
            "clicks lost",
            *(f"to {cause}" for cause in LOSSES),
            "sampled clicks",
        ],
        rows,
        note=note,
    )


def click_account(rows: Labelled, labels: list[str], title: str, note: str = "") -> Table:
    cells = [
        [
            *words,
            with_interval(ctr["potential"], ctr["intervals"]["potential"]),
            *(with_interval(ctr["loss"][cause], ctr["intervals"]["loss"][cause], _ctr) for cause in LOSSES),
            with_interval(ctr["expected"], ctr["intervals"]["expected"]),
            percent(ctr["relative_loss"]),
            count(ctr["imputed"]),
        ]
        for words, figures in rows
        if (ctr := figures["ctr"])["relative_loss"] is not None
    ]
    header = [
        *labels,
        "potential",
        *(f"− {cause}" for cause in LOSSES),
        "= expected",
        "clicks lost",
        "imputed requests",
    ]
    return Table(header, cells, title, note, len(labels))


def _ctr(value: float | None) -> str:
    return percent(value and round(value, 6))


def sensitivity(targets: Figures) -> Table:
    rows = [
        [
            name,
            *(
                f"{percent(each['expected'])}, {percent(each['relative_loss'])} lost"
                for each in (curves["flat"], ctr, curves["twice_as_steep"])
            ),
        ]
        for name, target in targets.items()
        if (curves := (ctr := target["ctr"]).get("sensitivity"))
    ]
    return Table(
        ["target", "flat curve", "as assumed", "twice as steep"],
        rows,
        "Expected CTR if readers mind latency less, or more",
    )


def scores(targets: Figures) -> dict[str, Figures]:
    return {name: target["offline"] for name, target in targets.items() if target["offline"]}


def offline(scores: dict[str, Figures], key: str | None, title: str = "") -> Table:
    """Totals, or with `key` the publishers or the days."""

    def cells(tally: Figures) -> list[str]:
        return [count(tally["hits"]), count(tally["misses"]), count(tally["invalid"]), number(tally["per_mille"])]

    rows = []
    for name, score in scores.items():
        strict = score["within_deadline"]
        pairs = (
            [([part], tally, strict[key][part]) for part, tally in score[key].items()]
            if key
            else [([], score["all"], strict["all"])]
        )
        rows += [[name, *words, *cells(lenient), *cells(timely)] for words, lenient, timely in pairs]
    labels = ["target", key[:-1]] if key else ["target"]
    header = [
        *labels,
        "hits",
        "misses",
        "invalid",
        "per mille",
        "hits in time",
        "misses in time",
        "invalid or late",
        "per mille in time",
    ]
    return Table(header, rows, title, labels=len(labels))
