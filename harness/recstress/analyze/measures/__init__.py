"""The measures. Each key of `[gates]` has a file of that name here, which defines MEASURES."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import hook_flags, labels, percentiles
from recstress.analyze.measures.measure import Measure, Unknown
from recstress.analyze.statistics.tally import Tally
from recstress.scenario.gates import ABOUT_LISTS, Gates

_NOT_ONE_CALL = Unknown("lists are measured for each call that gives one")


def _of_one_call(measure: Measure) -> Measure:
    def read(records: Records) -> Tally | Unknown:
        return measure.read(records) if records.has_lists else _NOT_ONE_CALL

    def default(records: Records) -> float | None:
        return measure.default(records) if measure.default and records.has_lists else None

    return replace(measure, read=read, default=default if measure.default else None)


def _registered() -> Iterator[Measure]:
    for key in Gates.model_fields:
        if key == "phases":
            continue
        for measure in import_module(f"{__name__}.{key}").MEASURES:
            yield _of_one_call(measure) if key in ABOUT_LISTS else measure


MEASURES: dict[str, Measure] = {measure.name: measure for measure in _registered()}
_GATED = {measure.gate: measure for measure in MEASURES.values() if measure.gate}


def gated_by(gate: str) -> Measure:
    """The user names the gates on labels, percentiles and a hook's flags, so their measures are made on demand."""
    if gate in _GATED:
        return _GATED[gate]
    if gate.startswith(labels.PREFIX):
        return labels.gated_by(gate)
    if gate.startswith(hook_flags.PREFIX):
        return hook_flags.gated_by(gate)
    return percentiles.gated_by(gate)
