"""Which messages meet which faults. Each combination that can occur is a route, named by a mask of effects."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from recstress.errors import Refusal
from recstress.plan.rows import Codes, Rows, scatter
from recstress.scenario.faults.fault import Effect, Fault
from recstress.scenario.model import Scenario
from recstress.taxonomy import REQUEST

MAX_ROUTES = 256
_MOST_BITS = 63
_BLOCK = 512  # pages whose calls draw their luck together


class Bit(NamedTuple):
    """One bit of a mask: an effect of a fault, for the messages whose draw lies in [low, low + the effect's share)."""

    number: int  # of the fault
    fault: Fault
    effect: Effect
    low: float


def _bits_of(scenario: Scenario) -> list[Bit]:
    deadlines_ms = {deadline * 1000 for target in scenario.targets for deadline in scenario.deadlines(target)}
    bits = []
    for number, fault in enumerate(scenario.faults):
        low = 0.0
        for effect in fault.effects(*deadlines_ms):
            bits.append(Bit(number, fault, effect, low))
            low += effect.share
    if len(bits) > _MOST_BITS:
        raise Refusal("faults: their jitter reaches across too many deadlines; use fewer faults or deadlines")
    return bits


class Routing:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.bits = _bits_of(scenario)
        # The mask of the effects that decide a message's route. Any other only marks the messages of its window.
        self.network = sum(1 << place for place, bit in enumerate(self.bits) if bit.fault.on_wire)
        # By fault, the start and the end of each window in turn.
        edges = [np.array(fault.windows(scenario.load.length)).ravel() for fault in scenario.faults]
        moments = np.unique(np.concatenate([[-np.inf, 0.0], *edges]))
        self._on = np.zeros(len(moments), np.int64)  # from each moment until the next, the effects that are on
        for place, bit in enumerate(self.bits):
            self._on |= np.searchsorted(edges[bit.number], moments, side="right") % 2 << place
        self._moments = moments
        self._luck_of_block = lru_cache(maxsize=256)(self._draw_block)

    def assign(self, rows: Rows) -> Codes:
        """The mask of effects for each row."""
        if not self.bits:
            return np.zeros(len(rows), np.int64)
        luck = self._luck(rows["seq"], rows["call"], rows["kind"], rows["target"])
        return luck & self._on[self._moments.searchsorted(rows["due"], "right") - 1]

    def assign_call(self, seq: int, call: int, target: int, due: float) -> int:
        """The same for one call of a page, as it goes."""
        block, place = divmod(seq, _BLOCK)
        on: int = self._on.item(self._moments.searchsorted(due, "right") - 1)
        return self._luck_of_block(block, call, target)[place] & on

    def _draw_block(self, block: int, call: int, target: int) -> list[int]:
        seq = block * _BLOCK + np.arange(_BLOCK)
        return list(self._luck(seq, np.array(call), np.array(REQUEST), np.array(target)).tolist())

    def _luck(self, seq: Codes, call: Codes, kind: Codes, target: Codes) -> Codes:
        """The effects that each message meets if their faults are on."""
        masks = np.zeros(len(seq), np.int64)
        # The calls of a page, and the view before them, share a seq. Each has its own luck.
        keys = seq + (call.astype(np.int64) << 48) + (kind.astype(np.int64) << 56)
        for place, bit in enumerate(self.bits):
            hits = np.array([bit.fault.hits(each.name) for each in self._scenario.targets])
            draw = scatter(keys, self._scenario.seed + 100 + bit.number)
            drawn = (bit.low <= draw) & (draw < bit.low + bit.effect.share)
            masks |= (hits[target] & drawn).astype(np.int64) << place
        return masks

    def of(self, mask: int) -> list[Bit]:
        return [bit for place, bit in enumerate(self.bits) if mask >> place & 1]

    def label(self, mask: int) -> str:
        return " + ".join(bit.fault.name for bit in self.of(mask))

    def routes(self, target: str) -> dict[int, float]:
        """The masks that can occur for a target, other than 0, each with the time at which it first can."""
        choices = self._choices(target)
        routes: dict[int, float] = {}
        for together, moment in self._overlaps(list(choices)).items():
            for masks in product(*(choices[number] for number in together)):
                routes.setdefault(sum(masks), moment)
                if len(routes) > MAX_ROUTES:
                    raise Refusal(f"faults: they overlap in more than {MAX_ROUTES} combinations; let fewer overlap")
        routes.pop(0, None)
        return routes

    def _choices(self, target: str) -> dict[int, list[int]]:
        """By fault, the masks that it can give a message while it is on. 0 is for a message that it spares."""
        choices: dict[int, list[int]] = {}
        for place, bit in enumerate(self.bits):
            if bit.fault.hits(target) and bit.fault.on_wire and bit.effect.share:
                spared = [0] if bit.fault.share < 1 else []
                choices.setdefault(bit.number, spared).append(1 << place)
        return choices

    def _overlaps(self, numbers: list[int]) -> dict[tuple[int, ...], float]:
        """Each set of these faults that are on together, with the time at which they first are, earliest first."""
        overlaps: dict[tuple[int, ...], float] = {}
        for moment, mask in zip(self._moments[1:].tolist(), self._on[1:].tolist(), strict=True):
            on = {bit.number for bit in self.of(mask)}
            overlaps.setdefault(tuple(number for number in numbers if number in on), moment)
        return overlaps
