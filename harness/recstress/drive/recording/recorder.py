"""From finished messages to a batch of records and the messages that they set off."""

from collections.abc import Callable
from functools import reduce
from operator import iadd, itemgetter

import numpy as np

from recstress.drive.recording.classify import classify
from recstress.drive.recording.follow_ups import Finished, follow_ups
from recstress.drive.recording.masked_values import PublicIds, PublicLabels
from recstress.drive.recording.samples import Sampler
from recstress.drive.recording.server_timing import server_timings
from recstress.drive.sending.routes import Routes
from recstress.ids import Id, Ids, canonical, pack_ids
from recstress.plan.catalogue.keys import keys_of_packed
from recstress.plan.clicks import draw_clicks
from recstress.plan.content.fields import Content
from recstress.plan.flags import Slots, flag_lists, slots_of
from recstress.plan.plan import Plan
from recstress.plan.rows import CONTENT, ITEM, NUMBERS, PACKED, PUBLISHER, USER, Row, Rows, mixed
from recstress.records.record import SAMPLES, Batch, deadline_table
from recstress.secret import Secrets
from recstress.taxonomy import FLAGS, ITEM_UPDATE, REASONS
from recstress.transport.flight import Flight

_WORKER_SKEW = 0.1  # seconds by which another worker may be ahead, and tell the target of a new article


def _leaves_candidates(flight: Flight) -> bool:
    content: Content | None = flight.row[CONTENT]
    if not content or "offered" not in content:
        return False
    offered = content["candidates"][: content["offered"]]
    strays = set(flight.items or ()).difference(offered)
    return bool(strays and strays.difference(canonical(item) for item in offered if isinstance(item, str)))


def _repeats_earlier_items(flight: Flight) -> bool:
    content: Content | None = flight.row[CONTENT]
    if not content or "shown" not in content:
        return False
    return not content["shown"].isdisjoint(flight.items or ())


def _first_failures(out: Rows) -> list[int]:
    """A few of each sort. Offering all as samples would slow a generator that is behind already."""
    failed = np.flatnonzero(out["reason"])
    if len(failed) > SAMPLES:
        sorts = np.zeros(len(failed), np.uint64)
        for key in ("target", "kind", "call", "reason", "status", "effects"):
            sorts = mixed(sorts + out[key][failed].astype(np.uint64), 1)
        order = np.argsort(sorts, kind="stable")
        place_in_sort = np.arange(len(order)) - np.searchsorted(sorts[order], sorts[order])
        failed = failed[np.sort(order[place_in_sort < SAMPLES])]
    return list(failed.tolist())


def _ids(rows: list[Row], field: int) -> Ids:
    return pack_ids(list(map(itemgetter(field), rows)))


