"""Which messages meet which faults. Each combination that can occur is a route, named by a mask of effects."""

from itertools import product
from typing import NamedTuple

import numpy as np

from recstress.errors import Refusal
from recstress.plan.rows import Codes, Floats, Rows, scatter
from recstress.scenario.faults.fault import Effect, Fault
from recstress.scenario.model import Scenario

MAX_ROUTES = 256
_MOST_BITS = 63


class Bit(NamedTuple):
    """One bit of a mask: an effect of a fault, for the messages whose draw lies in [low, low + the effect's share)."""

    number: int  # of the fault
    fault: Fault
    effect: Effect
    low: float


class Routing:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.bits: list[Bit] = []
        deadlines_ms = {deadline * 1000 for target in scenario.targets for deadline in scenario.deadlines(target)}
        for number, fault in enumerate(scenario.faults):
            low = 0.0
            for effect in fault.effects(*deadlines_ms):
                self.bits.append(Bit(number, fault, effect, low))
                low += effect.share
        if len(self.bits) > _MOST_BITS:
            raise Refusal("faults: their jitter reaches across too many deadlines; use fewer faults or deadlines")
        # A fault on a link marks the messages of its window, but they travel as any other.
        self.network = sum(1 << place for place, bit in enumerate(self.bits) if not bit.fault.link)
        self._edges = [np.array(fault.windows(scenario.load.length)).ravel() for fault in scenario.faults]

    def _on(self, number: int, due: Floats) -> Codes:
        return np.searchsorted(self._edges[number], due, side="right") % 2

    def assign(self, rows: Rows) -> Codes:
        masks = np.zeros(len(rows), np.int64)
        if not self.bits:
            return masks
        # The calls of a page, and the view before them, share a seq. Each has its own luck.
        keys = rows["seq"] + (rows["call"].astype(np.int64) << 48) + (rows["kind"].astype(np.int64) << 56)
        for place, bit in enumerate(self.bits):
            hits = np.array([bit.fault.hits(target.name) for target in self._scenario.targets])
            draw = scatter(keys, self._scenario.seed + 100 + bit.number)
            drawn = (bit.low <= draw) & (draw < bit.low + bit.effect.share)
            masks |= (self._on(bit.number, rows["due"]) & hits[rows["target"]] & drawn) << place
        return masks

    def of(self, mask: int) -> list[Bit]:
        return [bit for place, bit in enumerate(self.bits) if mask >> place & 1]

    def label(self, mask: int) -> str:
        return " + ".join(bit.fault.name for bit in self.of(mask))

    def routes(self, target: str) -> dict[int, float]:
        """The masks that can occur for a target, other than 0, each with the time at which it first can."""
        moments = np.unique(np.concatenate([[0.0], *self._edges]))
        choices: dict[int, list[int]] = {}
        for place, bit in enumerate(self.bits):
            if bit.fault.hits(target) and not bit.fault.link and bit.effect.share:
                choices.setdefault(bit.number, [0] if bit.fault.share < 1 else []).append(1 << place)
        on = {number: self._on(number, moments) for number in choices}
        states = {tuple(n for n in choices if on[n][at]): moments[at] for at in reversed(range(len(moments)))}
        routes: dict[int, float] = {}
        for active, moment in sorted(states.items(), key=lambda state: state[1]):
            for bits in product(*(choices[number] for number in active)):
                routes.setdefault(sum(bits), float(moment))
                if len(routes) > MAX_ROUTES:
                    raise Refusal(f"faults: they overlap in more than {MAX_ROUTES} combinations; let fewer overlap")
        routes.pop(0, None)
        return routes
