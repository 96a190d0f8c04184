"""Witnesses among the users of recorded requests. A visit is made of requests that its user really sent."""

from typing import NamedTuple

import numpy as np

from recstress.ids import Id, canonical
from recstress.plan.witnesses.log_users import MOST_VIEWS, LogUsers
from recstress.plan.witnesses.visits import MOST_TOLD, Replayed, Visit
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, REQUEST


class _Event(NamedTuple):
    place: int  # in the log's table
    time_ms: int
    kind: int
    user: str | None
    item: str | None
    publisher: str


_EVENT = 'rowid, time_ms, kind, "user", item, publisher'


class _Stay(NamedTuple):
    """A request, and its user's other events."""

    before: list[_Event]
    request: _Event
    after: list[_Event]

    @property
    def views(self) -> list[_Event]:
        return [event for event in self.before if event.kind == IMPRESSION][-MOST_TOLD:]


def _id(text: str | None) -> Id | None:
    return None if text is None else canonical(text)


class RecordedUsers(LogUsers):
    _makes_a_visit = f"kind = {REQUEST}"

    def requests(self, count: int, dice: np.random.Generator) -> list[Visit]:
        return self._visits_of([_Stay([], _Event(*row), []) for row in self._some_requests(_EVENT, count, dice)])

    def visits(self, users: list[str], dice: np.random.Generator) -> list[Visit]:
        """Each makes one of its requests, after the views that came before it."""
        self._choose(users)
        events: dict[str | None, list[_Event]] = {}
        found = self._rows(f"""
            select {_EVENT} from {self._log.table} semi join chosen using ("user") where kind != {ITEM_UPDATE}
            qualify row_number() over (partition by "user", kind order by time_ms, rowid) <= {MOST_VIEWS}
            order by time_ms, rowid""")
        for event in map(_Event._make, found):
            events.setdefault(event.user, []).append(event)
        stays = []
        for user in users:
            its = events[user]
            place = dice.choice([place for place, event in enumerate(its) if event.kind == REQUEST])
            stays.append(_Stay(its[:place], its[place], its[place + 1 :]))
        return self._visits_of(stays)

    def _visits_of(self, stays: list[_Stay]) -> list[Visit]:
        places = [event.place for stay in stays for event in (*stay.views, stay.request)]
        found = self._rows(f"""
            select rowid, item, choice, "limit", url, body, headers from {self._log.table}
            where rowid in (select unnest({places}::bigint[]))""")
        replayed = {
            place: Replayed(_id(item), choice, limit, (url.encode(), body.encode(), headers))
            for place, item, choice, limit, url, body, headers in found
        }
        return [self._visit_of(stay, replayed) for stay in stays]

    def _visit_of(self, stay: _Stay, replayed: dict[int, Replayed]) -> Visit:
        request = stay.request
        viewed = [canonical(event.item) for event in (*stay.before, request) if event.item]
        until_ms = request.time_ms + self._scenario.offline.window * 1000
        return Visit(
            user=_id(request.user),
            publisher_index=self._publisher_indexes[request.publisher],
            items=viewed[-1:],
            history=viewed[:-1] if request.item else viewed,
            next_views=[event.item for event in stay.after if event.item and event.time_ms <= until_ms],
            request=replayed[request.place],
            views=[replayed[view.place] for view in stay.views],
        )
