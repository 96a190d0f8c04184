"""The scenarios that `recstress init` writes."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from recstress.logs.events.log import Log
from recstress.logs.events.warning_signs import lopsided
from recstress.plan.traffic.fit import RECENT, Fit, fit_world, hourly_curve
from recstress.scenario.load import NEWS_DAY
from recstress.scenario.reading import Reading
from recstress.scenario.world import Publisher
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, KINDS, REQUEST

_TARGET = """\
[[targets]]
name = "candidate"
algorithm = "recency"  # a stand-in that recstress starts, so that this file runs as it is

# For your own JSON API, remove the algorithm and use these lines:
# url = "http://127.0.0.1:8081"
# protocol = "http"
# [targets.recommend]
# path = "/users/{user}/recommendations?n={limit}"
# items = "data[].id"
# [targets.impression]  # if it learns from views
# path = "/views"
# json = { user = "{user}", item = "{item}" }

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


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else toml_value(key)


def toml_value(value: object) -> str:
    if isinstance(value, dict):
        return (
            f"{{ {', '.join(f'{toml_key(key)} = {toml_value(part)}' for key, part in value.items())} }}"
            if value
            else "{}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _table(name: str, entries: Mapping[str, str]) -> list[str]:
    lines = [f"{toml_key(key)} = {toml_value(value)}" for key, value in entries.items()]
    return [f"[{name}]", *lines, ""] if lines else []


def _publisher(publisher: Publisher, own_no_item: bool) -> str:
    keys = publisher.model_dump(exclude_none=True) | {"share": round(publisher.share)}
    if not own_no_item:
        del keys["no_item"]
    if isinstance(publisher.id, int) and publisher.id >= 2**63:  # TOML has no such number
        keys["id"] = str(publisher.id)
    return f"    {toml_value(keys)},"


def _world(fit: Fit, path: str, is_orp: bool) -> list[str]:
    """Only in ORP's logs, where 0 is the protocol's own id for no item, does each publisher get a share of those."""
    basis = "counted in the log" if fit.flow_counted else f"inferred from the variety of its last {RECENT} views"
    flows = any(publisher.articles_per_day for publisher in fit.publishers)
    advice = []
    if fit.anonymous or fit.no_item:
        advice.append("# These two shares are sent with the id 0. Set them to 0 if your API has no such id.")
    if fit.no_item and is_orp:
        advice.append("# A publisher's own no_item, below, goes before the world's. Then set that to 0 as well.")
    return [
        "[world]",
        *([f"catalogue = {toml_value(path)}"] if fit.no_item < 1 else []),
        *([f"users = {toml_value(path)}"] if fit.anonymous < 1 else []),
        *advice,
        f"anonymous = {fit.anonymous:.4f}",
        f"no_item = {fit.no_item:.4f}",
        *([f"# articles_per_day is a publisher's flow of new items, {basis}."] if flows else []),
        "publishers = [",
        *(_publisher(publisher, is_orp) for publisher in fit.publishers),
        "]",
        "",
    ]


def from_log(log: Log, reading: Reading, folder: Path) -> tuple[str, list[str]]:
    """A compressed day like the log's, for a file in `folder`; and notes."""
    fit, kinds = fit_world(log), dict(log.kinds)
    notes = [*log.damage.notes(), *log.reader.kinds.unused(), *log.damage.problems(log.path)]
    notes += lopsided(log.database, log.table, log.damage.read)
    if not kinds[REQUEST]:
        kinds[REQUEST] = kinds[IMPRESSION]
        notes.append("The log has no requests, so the mix has a request for each page view.")
    if assumed := isinstance(hourly := hourly_curve(log), str):
        notes.append(f"The log {hourly}, so the hourly curve is the assumed one.")
    rate = fit.views / max((log.bulk.span[1] + log.step_ms - 1 - log.bulk.span[0]) / 1000, 1)
    lines = [
        "seed = 1",
        'deadline = "100ms"',
        *([f"encoding = {toml_value(reading.encoding)}"] if reading.encoding != Reading.encoding else []),
        "",
        *_table("columns", reading.columns),
        *_table("kinds", reading.kinds),
        "[load]",
        'shape = "diurnal"',
        f"rate = 200  # messages a second, on average; the log has {rate:.3g}",
        'duration = "60s"',
        f"hourly = {list(NEWS_DAY)}  # assumed" if assumed else f"hourly = {hourly}  # UTC",
        "",
        "[mix]",
        *(f"{KINDS[kind]} = {kinds[kind]}" for kind in (REQUEST, IMPRESSION, ITEM_UPDATE)),
        "",
        *_world(fit, os.path.relpath(log.path.absolute(), folder), log.has_bodies),
    ]
    return "\n".join([*lines, _TARGET]), notes
