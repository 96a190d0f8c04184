"""The users of a log and of the other files, as far as it takes to choose witnesses among them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recstress.ids import Id, canonical
from recstress.logs.events.log import Log
from recstress.logs.files.database import one_row, one_value
from recstress.plan.timeline import Timeline
from recstress.plan.witnesses.counts import Curve
from recstress.plan.witnesses.visits import MOST_TOLD, Visit
from recstress.scenario.load_shapes import Replay
from recstress.scenario.model import Scenario
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, REQUEST

_ROWS_SEARCHED = 400_000  # of a larger file, only the users with some hashes are looked at
_MOMENTS = 4000  # that stand for the timing of a replay
MOST_VIEWS = 200  # of one user
# The most that is taken out of the traffic.
_OF_USERS = 0.5
_OF_A_REPLAY = 0.1  # of its events, beyond one for each user


class _Request(NamedTuple):
    user: str | None
    item: str | None
    publisher: str


class _View(NamedTuple):
    time_ms: int  # 0 in a file with no times
    item: str
    publisher: str


class LogUsers:
    _makes_a_visit = f"item is not null and kind != {ITEM_UPDATE}"  # a witness needs such an event

    def __init__(
        self, scenario: Scenario, log: Log, files: list[Log], publishers: list[Id], end_ms: int | None
    ) -> None:
        """`files` are the catalogue and the users, in the log's database. A replay may end at `end_ms`."""
        self._scenario, self._log, self._end_ms = scenario, log, end_ms
        self._files = [file for file in dict.fromkeys(files) if "user" in file.named]
        self._publisher_indexes = {str(name): publisher_index for publisher_index, name in enumerate(publishers)}
        self._replayed = isinstance(scenario.load, Replay)
        self._asking = REQUEST if log.kinds[REQUEST] else IMPRESSION
        self._shuffled = f'hash("user", {scenario.seed})'
        self._step = 1 + max(each.damage.read for each in (log, *self._files)) // _ROWS_SEARCHED
        self._searched = f'"user" is not null and hash("user") % {self._step} = 0'

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._log.database.sql(query).fetchall()

    @cached_property
    def _sent_kinds(self) -> list[int]:
        return [kind for kind in self._log.kinds if kind in self._scenario.kinds_taken or kind == self._asking]

    @cached_property
    def first_free_seq(self) -> int:
        return self._log.damage.read if self._replayed else Timeline(self._scenario.load).most_arrivals

    @cached_property
    def _reach_ms(self) -> int:
        """The time in the log beyond which the run surely does not get."""
        return self._time_after(self.first_free_seq)

    def _time_after(self, arrivals: int) -> int:
        """The time in the log at the end of the run, if its load shape has so many arrivals."""
        if self._replayed:
            return self._end_ms if self._end_ms else self._log.end_ms
        if arrivals >= self._log.damage.read:
            return self._log.end_ms
        found = self._rows(f"""
            select time_ms from {self._log.table} where kind in {self._sent_kinds}
            order by time_ms limit 1 offset {arrivals}""")
        if not found:
            return self._log.end_ms
        ((time_ms,),) = found
        return int(time_ms)

    def curve(self) -> Curve:
        log = self._log
        load = self._scenario.load
        sent = sum(log.kinds[kind] for kind in self._sent_kinds)
        share = log.kinds[self._asking] / max(sent, 1)
        if self._asking == IMPRESSION:
            share *= load.request_share
        if not self._replayed:
            return Curve.of(Timeline(load), share)
        where = f"kind in {self._sent_kinds} and time_ms <= {self._reach_ms}"
        count = one_value(log.database, f"select count(*) from {log.table} where {where}")
        some = self._rows(
            f"select time_ms from {log.table} where {where} and hash(rowid) % {1 + count // _MOMENTS} = 0"
        )
        times = np.ravel(some) + np.random.default_rng(0).random(len(some)) * (log.step_ms - 1)
        moments = np.append(0, np.sort(np.minimum(times, self._reach_ms) - log.span.first_ms) / 1000 / load.compression)
        return Curve(moments, np.linspace(0, count, len(moments)), share)

    @cached_property
    def _met(self) -> str:
        """The name of a table of the log's users, which is made when it is first needed."""
        self._log.tell(f"Choosing witnesses in {self._log.path.name}")
        self._log.database.execute(f"""
            create table met as
            select "user", min(time_ms) as first_ms, count_if(time_ms <= {self._reach_ms})::bigint as sent,
                count_if({self._makes_a_visit}) as views
            from {self._log.table} where {self._searched} group by all""")
        return "met"

    def unreached(self, most: int) -> list[str]:
        """Users of whom the target would not otherwise hear: those late in the log, then those of the other files."""
        found = self._rows(f"""
            select "user" from {self._met} where first_ms > {self._reach_ms} and views > 0
            order by {self._shuffled} limit {most}""")
        for file in self._files:
            found += self._rows(f"""
                select "user" from {file.table} anti join {self._met} using ("user") where {self._searched}
                group by "user" order by {self._shuffled} limit {most}""")
        return list(dict.fromkeys(user for (user,) in found))[:most]

    def dispensable(self, most: int) -> tuple[list[str], int]:
        """Users that the run would reach, and the count of their events.

        A load shape sends other events in their place. A replay cannot, so it gives up those with the fewest.
        """
        reached = f"from {self._met} where first_ms <= {self._reach_ms}"
        users, events = one_row(self._log.database, f"select count(*), coalesce(sum(sent), 0) {reached}")
        order = f"sent, {self._shuffled}" if self._replayed else self._shuffled
        most = min(most, int(_OF_USERS * users))
        found = self._rows(f'select "user", sent {reached} and views > 0 order by {order} limit {most}')
        if self._replayed:
            lost = np.cumsum([sent - 1 for _, sent in found])
            found = found[: np.searchsorted(lost, _OF_A_REPLAY * events * self._step, side="right")]
        return [user for user, _ in found], sum(sent for _, sent in found)

    def _some_requests(self, columns: str, count: int, dice: np.random.Generator) -> list[tuple[Any, ...]]:
        """Events that ask for a list in the run. If there are too few, they repeat.

        Later events would bring more users than the load has, and so more varied lists.
        """
        arrivals = 0 if self._replayed else int(Timeline(self._scenario.load).expected[-1])
        found = self._rows(f"""
            select {columns} from {self._log.table}
            where kind = {self._asking} and time_ms <= {self._time_after(arrivals)}
            order by hash(rowid, {dice.integers(2**31)}) limit {count}""")
        if not found:
            return []
        return [found[place % len(found)] for place in range(count)]

    def requests(self, count: int, dice: np.random.Generator) -> list[Visit]:
        """Like the run's own. Each user gets another's current item, or the target would learn what is yet to come."""
        requests = list(map(_Request._make, self._some_requests('"user", item, publisher', count, dice)))
        visits = []
        for request, place in zip(requests, dice.permutation(len(requests)), strict=True):
            other = requests[place]
            user = None if request.user is None else canonical(request.user)
            items = [canonical(other.item)] if other.item else []
            visits.append(Visit(user, self._publisher_indexes[other.publisher], items))
        return visits

    def _choose(self, users: list[str]) -> None:
        self._log.database.from_arrow(pa.table({"user": pa.array(users, pa.string())})).create("chosen")

    def _views(self, log: Log) -> dict[str, list[_View]]:
        """Of the users in the table `chosen`, in order of time."""
        view = "{'time_ms': coalesce(time_ms, 0), 'item': item, 'publisher': publisher}"
        found = self._rows(f"""
            select "user", min_by({view}, (coalesce(time_ms, 0), rowid), {MOST_VIEWS})
            from {log.table} semi join chosen using ("user")
            where item is not null and kind != {ITEM_UPDATE} group by all""")
        return {user: [_View(**each) for each in views] for user, views in found}

    def visits(self, users: list[str], dice: np.random.Generator) -> list[Visit]:
        """Each asks on an item that it has viewed. A user with no view in any file views what others do."""
        self._choose(users)
        logged = self._views(self._log)
        earlier: dict[str, list[_View]] = {}
        for file in self._files:
            if "item" in file.named:
                earlier |= self._views(file)
        others = self.requests(len(users), dice) if set(users) - logged.keys() else []
        found = []
        for place, user in enumerate(users):
            if user in logged:
                found.append(self._visit(user, logged[user], dice))
            elif user in earlier:  # the histories have these views already
                visit = self._visit(user, earlier[user], dice)
                found.append(Visit(visit.user, visit.publisher_index, visit.items))
            else:
                found.append(Visit(canonical(user), others[place].publisher_index, others[place].items))
        return found

    def _visit(self, user: str, views: list[_View], dice: np.random.Generator) -> Visit:
        place = int(dice.integers(len(views)))
        current = views[place]
        items = [canonical(view.item) for view in views[: place + 1]]
        until_ms = current.time_ms + self._scenario.offline.window * 1000
        return Visit(
            user=canonical(user),
            publisher_index=self._publisher_indexes.get(current.publisher, 0),
            items=items[-MOST_TOLD:],
            history=items[:-1],
            next_views=[view.item for view in views[place + 1 :] if view.time_ms <= until_ms],
        )
