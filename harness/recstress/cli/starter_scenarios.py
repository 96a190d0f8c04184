"""The scenarios that `recstress init` writes."""

import os
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from recstress.cli.toml_text import inline
from recstress.logs.events.log import Log
from recstress.logs.events.warning_signs import lopsided
from recstress.plan.traffic.fit import RECENT, Fit, fit_world, hourly_curve
from recstress.scenario.load_shapes import NEWS_DAY
from recstress.scenario.log_options import Reading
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


def from_log(log: Log, reading: Reading, folder: Path) -> tuple[str, list[str]]:
    """A compressed day like the log's, for a file in `folder`; and notes."""
    fit = fit_world(log)
    notes = [*log.damage.notes(), *log.reader.kinds.unused(), *log.damage.problems(log.path)]
    notes += lopsided(log.database, log.table, log.damage.read)

    kinds = dict(log.kinds)
    if not kinds[REQUEST]:
        kinds[REQUEST] = kinds[IMPRESSION]
        notes.append("The log has no requests, so the mix has a request for each page view.")

    curve = hourly_curve(log)
    if isinstance(curve, str):
        notes.append(f"The log {curve}, so the hourly curve is the assumed one.")
        hourly = inline(NEWS_DAY, comment="assumed")
    else:
        hourly = inline(curve, comment="UTC")

    scenario = tomlkit.document()
    scenario["seed"] = 1
    scenario["deadline"] = "100ms"
    if reading.encoding != Reading.encoding:
        scenario["encoding"] = reading.encoding
    if reading.columns:
        scenario["columns"] = dict(reading.columns)
    if reading.kinds:
        scenario["kinds"] = dict(reading.kinds)
    scenario["load"] = {
        "shape": "diurnal",
        "rate": inline(200, comment=f"messages a second, on average; the log has {_views_a_second(log, fit):.3g}"),
        "duration": "60s",
        "hourly": hourly,
    }
    scenario["mix"] = {KINDS[kind]: kinds[kind] for kind in (REQUEST, IMPRESSION, ITEM_UPDATE)}
    scenario["world"] = _world(fit, os.path.relpath(log.path.absolute(), folder), is_orp=log.is_orp)
    return f"{scenario.as_string()}\n{_TARGET}", notes


def _views_a_second(log: Log, fit: Fit) -> float:
    first_ms, last_ms = log.bulk.span
    seconds = (last_ms + log.step_ms - 1 - first_ms) / 1000
    return fit.views / max(seconds, 1)


def _world(fit: Fit, path: str, is_orp: bool) -> Table:
    """Only in ORP's logs, where 0 is the protocol's own id for no item, does each publisher get a share of those."""
    world = tomlkit.table()
    if fit.no_item < 1:
        world["catalogue"] = path
    if fit.anonymous < 1:
        world["users"] = path

    if fit.anonymous or fit.no_item:
        world.add(tomlkit.comment("These two shares are sent with the id 0. Set them to 0 if your API has no such id."))
    if fit.no_item and is_orp:
        advice = "A publisher's own no_item, below, goes before the world's. Then set that to 0 as well."
        world.add(tomlkit.comment(advice))
    world["anonymous"] = tomlkit.value(f"{fit.anonymous:.4f}")
    world["no_item"] = tomlkit.value(f"{fit.no_item:.4f}")

    if any(publisher.articles_per_day for publisher in fit.publishers):
        basis = "counted in the log" if fit.flow_counted else f"inferred from the variety of its last {RECENT} views"
        world.add(tomlkit.comment(f"articles_per_day is a publisher's flow of new items, {basis}."))
    publishers = tomlkit.array().multiline(True)
    for publisher in fit.publishers:
        publishers.append(inline(_publisher(publisher, own_no_item=is_orp)))
    world["publishers"] = publishers
    return world


def _publisher(publisher: Publisher, own_no_item: bool) -> dict[str, Any]:
    keys = publisher.model_dump(exclude_none=True) | {"share": round(publisher.share)}
    if not own_no_item:
        del keys["no_item"]
    if isinstance(publisher.id, int) and publisher.id >= 2**63:  # TOML has no such number
        keys["id"] = str(publisher.id)
    return keys
