"""Which messages meet which faults. Each combination that can occur is a route, named by a mask of effects."""

from itertools import product
from typing import NamedTuple

import numpy as np

from recstress.errors import Refusal
from recstress.plan.rows import Codes, Floats, Rows, scatter
from recstress.scenario.faults import Fault
from recstress.scenario.model import Scenario

MAX_ROUTES = 256
_DOOMING = ("reset", "blackhole", "truncate", "down")


class Effect(NamedTuple):
    """A fault, for the messages whose draw lies in [low, high). Latencies are in milliseconds."""

    number: int
    fault: Fault
    low: float
    high: float
    latency: int = 0
    jitter: int = 0


def _effects(number: int, fault: Fault, deadline_ms: float) -> list[Effect]:
    latency, jitter = round((fault.latency or 0) * 1000), round((fault.jitter or 0) * 1000)
    least, most = latency - jitter, latency + jitter
    # Toxiproxy does not tell what jitter it drew. A range across the deadline becomes two, so that the plan knows
    # which requests are doomed. The cut leaves both halves an even width, as latency ± jitter needs.
    cut = least + 2 * int(np.ceil((deadline_ms - least) / 2))
    if fault.link or not least < cut < most:
        return [Effect(number, fault, 0, fault.share, latency, jitter)]
    below = fault.share * (cut - least) / (most - least)
    return [
        Effect(number, fault, 0, below, (least + cut) // 2, (cut - least) // 2),
        Effect(number, fault, below, fault.share, (cut + most) // 2, (most - cut) // 2),
    ]


class Routing:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._deadline_ms = scenario.deadline * 1000
        self.effects = [e for n, fault in enumerate(scenario.faults) for e in _effects(n, fault, self._deadline_ms)]
        # A fault on a link marks the messages of its window, but they travel as any other.
        self.network = sum(1 << bit for bit, effect in enumerate(self.effects) if not effect.fault.link)
        self._edges = [np.array(fault.windows(scenario.load.length)).ravel() for fault in scenario.faults]

    def _on(self, number: int, due: Floats) -> Codes:
        return np.searchsorted(self._edges[number], due, side="right") % 2

    def assign(self, rows: Rows) -> Codes:
        masks = np.zeros(len(rows), np.int64)
        for bit, effect in enumerate(self.effects):
            hits = np.array([effect.fault.hits(target.name) for target in self._scenario.targets])
            draw = scatter(rows["seq"], self._scenario.seed + 100 + effect.number)
            masks |= (
                self._on(effect.number, rows["due"])
                & hits[rows["target"]]
                & (effect.low <= draw)
                & (draw < effect.high)
            ) << bit
        return masks

    def of(self, mask: int) -> list[Effect]:
        return [effect for bit, effect in enumerate(self.effects) if mask >> bit & 1]

    def label(self, mask: int) -> str:
        return " + ".join(effect.fault.name for effect in self.of(mask))

    def dooms(self, mask: int) -> bool:
        effects = self.of(mask & self.network)
        least = sum(effect.latency - effect.jitter for effect in effects)
        return least >= self._deadline_ms or any(effect.fault.kind in _DOOMING for effect in effects)

    def routes(self, target: str) -> dict[int, float]:
        """The masks that can occur for a target, other than 0, each with the time at which it first can."""
        moments = np.unique(np.concatenate([[0.0], *self._edges]))
        choices: dict[int, list[int]] = {}
        for bit, effect in enumerate(self.effects):
            if effect.fault.hits(target) and not effect.fault.link and effect.high > effect.low:
                choices.setdefault(effect.number, [0] if effect.fault.share < 1 else []).append(1 << bit)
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