class Recorder:
    def __init__(self, plan: Plan, routes: Routes, secrets: Secrets, keep_everything: bool = False) -> None:
        self._plan, self._scenario, self._secrets = plan, plan.scenario, secrets
        self._sampler = Sampler(plan, routes, secrets, keep_everything)
        self._told_of_items = np.array([target.takes(ITEM_UPDATE) for target in plan.scenario.targets])
        self._deadlines = deadline_table(plan.scenario)
        self._labelled = any(call.labels for target in plan.scenario.targets for call in target.requests.values())
        self._hooked = any(target.hook for target in plan.scenario.targets)
        self._paged = any(target.pages for target in plan.scenario.targets)
        self._ranks = self._paged or any("candidates" in needs.names for needs in plan.contents.needs.values())
        self._label_text = PublicLabels(plan, secrets).as_json
        self._public_ids = PublicIds(plan, secrets)
        self.listener: Callable[[Rows], None] | None = None

    def record(self, flights: list[Flight]) -> tuple[Batch, Rows]:
        rows = [flight.row for flight in flights]
        numbers = np.frombuffer(b"".join(map(itemgetter(PACKED), rows)), NUMBERS)
        contents = self._plan.contents
        deadline = self._deadlines[numbers["target"], numbers["call"]] if contents.needs else self._scenario.deadline
        out = classify(flights, numbers, deadline)
        offered = range(len(out)) if self._sampler.keep_everything else _first_failures(out)
        for index in offered:
            self._sampler.offer(flights[index], REASONS[out["reason"][index]])
        items, clicked = self._judge_lists(flights, numbers, out)
        hook_flags = self._hook_flags(flights) if self._hooked else []
        if self.listener:
            self.listener(out)
        publishers, users, current_items = (_ids(rows, field) for field in (PUBLISHER, USER, ITEM))
        batch = Batch(out.tobytes(), publishers, users, current_items, items, self._sampler.take())
        batch.server_timings = server_timings(flights, self._secrets)
        batch.hook_flags = hook_flags
        if self._labelled:
            batch.labels = [
                self._label_text(tuple(flight.labels.items())) if flight.labels else "" for flight in flights
            ]
        return batch, follow_ups(Finished(flights, numbers, out, clicked), self._scenario, contents)

    def _hook_flags(self, flights: list[Flight]) -> list[str]:
        for flight in flights:
            if flight.hook_flag:
                self._sampler.offer(flight, flight.hook_flag, flight.items)
        return [flight.hook_flag for flight in flights]

    def _judge_lists(self, flights: list[Flight], numbers: Rows, out: Rows) -> tuple[Ids, dict[int, Id]]:
        """Notes flags and clicks in `out`. Returns all the items, as they may be stored, and the clicks to send."""
        lists = [flight.items for flight in flights if flight.items]
        if not lists:
            return b"", {}
        items: list[Id] = reduce(iadd, lists, [])  # three times as quick as a chain
        listed = np.flatnonzero(out["length"])
        requests = numbers.take(listed)
        answered_s = requests["due"] + out["latency_ms"][listed] / 1000 + _WORKER_SKEW
        packed = pack_ids(items)
        keys = keys_of_packed(items, packed)
        slots = slots_of(self._plan.catalogue, requests, lists, keys, self._plan.timeline.time_ms(answered_s))
        self._flag(flights, out, listed, slots)
        clicked = {} if self._scenario.load.log else self._click(out, listed, slots, items)
        if self._secrets and slots.codes.min() < 0:
            for index in np.flatnonzero(slots.codes < 0).tolist():
                items[index] = self._public_ids[items[index]]
            packed = pack_ids(items)
        return packed, clicked

    def _click(self, out: Rows, listed: np.ndarray, slots: Slots, items: list[Id]) -> dict[int, Id]:
        shown = out["reason"][listed] == 0
        out["appeal"][listed], picks = draw_clicks(self._scenario, slots, out["latency_ms"][listed], shown)
        clicked = {int(listed[slots.owner[slot]]): items[slot] for slot in picks}
        out["clicked"][list(clicked)] = True
        # The target hears no more of a witness.
        return {at: item for at, item in clicked.items() if out["seq"][at] < self._plan.first_witness}

    def _flag(self, flights: list[Flight], out: Rows, listed: np.ndarray, slots: Slots) -> None:
        flags = flag_lists(slots)
        flags["unrecommendable"] &= self._told_of_items[slots.requests["target"]]
        if self._ranks:
            flags["not_a_candidate"] = np.array([_leaves_candidates(flights[index]) for index in listed.tolist()])
        if self._paged:
            flags["repeated"] = np.array([_repeats_earlier_items(flights[index]) for index in listed.tolist()])
        for flag, marks in flags.items():
            flagged = listed[marks]
            if len(flagged):
                out["flags"][flagged] |= 1 << FLAGS.index(flag)
                for index in flagged[:SAMPLES].tolist():
                    self._sampler.offer(flights[index], flag, flights[index].items)

    def public_items(self, flight: Flight) -> list[Id]:
        """For a message outside the run: its list as a record would have it."""
        return [self._public_ids[item] for item in flight.items or ()]
