"""The findings about where trouble concentrates."""

from collections.abc import Iterator

from recstress.analyze.loading.traits import NO_ITEM, NOBODY
from recstress.analyze.run.column_groups import group_in_words
from recstress.analyze.run.slices import Slice, Trouble
from recstress.analyze.run.target import TargetSummary
from recstress.report.text import listed, ms, percent
from recstress.verdict import Verdict

_NEAR_THE_DEADLINE = 0.5


def group_of(found: Slice) -> str:
    """To follow "the requests"."""
    by, value = found.by, found.value
    if value == NOBODY:
        return "came from anonymous users"
    if value == NO_ITEM:
        return "were on pages that are no item"
    if value and by.startswith("user."):
        return f"came from {group_in_words(by, value)}"
    if value and by.startswith("item."):
        return f"were on {group_in_words(by, value)}"
    if found.ids:
        return _group_of_ids(found, found.ids)
    return {
        "publisher": f"were on the publisher {value}",
        "call": f"were of the call {value}",
        "history": f"came from users with {value}",
        "time": f"were due from {value}",
    }.get(by, f"had the label {by.removeprefix('labels.')}={value}")


def _group_of_ids(found: Slice, ids: int) -> str:
    verb = "came from" if found.by == "user" else "were on"
    some = listed(found.worst)
    if found.value and found.value not in found.worst:
        return f"{verb} {found.by}s with {found.value}, such as {some}"
    if ids > len(found.worst):
        return f"{verb} just {ids:,} {found.by}s, above all {some}"
    noun = f"{found.by}s" if ids > 1 else found.by
    return f"{verb} the {noun} {some}"


def _sentence(found: Slice, target: TargetSummary) -> str:
    what, verb = {
        "failed": ("failed requests", "failed"),
        "slow": (f"slow requests (over {ms(found.slow_ms, 2)})", "were slow"),
        "degraded": ("degraded lists that were found", "were degraded"),
    }[found.trouble]
    where = "in a sample, " if target.sampled_one_in > 1 else ""
    if found.by == "time" and found.trouble != "failed" and target.faults:
        where += "leaving aside the requests that met a fault, "
    if found.trouble == "failed" and found.all_troubled != target.failed:  # its count would stand against the total
        how_many = f"{percent(found.troubled / found.all_troubled, 2)} of the"
        where = where or "leaving aside what an injected fault or a delay of the generator may explain, "
    elif found.troubled == found.all_troubled:
        how_many = f"all {found.troubled:,}"
    else:
        how_many = f"{found.troubled:,} of the {found.all_troubled:,}"
    return (
        f"{where}{how_many} {what} {group_of(found)}. Of that group's requests, "
        f"{percent(found.troubled / found.requests, 2)} {verb}, against {percent(found.others_share, 2)} of the others."
    )


def groups(target: TargetSummary) -> Iterator[str]:
    for found in target.slices:
        if found.by != "time" and found.trouble != "no_hit":
            yield _sentence(found, target)


def few_hits(target: TargetSummary) -> Iterator[str]:
    for found in target.slices:
        if found.trouble == "no_hit":
            with_a_hit = percent(1 - found.troubled / found.requests, 2)
            yield (
                f"{with_a_hit} of the {found.requests:,} requests that {group_of(found)} had a hit, against "
                f"{percent(1 - found.others_share, 2)} of the others. Either their lists are worse, or less is viewed "
                "after them; `recstress compare` with an earlier release tells which."
            )


def _slowness_matters(target: TargetSummary) -> bool:
    if any(gate.unit == "ms" and gate.verdict is not Verdict.PASS for gate in target.gates):
        return True
    p99 = (target.unfaulted or target).latency_ms.p99 or 0
    return p99 > _NEAR_THE_DEADLINE * (target.deadline_ms or 0)


def moments(target: TargetSummary, troubles: list[Trouble]) -> Iterator[str]:
    """Errors after a start or a rise in load have a finding of their own."""
    told = any(each and each.clustered for each in (target.clusters.start, target.clusters.rise))
    for found in target.slices:
        if found.trouble == "slow" and not _slowness_matters(target):
            continue
        if found.by == "time" and found.trouble in troubles and (found.trouble == "degraded" or not told):
            yield _sentence(found, target)
