"""All that one call answered the witnesses, gathered from the calm answers and the records."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from recstress.analyze.lists.keys import NO_KEY, Keys, keys_of
from recstress.analyze.lists.reference import Items, Pairs
from recstress.analyze.lists.store import Lists
from recstress.analyze.witnesses.likeness import crowd_sizes
from recstress.plan.witnesses.visits import MOST_TOLD, Group
from recstress.records.calm import CalmAnswer, Stage
from recstress.records.folder import RunFolder, notifications_to
from recstress.scenario.targets import Target

FEWEST = 10  # witnesses in a group, for it to tell anything


@dataclass
class Witness:
    """A list that it did not get is empty.

    `user` and `current_item` are equal for two witnesses only if the target was told the same one.
    """

    seq: int
    first: Items  # the list that it got on its visit
    user: int
    current_item: int
    publisher: str = ""  # if the target is told of it
    later: Items = ()  # the list that it got when it was asked again, after the load
    turn: int = 0  # in which it was asked again
    untold: Items = ()  # a probe's list before its views were told
    again: Items = ()  # a probe's list when it was asked again at once
    place: int = -1  # of a loaded witness, among the run's requests
    next_views: Items = ()
    trend: set[int] = field(default_factory=set)  # the items that the load had made popular when it visited
    shared_unusually: bool = False  # another user got its list too, which that trend does not excuse

    def is_stranger_to(self, other: "Witness") -> bool:
        """Whether the two have no reason to get the same list."""
        return self.user != other.user and self.current_item != other.current_item


def first_lists(witnesses: Iterable[Witness]) -> list[Items]:
    return [each.first for each in witnesses]


def later_lists(witnesses: Iterable[Witness]) -> list[Items]:
    return [each.later for each in witnesses]


def asked_again(witnesses: Iterable[Witness]) -> list[Witness]:
    """Those who have a later list."""
    return [each for each in witnesses if each.later]


def against_later(witnesses: Sequence[Witness]) -> Pairs:
    """Each one's first list, with its later one as the reference."""
    return Pairs(first_lists(witnesses), later_lists(witnesses))


def crowds_among(witnesses: Sequence[Witness], lists: Sequence[Items]) -> np.ndarray:
    """`lists` has one for each witness. For each, how many of these witnesses got it."""
    return crowd_sizes(lists, [each.user for each in witnesses], [each.current_item for each in witnesses])


@dataclass
class Testimony:
    """Each group is in the order of its visits."""

    target: Target  # with all its calls and notifications
    apart: bool  # the loaded witnesses made visits of their own, and were not requests of the run's traffic
    calm_came_first: bool
    personal: bool  # its owner expects different users or items to get different lists
    groups: dict[Group, list[Witness]] = field(default_factory=lambda: {group: [] for group in Group})
    answers: list[CalmAnswer] = field(default_factory=list)  # those outside the load, in order
    names: dict[int, str] = field(default_factory=dict)  # the ids of the items, by key

    @property
    def calm(self) -> list[Witness]:
        return self.groups[Group.CALM]

    @property
    def loaded(self) -> list[Witness]:
        return self.groups[Group.LOADED]

    @property
    def asked_again(self) -> list[Witness]:
        """Of both groups."""
        return asked_again([*self.calm, *self.loaded])

    @property
    def told(self) -> bool:
        """Whether the target hears of what users view, so that its lists may follow a trend."""
        return self.target.told_of_items or bool(self.target.notifications)


class Askers(NamedTuple):
    users: Keys
    current_items: Keys


def as_told(target: Target, users: Keys, current_items: Keys, seqs: np.ndarray) -> Askers:
    """What the target is not told is replaced by the request's own number, so that it equals no other."""
    own_numbers = seqs.astype(np.uint64) + np.uint64(1)
    if not target.tells_users_apart:
        users = own_numbers
    if not target.told_of_items:
        return Askers(users, own_numbers)
    return Askers(users, np.where(current_items == NO_KEY, own_numbers, current_items))


def gather_testimony(folder: RunFolder, target: Target, requests: pd.DataFrame, lists: Lists) -> Testimony:
    draw = folder.manifest.witnesses
    testimony = Testimony(
        target=folder.whole.scenario.target_named(target.name),
        apart=bool(draw and draw.apart),
        calm_came_first=not folder.scenario.cold_start,
        personal=_is_personal(target),
    )
    call = folder.call or ""
    answers = [each for each in folder.whole.calm_answers if each.target == target.name and each.call == call]
    gathering = _Gathering(testimony, answers, users_are_named=bool(draw))
    fair = _fair_requests(folder, testimony, requests, answers)
    places = dict(zip(fair["seq"], fair.index, strict=True))
    rows = dict(zip(fair["seq"], fair["row"], strict=True))
    for answer in answers:
        only_names_a_request = answer.group == Group.LOADED and answer.stage == Stage.FIRST
        if not only_names_a_request:
            gathering.add_calm_answer(answer)
        elif answer.seq in places:
            gathering.add_loaded_visit(answer, places[answer.seq], lists, rows[answer.seq])
        else:
            continue
        if answer.publisher and answer.seq in gathering.witnesses and target.asked_with("publisher"):
            gathering.witnesses[answer.seq].publisher = answer.publisher
    testimony.loaded.sort(key=lambda witness: witness.place)
    return testimony


