"""Witnesses: users who each make one short visit, in calm or under the load, and are asked again afterwards.

A target that follows its users gets witnesses that are kept apart from the rest of the traffic. Those under the load
take the place of other messages, so the rate stays as planned. For any other target, some of the run's own requests are
the loaded witnesses.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

import msgspec
import numpy as np

from recstress.ids import NOBODY, Id
from recstress.plan.catalogue.items import Catalogue
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.content.fields import Content, Recorded
from recstress.plan.rows import Codes, Floats, Rows, blank
from recstress.taxonomy import IMPRESSION, REQUEST

MOST_TOLD = 3  # views in a visit
_GAP = 0.1  # seconds between the views of a visit
CLEAR_AFTER = 200  # loaded witnesses, if asking them again has shown one and the same outcome
_SESSIONS = 2**40  # above those of all other users


def lead_s(told: int, wait_s: float) -> float:
    """From the first of so many views until the request."""
    return wait_s + _GAP * (told - 1) if told else 0


class Group(StrEnum):
    PROBE = "probe"  # asks before its views and twice after them, which shows how the target behaves in calm
    CALM = "calm"  # visits before the load
    LOADED = "loaded"  # visits during it
    SETTLING = "settling"  # visits right after it, to see whether the target is itself again
    AFTER = "after"  # visits last of all


class Replayed(msgspec.Struct):
    """A recorded request of a witness."""

    item: Id | None
    choice: int
    limit: int | None
    recorded: Recorded


class Visit(msgspec.Struct):
    user: Id | None
    publisher_index: int
    items: list[Id]  # that it views, in order; the last is the current item of its request
    history: list[Id] = []  # what it viewed before that item
    next_views: list[str] = []  # what it went on to view, according to the log
    region: int = 0
    interest: int = 0
    group: Group = Group.CALM
    seq: int = 0  # of its request and its last view; its earlier views have the numbers below
    due: float = 0  # of its request, if it is under the load
    # Of recorded traffic, what it sends. Then `items` has only the item that it viewed last.
    request: Replayed | None = None
    views: list[Replayed] = []


class Witnesses(msgspec.Struct):
    draw: int  # the seed of the choice, which differs from run to run since a target may remember the last
    apart: bool  # the loaded witnesses make visits of their own
    told: int  # the views that a visit tells
    wait_s: float  # from its last view until its request
    loaded: int  # about so many visit each target under the load
    first_seq: int  # above that of any other message
    rate: float  # calm requests a second
    budget_s: float  # for each target
    edges: list[float]  # cut the run into spans
    shares: list[float]  # for each span, the loaded witnesses as a share of its requests
    request_share: float  # of the messages that the rate counts
    visits: list[Visit]
    reserved_every: int = 0  # one simulated user in so many is kept out of the traffic

    def of(self, group: Group) -> list[Visit]:
        return [visit for visit in self.visits if visit.group == group]

    def share_at(self, due: Floats) -> Floats:
        return np.asarray(np.array(self.shares)[np.searchsorted(self.edges[1:-1], due, side="right")])

    def histories(self) -> dict[int, tuple[Id, ...]]:
        """By the `seq` of each message of a visit."""
        histories = {}
        for visit in self.visits:
            for back in range(MOST_TOLD):
                seen = max(len(visit.history) - back, 0)
                histories[visit.seq - back] = tuple(visit.history[:seen])
        return histories


def visit_rows(
    visits: Sequence[Visit], told: int, wait_s: float, catalogue: Catalogue, limit: int, time_ms: int
) -> Rows:
    """The messages of these visits in order of due time, as yet for no target."""
    messages = [(visit, REQUEST, 0) for visit in visits]  # each with how many views it lies before the last
    for visit in visits:
        views = len(visit.views if visit.request else visit.items)
        messages += [(visit, IMPRESSION, back) for back in range(min(told, views))]
    rows = blank(len(messages))
    rows["limit"] = limit
    for row, (visit, kind, back) in zip(rows, messages, strict=True):
        row["kind"] = kind
        row["seq"] = visit.seq - back
        row["session"] = _SESSIONS + visit.seq
        row["due"] = visit.due if kind == REQUEST else visit.due - lead_s(back + 1, wait_s)
        row["user"] = NOBODY if visit.user is None else visit.user
        row["anonymous"] = visit.user is None
        item = visit.items[-1] if visit.items else None
        if kind == IMPRESSION:
            item = visit.views[-1 - back].item if visit.request else visit.items[-1 - back]
        row["item"] = NOBODY if item is None else item
        row["no_item"] = item is None
        if visit.request:
            replayed = visit.request if kind == REQUEST else visit.views[-1 - back]
            row["content"] = Content(recorded=replayed.recorded)
            row["choice"] = replayed.choice
            row["limit"] = replayed.limit or limit
        row["publisher_index"] = visit.publisher_index
        row["publisher"] = catalogue.publishers[visit.publisher_index]
        row["region"] = visit.region
        row["interest"] = visit.interest
        row["draw"] = np.random.default_rng(visit.seq).random()
    rows["time_ms"] = time_ms
    rows["article"] = np.where(rows["no_item"], -1, catalogue.locate(keys_of(rows["item"].tolist()), rows["time_ms"]))
    rows["category"] = catalogue.traits(np.maximum(rows["article"], 0), rows["time_ms"]).category
    return np.asarray(rows[np.argsort(rows["due"], kind="stable")])


class Waiting:
    """The messages of the loaded witnesses, handed out as the plan goes on.

    Each gets the world's time from the next other message, so that a target's clock does not jump.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._last_ms = 0

    def up_to(self, due: Floats, time_ms: Codes) -> Rows:
        count = np.searchsorted(self._rows["due"], due[-1], side="right")
        taken = self._rows[:count].copy()
        self._rows = self._rows[count:]
        taken["time_ms"] = time_ms[np.searchsorted(due, taken["due"])]
        self._last_ms = int(time_ms[-1])
        return taken

    def rest(self) -> Rows:
        rest = self._rows.copy()
        rest["time_ms"] = self._last_ms
        return rest


def with_visits(chunks: Iterable[Rows], waiting: Waiting) -> Iterator[Rows]:
    for rows in chunks:
        if len(rows):
            visits = waiting.up_to(rows["due"], rows["time_ms"])
            if len(visits):
                rows = np.concatenate([rows, visits])
                rows = rows[np.argsort(rows["due"], kind="stable")]
        yield rows
    yield waiting.rest()
