"""Reading the files that a scenario names, once, before any load is sent."""

import errno
import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal
from recstress.logs.events.event import EVENTS
from recstress.logs.events.log import Log, Tell, open_log, silently
from recstress.logs.events.warning_signs import dates
from recstress.logs.files.database import Database, open_database
from recstress.logs.files.prefetch import prefetched
from recstress.plan.inputs.events import SPOOLED, SPOOLED_ORP
from recstress.plan.inputs.fingerprints import EventsFingerprint, of_sections
from recstress.plan.inputs.listing import list_history, list_items, list_users
from recstress.plan.inputs.lookups import add_lookups
from recstress.plan.inputs.spool import append_batches
from recstress.plan.timeline import Timeline
from recstress.plan.traces import new_key
from recstress.plan.traffic.source import Inputs
from recstress.plan.witnesses.log_users import LogUsers
from recstress.plan.witnesses.recruiting import recruit_from_log, recruit_simulated
from recstress.scenario.load import MAX_DURATION, MAX_MESSAGES, MAX_RATE, Load, Mix, Replay
from recstress.scenario.model import Scenario
from recstress.scenario.placeholders import FILES
from recstress.scenario.read import check
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, KINDS, REQUEST

_BATCH_BYTES = 2**19  # so few that a worker reads them without pausing


def gather(
    scenario: Scenario, spool: IO[bytes], tell: Tell = silently, draw: int | None = None
) -> tuple[Scenario, Inputs, list[str]]:
    """The scenario (a replay now has its length), what the plan needs beside it, and notes for the user.

    `draw` seeds the choice of witnesses. Without it there are none.
    """
    if not any(map(scenario.asks_calmly, scenario.targets)):
        draw = None
    inputs = Inputs(run_key=new_key())
    try:
        if scenario.load.log:
            scenario, notes = _from_log(scenario, Path(scenario.load.log), inputs, spool, tell, draw)
        else:
            scenario = scenario.model_copy(update={"mix": mix_as_sent(scenario)})
            notes = _from_lists(scenario, inputs, spool, tell)
            if draw is not None:
                spool.flush()
                notes += recruit_simulated(scenario, inputs, spool, draw)
        spool.flush()
        if scenario.world.catalogue and inputs.listing:
            inputs.fingerprints["catalogue"] = of_sections(spool, inputs.listing.keys)
        if inputs.users:
            inputs.fingerprints["users"] = of_sections(spool, inputs.users.numbers, inputs.users.text)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Refusal(f"cannot prepare the run: {error.strerror}; point TMPDIR at a disk with room") from None
    return scenario, inputs, list(dict.fromkeys(notes))


def mix_as_sent(scenario: Scenario) -> Mix:
    """The rate counts what is sent, so the kinds that no target takes leave the mix."""
    weights = {KINDS[kind]: weight for kind, weight in enumerate(scenario.mix.weights) if kind in scenario.kinds_taken}
    if not any(weights.values()):
        raise Refusal(f"{scenario.name}: mix: no target takes any of its kinds; give recommendation_request a weight")
    return Mix.model_validate(weights)


def _from_lists(scenario: Scenario, inputs: Inputs, spool: IO[bytes], tell: Tell) -> list[str]:
    world, notes = scenario.world, []
    if not world.catalogue and any(isinstance(publisher.id, str) for publisher in world.publishers):
        inputs.text_ids.add("publisher")
    if not (world.catalogue or world.users):
        add_lookups(scenario, {}, None, inputs, spool)
        return []
    with open_database() as database:
        lists = _read_lists(database, scenario, tell)
        if items := lists.get("item"):
            inputs.listing = list_items([items], scenario, spool)
            inputs.text_ids |= items.text_ids - {"user"}
            warmed = ITEM_UPDATE in scenario.kinds_taken and not scenario.cold_start
            if warmed and inputs.listing.keys.count > world.warm_up_items:
                notes.append(
                    f"The warm-up sends the {world.warm_up_items:,} most popular of the {inputs.listing.keys.count:,} "
                    "items. For more, raise warm_up_items under [world]."
                )
        if users := lists.get("user"):
            inputs.users = list_users(users, spool)
            inputs.text_ids |= users.text_ids & {"user"}
        add_lookups(scenario, lists, None, inputs, spool)
        return _account(list(lists.values()), inputs, spool) + notes


def _read_lists(database: Database, scenario: Scenario, tell: Tell) -> dict[str, Log]:
    """The catalogue and the users, by their field, unless they are the log that is sent."""
    lists: dict[str, Log] = {}
    sent = scenario.load.log and Path(scenario.load.log).resolve()
    for field, name in (("item", scenario.world.catalogue), ("user", scenario.world.users)):
        if name and (path := Path(name)).resolve() != sent:
            known = (file for file in lists.values() if file.path == path and field in file.named)
            lists[field] = next(known, None) or Log(database, path, scenario.reading, tell, field)
    return lists


def _account(lists: list[Log], inputs: Inputs, spool: IO[bytes]) -> list[str]:
    """Keeps the history and the problems of these files, and returns their notes."""
    files = list(dict.fromkeys(lists))
    inputs.history = list_history(files, spool)
    inputs.problems += [problem for file in files for problem in file.damage.problems(file.path)]
    return [note for file in files for note in file.damage.notes()]


