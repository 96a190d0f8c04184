"""The share of lists with each flag."""

from functools import partial

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, Margins, Measure, Unknown
from recstress.analyze.run.profile import knowing
from recstress.analyze.statistics.tally import Tally
from recstress.taxonomy import ALL_FLAGS, IMPRESSION, KINDS

_DEFAULT = 0.01
_LEAST_RISE = 0.02
# A fallback may be short, or offer what the user has seen. No fault makes one of these right.
_NEVER_RIGHT = ("duplicate", "unknown_item", "wrong_publisher", "unrecommendable", "not_a_candidate")


def _read(flag: str, records: Records) -> Tally | Unknown:
    if flag == "unknown_item" and records.scenario.load.log and not records.scenario.world.catalogue:
        return Unknown("a log need not hold every item; set catalogue under [world]")
    known = knowing(records.requests, flag)
    if known.any():
        return records.share(records.requests[flag], known)
    if records.requests["usable"].any():
        return Unknown("the sample of this long run has no user's every view")
    return NO_LIST


def _is_told(flag: str, records: Records) -> bool:
    target = records.settings
    if flag == "wrong_publisher":
        return target.asked_with("publisher")
    if flag == "current_item":
        return target.asked_with("item")
    if flag == "already_seen":
        return target.asked_with_views or bool((records.notifications["kind"] == KINDS[IMPRESSION]).any())
    if flag == "unrecommendable":
        return target.traits.tells_of_withdrawals
    return True


def _is_a_defect(flag: str, records: Records) -> bool:
    """For any owner. The other flags are a matter of taste."""
    if flag == "unknown_item":
        return records.folder.checked_the_users_catalogue
    if flag == "not_a_candidate":
        call = records.settings.recommend
        return bool(call and call.candidates) or records.settings.asked_with("candidates")
    if flag == "wrong_publisher":
        return records.folder.may_have_several_publishers and _is_told(flag, records)
    return flag in ("duplicate", "unrecommendable") and _is_told(flag, records)


def default_limit(flag: str, records: Records) -> float | None:
    return _DEFAULT if _is_a_defect(flag, records) else None


def _margin(_: Margins, baseline: float) -> float:
    """The baseline avoids a flag, and the target does not, if the target has three times as many."""
    return max(_LEAST_RISE, 2 * baseline)


MEASURES = [
    Measure(
        flag,
        flag.replace("_", " "),
        "share",
        partial(_read, flag),
        gate=f"flags.{flag}",
        default=partial(default_limit, flag),
        excuses_fallbacks=flag not in _NEVER_RIGHT,
        marks_replies=True,
        margin=_margin,
        avoidable=partial(_is_told, flag),
        counts_seen_items=flag == "already_seen",
        rests_on=("world",),
        always_shown=False,
    )
    for flag in ALL_FLAGS
]
# Those of already_seen that a model knows from its training data, though the run tells it nothing.
MEASURES.append(
    Measure(
        "seen_before",
        "seen before the run",
        "share",
        partial(_read, "seen_before"),
        counts_seen_items=True,
        margin=_margin,
        rests_on=("world",),
        always_shown=False,
    )
)
