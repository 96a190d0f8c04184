"""Choosing a run's witnesses, before its plan is made."""

import math
from collections.abc import Callable
from typing import IO

import numpy as np

from recstress.plan.inputs.spool import StoredIds
from recstress.plan.timeline import Timeline
from recstress.plan.traffic.simulated import Simulated
from recstress.plan.traffic.source import Inputs
from recstress.plan.witnesses.counts import (
    FEWEST_LOADED,
    FEWEST_USERS,
    Curve,
    Spans,
    budget_s,
    calm_rate,
    targets_sharing,
    views_told,
    wait_s,
    witness_counts,
)
from recstress.plan.witnesses.log_users import LogUsers
from recstress.plan.witnesses.visits import MOST_TOLD, Group, Visit, Witnesses, lead_s
from recstress.scenario.model import Scenario
from recstress.taxonomy import REQUEST

POOL = 3000  # users that are kept apart if the run can spare them, so that each run draws other witnesses
_FEW = 0.1  # of the users, which the traffic does not miss


def _wants_visits(scenario: Scenario) -> bool:
    return any(target.follows_users and scenario.asks_calmly(target) for target in scenario.targets)


def _users_needed(scenario: Scenario, curve: Curve) -> int:
    """For witnesses with visits of their own. 0 if the run has no use or no room for those."""
    counts = witness_counts(scenario, curve, apart=True)
    if not _wants_visits(scenario) or counts[Group.LOADED] < FEWEST_LOADED:
        return 0
    return max(sum(counts.values()), FEWEST_USERS)


def _assemble(
    scenario: Scenario, curve: Curve, draw: int, users: int, first_seq: int, visits_for: Callable[[int], list[Visit]]
) -> Witnesses | None:
    """`users` can be kept apart. If that is 0, the loaded witnesses are requests of the run."""
    apart = users > 0
    counts = witness_counts(scenario, curve, apart, users if apart else math.inf)
    if counts[Group.LOADED] < FEWEST_LOADED:
        return None
    told = views_told(curve, counts[Group.LOADED]) if apart else 0
    spans = Spans(scenario, curve, lead_s(told, wait_s(curve)))
    shares = spans.shares(counts[Group.LOADED], apart)
    places: list[tuple[Group, float]] = []  # for each visit, its group and when it is due
    if apart:
        moments = spans.moments(shares, np.random.default_rng([scenario.seed, 6]))
        places += [(Group.LOADED, due) for due in moments.tolist()]
    for group, count in counts.items():
        if group != Group.LOADED:
            places += [(group, 0.0)] * count
    visits = visits_for(len(places))  # in random order, so chance puts each into its group
    for number, (visit, (group, due)) in enumerate(zip(visits, places, strict=False), 1):
        visit.group = group
        visit.due = due
        visit.seq = first_seq + MOST_TOLD * number
    return Witnesses(
        draw=draw,
        apart=apart,
        told=told,
        wait_s=wait_s(curve),
        loaded=counts[Group.LOADED] // targets_sharing(scenario),
        first_seq=first_seq,
        rate=calm_rate(scenario, curve),
        budget_s=budget_s(scenario, curve),
        edges=spans.edges.tolist(),
        shares=shares.tolist(),
        request_share=curve.request_share,
        visits=visits,
    )


def _reserved_every(users: int, needed: int) -> int:
    """One of so many simulated users is kept out of the traffic. 0 if none is needed, or too few could be spared."""
    if not needed:
        return 0
    wanted = max(min(POOL, int(_FEW * users)), needed)
    every = max(users // wanted, 2)
    return every if users // every >= FEWEST_USERS else 0


def recruit_simulated(scenario: Scenario, inputs: Inputs, spool: IO[bytes], draw: int) -> list[str]:
    """Sets `inputs.witnesses`, and returns notes."""
    timeline = Timeline(scenario.load)
    weights = scenario.mix.weights
    curve = Curve.of(timeline, weights[REQUEST] / sum(weights))
    users = StoredIds(spool, inputs.users).count if inputs.users else scenario.world.readers
    every = _reserved_every(users, _users_needed(scenario, curve))
    reserved = users // every if every else 0
    source = Simulated(scenario, inputs, timeline, spool)
    dice = np.random.default_rng(draw)
    inputs.witnesses = _assemble(
        scenario, curve, draw, reserved, timeline.most_arrivals, lambda count: source.visits(count, every, dice)
    )
    if not inputs.witnesses:
        return []
    inputs.witnesses.reserved_every = every
    if reserved <= _FEW * users:
        return []
    return [
        f"The world has only {users:,} users, so {reserved:,} of them were taken out of the traffic to be witnesses."
    ]


def recruit_from_log(scenario: Scenario, inputs: Inputs, users: LogUsers, draw: int) -> tuple[list[str], list[str]]:
    """Sets `inputs.witnesses`. Returns the users whose events are to be left out of the traffic, and notes."""
    curve = users.curve()
    dice = np.random.default_rng(draw)
    needed = _users_needed(scenario, curve)
    pool = users.unreached(POOL) if needed else []
    taken: list[str] = []
    events = 0
    if len(pool) < needed:
        taken, events = users.dispensable(needed - len(pool))
        pool += taken
    if len(pool) < FEWEST_USERS:
        pool, taken = [], []

    def visits_for(count: int) -> list[Visit]:
        if not pool:
            return users.requests(count, dice)
        return users.visits([pool[place] for place in dice.permutation(len(pool))[:count]], dice)

    inputs.witnesses = _assemble(scenario, curve, draw, len(pool), users.first_free_seq, visits_for)
    if not taken:
        return pool, []
    return pool, [
        f"The files have too few users that the run would not reach, so {len(taken):,} users of the log, with "
        f"{events:,} events, were taken out of the traffic to be witnesses. A longer log, or users under [world], "
        "would spare them."
    ]
