"""The files of a made-up shop: its items and users, what they viewed last month, and today's log."""

import csv
import json
import random
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

HISTORY, CANDIDATES, DIMENSIONS = 20, 100, 768
_TODAY_MS = 1_773_446_400_000
_MONTH_MS = 30 * 86_400_000
_AT_ONCE = 8  # one in so many users is on the site at any time


class View(NamedTuple):
    time_ms: int
    user: Any
    item: Any


def _uuid(text: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, text))


@dataclass(frozen=True)
class Shop:
    name: str
    user_id: Callable[[int], Any] = "user-{}".format
    item_id: Callable[[int], Any] = "sku-{}".format
    user_count: int = 16_000
    item_count: int = 20_000
    view_count: int = 300_000

    @cached_property
    def users(self) -> list[Any]:
        return list(map(self.user_id, range(self.user_count)))

    @cached_property
    def items(self) -> list[Any]:
        return list(map(self.item_id, range(self.item_count)))

    def _viewed(self, count: int, dice: random.Random) -> list[Any]:
        """A few items are popular, and most are not."""
        weights = accumulate(1 / (rank + 50) for rank in range(self.item_count))
        return dice.choices(self.items, cum_weights=list(weights), k=count)

    @cached_property
    def log(self) -> list[View]:
        """Users come, view some items among the views of others, and leave."""
        dice = random.Random(1)
        present = self.user_count // _AT_ONCE
        views = []
        for number, item in enumerate(self._viewed(self.view_count, dice)):
            gone = number * (self.user_count - present) // self.view_count
            views.append(View(_TODAY_MS + 20 * number, self.users[gone + dice.randrange(present)], item))
        return views

    @cached_property
    def histories(self) -> dict[Any, list[Any]]:
        """A full one for each user, so that no request is short."""
        viewed = self._viewed(HISTORY * self.user_count, random.Random(2))
        return {user: viewed[place :: self.user_count] for place, user in enumerate(self.users)}

    def vector(self, user: Any) -> list[float]:
        dice = random.Random(user)
        return [dice.randrange(-(10**6), 10**6) / 10**6 for _ in range(DIMENSIONS)]

    def value(self, placeholder: str, view: View) -> Any:
        """What a request that follows this view has in the place of a placeholder."""
        match placeholder.strip("{}").partition(":"):
            case ("history", _, _):
                return self.histories[view.user]
            case ("candidates", _, _):
                return random.Random(view.time_ms).sample(self.items, CANDIDATES)
            case ("user.vector", _, _):
                return self.vector(view.user)
            case (field, _, _):
                return getattr(view, field)

    def _rows(self, table: str) -> Iterator[Iterable[Any]]:
        match table:
            case "items":
                yield from zip(["item", *self.items])
            case "users":
                yield from zip(["user", *self.users])
            case "vectors":
                yield "user", "vector"
                yield from ((user, json.dumps(self.vector(user))) for user in self.users)
            case "history":
                yield "time", "user", "item"
                for user, items in self.histories.items():
                    yield from ((_TODAY_MS - _MONTH_MS + 60_000 * n, user, item) for n, item in enumerate(items))
            case "log":
                yield "time", "user", "item"
                yield from self.log

    def file(self, folder: Path, table: str) -> str:
        """The name of that table's CSV file, which is written unless the folder has it."""
        path = folder / f"{self.name}-{table}.csv"
        if not path.exists():
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(self._rows(table))
        return path.name


class Shops(NamedTuple):
    text: Shop = Shop("text")
    uuids: Shop = Shop("uuids", lambda number: _uuid(f"user {number}"), lambda number: _uuid(f"item {number}"))
    vectors: Shop = Shop("vectors", user_count=2000, view_count=150_000)  # whose users' vectors take 16 MB
    # Only for the other tools. These are like the ids of the world that recstress makes up.
    numbers: Shop = Shop("numbers", (1_000_000_000).__add__, (100_000_000).__add__, view_count=10_000)
