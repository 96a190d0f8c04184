"""The share of notifications that the target accepted."""

from recstress.analyze.frames import Records
from recstress.analyze.measure import Measure, Unknown
from recstress.analyze.tally import Share, Tally


def _read(records: Records) -> Tally | Unknown:
    sent = records.notifications
    if sent.empty:
        return Unknown("no notification was sent, or faults doomed them all")
    return Share(records.block_at(sent["due_s"]), sent["code"] == 0)


MEASURES = [Measure("delivery", "delivery", "share", _read, higher_is_better=True, gate="delivery", compared=False)]
