"""The tables of targets' figures, which documents share."""

from collections.abc import Callable, Mapping

from recstress.analyze.run.latency import Spread
from recstress.analyze.run.profile import Profile
from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.report.document import Table
from recstress.report.sentences.explanations import explanation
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


def broken_down(targets: Targets, by: Callable[[TargetSummary], Mapping[str, Profile]], least: int = 2) -> Labelled:
    """Each target's phases, faults, publishers or days, if it has enough of them to be worth a table."""
    rows: Labelled = []
    for name, target in targets.items():
        groups = by(target)
        if len(groups) >= least:
            rows += [([name, group], figures) for group, figures in groups.items()]
    return rows


def errors(rows: Labelled, labels: list[str], *, title: str = "", latency: bool = False, note: str = "") -> Table:
    injected = any(figures.doomed for _, figures in rows)
    header = [*labels, "requests", "ok", *TITLES.values(), "error rate"]
    if injected:
        header.append("injected")
    if latency:
        header += ["p50", "p99"]
    cells = []
    for words, figures in rows:
        counts = map(count, (figures.requests, figures.ok, *figures.errors.values()))
        row = [*words, *counts, percent(figures.error_rate)]
        if injected:
            row.append(count(figures.doomed))
        if latency:
            row += [ms(figures.latency_ms.p50), ms(figures.latency_ms.p99)]
        cells.append(row)
    deciding = ["error rate", "p99" if latency else "requests"]
    return Table(header, cells, title=title, note=note, labels=len(labels), deciding=deciding)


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


def _status_rows(name: str, kind: str, statuses: Mapping[str, int], total: int) -> list[list[str]]:
    if not failing(statuses):
        return []
    return [
        [name, kind, status_name(status), count(times), percent(times / total)] for status, times in statuses.items()
    ]


def statuses(targets: Targets) -> Table:
    """Only where there was one other than 2xx."""
    rows = []
    for name, call in _calls(targets).items():
        rows += _status_rows(name, "requests", call.statuses, call.requests)
    for name, target in targets.items():
        for kind, figures in target.notifications.items():
            rows += _status_rows(name, kind, figures.statuses, figures.sent)
    return Table(
        ["target", "of", "status", "replies", "share"],
        rows,
        title="Statuses that the server sent",
        labels=3,
        deciding=["status", "replies"],
    )


def by_label(targets: Targets) -> Table:
    rows: Labelled = []
    for name, call in _calls(targets).items():
        for label, values in call.labels.items():
            for value, figures in values.items():
                rows.append(([name, f"{label}={value}", percent(figures.requests / call.requests)], figures))
    return errors(rows, ["target", "label", "share"], title="By label", latency=True)


def reasons(targets: Targets) -> Table:
    rows = []
    for name, call in _calls(targets).items():
        for word, times in (call.reasons | call.flags).items():
            its_class = TITLES.get(str(CODE_OF.get(word)), "flag")
            rows.append([name, its_class, word, explanation(word), count(times), percent(times / call.requests)])
    return Table(
        ["target", "class", "reason or flag", "meaning", "requests", "share"],
        rows,
        title="Reasons and flags",
        labels=4,
        deciding=["reason or flag", "share"],
    )


def publishers(targets: Targets) -> Table:
    rows: Labelled = []
    for words, figures in broken_down(targets, lambda target: target.publishers):
        troubles = ", ".join(f"{word} {times:,}" for word, times in (figures.reasons | figures.flags).items())
        rows.append(([*words, troubles or NONE], figures))
    return errors(rows, ["target", "publisher", "reasons and flags"], title="By publisher", latency=True)


def notifications(targets: Targets) -> Table:
    rows = []
    for name, target in targets.items():
        for kind, figures in target.notifications.items():
            counts = map(count, (figures.sent, figures.delivered, figures.injected))
            rows.append([name, kind, *counts, ms(figures.latency_ms.p50), ms(figures.latency_ms.p99)])
    return Table(
        ["target", "kind", "sent", "delivered", "lost to faults", "p50", "p99"],
        rows,
        title="Notifications",
        labels=2,
        deciding=["sent", "delivered"],
    )
