"""The generator's own health, and the doubts that it casts on a target's figures."""

from msgspec import Struct

from recstress.analyze.loading.frames import Records, total
from recstress.analyze.measures import MEASURES
from recstress.analyze.run.latency import Spread, spread

_FAR_BEHIND_MS = 250
_FAR_BEHIND_SHARE = 0.05
ADVICE = "Lower the rate, add --workers, or give the generator a core of its own"


class Generator(Struct, frozen=True):
    send_lateness_ms: Spread
    far_behind: int
    disturbed: int
    errors_in_doubt: int


def generator_health(records: Records) -> Generator:
    requests = records.requests
    notifications = records.planned_notifications
    lateness = records.times("send_lag_ms") + records.times("send_lag_ms", of=notifications)
    return Generator(
        send_lateness_ms=spread(lateness),
        far_behind=sum(int((batch > _FAR_BEHIND_MS).sum()) for batch in lateness),
        disturbed=total(requests, requests["disturbed"]) + total(notifications, notifications["disturbed"]),
        errors_in_doubt=total(requests, requests["excused"] & (requests["code"] != 0)),
    )


def doubt(records: Records, planned: int, recorded: int, health: Generator) -> str | None:
    """A reason for which none of a target's gates can be trusted."""
    name = records.target
    if recorded < planned:
        missing = planned - recorded
        return f"{name}: {missing:,} of {planned:,} planned messages ({missing / planned:.1%}) have no record."
    if recorded > planned:
        return f"{name} has {recorded:,} records for {planned:,} planned messages; do the workers run the same version?"
    if records.requests.empty and MEASURES["accepted"].estimate(records).value:
        return (
            f"Every request to {name} got a status from accept_status, so there is no list to judge. "
            "Check the path, and that the target knows the users and the items."
        )
    if records.requests.empty:
        return f"{name} was sent no recommendation request, so there is nothing to judge. Check the mix or the log."
    sent = records.count + total(records.notifications, records.notifications["planned"])
    share = health.far_behind / sent
    if share > _FAR_BEHIND_SHARE:
        return f"The generator sent {share:.0%} of the messages to {name} over {_FAR_BEHIND_MS} ms late. {ADVICE}."
    return None
