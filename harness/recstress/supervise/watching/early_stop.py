"""For `stop_early`: whether a target has lost a gate for certain, however well it does from now on."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze.loading import blame
from recstress.plan.plan import Plan
from recstress.records.folder import RunFolder
from recstress.records.parts import parts_of
from recstress.records.record import OUTCOME, REASON_CODES, Batch, deadline_table
from recstress.scenario.gates import percentile_of
from recstress.taxonomy import REASONS, REQUEST, SKIPPED


class _Allowance(NamedTuple):
    target: int
    call: int
    gate: str
    limit: float
    most: int  # requests that may miss it


class LostGates:
    """It counts only what the analysis will hold against the target: nothing that a fault or the harness caused."""

    def __init__(self, folder: RunFolder, plan: Plan) -> None:
        self._folder, self._scenario, self._deadlines = folder, plan.scenario, deadline_table(plan.scenario)
        self._allowances: list[_Allowance] = []
        self._missed, self._waiting = Counter[_Allowance](), list[np.ndarray]()
        for index, (target, planned) in enumerate(zip(plan.scenario.targets, plan.counts(True), strict=True)):
            parts = parts_of(folder, target.name)
            for call, name in enumerate(target.calls or [""]):
                for gate, limit in parts.get(name, folder).scenario.gates.given().items():
                    is_percentile = gate[0] == "p" and gate[1].isdigit()
                    if is_percentile or gate == "error_rate" or gate.startswith("codes."):
                        share = 1 - percentile_of(gate) / 100 if is_percentile else limit
                        self._allowances.append(_Allowance(index, call, gate, limit, math.ceil(share * planned)))

    def add(self, batch: Batch) -> None:
        out = np.frombuffer(batch.outcomes, OUTCOME)
        self._waiting.append(out[(out["kind"] == REQUEST) & (out["due"] >= self._scenario.warm_up)])

    def lost(self) -> dict[str, str]:
        """By target, the reason."""
        out, self._waiting = np.concatenate([np.empty(0, OUTCOME), *self._waiting]), []
        columns = ("target", "call", "received", "latency_ms", "lag_ms", "disturbed", "usable")
        records = pd.DataFrame({name: out[name] for name in columns}).assign(
            effects=out["effects"],
            code=REASON_CODES[out["reason"]],
            reason=pd.Categorical.from_codes(out["reason"], pd.Index(REASONS)),
            deadline_ms=self._deadlines[out["target"], out["call"]] * 1000,
        )
        records = blame.with_blame(records[~records["reason"].isin(SKIPPED)], self._folder)
        own = blame.best_case(blame.judged(blame.with_outlook(records, self._scenario)))
        for each in self._allowances:
            its = own[(own["target"] == each.target) & (own["call"] == each.call)]
            if each.gate[0] == "p":
                self._missed[each] += int((~its["usable"] | (its["latency_ms"] > each.limit * 1000)).sum())
            else:
                codes = its["code"] != 0 if each.gate == "error_rate" else its["code"] == int(each.gate[-3:])
                self._missed[each] += int(codes.sum())
        return {
            self._scenario.targets[each.target].name: (
                f"{missed:,} requests had missed the gate {each.gate}, and the whole run allows {each.most:,} at most"
            )
            for each, missed in reversed(self._missed.items())
            if missed > each.most
        }
