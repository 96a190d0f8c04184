"""For a target that remembers and has no `reset`, each trial takes users of the log whom no earlier one had."""

from collections.abc import Iterable

import numpy as np

from recstress.plan.inputs.user_ranges import LOTS, Census, census
from recstress.plan.timeline import Timeline
from recstress.plan.witnesses.counts import Curve, witness_counts
from recstress.scenario.load_shapes import Replay
from recstress.scenario.model import Scenario

_FEWEST_LOTS = 10  # in a trial, so that a large log's traffic does not shrink to a few users' whole histories


def remembering(scenario: Scenario) -> list[str]:
    """The targets that know their users, and whose state, or that of a service, can outlast a run."""
    service_lives_on = any(not service.command for service in scenario.services)
    names = []
    for target in scenario.targets:
        lives_on = not target.algorithm and (service_lives_on or not target.command)
        if lives_on and target.asked_with("user") and not target.reset:
            names.append(target.name)
    return names


def _why_not_divisible(scenario: Scenario) -> str | None:
    if not scenario.load.log:
        return "there is no log to take other users from"
    if isinstance(scenario.load, Replay):
        return "a replay at the log's own times needs all of its users"
    if scenario.user_range:
        return "user_range fixes the users"
    return None


class FreshUsers:
    """Hands out the lots of one log in turn. Each target has its own turn, so all meet the same users."""

    def __init__(self) -> None:
        self._census: Census | None = None
        self._next_lot: dict[str, int] = {}  # by target
        self._divided = True
        self._trials: dict[str, int] = {}  # by target, so far
        self._notes: dict[str, str] = {}  # by target
        self.repeated: set[str] = set()  # the targets that have met some users for a second time

    @property
    def notes(self) -> list[str]:
        return list(self._notes.values())

    def all_or_none(self, variants: Iterable[Scenario]) -> None:
        """Trials that are held against each other keep the same users, unless every one can have its own."""
        lot: int | None = 0
        for variant in variants:
            if lot is not None and remembering(variant):
                lot = self._end_of_range(variant, lot)
        self._divided = lot is not None

    def given_to(self, variant: Scenario) -> Scenario:
        """The variant as it is to be run next."""
        names = remembering(variant)
        if not names:
            return variant
        first = max(self._next_lot.get(name, 0) for name in names)
        end = self._end_of_range(variant, first) if self._divided else None
        for name in names:
            self._trials[name] = self._trials.get(name, 0) + 1
            self._next_lot[name] = end or LOTS
            if first and name not in self.repeated:
                self._note(name, variant, is_fresh=end is not None)
        return variant.changed(user_range=[first / LOTS, end / LOTS]) if end else variant

    def _end_of_range(self, variant: Scenario, first: int) -> int | None:
        """The lot up to which a trial needs the users. None if they are too few."""
        if _why_not_divisible(variant):
            return None
        self._census = self._census or census(variant)
        timeline = Timeline(variant.load)
        reached = np.searchsorted(np.cumsum(self._census.events[first:]), timeline.most_arrivals)
        end = first + int(reached) + 1
        if any(map(variant.asks_calmly, variant.targets)) and not self._census.has_other_users:
            witnesses = sum(witness_counts(variant, Curve.of(timeline, 1), apart=True).values())
            end += int(np.searchsorted(np.cumsum(self._census.users[end:]), witnesses)) + 1
        if end > LOTS:
            return None
        return min(max(end, first + _FEWEST_LOTS), LOTS)

    def _note(self, name: str, variant: Scenario, is_fresh: bool) -> None:
        if is_fresh:
            self._notes[name] = (
                f"{name} has no `reset`, so each trial took other users of the log. Their hits differ by chance too."
            )
            return
        self.repeated.add(name)
        reason = _why_not_divisible(variant) or "the log has too few users to give each trial its own"
        spoilt = "a cache of their lists makes it look faster than it is"
        if variant.load.log and variant.target_named(name).told_of_items:
            spoilt += ", and what it learnt of their views spoils its hits"
        self._notes[name] = (
            f"{name} has no `reset`, and {reason}. So from trial {self._trials[name]} on, it met users of earlier "
            f"trials again. If it remembers them, {spoilt}. Set `reset` to a command that makes it forget."
        )
