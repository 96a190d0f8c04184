"""The users of a log and of the other files, as far as it takes to choose witnesses among them."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from recstress.ids import Id, canonical
from recstress.logs.events.log import Log
from recstress.plan.timeline import Timeline
from recstress.plan.witnesses.counts import Curve
from recstress.plan.witnesses.visits import MOST_TOLD, Visit
from recstress.scenario.load import Replay
from recstress.scenario.model import Scenario
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, REQUEST

_ROWS_SEARCHED = 400_000  # of a larger file, only the users with some hashes are looked at
_MOMENTS = 4000  # that stand for the timing of a replay
_MOST_VIEWS = 200  # of one user
_OF_USERS, _OF_A_REPLAY = 0.5, 0.1  # the most that is taken: of the users, and of a replay's events beyond one each


class LogUsers:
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
        """The time in the log up to which the run gets."""
        if self._replayed:
            return self._end_ms or self._log.end_ms
        if self.first_free_seq >= self._log.damage.read:
            return self._log.end_ms
        found = self._rows(f"""
            select time_ms from {self._log.table} where kind in {self._sent_kinds}
            order by time_ms limit 1 offset {self.first_free_seq}""")
        return int(found[0][0]) if found else self._log.end_ms

    def curve(self) -> Curve:
        log, load = self._log, self._scenario.load
        sent = sum(log.kinds[kind] for kind in self._sent_kinds)
        share = log.kinds[self._asking] / max(sent, 1) * (1 if log.kinds[REQUEST] else load.request_share)
        if not self._replayed:
            return Curve.of(Timeline(load), share)
        where = f"kind in {self._sent_kinds} and time_ms <= {self._reach_ms}"
        ((count,),) = self._rows(f"select count(*) from {log.table} where {where}")
        some = self._rows(
            f"select time_ms from {log.table} where {where} and hash(rowid) % {1 + count // _MOMENTS} = 0"
        )
        times = np.ravel(some) + np.random.default_rng(0).random(len(some)) * (log.step_ms - 1)
        moments = np.append(0, np.sort(np.minimum(times, self._reach_ms) - log.span[0]) / 1000 / load.compression)
        return Curve(moments, np.linspace(0, count, len(moments)), share)

    @cached_property
    def _met(self) -> str:
        self._log.tell(f"Choosing witnesses in {self._log.path.name}")
        self._log.database.execute(f"""
            create table met as
            select "user", min(time_ms) as first_ms, count_if(time_ms <= {self._reach_ms})::bigint as sent,
                count_if(item is not null and kind != {ITEM_UPDATE}) as views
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
        ((users, events),) = self._rows(f"select count(*), coalesce(sum(sent), 0) {reached}")
        order = f"sent, {self._shuffled}" if self._replayed else self._shuffled
        most = min(most, int(_OF_USERS * users))
        found = self._rows(f'select "user", sent {reached} and views > 0 order by {order} limit {most}')
        if self._replayed:
            lost = np.cumsum([sent - 1 for _, sent in found])
            found = found[: np.searchsorted(lost, _OF_A_REPLAY * events * self._step, side="right")]
        return [user for user, _ in found], sum(sent for _, sent in found)

    def _some_requests(self, count: int, dice: np.random.Generator) -> list[tuple[Any, ...]]:
        """The user, item and publisher of events that ask for a list in the run."""
        found = self._rows(f"""
            select "user", item, publisher from {self._log.table}
            where kind = {self._asking} and time_ms <= {self._reach_ms}
            order by hash(rowid, {dice.integers(2**31)}) limit {count}""")
        return [found[place % len(found)] for place in range(count)] if found else []

    def requests(self, count: int, dice: np.random.Generator) -> list[Visit]:
        """Like the run's own. Each user gets another's page, or the target would learn what is yet to come."""
        found = self._some_requests(count, dice)
        pages = [found[place] for place in dice.permutation(len(found))]
        return [
            Visit(
                None if user is None else canonical(user),
                self._publisher_indexes[publisher_index],
                [canonical(item)] if item else [],
            )
            for (user, _, _), (_, item, publisher_index) in zip(found, pages, strict=True)
        ]

    def _views(self, log: Log) -> dict[str, list[dict[str, Any]]]:
        """Of the users in the table `chosen`, in order of time."""
        view = "{'time_ms': time_ms, 'item': item, 'publisher': publisher}"
        return dict(
            self._rows(f"""
                select "user", min_by({view}, (coalesce(time_ms, 0), rowid), {_MOST_VIEWS})
                from {log.table} semi join chosen using ("user")
                where item is not null and kind != {ITEM_UPDATE} group by all""")
        )

    def visits(self, users: list[str], dice: np.random.Generator) -> list[Visit]:
        """Each asks on one of its own pages. A user with no view in any file views what others do."""
        self._log.database.from_arrow(pa.table({"user": pa.array(users, pa.string())})).create("chosen")
        logged, earlier = self._views(self._log), dict[str, list[dict[str, Any]]]()
        for file in self._files:
            earlier |= self._views(file) if "item" in file.named else {}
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

    def _visit(self, user: str, views: list[dict[str, Any]], dice: np.random.Generator) -> Visit:
        page = int(dice.integers(len(views)))
        items = [canonical(view["item"]) for view in views[: page + 1]]
        until_ms = (views[page]["time_ms"] or 0) + self._scenario.offline.window * 1000
        next_views = [view["item"] for view in views[page + 1 :] if (view["time_ms"] or 0) <= until_ms]
        publisher_index = self._publisher_indexes.get(views[page]["publisher"], 0)
        return Visit(canonical(user), publisher_index, items[-MOST_TOLD:], items[:-1], next_views)
