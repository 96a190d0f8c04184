"""The planted servers as scenarios. No case sets a gate."""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import planted
from recstress.cli.toml_text import toml_lines

USERS = range(1, 2001)
_STORE = {
    "services": [{"name": "store", "command": [sys.executable, planted.__file__, "Fixed", "{port}"]}],
    "faults": [{"kind": "latency", "latency": "200ms", "link": "store", "from": "1s", "until": "2s"}],
}


@dataclass(frozen=True)
class Case:
    server: str
    description: str
    healthy: bool = False
    counts: bool = False  # it counts the lists that it spoils
    rate: int = 300
    seconds: int = 4
    deadline_ms: int = 100
    personal: bool = True
    query: str = ""  # what a request carries beside its user
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def env(self) -> dict[str, str]:
        env = {"LIVES": str(self.seconds - 0.02)}
        if "services" in self.settings:
            env["STORE"] = "{store}"
        return env


CASES = {
    "falls-back": Case("FallsBack", "answers with the popular list when it is busy", counts=True),
    "random-falls-back": Case("RandomFallsBack", "draws 6 of its best 15, and falls back when busy", counts=True),
    "learner-falls-back": Case("LearnerFallsBack", "learns from views, and falls back when busy", counts=True),
    "caches-fallback": Case("CachesFallback", "keeps its fallback in a cache", rate=600),
    "mixes-users": Case("MixesUsers", "mixes users up under concurrency", counts=True),
    "minus-ones": Case("MinusOnes", "answers with six times -1"),
    "strangers": Case("Strangers", "answers with ids that are not in the catalogue"),
    "duplicates": Case("Duplicates", "has a duplicate in three lists of four"),
    "empty": Case("EmptyForSome", "gives one user in twenty an empty list"),
    "leaves-candidates": Case("Fixed", "is asked to rank candidates, and ignores them", query="&from={candidates:20}"),
    "refuses-views": Case("RefusesViews", "answers every view with HTTP 500"),
    "refuses-updates": Case("RefusesUpdates", "answers every item update with HTTP 500"),
    "dies": Case("Dies", "dies in the last moment of the run", settings={"calm": False}),
    "errors": Case("CommonErrors", "fails 2% of requests, at the size of `smoke`", rate=200, seconds=10),
    "fixed": Case("Fixed", "gives each user a fixed list", healthy=True),
    "random": Case("Random", "draws 6 of its best 15 at random", healthy=True),
    "learns": Case("Learns", "learns from views", healthy=True),
    "rotates": Case("Rotates", "rotates its lists with the clock", healthy=True),
    "popular": Case(
        "Popular", "gives everyone the popular list, with `personal = false`", healthy=True, personal=False
    ),
    "rare-errors": Case(
        "RareErrors", "fails 0.5% of requests, at the size of `smoke`", healthy=True, rate=200, seconds=10
    ),
    "slow": Case(
        "Slow", "takes 400 ms of a 500 ms deadline, at 3,000 a second", healthy=True, rate=3000, deadline_ms=500
    ),
    "odd-json": Case("OddJson", "writes a BOM, NaN and a lone surrogate", healthy=True),
    "loads": Case("LoadsItsModel", "listens for 2 s before it can serve", healthy=True),
    "resets": Case(
        "Fixed",
        "is behind a link that resets 10% of messages",
        healthy=True,
        settings={"faults": [{"kind": "reset", "share": 0.1}]},
    ),
    "store": Case("NeedsStore", "falls back only while its store is slow", healthy=True, counts=True, settings=_STORE),
}
MIX = {"recommendation_request": 60, "impression": 39, "item_update": 1}


def scenario_file(folder: Path, **settings: object) -> Path:
    path = folder / "scenario.toml"
    path.write_text(toml_lines(json.loads(json.dumps(settings, default=os.fspath))))  # a Path becomes a text
    return path


def target(server: str, file: Path, query: str = "") -> dict[str, Any]:
    return {
        "name": "t",
        "command": [sys.executable, planted.__file__, server, "{port}", str(file)],
        "protocol": "http",
        "recommend": {"path": "/recs?user={user}" + query, "items": "items"},
    }


def scenario_of(case: Case, folder: Path, seed: int) -> Path:
    """The server counts into the file `spoilt` in the folder."""
    (folder / "items.csv").write_text("\n".join(["item", *map(str, planted.ITEMS)]))
    (folder / "users.csv").write_text("\n".join(["user", *map(str, USERS)]))
    (folder / "spoilt").write_text("")
    notifications = {
        "impression": {"path": "/view", "json": {"user": "{user}", "item": "{item}"}},
        "item_update": {"path": "/item", "json": {"item": "{item}"}},
    }
    return scenario_file(
        folder,
        seed=seed,
        deadline=f"{case.deadline_ms}ms",
        load={"rate": case.rate, "duration": f"{case.seconds}s"},
        mix=MIX,
        world={"catalogue": "items.csv", "users": "users.csv", "anonymous": 0, "no_item": 0},
        targets=[
            target(case.server, folder / "spoilt", case.query)
            | notifications
            | {"env": case.env, "personal": case.personal}
        ],
        **case.settings,
    )
