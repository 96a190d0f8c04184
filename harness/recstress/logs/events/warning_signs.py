"""Signs that a log's sound rows do not mean what they say."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from recstress.logs.events.event import DAY_MS
from recstress.logs.files.damage import SLIVER
from recstress.logs.files.database import Database, literal, one_value

_FAR_DAYS = 30
_FAR_SPANS = 10  # times the span of the other events
_FEWEST_EVENTS = 100  # for a word on their users and items
_EXAMPLES = 1000  # rows


class Span(NamedTuple):
    first_ms: int
    last_ms: int


class Bulk(NamedTuple):
    """A log without the few events whose times lie far from all others, as a wrong clock gives them."""

    span: Span
    strays: int

    def notes(self) -> list[str]:
        if not self.strays:
            return []
        others = f"The others run from {dates(self.span)}. Remove such rows before a replay"
        return [f"Events whose time lies far from the others: {self.strays:,}. {others}."]


def dates(span: tuple[int, int]) -> str:
    return " to ".join(f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M}" for ms in span)


def bulk_of(database: Database, table: str, span: Span) -> Bulk:
    if span.last_ms - span.first_ms < _FAR_DAYS * DAY_MS:
        return Bulk(span, 0)
    query = f"""
        select time_ms // {DAY_MS} as day, count(*), min(time_ms), max(time_ms) from {table}
        group by all order by day"""
    days, counts, firsts, lasts = map(np.asarray, database.sql(query).fetchnumpy().values())
    start, end = days[np.searchsorted(counts.cumsum() / counts.sum(), [SLIVER, 1 - SLIVER])]
    far = max(_FAR_DAYS, _FAR_SPANS * (end - start))
    near = (days > start - far) & (days < end + far)
    return Bulk(Span(int(firsts[near].min()), int(lasts[near].max())), int(counts[~near].sum()))


def lopsided(database: Database, table: str, events: int) -> list[str]:
    """A note for a user or item with most of the events: a proxy, a word for all guests, or the wrong column."""
    if events < _FEWEST_EVENTS:
        return []
    rows = database.sql(f'select "user", item from {table} where rowid % {events // _EXAMPLES + 1} = 0').fetchall()
    notes = []
    for field, examples in zip(("user", "item"), zip(*rows, strict=True), strict=True):
        ((top, seen),) = Counter(examples).most_common(1)
        if top is None or seen <= len(examples) / 3:
            continue
        its_events = one_value(database, f'select count(*) from {table} where "{field}" = {literal(top)}')
        if its_events > events / 2:
            notes.append(
                f"The {field} {top:.60} has {its_events / events:.0%} of all events. If that is no single {field}, "
                f"empty those cells, or choose another column with --column {field}=NAME."
            )
    return notes
