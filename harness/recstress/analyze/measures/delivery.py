"""The share of notifications that the target accepted: of all, of each kind, and in the warm-up."""

from functools import partial

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import Measure, Unknown
from recstress.analyze.statistics.tally import Share, Tally
from recstress.taxonomy import KINDS, REQUEST

_DEFAULT = 0.99
_NOTIFICATIONS = [name for kind, name in enumerate(KINDS) if kind != REQUEST]


def _in_the_run(kind: str | None, records: Records) -> Tally | Unknown:
    sent = records.notifications
    sent = sent if kind is None else sent[sent["kind"] == kind]
    if sent.empty:
        return Unknown("no such notification was sent, or faults doomed them all")
    return Share(records.block_at(sent["due_s"]), sent["count"] * (sent["code"] == 0), sent["count"])


def _in_the_warm_up(kind: str, records: Records) -> Tally | Unknown:
    sent = records.folder.manifest.warm_up.get(records.target, {}).get(kind)
    if not sent or not sent.planned:
        return Unknown("the warm-up had no such notification")
    return Share(np.zeros(1, int), [sent.delivered], [sent.planned])


def _of_one_kind(name: str, read: partial[Tally | Unknown]) -> Measure:
    """One kind is rare beside another, so it could fail whole and not show in the total."""

    def default(records: Records) -> float | None:
        given = records.scenario.gates.delivery
        return None if isinstance(read(records), Unknown) else _DEFAULT if given is None else given

    return Measure(name, name, "share", read, True, gate=name, default=default, compared=False, always_shown=False)


MEASURES = [
    Measure("delivery", "delivery", "share", partial(_in_the_run, None), True, gate="delivery", compared=False),
    *(_of_one_kind(f"delivery.{kind}", partial(_in_the_run, kind)) for kind in _NOTIFICATIONS),
    *(_of_one_kind(f"delivery.warm_up.{kind}", partial(_in_the_warm_up, kind)) for kind in _NOTIFICATIONS),
]
