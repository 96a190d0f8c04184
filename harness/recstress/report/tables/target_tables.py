"""The tables of targets' figures, shared by the pages."""

from collections.abc import Callable, Iterator, Mapping

from recstress.analyze.run.latency import Spread
from recstress.analyze.run.profile import Profile
from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.report.document import Table
from recstress.report.sentences.explanations import EXPLANATIONS
from recstress.report.sentences.statuses import failing
from recstress.report.text import NONE, count, ms, percent
from recstress.taxonomy import CLASSES, CODE_OF, MEANINGS, TITLES, status_name

Labelled = list[tuple[list[str], Profile]]
CODES_NOTE = " ".join(
    [
        *(f"{CLASSES[code].title()} means {meaning}." for code, meaning in MEANINGS.items()),
        "Their numbers are recstress's own, and not statuses that the server sent.",
    ]
)


def whole(targets: Targets) -> Labelled:
    return [([name], target) for name, target in with_parts(targets).items() if target.requests]


def parts(targets: Targets, of: Callable[[TargetSummary], Mapping[str, Profile]], least: int = 2) -> Labelled:
    """Each target's phases, faults, publishers or days, if it has enough of them to be worth a table."""
    return [
        ([name, part], figures)
        for name, target in targets.items()
        if len(of(target)) >= least
        for part, figures in of(target).items()
    ]


def errors(rows: Labelled, labels: list[str], title: str = "", latency: bool = False, note: str = "") -> Table:
    injected = any(figures.doomed for _, figures in rows)
    header = [
        *labels,
        "requests",
        "ok",
        *TITLES.values(),
        "error rate",
        *["injected"] * injected,
        *["p50", "p99"] * latency,
    ]
    cells = [
        [
            *words,
            *map(count, (figures.requests, figures.ok, *figures.errors.values())),
            percent(figures.error_rate),
            *[count(figures.doomed)] * injected,
            *[ms(figures.latency_ms.p50), ms(figures.latency_ms.p99)] * latency,
        ]
        for words, figures in rows
    ]
    return Table(header, cells, title, note, len(labels), ["error rate", "p99" if latency else "requests"])


def latencies(rows: list[tuple[list[str], Spread]], labels: list[str]) -> Table:
    cells = [
        [*words, *map(ms, (each.p50, each.p95, each.p99, each.mean, each.min, each.max, each.sd))]
        for words, each in rows
        if each.mean is not None
    ]
    return Table(
        [*labels, "p50", "p95", "p99", "mean", "min", "max", "sd"], cells, labels=len(labels), deciding=["p50", "p99"]
    )


def _calls(targets: Targets) -> Targets:
    """So that each request is in one of them."""
    return {name: each for name, each in with_parts(targets).items() if not each.calls and each.role != "page"}


def statuses(targets: Targets) -> Table:
    """Only where there was one other than 2xx."""
    counted = [(name, "requests", each.statuses, each.requests) for name, each in _calls(targets).items()]
    counted += [
        (name, kind, each.statuses, each.sent)
        for name, target in targets.items()
        for kind, each in target.notifications.items()
    ]
    rows = [
        [name, kind, status_name(status), count(times), percent(times / total)]
        for name, kind, found, total in counted
        if failing(found)
        for status, times in found.items()
    ]
    return Table(
        ["target", "of", "status", "replies", "share"],
        rows,
        "Statuses that the server sent",
        labels=3,
        deciding=["status", "replies"],
    )


def by_label(targets: Targets) -> Table:
    rows: Labelled = [
        ([name, f"{label}={value}", percent(each.requests / target.requests)], each)
        for name, target in _calls(targets).items()
        for label, values in target.labels.items()
        for value, each in values.items()
    ]
    return errors(rows, ["target", "label", "share"], "By label", True)


def reasons(targets: Targets) -> Table:
    def rows() -> Iterator[list[str]]:
        for name, target in _calls(targets).items():
            for word, times in (target.reasons | target.flags).items():
                yield [
                    name,
                    TITLES.get(str(CODE_OF.get(word)), "flag"),
                    word,
                    EXPLANATIONS[word],
                    count(times),
                    percent(times / target.requests),
                ]

    return Table(
        ["target", "class", "reason or flag", "meaning", "requests", "share"],
        list(rows()),
        "Reasons and flags",
        labels=4,
        deciding=["reason or flag", "share"],
    )


def publishers(targets: Targets) -> Table:
    rows = parts(targets, lambda target: target.publishers)
    words = [
        [*labels, ", ".join(f"{word} {times:,}" for word, times in (each.reasons | each.flags).items()) or NONE]
        for labels, each in rows
    ]
    return errors(
        list(zip(words, (each for _, each in rows), strict=True)),
        ["target", "publisher", "reasons and flags"],
        "By publisher",
        True,
    )


def notifications(targets: Targets) -> Table:
    rows = [
        [
            name,
            kind,
            *map(count, (each.sent, each.delivered, each.injected)),
            ms(each.latency_ms.p50),
            ms(each.latency_ms.p99),
        ]
        for name, target in targets.items()
        for kind, each in target.notifications.items()
    ]
    return Table(
        ["target", "kind", "sent", "delivered", "lost to faults", "p50", "p99"],
        rows,
        "Notifications",
        labels=2,
        deciding=["sent", "delivered"],
    )
