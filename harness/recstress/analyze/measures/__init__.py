"""The measures. Each key of `[gates]` has a file of that name here, which defines MEASURES."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from recstress.analyze.measures import labels, percentiles
from recstress.analyze.measures.measure import Measure, Unknown
from recstress.scenario.gates import ABOUT_LISTS, Gates

_NOT_ONE_CALL = Unknown("lists are measured for each call that gives one")


def _of_one_call(measure: Measure) -> Measure:
    default = measure.default
    return replace(
        measure,
        read=lambda records: measure.read(records) if records.has_lists else _NOT_ONE_CALL,
        default=default and (lambda records: default(records) if records.has_lists else None),
    )


def _registered() -> Iterator[Measure]:
    for key in (key for key in Gates.model_fields if key != "phases"):
        measures = import_module(f"{__name__}.{key}").MEASURES
        yield from map(_of_one_call, measures) if key in ABOUT_LISTS else measures


MEASURES: dict[str, Measure] = {measure.name: measure for measure in _registered()}
_GATED = {measure.gate: measure for measure in MEASURES.values()}


def gated_by(gate: str) -> Measure:
    return _GATED.get(gate) or (labels if gate.startswith("labels.") else percentiles).gated_by(gate)
