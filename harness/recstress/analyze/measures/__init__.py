"""The measures. Each key of `[gates]` has a file of that name here, which defines MEASURES."""

from importlib import import_module

from recstress.analyze.measure import Measure
from recstress.analyze.measures import percentiles
from recstress.scenario.gates import Gates

_FILES = [import_module(f"{__name__}.{key}") for key in Gates.model_fields if key != "phases"]
MEASURES: dict[str, Measure] = {measure.name: measure for file in _FILES for measure in file.MEASURES}
_GATED = {measure.gate: measure for measure in MEASURES.values()}


def gated_by(gate: str) -> Measure:
    return _GATED.get(gate) or percentiles.gated_by(gate)
