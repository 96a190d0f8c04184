"""The figures of a simulated world that is like a log."""

from typing import NamedTuple

import numpy as np

from recstress.errors import Refusal
from recstress.ids import canonical
from recstress.logs.events.event import DAY_MS
from recstress.logs.events.log import Log
from recstress.plan.catalogue.items import BACKLOG
from recstress.scenario.world import MAX_ARTICLES, MAX_PUBLISHERS, Publisher, World
from recstress.taxonomy import IMPRESSION, REQUEST

RECENT = 100  # the last views of a publisher, whose variety tells how fast its items come and go
_HOUR_MS = 3_600_000
_FEWEST_RECENT = 50
_FEWEST_FOR_CURVE = 24  # views
_DAYS_FOR_FLOW = 2
_VIEWS = f"kind in ({REQUEST}, {IMPRESSION})"


class Fit(NamedTuple):
    views: int
    anonymous: float
    no_item: float
    publishers: list[Publisher]  # the largest first
    flow_counted: bool  # else inferred from the variety of the last views


def fit_world(log: Log) -> Fit:
    log.tell(f"Fitting a world to {log.path.name}")
    rows = log.database.sql(f"""
        select publisher, count(*) as views, count("user"), count(item),
            max_by(item, (time_ms, rowid), {RECENT}) filter (item is not null)
        from {log.table} where {_VIEWS} group by all order by views desc, publisher""")
    views = log.kinds[REQUEST] + log.kinds[IMPRESSION]
    if views == 0:
        raise Refusal(f"{log.path} has no view and no request")
    if log.one("count(distinct publisher)")[0] > MAX_PUBLISHERS:
        raise Refusal(
            f"{log.path} has more than {MAX_PUBLISHERS} publishers; to read it as one, add --column publisher=none"
        )
    first_ms, last_ms = log.bulk.span
    counted = last_ms - first_ms >= _DAYS_FOR_FLOW * DAY_MS
    flows = _new_items_a_day(log) if counted else {}
    publishers = []
    users = items = 0
    for name, share, with_user, with_item, recent in rows.fetchall():
        settings = {"id": canonical(name), "share": share, "no_item": round(1 - with_item / share, 4)}
        last_items = recent or []
        flow = flows.get(name, 0) if counted else flow_for(len(set(last_items)), len(last_items))
        if flow >= 1:
            settings["articles_per_day"] = float(f"{min(flow, MAX_ARTICLES):.3g}")
        publishers.append(Publisher.model_validate(settings))
        users += with_user
        items += with_item
    return Fit(views, 1 - users / views, 1 - items / views, publishers, counted)


def _new_items_a_day(log: Log) -> dict[str, float]:
    """Counted in the later half of the log, since at its start every item looks new."""
    first, last = log.bulk.span
    query = f"""
        select publisher, count(*) / {(last - first) / 2 / DAY_MS} from (
            select publisher, item from {log.table} where item is not null and time_ms between {first} and {last}
            group by all having min(time_ms) > {(first + last) // 2}
        ) group by all"""
    return dict(log.database.sql(query).fetchall())


def flow_for(distinct: float, views: int = RECENT) -> float:
    """The articles a day with which so many simulated views have so many distinct items. 0 if that cannot be told."""
    flows = np.geomspace(1, MAX_ARTICLES, 400)
    chances = np.exp2(-np.arange(BACKLOG) / (flows[:, None] * World().half_life * 1000 / DAY_MS))
    chances /= chances.sum(axis=1, keepdims=True)
    expected = (1 - (1 - chances) ** views).sum(axis=1)
    if views < _FEWEST_RECENT or distinct > 0.95 * expected[-1]:
        return 0
    return float(np.interp(distinct, expected, flows))


def hourly_curve(log: Log) -> list[float] | str:
    """The mean views in each hour of the day; or why the log cannot tell."""
    first, last = (ms // _HOUR_MS for ms in log.bulk.span)
    if log.step_ms == DAY_MS:
        return "has no times of day"
    if last - first < 23:
        return "covers less than a day"
    query = f"select time_ms // {_HOUR_MS} % 24, count(*) from {log.table} where {_VIEWS} group by all"
    views = dict(log.database.sql(query).fetchall())
    if sum(views.values()) < _FEWEST_FOR_CURVE:
        return "has too few events for a curve"
    # The log may cover some hours once more than others.
    covered = np.bincount(np.arange(first, last + 1) % 24)
    return [float(f"{views.get(hour, 0) / covered[hour]:.4g}") for hour in range(24)]
