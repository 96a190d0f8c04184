"""All that one call answered the witnesses, gathered from the calm answers and the records."""

from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from recstress.analyze.lists.keys import NO_KEY, Keys, keys_of
from recstress.analyze.lists.store import Lists
from recstress.analyze.witnesses.likeness import Items
from recstress.plan.witnesses.visits import MOST_TOLD, Group
from recstress.records.calm import CalmAnswer, Stage
from recstress.records.folder import RunFolder, notifications_to
from recstress.scenario.targets import Target


@dataclass
class Witness:
    """`user` and `current_item` are equal for two witnesses only if the target was told the same one."""

    seq: int
    first: Items
    user: int
    current_item: int
    publisher: str = ""  # if the target is told of it
    later: Items | None = None
    turn: int = 0  # in which it was asked again
    untold: Items | None = None  # this and the next are a probe's
    again: Items | None = None
    place: int = -1  # of a loaded witness, among the run's requests
    next_views: Items = ()


@dataclass
class Testimony:
    """Each group is in the order of its visits."""

    target: Target  # with all its calls and notifications
    apart: bool  # the loaded witnesses made visits of their own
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
    def told(self) -> bool:
        return self.target.told_of_items or bool(self.target.notifications)


def askers(target: Target, users: Keys, current_items: Keys, numbers: np.ndarray) -> tuple[Keys, Keys]:
    """What the target is not told is replaced by the request's own number, so that it equals no other."""
    own = numbers.astype(np.uint64) + np.uint64(1)
    told_items = np.where(current_items == NO_KEY, own, current_items) if target.told_of_items else own
    return users if target.tells_users_apart else own, told_items


def _with_spoilt_views(folder: RunFolder, target: str, requests: pd.DataFrame) -> set[int]:
    """The witnesses of whom a view came after their request, when a fault on the wire or the generator delayed it."""
    first = folder.manifest.first_witness
    columns = ["seq", "due_s", "latency_ms", "effects", "disturbed"]
    views = folder.records(columns, notifications_to(target) & (ds.field("seq") >= first))
    wire = sum(1 << place for place, bit in enumerate(folder.manifest.fault_bits) if not bit.on_link)
    views = views[(views["effects"] & wire != 0) | views["disturbed"]]
    visits = first - (first - views["seq"]) // MOST_TOLD * MOST_TOLD
    asked_s = visits.map(requests[requests["seq"] >= first].set_index("seq")["due_s"])
    return set(visits[views["due_s"] + views["latency_ms"] / 1000 > asked_s])


def gather_testimony(folder: RunFolder, target: Target, requests: pd.DataFrame, lists: Lists) -> Testimony:
    """A loaded witness counts only if it got a list that the generator cannot have spoilt."""
    call, drawn, whole = target.recommend, folder.manifest.witnesses, folder.whole.scenario.target_named(target.name)
    declared = call.personal if call and call.personal is not None else target.personal
    personal = declared and (target.tells_users_apart or target.asked_with("item"))
    found = Testimony(whole, bool(drawn and drawn.apart), not folder.scenario.cold_start, personal)
    answers = [
        each for each in folder.whole.calm_answers if (each.target, each.call) == (target.name, folder.call or "")
    ]
    ids = list(
        chain.from_iterable([*each.items, *each.next_views, each.user or "", each.item or ""] for each in answers)
    )
    keys = keys_of(ids).tolist()
    found.names, in_turn = dict(zip(keys, ids, strict=True)), iter(keys)
    fair = requests[requests["usable"] & ~requests["disturbed"] & (requests["signature"] != 0)]
    fair = fair[fair["seq"].isin([each.seq for each in answers if each.group == Group.LOADED])]
    fair = fair[~fair["seq"].isin(_with_spoilt_views(folder, target.name, requests))] if found.apart else fair
    in_the_run = dict(zip(fair["seq"], zip(fair.index, fair["row"], strict=True), strict=True))
    witnesses: dict[int, Witness] = {}
    untold: dict[int, Items] = {}
    for answer in answers:
        items, next_views = (tuple(islice(in_turn, len(part))) for part in (answer.items, answer.next_views))
        user, current_item = next(in_turn), next(in_turn)
        place = -1
        if (answer.group, answer.stage) != (Group.LOADED, Stage.FIRST):
            found.answers.append(answer)
            current_item = current_item if answer.item else NO_KEY
            user = user if drawn else answer.seq % 2**64  # an older run does not say who it was
        elif answer.seq in in_the_run:
            place, row = in_the_run[answer.seq]
            items, user, current_item = lists.of(row), lists.users[row], lists.current_items[row]
        else:
            continue
        if items and answer.stage == Stage.FIRST:
            users, current_items = askers(
                whole, np.array([user], np.uint64), np.array([current_item], np.uint64), np.array([answer.seq])
            )
            witness = Witness(
                answer.seq, items, int(users[0]), int(current_items[0]), place=place, next_views=next_views
            )
            witness.untold = untold.get(answer.seq)
            found.groups[answer.group].append(witnesses.setdefault(answer.seq, witness))
        elif items and answer.stage == Stage.UNTOLD:
            untold[answer.seq] = items
        elif items and answer.seq in witnesses:
            setattr(witnesses[answer.seq], "later" if answer.stage == Stage.LATER else "again", items)
            witnesses[answer.seq].turn = len(found.answers)
        if answer.seq in witnesses and answer.publisher and target.asked_with("publisher"):
            witnesses[answer.seq].publisher = answer.publisher
    found.loaded.sort(key=lambda witness: witness.place)
    return found
