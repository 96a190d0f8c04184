"""The findings about where trouble concentrates, and the table of the slowest requests."""

from collections.abc import Iterator

from recstress.analyze.loading.traits import NO_ITEM, NOBODY
from recstress.analyze.run.slices import Slice
from recstress.analyze.run.slowest import SHOWN
from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.report.document import Block, Table, Text
from recstress.report.text import NONE, listed, ms, percent, secs, tags
from recstress.taxonomy import status_name


def _group(found: Slice) -> str:
    by, value = found.by, found.value
    if value in (NOBODY, NO_ITEM):
        return "came from anonymous users" if value == NOBODY else "were on pages that are no item"
    if found.ids:
        start, some = "came from" if by == "user" else "were on", listed(found.worst)
        if value and value not in found.worst:
            return f"{start} {by}s with {value}, such as {some}"
        if found.ids > len(found.worst):
            return f"{start} just {found.ids:,} {by}s, above all {some}"
        return f"{start} the {by}{'s' * (found.ids > 1)} {some}"
    return {
        "publisher": f"were on the publisher {value}",
        "call": f"were of the call {value}",
        "history": f"came from users with {value}",
        "time": f"were due from {value}",
    }.get(by, f"had the label {by.removeprefix('labels.')}={value}")


def _sentence(found: Slice, sampled: bool) -> str:
    what, verb = {
        "failed": ("failed requests", "failed"),
        "slow": (f"slow requests (over {ms(found.slow_ms, 2)})", "were slow"),
        "degraded": ("degraded lists that were found", "were degraded"),
    }[found.trouble]
    part = (
        f"all {found.troubled:,}"
        if found.troubled == found.all_troubled
        else f"{found.troubled:,} of the {found.all_troubled:,}"
    )
    return (
        f"{'in a sample, ' * sampled}{part} {what} {_group(found)}. Of that group's requests, "
        f"{percent(found.troubled / found.requests, 2)} {verb}, against {percent(found.others_share, 2)} of the others."
    )


def groups(target: TargetSummary) -> Iterator[str]:
    return (_sentence(found, target.sampled_one_in > 1) for found in target.slices if found.by != "time")


def moments(target: TargetSummary) -> Iterator[str]:
    """Errors after a start or a rise in load have a finding of their own."""
    told = any(each and each.clustered for each in (target.clusters.start, target.clusters.rise))
    chosen = (found for found in target.slices if found.by == "time" and (found.trouble == "degraded" or not told))
    return (_sentence(found, target.sampled_one_in > 1) for found in chosen)


def slowest(targets: Targets) -> list[Block]:
    header = ["due", "request", "trace id", "time, UTC", "outcome", "latency", "unsent", "connect", "wait", "read"]
    blocks: list[Block] = []
    for name, target in with_parts(targets).items():
        rows = [
            [
                secs(each.due_s, 4).replace(" ", "\xa0"),
                tags(
                    {key: value for key in ("user", "item", "publisher") if (value := getattr(each, key))} | each.labels
                ),
                each.request_id or NONE,
                each.due[11:23] if each.due else NONE,
                (status_name(each.status) if each.reason == "http_status" else each.reason)
                + f", under {each.faults}" * bool(each.faults),
                *map(ms, (each.latency_ms, each.unsent_ms, each.connect_ms, each.wait_ms, each.read_ms)),
            ]
            for each in target.slowest
        ]
        blocks += [Table(header, rows, name, labels=5, deciding=["latency"])] * bool(rows)
    words = (
        f"The {SHOWN} slowest that no injected fault doomed. Search the target's log for a trace id: it was in the "
        "request's traceparent header. Unsent is the time until the request went, and wait that until its reply began."
    )
    return [Text(words), *blocks] if blocks else []
