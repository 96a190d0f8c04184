"""The share of replies with one value of a label. The user names them, so each gate makes its own measure."""

from functools import partial

from recstress.analyze.loading.frames import Records
from recstress.analyze.loading.reading import NO_LABEL
from recstress.analyze.measures.measure import NO_LIST, Measure, Unknown
from recstress.analyze.statistics.tally import Tally

PREFIX = "labels."
MEASURES: list[Measure] = []


def _read(label: str, value: str, records: Records) -> Tally | Unknown:
    """Failed requests are left out, so that failing cannot thin out a share."""
    usable = records.requests["usable"].to_numpy()
    if not usable.any():
        return NO_LIST
    values = records.requests.get(f"labels.{label}")
    if values is None or (values[usable] == NO_LABEL).all():
        return Unknown(f"no reply had the label {label}; check where it is read from")
    return records.share(values.astype(str).str.casefold() == value.casefold(), usable)


def gated_by(gate: str) -> Measure:
    label, _, value = gate.removeprefix(PREFIX).partition("=")
    return Measure(gate, gate, "share", partial(_read, label, value), gate=gate, timed=True)