def _is_personal(target: Target) -> bool:
    call = target.recommend
    declared = call.personal if call and call.personal is not None else target.personal
    return declared and (target.tells_users_apart or target.asked_with("item"))


def _fair_requests(
    folder: RunFolder, testimony: Testimony, requests: pd.DataFrame, answers: list[CalmAnswer]
) -> pd.DataFrame:
    """Those of the loaded witnesses that count: each got a list that the generator cannot have spoilt."""
    fair = requests[requests["usable"] & ~requests["disturbed"] & (requests["signature"] != 0)]
    fair = fair[fair["seq"].isin([each.seq for each in answers if each.group == Group.LOADED])]
    if testimony.apart:
        fair = fair[~fair["seq"].isin(_with_late_views(folder, testimony.target.name, requests))]
    return fair


def _with_late_views(folder: RunFolder, target: str, requests: pd.DataFrame) -> set[int]:
    """The witnesses of whom a view came after their request, when a fault on the wire or the generator delayed it."""
    first = folder.manifest.first_witness
    columns = ["seq", "due_s", "latency_ms", "effects", "disturbed"]
    views = folder.records(columns, notifications_to(target) & (ds.field("seq") >= first))
    on_the_wire = sum(1 << place for place, effect in enumerate(folder.manifest.fault_bits) if not effect.on_link)
    delayed = views[(views["effects"] & on_the_wire != 0) | views["disturbed"]]
    request_seqs = first - (first - delayed["seq"]) // MOST_TOLD * MOST_TOLD  # rounded up to the end of the visit
    asked_s = request_seqs.map(requests[requests["seq"] >= first].set_index("seq")["due_s"])
    arrived_s = delayed["due_s"] + delayed["latency_ms"] / 1000
    return set(request_seqs[arrived_s > asked_s])


class _Gathering:
    """Fills a testimony from the answers, which must be added in their order."""

    def __init__(self, testimony: Testimony, answers: list[CalmAnswer], users_are_named: bool) -> None:
        self._testimony = testimony
        self._users_are_named = users_are_named  # an older run does not say who its witnesses were
        self._untold: dict[int, Items] = {}  # by seq
        self.witnesses: dict[int, Witness] = {}  # by seq
        ids: list[str] = []
        for answer in answers:
            ids += [*answer.items, *answer.next_views, answer.user or "", answer.item or ""]
        keys = keys_of(ids).tolist()
        self._keys: dict[str, int] = dict(zip(ids, keys, strict=True))
        testimony.names = dict(zip(keys, ids, strict=True))

    def add_loaded_visit(self, answer: CalmAnswer, place: int, lists: Lists, row: int) -> None:
        self._add_witness(answer, lists.of(row), int(lists.users[row]), int(lists.current_items[row]), place)

    def add_calm_answer(self, answer: CalmAnswer) -> None:
        self._testimony.answers.append(answer)
        items = self._keyed(answer.items)
        if not items:
            return
        if answer.stage == Stage.FIRST:
            user = self._keys[answer.user or ""] if self._users_are_named else answer.seq % 2**64
            current_item = self._keys[answer.item] if answer.item else int(NO_KEY)
            self._add_witness(answer, items, user, current_item)
        elif answer.stage == Stage.UNTOLD:
            self._untold[answer.seq] = items
        elif witness := self.witnesses.get(answer.seq):
            witness.turn = len(self._testimony.answers)
            if answer.stage == Stage.LATER:
                witness.later = items
            else:
                witness.again = items

    def _add_witness(self, answer: CalmAnswer, items: Items, user: int, current_item: int, place: int = -1) -> None:
        told = as_told(
            self._testimony.target,
            users=np.array([user], np.uint64),
            current_items=np.array([current_item], np.uint64),
            seqs=np.array([answer.seq]),
        )
        witness = Witness(
            answer.seq,
            first=items,
            user=int(told.users[0]),
            current_item=int(told.current_items[0]),
            untold=self._untold.get(answer.seq, ()),
            place=place,
            next_views=self._keyed(answer.next_views),
        )
        self._testimony.groups[answer.group].append(self.witnesses.setdefault(answer.seq, witness))

    def _keyed(self, ids: Iterable[str]) -> Items:
        return tuple(self._keys[each] for each in ids)
