"""Signs that a log's sound rows do not mean what they say."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from recstress.logs.damage import SLIVER
from recstress.logs.database import Database, literal
from recstress.logs.event import DAY_MS

_FAR_DAYS = 30
_FAR_SPANS = 10  # times the span of the other events
_FEWEST_EVENTS = 100  # for a word on their users
_SAMPLE = 1000  # rows

Span = tuple[int, int]


class Bulk(NamedTuple):
    """A log without the few events whose times lie far from all others, as a wrong clock gives them."""

    span: Span
    strays: int

    def notes(self) -> list[str]:
        others = f"The others run from {dates(self.span)}. Remove such rows before a replay"
        return [f"Events whose time lies far from the others: {self.strays:,}. {others}."] * bool(self.strays)


def dates(span: Span) -> str:
    return " to ".join(f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M}" for ms in span)


def bulk_of(database: Database, table: str, span: Span) -> Bulk:
    if span[1] - span[0] < _FAR_DAYS * DAY_MS:
        return Bulk(span, 0)
    query = f"""
        select time_ms // {DAY_MS} as day, count(*), min(time_ms), max(time_ms) from {table}
        group by all order by day"""
    days, counts, firsts, lasts = map(np.asarray, database.sql(query).fetchnumpy().values())
    start, end = days[np.searchsorted(counts.cumsum() / counts.sum(), [SLIVER, 1 - SLIVER])]
    far = max(_FAR_DAYS, _FAR_SPANS * (end - start))
    near = (days > start - far) & (days < end + far)
    return Bulk((int(firsts[near].min()), int(lasts[near].max())), int(counts[~near].sum()))


def one_user_notes(database: Database, table: str, events: int) -> list[str]:
    """Such a user is most likely a proxy, or a word for all who have not logged in."""
    sample = f'select "user" from {table} where rowid % {events // _SAMPLE + 1} = 0'
    users = [user for (user,) in database.sql(sample).fetchall()]
    user, sampled = Counter(users).most_common(1)[0]
    if events < _FEWEST_EVENTS or user is None or sampled < len(users) / 3:
        return []
    its = database.sql(f'select count(*) from {table} where "user" = {literal(user)}').fetchall()[0][0]
    advice = "If that is no single person, empty those cells, or choose another column with --column user=NAME"
    return [f"The user {user:.60} has {its / events:.0%} of all events. {advice}."] * (its > events / 2)
