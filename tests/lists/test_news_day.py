"""A simulated day of news, on a virtual clock, against a target for which each request is also a view."""

import random
import zlib
from collections import Counter, deque
from types import SimpleNamespace

import pytest
from benchmarks.moving import virtual

from recstress.taxonomy import ITEM_UPDATE, REQUEST

DAY = {
    "seed": 1,
    "calm": True,
    "calm_rate": 100,
    "load": {"shape": "diurnal", "rate": 300, "duration": "12s"},
    "mix": {"recommendation_request": 30, "impression": 67, "item_update": 3},
    "targets": [{"name": "t", "url": "http://127.0.0.1:1"}],
}


class FollowsViews(virtual._World):
    """Each user gets a draw of their own from the items that were viewed last.

    Under the load, the server's `share` of the requests get the most viewed of those instead.
    """

    def __init__(self, servers):
        super().__init__(servers)
        self.recent = {}
        self.dice = random.Random(0)

    def send(self, rows):
        start, found = self._now, []
        (server,) = self._servers
        falling_back = server.share if len(rows) > 2000 else 0
        for due, kind, publisher, user, item in rows[["due", "kind", "publisher", "user", "item"]].tolist():
            self._now = start + due
            recent = self.recent.setdefault(publisher, deque(maxlen=100))
            if item and kind != ITEM_UPDATE:
                recent.append(item)
            views = Counter(recent) if kind == REQUEST else {}
            best = sorted(views, key=lambda each: zlib.crc32(f"{user} {each}".encode()) / views[each])
            if self.dice.random() < falling_back:
                best = sorted(views, key=views.get, reverse=True)
            found.append([str(each) for each in best if each != item][:6] or ["1"])
        self.harmed = [False]
        return found


@pytest.fixture
def day(tmp_path, monkeypatch):
    monkeypatch.setattr(virtual, "_World", FollowsViews)

    def run(share):
        found, _, _ = virtual.virtual_run(DAY, SimpleNamespace(share=share), tmp_path / f"run-{share}")
        return found.summary["targets"]["t"]

    return run


def degraded_fails(found):
    return "degraded" in [gate["name"] for gate in found["gates"] if gate["verdict"] == "fail"]


def test_asking_again_does_not_make_a_healthy_days_lists_look_degraded(day):
    found = day(share=0)
    assert not degraded_fails(found)
    assert found["witnesses"]["asked_again"] > 300


def test_a_fallback_that_is_made_of_the_moments_trend_never_passes_in_silence(day):
    found = day(share=0.25)
    assert degraded_fails(found) or "degraded" in found["not_judged"]
