"""Reading the files that a scenario names, once, before any load is sent."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from recstress.errors import Refusal
from recstress.ids import Id
from recstress.logs.event import Event
from recstress.logs.files import Damage
from recstress.logs.lists import MAX_IDS, count_ids
from recstress.logs.log import read_log
from recstress.logs.order import in_time_order
from recstress.plan.catalogue import Listing
from recstress.plan.source import Inputs
from recstress.plan.spool import write_spool
from recstress.scenario.load import MAX_DURATION, MAX_MESSAGES, MAX_RATE, Mix, Replay
from recstress.scenario.model import Scenario
from recstress.scenario.read import check
from recstress.taxonomy import IMPRESSION, KINDS, REQUEST


def gather(scenario: Scenario, spool: IO[bytes]) -> tuple[Scenario, Inputs, list[str]]:
    """The scenario (a replay now has its length), what the plan needs beside it, and notes for the user."""
    if scenario.load.log:
        return _from_log(scenario, Path(scenario.load.log), spool)
    scenario = scenario.model_copy(update={"mix": mix_as_sent(scenario)})
    world, inputs, damage = scenario.world, Inputs(), Damage()
    if world.catalogue:
        inputs.listing = _listing(count_ids(Path(world.catalogue), "item", scenario.columns, damage))
        if len(inputs.listing.publishers) > 200:
            raise Refusal(f"{world.catalogue} has more than 200 publishers")
    notes, damage = damage.notes(), Damage()
    if world.users:
        counted = count_ids(Path(world.users), "user", scenario.columns, damage)
        inputs.users = [user for (_, user), _ in counted.most_common()]
    listing = inputs.listing or Listing([publisher.id for publisher in world.publishers])
    ids = {"publisher": listing.publishers, "item": listing.items, "user": inputs.users}
    inputs.text_ids = {field for field, values in ids.items() if any(isinstance(value, str) for value in values)}
    return scenario, inputs, list(dict.fromkeys(notes + damage.notes()))


def mix_as_sent(scenario: Scenario) -> Mix:
    """The rate counts what is sent, so the kinds that no target takes leave the mix."""
    weights = {KINDS[kind]: weight for kind, weight in enumerate(scenario.mix.weights) if kind in scenario.kinds_taken}
    if not any(weights.values()):
        raise Refusal(f"{scenario.name}: mix: no target takes any of its kinds; give recommendation_request a weight")
    return Mix.model_validate(weights)


def _listing(counted: Counter[tuple[Id, Id]]) -> Listing:
    publishers: dict[Id, int] = {}
    sites: dict[Id, int] = {}
    views: Counter[Id] = Counter()
    for (publisher, item), count in counted.items():
        site = publishers.setdefault(publisher, len(publishers))
        sites[item] = -1 if item in sites else site
        views[item] += count
    return Listing(list(publishers), list(sites), list(sites.values()), list(views.values()))


def _from_log(scenario: Scenario, log: Path, spool: IO[bytes]) -> tuple[Scenario, Inputs, list[str]]:
    load, inputs, damage = scenario.load, Inputs(), Damage()
    kinds: Counter[int] = Counter()
    last_ms = 0

    def counted() -> Iterator[Event]:
        for event in read_log(log, scenario.columns, damage):
            kinds[event.kind] += 1
            if damage.read > MAX_MESSAGES:
                raise ValueError(f"a run has at most {MAX_MESSAGES:,} messages")
            yield event

    def kept() -> Iterator[Event]:
        nonlocal last_ms
        owed = 0.0
        for event in in_time_order(counted(), Event):
            if inputs.start_ms is None:
                inputs.start_ms = event.time_ms
            if (
                isinstance(load, Replay)
                and load.duration
                and (event.time_ms - inputs.start_ms) / 1000 / load.speed >= load.duration
            ):
                return
            last_ms = event.time_ms
            inputs.text_ids.update(key for key in ("publisher", "user", "item") if type(getattr(event, key)) is str)
            # A log of page views alone: each, or every so many, asks for a list.
            if not kinds[REQUEST] and event.kind == IMPRESSION and not event.body:
                owed += load.request_share
                if owed >= 1:
                    owed, event = owed - 1, event._replace(kind=REQUEST)
            yield event

    try:
        inputs.listing = write_spool(kept(), spool, MAX_IDS)
    except ValueError as error:
        raise Refusal(f"{log}: {error}") from None
    assert inputs.start_ms is not None
    inputs.span_ms = last_ms - inputs.start_ms + 1
    if not isinstance(load, Replay):
        return scenario, inputs, damage.notes()
    length = inputs.span_ms / 1000 / load.speed + 1e-6
    if length > MAX_DURATION:
        first, last = (f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d}" for ms in (inputs.start_ms, last_ms))
        raise Refusal(f"{log} runs from {first} to {last}, and a run lasts at most 7 days; raise --speed")
    if not load.duration and kinds.total() / max(length, 1) > MAX_RATE:
        raise Refusal(f"{log} comes to more than {MAX_RATE:,} messages a second; lower --speed")
    settings = scenario.settings()
    settings["load"]["duration"] = f"{length:.9f}s"
    return check(settings, scenario.name), inputs, damage.notes()
