"""Simulated users: who views which item, session by session, and what draws them to an article."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recstress.ids import NOBODY, Id
from recstress.plan.catalogue.items import CATEGORIES, Catalogue, Traits
from recstress.plan.inputs.spool import StoredIds
from recstress.plan.rows import REMEMBERED, Codes, Floats, Rows, choose, scatter
from recstress.scenario.model import Scenario
from recstress.scenario.world import Clicks

HOME_REGION = 18850  # the region whose news is local; the other 15 follow it
_HOME_SHARE = 0.3
_VIEWS_IN_SESSION = 4
_SECONDS_A_VIEW = 45
_GLANCED_AT = 3


def taste(clicks: Clicks, traits: Traits, interest: Codes, region: Codes) -> Floats:
    """How much a user likes an article, its age aside."""
    at_home = np.where(region == HOME_REGION, clicks.region, 1 / clicks.region)
    return (
        traits.quality**clicks.popularity
        * np.where(traits.category == interest, clicks.interest, 1)
        * np.where(traits.local, at_home, 1)
    )


class SimulatedUsers:
    """A fixed number of seats, each held by one user for a session. Every view goes to a seat at random."""

    def __init__(
        self,
        scenario: Scenario,
        catalogue: Catalogue,
        own_ids: StoredIds | None,
        views_per_second: float,
        reserved_every: int,
    ) -> None:
        """If `reserved_every` is above 0, one user in so many never comes."""
        self._scenario, self._catalogue = scenario, catalogue
        self._own_ids = own_ids
        self._reserved_every = reserved_every
        self._count = own_ids.count if own_ids else scenario.world.readers
        own = {each.id: each.no_item for each in scenario.world.publishers if each.no_item is not None}
        self._no_item = np.array([own.get(name, scenario.world.no_item) for name in catalogue.publishers])
        self._publishers = np.array(catalogue.publishers, dtype=object)
        self._seats = int(np.clip(views_per_second * _SECONDS_A_VIEW, 8, 500))
        # The last views of each seat, carried from one chunk to the next.
        self._past_seat = np.repeat(np.arange(self._seats), REMEMBERED)
        self._past_session = np.full(len(self._past_seat), -1)
        self._past_article = np.full(len(self._past_seat), -1)

    def fill(self, rows: Rows, random: np.random.Generator) -> None:
        """Gives each row a user, a publisher and a current item."""
        world, seed = self._scenario.world, self._scenario.seed
        count = len(rows)
        seat = random.integers(self._seats, size=count)
        turn = rows["seq"] / (self._seats * _VIEWS_IN_SESSION) + scatter(seat, seed + 1)
        session = turn.astype(np.int64) * self._seats + seat
        user = (scatter(session, seed + 2) ** 2 * self._count).astype(np.int64)
        if self._reserved_every:
            user -= (user + 1) % self._reserved_every == 0
        rows["session"] = session
        rows["anonymous"] = scatter(session, seed + 3) < world.anonymous
        rows["user"] = np.where(rows["anonymous"], NOBODY, self._ids(user))
        away = np.maximum(0, (scatter(user, seed + 4) - _HOME_SHARE) / (1 - _HOME_SHARE))
        rows["region"] = HOME_REGION + np.ceil(away * 15)
        rows["interest"] = scatter(user, seed + 5) * CATEGORIES
        rows["publisher_index"] = choose(np.cumsum(self._catalogue.shares), scatter(session, seed + 6))
        rows["publisher"] = self._publishers[rows["publisher_index"]]
        rows["limit"] = world.limit
        no_item = random.random(count) < self._no_item[rows["publisher_index"]]
        self.set_current_items(rows, np.where(no_item, -1, self.pick(rows, random)))
        self._remember(rows, seat, session)

    def _ids(self, users: Codes) -> NDArray[Any]:
        return self._own_ids.take(users) if self._own_ids else 1_000_000_000 + users * 7

    def reserved(self, count: int, every: int, random: np.random.Generator) -> list[Id | None]:
        """Some of the users who never come, each once."""
        among = self._count // every
        chosen = random.choice(among, min(count, among), replace=False)
        return list(self._ids((chosen + 1) * every - 1).tolist())

    def pick(self, rows: Rows, random: np.random.Generator) -> Codes:
        """Each user glances at a few articles, the fresher the likelier, and opens one by taste."""
        publisher_index, time_ms, interest, region = (
            np.repeat(rows[key], _GLANCED_AT) for key in ("publisher_index", "time_ms", "interest", "region")
        )
        codes = self._catalogue.pick(publisher_index, time_ms, random.random(len(publisher_index)))
        liking = taste(self._scenario.clicks, self._catalogue.traits(codes, time_ms), interest, region)
        winner = (liking / random.exponential(size=len(publisher_index))).reshape(-1, _GLANCED_AT).argmax(axis=1)
        return np.asarray(codes.reshape(-1, _GLANCED_AT)[np.arange(len(rows)), winner])

    def set_current_items(self, rows: Rows, articles: Codes) -> None:
        known = np.maximum(articles, 0)
        rows["article"] = articles
        rows["no_item"] = articles < 0
        rows["item"] = np.where(articles < 0, NOBODY, self._catalogue.ids(known))
        rows["category"] = self._catalogue.traits(known, rows["time_ms"]).category

    def _remember(self, rows: Rows, seat: Codes, session: Codes) -> None:
        """Gives each row the last items of its session."""
        seats = np.append(self._past_seat, seat)
        order = np.argsort(seats, kind="stable")
        sessions = np.append(self._past_session, session)[order]
        articles = np.append(self._past_article, rows["article"])[order]
        place = np.argsort(order)[len(self._past_seat) :]
        for back in range(REMEMBERED):
            earlier = place - back - 1
            rows[f"read{back}"] = np.where(sessions[earlier] == session, articles[earlier], -1)
        ends = np.searchsorted(seats[order], np.arange(self._seats), side="right")
        last = (ends[:, None] - np.arange(REMEMBERED, 0, -1)).ravel()
        self._past_session, self._past_article = sessions[last], articles[last]
