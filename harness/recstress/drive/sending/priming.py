"""Telling a target of the catalogue, and of some views, before the load."""

from collections import Counter

from recstress.drive.cluster.orders import Delivery
from recstress.drive.sending.closed_loop import ClosedLoop
from recstress.plan.plan import Plan
from recstress.taxonomy import KINDS, status_name

_AT_ONCE = 8


def prime(plan: Plan, index: int, closed_loop: ClosedLoop) -> tuple[dict[str, Delivery], list[str]]:
    """Returns how the messages of each kind fared, and notes."""
    kinds: dict[str, Delivery] = {}
    refused = Counter[str]()
    answering = True
    for rows in filter(len, plan.priming(index)):
        delivery = kinds.setdefault(KINDS[rows["kind"][0]], Delivery())
        delivery.planned += len(rows)
        if not answering:
            continue
        flights = closed_loop.send(rows, _AT_ONCE, plan.scenario.give_up)
        answering = len(flights) == len(rows)
        for flight in flights:
            if flight.reason == "ok":
                delivery.delivered += 1
            elif flight.status >= 300:
                refused[status_name(flight.status)] += 1
            else:
                refused[flight.reason] += 1

    name = plan.scenario.targets[index].name
    if not answering:
        return kinds, [f"{name} stopped answering during the warm-up, so it may not know the catalogue."]
    if refused:
        why = ", ".join(f"{reason} for {count:,}" for reason, count in refused.most_common())
        return kinds, [f"{name} did not accept {refused.total():,} messages of the warm-up: {why}."]
    return kinds, []
