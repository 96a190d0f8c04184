"""The scenarios that `recstress init` writes."""

import json
import os
from collections import Counter
from pathlib import Path

from recstress.errors import Refusal
from recstress.ids import Id
from recstress.logs.files import Damage
from recstress.logs.log import read_log
from recstress.scenario.load import NEWS_DAY
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, KINDS, REQUEST

_HOUR_MS = 3_600_000
_MOST_PUBLISHERS = 200

_TARGET = """\
[[targets]]
name = "candidate"
algorithm = "recency"  # a reference recommender; for your own, put a url in its place
# url = "http://127.0.0.1:8081"

# For a recommender that does not speak ORP:
# protocol = "http"
# [targets.recommend]
# path = "/users/{user}/recommendations?n={limit}"
# items = "data[].id"

# [[faults]]
# kind = "latency"
# latency = "50ms"
# share = 0.1

[gates]
error_rate = 0.01
p99 = "100ms"
"""

STARTER = f"""\
seed = 1
deadline = "100ms"

[load]
shape = "constant"
rate = 200  # messages a second
duration = "10s"

[mix]
preset = "orp-2014"

{_TARGET}"""


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def from_log(log: Path, columns: dict[str, str], folder: Path) -> tuple[str, list[str]]:
    """A compressed day like the log's, for a file in `folder`; and notes."""
    damage = Damage()
    kinds: Counter[int] = Counter()
    publishers: Counter[Id] = Counter()
    hours: Counter[int] = Counter()
    anonymous = no_item = 0
    for event in read_log(log, columns, damage):
        kinds[event.kind] += 1
        if event.kind in (REQUEST, IMPRESSION):
            hours[event.time_ms // _HOUR_MS] += 1
            publishers[event.publisher] += 1
            anonymous, no_item = anonymous + (not event.user), no_item + (not event.item)
    if not (views := hours.total()):
        raise Refusal(f"{log} has no view and no request")
    notes = damage.notes()
    if not kinds[REQUEST]:
        kinds[REQUEST], kinds[IMPRESSION] = kinds[IMPRESSION], 0
        notes.append("The log has no requests, so each page view asks for a list.")
    if (span := max(hours) - min(hours) + 1) >= 24:
        # The mean for each hour of the day, since the log may cover some hours once more than others.
        seen = [span // 24 + ((hour - min(hours)) % 24 < span % 24) for hour in range(24)]
        hourly = [round(sum(n for at, n in hours.items() if at % 24 == hour) / seen[hour], 2) for hour in range(24)]
    else:
        hourly = list(NEWS_DAY)
        notes.append("The log covers less than a day, so the hourly curve is the assumed one.")
    if len(publishers) > _MOST_PUBLISHERS:
        raise Refusal(f"{log} has more than {_MOST_PUBLISHERS} publishers")
    path = _toml(os.path.relpath(log.absolute(), folder))
    lines = [
        "seed = 1",
        'deadline = "100ms"',
        *(["", "[columns]", *(f"{field} = {_toml(name)}" for field, name in columns.items())] if columns else []),
        "",
        "[load]",
        'shape = "diurnal"',
        f"rate = 200  # messages a second, on average; the log has {views / span / 3600:.3g}",
        'duration = "60s"',
        f"hourly = {hourly}  # UTC",
        "",
        "[mix]",
        *(f"{KINDS[kind]} = {kinds[kind]}" for kind in (REQUEST, IMPRESSION, ITEM_UPDATE)),
        "",
        "[world]",
        *([f"catalogue = {path}"] if no_item < views else []),
        *([f"users = {path}"] if anonymous < views else []),
        f"anonymous = {anonymous / views:.4f}",
        f"no_item = {no_item / views:.4f}",
        "publishers = [",
        *(f"    {{ id = {_toml(name)}, share = {share} }}," for name, share in publishers.most_common()),
        "]",
        "",
    ]
    return "\n".join([*lines, _TARGET]), notes
