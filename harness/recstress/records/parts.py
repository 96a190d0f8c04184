"""A run folder as one call or page of a target sees it, so that the analysis never mixes the lists of two calls."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import pyarrow as pa
import pyarrow.dataset as ds

from recstress.errors import Refusal, suggest
from recstress.records.folder import RunFolder
from recstress.scenario.calls import Page, Recommend
from recstress.scenario.gates import ABOUT_LISTS, Gates, Limits
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Target
from recstress.taxonomy import KINDS, REQUEST

L = TypeVar("L", bound=Limits)


class PartFolder(RunFolder):
    """Its scenario has the part's deadline and gates. For a call, the target has that call alone, as `recommend`."""

    def __init__(self, whole: RunFolder, target: str, name: str) -> None:
        super().__init__(whole.path, whole.manifest)
        self._whole = whole
        self._target = whole.scenario.target_named(target)
        self._part: Recommend | Page
        if name in self._target.calls:
            self.call = name
            self._part = self._target.calls[name]
        else:
            self.page = name
            self._part = self._target.pages[name]

    @property
    def whole(self) -> RunFolder:
        return self._whole

    @cached_property
    def scenario(self) -> Scenario:
        scenario, part, target = self._whole.scenario, self._part, self._target
        if isinstance(part, Recommend):
            target = target.model_copy(update={"recommend": part, "calls": {}, "pages": {}})
            gates = _for_call(scenario.gates, part, self._target)
            gates.phases = {phase: _for_call(limits, part, self._target) for phase, limits in gates.phases.items()}
        else:
            gates = Gates().model_copy(update={"error_rate": scenario.gates.error_rate})
        if part.gates:
            _override(gates, part.gates)
        deadline = part.deadline or scenario.deadline
        return scenario.model_copy(update={"targets": [target], "gates": gates, "deadline": deadline})

    @property
    def catalogue(self) -> pa.Table:
        return self._whole.catalogue

    def batches(self, columns: Sequence[str] | None = None, where: ds.Expression = None) -> Iterator[pa.RecordBatch]:
        its = ds.field("call") == self.call if self.call else ds.field("page") == self.page
        its |= ds.field("kind") != KINDS[REQUEST]
        return self._whole.batches(columns, its if where is None else where & its)


def _override(gates: Gates, own_gates: Limits) -> None:
    """A part's own limits go before the scenario's. Tables of limits are merged."""
    for key, own in own_gates:
        if isinstance(own, dict):
            if own:
                setattr(gates, key, getattr(gates, key) | own)
        elif own is not None:
            setattr(gates, key, own)


def _for_call(limits: L, call: Recommend, target: Target) -> L:
    """Without the gates on lists, labels or an ideal that this call does not have."""
    labels = {key: limit for key, limit in limits.labels.items() if key.partition("=")[0] in call.labels}
    unset = {key: Limits.model_fields[key].default for key in ABOUT_LISTS if not call.items}
    if not call.ideal and any(target.calls[name].ideal for name in _calls_made(target)):
        unset["recall"] = None
    return limits.model_copy(update={"labels": labels, **unset})


def _calls_made(target: Target) -> list[str]:
    made = {call for choice in target.choices for call in choice.calls}
    return [name for index, name in enumerate(target.calls) if index in made]


def parts_of(folder: RunFolder, target: str) -> dict[str, PartFolder]:
    """The pages, and then the calls, that the plan can ask for."""
    settings = folder.scenario.target_named(target)
    if not settings.calls:
        return {}
    pages = [choice.page for choice in settings.choices if choice.page]
    return {name: PartFolder(folder, target, name) for name in pages + _calls_made(settings)}


def part_named(folder: RunFolder, name: str | None) -> tuple[RunFolder, str]:
    """The folder and the target for a name that is a target's, or else TARGET/CALL or TARGET/PAGE."""
    target, _, part = (name or "").rpartition("/")
    if name in folder.manifest.planned or target not in folder.manifest.planned:
        return folder, folder.target_named(name)
    parts = parts_of(folder, target)
    if part not in parts:
        hint = f"; {suggest(part, parts)}" if parts else ""
        raise Refusal(f"{target} has no call or page {part!r}{hint}")
    return parts[part], target
