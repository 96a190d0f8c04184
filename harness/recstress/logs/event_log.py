"""A user's own event log: a table of time, user and item."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from recstress.errors import suggest
from recstress.logs.cells import DOTTED, read_id, read_text
from recstress.logs.event import Event
from recstress.logs.files import Damage
from recstress.logs.table import Table
from recstress.taxonomy import CLICK, IMPRESSION, ITEM_UPDATE, REQUEST

ONLY_PUBLISHER = 1  # stands in where a file has no publisher column
COLUMNS = {
    "time": ("timestamp", "datetime", "time", "ts", "event_time", "time_ms", "timestamp_ms", "created_at", "date"),
    "user": ("user", "user_id", "reader", "visitor", "visitor_id", "customer", "customer_id", "uid", "session_id"),
    "item": ("item", "item_id", "article", "article_id", "product", "product_id", "sku", "movie_id", "page"),
    "publisher": ("publisher", "publisher_id", "site", "site_id", "domain", "domain_id", "shop"),
    "kind": ("kind", "event", "event_type", "type", "action"),
}
_KINDS = {
    **dict.fromkeys(("request", "recommendationrequest", "recommendation", "recommend"), REQUEST),
    **dict.fromkeys(("view", "impression", "pageview", "read", "play", "watch", "like", "rating"), IMPRESSION),
    **dict.fromkeys(("cart", "addtocart", "purchase", "buy", "transaction"), IMPRESSION),
    "click": CLICK,
    **dict.fromkeys(("update", "itemupdate"), ITEM_UPDATE),
}


def column_names(mapped: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    return COLUMNS | {field: (name,) for field, name in mapped.items()}


def read_event_log(path: Path, mapped: Mapping[str, str], damage: Damage) -> Iterator[Event]:
    names = column_names(mapped) | {"date": ("date", "day")}
    hint = "; name your columns with --column FIELD=NAME, or in the scenario under [columns]"
    table = Table(path, names, {"time", "user", "item", *mapped}, hint)
    times, days = table.times("time"), table.times("date")
    users = items = False
    for number, row in table.rows(damage.add):
        try:
            if row.get("date") and re.match(r"\s*\d{1,2}:\d\d", str(row["time"])):
                row["time"] = f"{days.moment(row['date']).date()} {row['time']}"
            word = re.sub(r"[\W_]", "", read_text(row.get("kind", "view")).lower())
            if word not in _KINDS:
                raise ValueError(f"unknown kind {row['kind']!r:.40}; {suggest(word, _KINDS)}")
            ids = read_id(row.get("publisher", ONLY_PUBLISHER)), read_id(row["user"]), read_id(row["item"])
            event = Event(times.read(row["time"]), _KINDS[word], *ids)
            users, items = users or bool(event.user), items or bool(event.item)
            for dotted in (each for each in ids if type(each) is str and DOTTED.fullmatch(each)):
                note = (
                    f"{path.name}, line {number}: the id {dotted} is taken as text; if it is a number, "
                    "remove the points."
                )
                damage.doubts.setdefault("dotted", note)
            yield event
            damage.read += 1
        except ValueError as error:
            damage.add(path, number, error)
    if damage.read and not (users and items):
        damage.doubts["blank"] = f"{path.name} names no {'item' if users else 'user'}, so nothing in it can be a hit."
