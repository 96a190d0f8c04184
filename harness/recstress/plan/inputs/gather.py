"""Reading the files that a scenario names, once, before any load is sent."""

import errno
import math
from pathlib import Path
from typing import IO

from recstress.errors import Refusal
from recstress.logs.events.log import Log, Tell, silently
from recstress.logs.events.warning_signs import dates
from recstress.logs.files.database import Database, open_database
from recstress.plan.inputs.events import spool_events
from recstress.plan.inputs.fingerprints import of_sections
from recstress.plan.inputs.listing import list_history, list_items, list_users
from recstress.plan.inputs.lookups import add_lookups
from recstress.plan.inputs.traffic_log import open_traffic
from recstress.plan.inputs.user_ranges import keep_user_range
from recstress.plan.traces import new_key
from recstress.plan.traffic.source import Inputs
from recstress.plan.witnesses.log_users import LogUsers
from recstress.plan.witnesses.recorded_users import RecordedUsers
from recstress.plan.witnesses.recruiting import recruit_from_log, recruit_simulated
from recstress.scenario.load_shapes import MAX_DURATION, MAX_MESSAGES, MAX_RATE, Replay
from recstress.scenario.mix import Mix
from recstress.scenario.model import Scenario
from recstress.scenario.placeholders import FILES
from recstress.scenario.read import check
from recstress.taxonomy import ITEM_UPDATE, KINDS, REQUEST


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
            scenario = scenario.model_copy(update={"mix": _mix_as_sent(scenario)})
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


def _mix_as_sent(scenario: Scenario) -> Mix:
    """The rate counts what is sent, so the kinds that no target takes leave the mix."""
    weights = {KINDS[kind]: weight for kind, weight in enumerate(scenario.mix.weights) if kind in scenario.kinds_taken}
    if not any(weights.values()):
        raise Refusal(f"{scenario.name}: mix: no target takes any of its kinds; give recommendation_request a weight")
    return Mix.model_validate(weights)


def _from_lists(scenario: Scenario, inputs: Inputs, spool: IO[bytes], tell: Tell) -> list[str]:
    world = scenario.world
    notes = []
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
            primed = ITEM_UPDATE in scenario.kinds_taken and not scenario.cold_start
            if primed and inputs.listing.keys.count > world.warm_up_items:
                notes.append(
                    f"The warm-up sends the {world.warm_up_items:,} most popular of the {inputs.listing.keys.count:,} "
                    "items. For more, raise warm_up_items under [world]."
                )
        if users := lists.get("user"):
            inputs.users = list_users(users, spool)
            inputs.text_ids |= users.text_ids & {"user"}
        add_lookups(scenario, lists, None, inputs, spool)
        return _keep_history_and_problems(list(lists.values()), inputs, spool) + notes


def _read_lists(database: Database, scenario: Scenario, tell: Tell) -> dict[str, Log]:
    """The catalogue and the users, by their field, unless they are the log that is sent."""
    lists: dict[str, Log] = {}
    sent = Path(scenario.load.log).resolve() if scenario.load.log else None
    for field, name in (("item", scenario.world.catalogue), ("user", scenario.world.users)):
        if not name or Path(name).resolve() == sent:
            continue
        catalogue = lists.get("item")
        if catalogue and catalogue.path == Path(name) and field in catalogue.named:
            lists[field] = catalogue
        else:
            lists[field] = Log(database, Path(name), scenario.reading, tell, field)
    return lists


def _keep_history_and_problems(lists: list[Log], inputs: Inputs, spool: IO[bytes]) -> list[str]:
    """Returns the notes on these files."""
    files = list(dict.fromkeys(lists))
    inputs.history = list_history(files, spool)
    notes = []
    for file in files:
        inputs.problems += file.damage.problems(file.path)
        notes += file.damage.notes()
    return notes


def _from_log(
    scenario: Scenario, path: Path, inputs: Inputs, spool: IO[bytes], tell: Tell, draw: int | None
) -> tuple[Scenario, list[str]]:
    load = scenario.load
    with open_traffic(scenario, tell) as log:
        inputs.start_ms = log.span.first_ms
        inputs.text_ids = log.text_ids
        end_ms = None
        if isinstance(load, Replay):
            if load.duration:
                end_ms = inputs.start_ms + math.ceil(round(load.duration * load.speed * 1000, 6))
            _check_replay(log, load, end_ms)
        inputs.problems += log.damage.problems(path)
        inputs.views_ask = not log.kinds[REQUEST]
        inputs.unnamed = set(FILES) - log.named
        lists = _read_lists(log.database, scenario, tell)
        notes = log.notes() + _keep_history_and_problems(list(lists.values()), inputs, spool)
        with_items = [log]
        if catalogue := lists.get("item"):
            with_items.append(catalogue)
            inputs.text_ids |= catalogue.text_ids & {"item"}
        inputs.listing = list_items(with_items, scenario, spool)
        keep_user_range(log, scenario)
        kept_apart: list[str] = []
        if draw is not None:
            users: LogUsers
            if load.requests:  # the users of the other files have no request to make
                users = RecordedUsers(scenario, log, [], inputs.listing.publishers, end_ms)
            else:
                users = LogUsers(scenario, log, list(lists.values()), inputs.listing.publishers, end_ms)
            kept_apart, more_notes = recruit_from_log(scenario, inputs, users, draw)
            notes += more_notes
        spool_events(log.in_order(end_ms), log.is_orp, kept_apart, scenario, inputs, spool)
        add_lookups(scenario, lists, log, inputs, spool)
    if isinstance(load, Replay):
        assert inputs.span_ms
        settings = scenario.settings()
        settings["load"]["duration"] = f"{inputs.span_ms / 1000 / load.speed + 1e-6:.9f}s"
        scenario = check(settings, scenario.name)
    return scenario, notes


def _check_replay(log: Log, load: Replay, end_ms: int | None) -> None:
    """Before the sorting, so that a refusal comes soon."""
    length = (log.end_ms - log.span.first_ms + 1) / 1000 / load.speed
    if end_ms is None and length >= MAX_DURATION:
        advice = "Raise --speed, or send its events at a --rate"
        if log.bulk.strays:
            (advice,) = log.bulk.notes()
        raise Refusal(f"{log.path} runs from {dates(log.span)}, and a run lasts at most 7 days. {advice}")
    if end_ms is None and log.damage.read / max(length, 1) > MAX_RATE:
        raise Refusal(f"{log.path} comes to more than {MAX_RATE:,} messages a second; lower --speed")
    sent = log.damage.read
    if sent > MAX_MESSAGES and end_ms:
        (sent,) = log.one(f"count_if(time_ms < {end_ms})")
    if sent > MAX_MESSAGES:
        raise Refusal(f"{log.path}: a run has at most {MAX_MESSAGES:,} messages; give a --duration")
