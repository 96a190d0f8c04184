"""The share of notifications that the target accepted: of all, of each kind, and of the priming."""

from functools import partial

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import Measure, Subject, Unknown
from recstress.analyze.statistics.tally import Share, Tally
from recstress.taxonomy import KINDS, REQUEST

_DEFAULT = 0.99
_NOTIFICATIONS = [name for kind, name in enumerate(KINDS) if kind != REQUEST]


def _in_the_run(kind: str | None, records: Records) -> Tally | Unknown:
    sent = records.notifications
    if kind is not None:
        sent = sent[sent["kind"] == kind]
    if sent.empty:
        return Unknown("no such notification was sent, or faults doomed them all")
    return Share(records.stretch_at(sent["due_s"]), sent["count"] * (sent["code"] == 0), sent["count"])


def _in_the_priming(kind: str, records: Records) -> Tally | Unknown:
    sent = records.folder.manifest.warm_up.get(records.target, {}).get(kind)
    if not sent or not sent.planned:
        return Unknown("the warm-up had no such notification")
    return Share(np.zeros(1, int), [sent.delivered], [sent.planned])


def _of_one_kind(name: str, read: partial[Tally | Unknown], statuses_of: str | None = None) -> Measure:
    """One kind is rare beside another, so it could fail whole and not show in the total."""

    def default(records: Records) -> float | None:
        if isinstance(read(records), Unknown):
            return None
        given = records.scenario.gates.delivery
        return _DEFAULT if given is None else given

    return Measure(
        name,
        name,
        "share",
        read,
        higher_is_better=True,
        subject=Subject.NOTIFICATIONS,
        gate=name,
        default=default,
        compared=False,
        always_shown=False,
        statuses_of=statuses_of,
    )


MEASURES = [
    Measure(
        "delivery",
        "delivery",
        "share",
        partial(_in_the_run, None),
        higher_is_better=True,
        subject=Subject.NOTIFICATIONS,
        gate="delivery",
        compared=False,
    ),
    *(_of_one_kind(f"delivery.{kind}", partial(_in_the_run, kind), statuses_of=kind) for kind in _NOTIFICATIONS),
    *(_of_one_kind(f"delivery.warm_up.{kind}", partial(_in_the_priming, kind)) for kind in _NOTIFICATIONS),
]
