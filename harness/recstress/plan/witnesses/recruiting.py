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
    views_told,
    wait_s,
    witness_counts,
)
from recstress.plan.witnesses.log_users import LogUsers
from recstress.plan.witnesses.visits import MOST_TOLD, Group, Visit, Witnesses, lead_s
from recstress.scenario.model import Scenario

POOL = 3000  # users that are kept apart if the run can spare them, so that each run draws other witnesses
_FEW = 0.1  # of the users, which the traffic does not miss


def wants_visits(scenario: Scenario) -> bool:
    return any(target.follows_users and scenario.asks_calmly(target) for target in scenario.targets)


def _users_needed(scenario: Scenario, curve: Curve) -> int:
    """For witnesses with visits of their own. 0 if the run has no use or no room for those."""
    counts = witness_counts(scenario, curve, apart=True)
    if not wants_visits(scenario) or counts[Group.LOADED] < FEWEST_LOADED:
        return 0
    return max(sum(counts.values()), FEWEST_USERS)


def _assemble(
    scenario: Scenario, curve: Curve, draw: int, users: int, first_seq: int, visits_for: Callable[[int], list[Visit]]
) -> Witnesses | None:
    """`users` can be kept apart. If that is 0, the loaded witnesses are requests of the run."""
    apart = users > 0
    counts = witness_counts(scenario, curve, apart, users or math.inf)
    if counts[Group.LOADED] < FEWEST_LOADED:
        return None
    told = views_told(curve, counts[Group.LOADED]) if apart else 0
    spans = Spans(scenario, curve, lead_s(told, wait_s(curve)))
    shares = spans.shares(counts[Group.LOADED], apart)
    moments = spans.moments(shares, np.random.default_rng([scenario.seed, 6])).tolist() if apart else []
    groups = [(Group.LOADED, due) for due in moments]
    groups += [(group, 0.0) for group, count in counts.items() if group != Group.LOADED for _ in range(count)]
    visits = visits_for(len(groups))  # in random order, so chance puts each into its group
    for number, (visit, (group, due)) in enumerate(zip(visits, groups, strict=False), 1):
        visit.group, visit.due, visit.seq = group, due, first_seq + MOST_TOLD * number
    return Witnesses(
        draw,
        apart,
        told,
        wait_s(curve),
        counts[Group.LOADED] // len(scenario.groups[0]),
        first_seq,
        calm_rate(scenario, curve),
        budget_s(scenario, curve),
        spans.edges.tolist(),
        shares.tolist(),
        curve.request_share,
        visits,
    )


def recruit_simulated(scenario: Scenario, inputs: Inputs, spool: IO[bytes], draw: int) -> list[str]:
    """Sets `inputs.witnesses`, and returns notes."""
    timeline, weights = Timeline(scenario.load), scenario.mix.weights
    curve = Curve.of(timeline, weights[0] / sum(weights))
    readers = StoredIds(spool, inputs.users).count if inputs.users else scenario.world.readers
    needed = _users_needed(scenario, curve)
    every = max(readers // max(min(POOL, int(_FEW * readers)), needed, 1), 2)
    if not needed or readers // every < FEWEST_USERS:
        every = 0
    source, dice = Simulated(scenario, inputs, timeline, spool), np.random.default_rng(draw)
    users = readers // every if every else 0
    inputs.witnesses = _assemble(
        scenario, curve, draw, users, timeline.most_arrivals, lambda count: source.visits(count, every, dice)
    )
    if inputs.witnesses:
        inputs.witnesses.reserved_every = every
    if inputs.witnesses and users > _FEW * readers:
        return [
            f"The world has only {readers:,} users, so {users:,} of them were taken out of the traffic to be witnesses."
        ]
    return []


def recruit_from_log(scenario: Scenario, inputs: Inputs, users: LogUsers, draw: int) -> tuple[list[str], list[str]]:
    """Sets `inputs.witnesses`. Returns the users whose events are to be left out of the traffic, and notes."""
    curve, dice = users.curve(), np.random.default_rng(draw)
    needed = _users_needed(scenario, curve)
    pool = users.unreached(POOL) if needed else []
    taken, events = users.dispensable(needed - len(pool)) if len(pool) < needed else ([], 0)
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
