"""The JSON of ORP's messages, as heavy as the real ones."""

import json
import random
from datetime import UTC, datetime
from typing import Any

from recstress.ids import Id
from recstress.plan.content.fields import ItemUpdate

_LOCAL_SECTIONS: dict[Id, str] = {1677: "berlin", 418: "koeln"}
_OTHER_KEYS = (4, 5, 6, 13, 14, 16, 17, 18, 19, 22, 24, 29, 31, 35, 37,
               39, 40, 41, 42, 44, 47, 49, 52, 56, 59, 62, 63, 67, 68, 69, 74, 75, 76)  # fmt: skip
_WORDS = "city council harbour match market school weather budget museum railway festival election".split()  # noqa: SIM905


def context(variant: int) -> str:
    """What follows publisher, item, user, region, weekday and hour, up to the category."""
    dice = random.Random(variant)

    def numbers(count: int, below: int) -> list[int]:
        return [dice.randrange(1, below) for _ in range(count)]

    def cluster(count: int, keys: int, weights: int) -> dict[int, int]:
        return dict(zip(numbers(count, keys), numbers(count, weights), strict=True))

    simple = {key: dice.randrange(10 ** dice.choice((2, 5, 6, 7))) for key in _OTHER_KEYS}
    clusters = {key: {dice.randrange(1, 13): 255} for key in (1, 51, 64, 65, 66)} | {
        2: numbers(7, 99),
        3: numbers(6, 99),
        33: cluster(17, 3_000_000, 11),
        46: cluster(3, 500_000, 101),
    }
    lists = {8: numbers(3, 50_000), 10: numbers(5, 1800)}
    return f'{json.dumps(simple)[1:]}, "clusters": {json.dumps(clusters)}, "lists": {json.dumps(lists)[:-1]}, "11": ['


def _timestamp(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S}"


def error_notice(code: int, time_ms: int) -> bytes:
    return b'{"code": %d, "timestamp": %d}' % (code, time_ms)


def item_update(publisher: Id, item: Id, time_ms: int, update: ItemUpdate) -> bytes:
    dice = random.Random(str(item))
    section = _LOCAL_SECTIONS.get(publisher, "local") if update["local"] else "news"
    body: dict[str, Any] = {
        "id": item,
        "domainid": publisher,
        "created_at": _timestamp(update["created_ms"]),
        "updated_at": _timestamp(time_ms),
        "flag": int(update["withdrawn"]),
        "title": " ".join(dice.choices(_WORDS, k=7)).capitalize(),
        "text": " ".join(dice.choices(_WORDS, k=36)).capitalize() + ".",
        "url": f"https://news.example/{publisher}/{section}/{item}.html",
        "img": f"https://news.example/{publisher}/images/{item}.jpg",
        "version": 1,
    }
    return json.dumps(body).encode()
