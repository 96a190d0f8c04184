"""For `stop_early`: whether a target has lost a gate for certain, however well it does from now on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recstress.analyze import blame
from recstress.analyze.measures.gate_checker import Limit, given_limits
from recstress.plan.plan import Plan
from recstress.records.folder import RunFolder
from recstress.records.parts import parts_of
from recstress.records.record import OUTCOME, REASON_CODES, Batch, deadline_table
from recstress.taxonomy import REASONS, REQUEST, SKIPPED

_COLUMNS = ("target", "call", "effects", "received", "latency_ms", "lag_ms", "disturbed", "usable")


@dataclass
class _Allowance:
    target: int
    call: int
    limit: Limit
    most: int  # requests that may miss it
    missed: int = 0


class EarlyStop:
    """It counts only what the analysis will hold against the target: nothing that a fault or the harness caused."""

    def __init__(self, folder: RunFolder, plan: Plan) -> None:
        self._folder = folder
        self._scenario = plan.scenario
        self._deadlines = deadline_table(plan.scenario)
        self._waiting: list[np.ndarray] = []
        self._allowances: list[_Allowance] = []
        for index, (target, planned) in enumerate(zip(plan.scenario.targets, plan.counts(True), strict=True)):
            parts = parts_of(folder, target.name)
            for call, name in enumerate(target.calls or [""]):
                for limit in given_limits(parts.get(name, folder).scenario.gates):
                    if limit.measure.per_request:
                        self._allowances.append(_Allowance(index, call, limit, limit.misses_allowed(planned)))

    def add(self, batch: Batch) -> None:
        outcomes = np.frombuffer(batch.outcomes, OUTCOME)
        self._waiting.append(outcomes[(outcomes["kind"] == REQUEST) & (outcomes["due"] >= self._scenario.warm_up)])

    def lost(self) -> dict[str, str]:
        """By target, the reason: the first of its gates that is lost."""
        requests = self._take_waiting()
        reasons: dict[str, str] = {}
        for each in self._allowances:
            its = requests[(requests["target"] == each.target) & (requests["call"] == each.call)]
            each.missed += each.limit.misses(its)
            if each.missed > each.most:
                reasons.setdefault(
                    self._scenario.targets[each.target].name,
                    f"{each.missed:,} requests had missed the gate {each.limit.measure.gate}, "
                    f"and the whole run allows {each.most:,} at most",
                )
        return reasons

    def _take_waiting(self) -> pd.DataFrame:
        """The requests since the last look, with all taken out that a fault or the harness may have caused."""
        outcomes = np.concatenate([np.empty(0, OUTCOME), *self._waiting])
        self._waiting = []
        requests = pd.DataFrame({name: outcomes[name] for name in _COLUMNS}).assign(
            code=REASON_CODES[outcomes["reason"]],
            reason=pd.Categorical.from_codes(outcomes["reason"], pd.Index(REASONS)),
            deadline_ms=self._deadlines[outcomes["target"], outcomes["call"]] * 1000,
        )
        requests = blame.with_blame(requests[~requests["reason"].isin(SKIPPED)], self._folder)
        return blame.best_case(blame.judged(blame.with_best_case(requests, self._scenario)))
