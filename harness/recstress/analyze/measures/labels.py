"""The share of replies with one value of a label. The user names them, so each gate makes its own measure."""

from functools import partial

import pandas as pd

from recstress.analyze.loading.frames import Records
from recstress.analyze.loading.reading import NO_LABEL
from recstress.analyze.measures.measure import NO_LIST, Measure, Unknown
from recstress.analyze.statistics.tally import Tally

PREFIX = "labels."
MEASURES: list[Measure] = []


def has_label(requests: pd.DataFrame, label: str, value: str) -> pd.Series:
    values = requests[f"labels.{label}"]
    return values.isin([each for each in values.cat.categories if str(each).casefold() == value.casefold()])


def _read(label: str, value: str, records: Records) -> Tally | Unknown:
    """Failed requests are left out, so that failing cannot thin out a share."""
    usable = records.requests["usable"].to_numpy()
    if not usable.any():
        return NO_LIST
    values = records.requests.get(f"labels.{label}")
    if values is None or (values[usable] == NO_LABEL).all():
        return Unknown(f"no reply had the label {label}; check where it is read from")
    return records.share(has_label(records.requests, label, value), usable)


def gated_by(gate: str) -> Measure:
    label, _, value = gate.removeprefix(PREFIX).partition("=")
    read = partial(_read, label, value)
    return Measure(gate, gate, "share", read, gate=gate, excuses_fallbacks=True, marks_replies=True, timed=True)