def _from_log(
    scenario: Scenario, path: Path, inputs: Inputs, spool: IO[bytes], tell: Tell, draw: int | None
) -> tuple[Scenario, list[str]]:
    load = scenario.load
    with open_log(path, scenario.reading, tell) as log:
        inputs.start_ms, inputs.text_ids, end_ms = log.span[0], log.text_ids, None
        if isinstance(load, Replay):
            end_ms = inputs.start_ms + math.ceil(round(load.duration * load.speed * 1000, 6)) if load.duration else None
            _check_replay(log, load, end_ms)
        inputs.problems += log.damage.problems(path)
        inputs.views_ask, inputs.unnamed = not log.kinds[REQUEST], set(FILES) - log.named
        lists = _read_lists(log.database, scenario, tell)
        notes = log.notes() + _account(list(lists.values()), inputs, spool)
        catalogue = [lists["item"]] if "item" in lists else []
        inputs.text_ids |= {"item" for file in catalogue if "item" in file.text_ids}
        inputs.listing = list_items([log, *catalogue], scenario, spool)
        schema = SPOOLED_ORP if log.is_orp else SPOOLED
        kept_apart: list[str] = []
        if draw is not None:
            users = LogUsers(scenario, log, list(lists.values()), inputs.listing.publishers, end_ms)
            kept_apart, more_notes = recruit_from_log(scenario, inputs, users, draw)
            notes += more_notes
        fingerprint = EventsFingerprint(_most_arrivals(load))
        in_order = fingerprint.passing(log.in_order(end_ms))
        to_send = prefetched(_to_send(_without(in_order, kept_apart), scenario, inputs))
        events = (batch.select(schema.names) for batch in to_send)
        inputs.events = append_batches(spool, schema, chain.from_iterable(map(_pieces, events)), log.is_orp)
        inputs.fingerprints["log"] = fingerprint.text()
        add_lookups(scenario, lists, log, inputs, spool)
    if isinstance(load, Replay):
        assert inputs.span_ms
        settings = scenario.settings()
        settings["load"]["duration"] = f"{inputs.span_ms / 1000 / load.speed + 1e-6:.9f}s"
        scenario = check(settings, scenario.name)
    return scenario, notes


def _check_replay(log: Log, load: Replay, end_ms: int | None) -> None:
    """Before the sorting, so that a refusal comes soon."""
    length = (log.end_ms - log.span[0] + 1) / 1000 / load.speed
    if end_ms is None and length >= MAX_DURATION:
        advice = log.bulk.notes() or ["Raise --speed, or send its events at a --rate"]
        raise Refusal(f"{log.path} runs from {dates(log.span)}, and a run lasts at most 7 days. {advice[0]}")
    if end_ms is None and log.damage.read / max(length, 1) > MAX_RATE:
        raise Refusal(f"{log.path} comes to more than {MAX_RATE:,} messages a second; lower --speed")
    if log.damage.read > MAX_MESSAGES and log.one(f"count_if(time_ms < {end_ms or 2**62})")[0] > MAX_MESSAGES:
        raise Refusal(f"{log.path}: a run has at most {MAX_MESSAGES:,} messages; give a --duration")


def _without(batches: Iterable[pa.RecordBatch], users: list[str]) -> Iterator[pa.RecordBatch]:
    left_out = pa.array(users, pa.string())
    for events in batches:
        if users:
            events = events.filter(pc.invert(pc.is_in(events["user"], left_out)))
        if len(events):
            yield events


def _to_send(batches: Iterable[pa.RecordBatch], scenario: Scenario, inputs: Inputs) -> Iterator[pa.RecordBatch]:
    """The events with their publishers' indexes. When they have all been taken, `inputs` has their span."""
    assert inputs.listing and inputs.start_ms is not None
    publishers, views = pa.array(map(str, inputs.listing.publishers)), 0
    needed, needed_until_ms = _most_arrivals(scenario.load), 0
    for events in batches:
        if inputs.views_ask:  # each page view, or every so many, then asks for a list
            kinds = np.array(events["kind"])
            rows = np.flatnonzero((kinds == IMPRESSION) & np.array(events["body"].is_null()))
            asked = np.floor((views + np.arange(len(rows) + 1)) * scenario.load.request_share + 1e-6)
            kinds[rows[np.diff(asked) > 0]], views = REQUEST, views + len(rows)
            events = events.set_column(EVENTS.get_field_index("kind"), "kind", pa.array(kinds))
        publisher_indexes = (
            pc.index_in(events["publisher"], publishers) if len(publishers) > 1 else np.zeros(len(events), np.int16)
        )
        events = events.append_column("publisher_index", pa.array(publisher_indexes).cast(pa.int16()))
        inputs.span_ms = events["time_ms"][-1].as_py() - inputs.start_ms + 1
        viewing = np.array(events["kind"]) != ITEM_UPDATE
        inputs.gaps |= {
            key for key in FILES if events[key].null_count and np.array(events[key].is_null())[viewing].any()
        }
        inputs.kinds |= set(np.flatnonzero(np.bincount(events["kind"])).tolist())
        yield events
        # A load shape needs only so many, and the views that can still be hits for the last of them.
        if needed > 0:
            needed -= np.isin(np.array(events["kind"]), scenario.kinds_taken).sum()
            needed_until_ms = inputs.span_ms
        elif inputs.span_ms > needed_until_ms + scenario.offline.window * 1000:
            return


def _most_arrivals(load: Load) -> float:
    return math.inf if isinstance(load, Replay) else Timeline(load).most_arrivals


def _pieces(events: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    size = max(len(events) * _BATCH_BYTES // events.nbytes, 1)
    return (events[start : start + size] for start in range(0, len(events), size))
