"""Item ids and labels as a run folder may keep them. A target may echo a secret as either, and figures rest on both."""

import hashlib
import json
from functools import cached_property, lru_cache

import numpy as np

from recstress.ids import Id, canonical
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.inputs.spool import read_batches
from recstress.plan.plan import Plan
from recstress.plan.rows import Codes
from recstress.scenario.model import Scenario
from recstress.secret import Secrets

_MOST_LABELS, _LONGEST_LABEL, _READ_OF_A_LABEL = 1024, 100, 1000
_MOST_IDS, _LONGEST_KEPT = 100_000, 64


def _gated_labels(scenario: Scenario) -> set[tuple[str, str]]:
    """The names and values that gates ask about, in any letter case."""
    calls = [call for target in scenario.targets for call in target.requests.values()]
    tables = [scenario.gates, *scenario.gates.phases.values(), *(call.gates for call in calls if call.gates)]
    keys = (key.partition("=") for limits in tables for key in limits.labels)
    return {(name, value.casefold()) for name, _, value in keys}


class PublicLabels:
    def __init__(self, plan: Plan, secrets: Secrets) -> None:
        self._secrets = secrets
        self._key = plan.inputs.mask_key
        self._gated = _gated_labels(plan.scenario)
        self.as_json = lru_cache(_MOST_LABELS)(self._as_json)

    def _as_json(self, labels: tuple[tuple[str, str], ...]) -> str:
        return json.dumps({name: self._public(name, value) for name, value in labels})

    def _public(self, name: str, value: str) -> str:
        if (name, value.casefold()) in self._gated:  # the folder has it anyway, in the gate's name
            return value
        shown = self._secrets.disguise(value[:_READ_OF_A_LABEL], self._key)
        if len(shown) <= _LONGEST_LABEL and len(value) <= _READ_OF_A_LABEL:
            return shown
        whole = (shown + value[_READ_OF_A_LABEL:]).encode(errors="replace")
        ending = f"...{hashlib.blake2b(whole, digest_size=8).hexdigest()}"
        return shown[: _LONGEST_LABEL - len(ending)] + ending


class PublicIds(dict[Id, Id]):
    """From an id to its public form. One that the user's own files hold stays, since it is matched with them."""

    def __init__(self, plan: Plan, secrets: Secrets) -> None:
        self._plan, self._secrets = plan, secrets
        self._end_ms = plan.timeline.time_ms(np.array([plan.timeline.length]))

    def __missing__(self, item: Id) -> Id:
        text = str(item)
        disguised = self._secrets.disguise(text, self._plan.inputs.mask_key)
        public = item if disguised == text or self._is_known(item) else disguised
        if len(self) >= _MOST_IDS:
            self.clear()
        if len(text) <= _LONGEST_KEPT:
            self[item] = public
        return public

    def _is_known(self, item: Id) -> bool:
        keys = keys_of([item])
        if self._plan.catalogue.locate(keys, self._end_ms)[0] >= 0:
            return True
        (key,) = keys
        place = np.searchsorted(self._viewed, key)
        return bool(place < len(self._viewed) and self._viewed[place] == key)

    @cached_property
    def _viewed(self) -> Codes:
        """The sorted keys of the items in the users' history. Few runs ever need them."""
        spool, history = self._plan.spool, self._plan.inputs.history
        found = [np.zeros(0, np.int64)]
        if spool and history:
            for batch in read_batches(spool, history):
                found.append(keys_of(list(map(canonical, batch["item"].unique().to_pylist()))))
        return np.unique(np.concatenate(found))
