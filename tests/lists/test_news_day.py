"""A simulated day of news, on a virtual clock, against a target for which each request is also a view."""

import zlib
from collections import Counter, deque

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
    """Each user gets a draw of their own from the items that were viewed last."""

    def __init__(self, servers):
        super().__init__(servers)
        self.recent = {}

    def send(self, rows):
        start, found = self._now, []
        for due, kind, publisher, user, item in rows[["due", "kind", "publisher", "user", "item"]].tolist():
            self._now = start + due
            recent = self.recent.setdefault(publisher, deque(maxlen=100))
            if item and kind != ITEM_UPDATE:
                recent.append(item)
            views = Counter(recent) if kind == REQUEST else {}
            best = sorted(views, key=lambda each: zlib.crc32(f"{user} {each}".encode()) / views[each])
            found.append([str(each) for each in best if each != item][:6] or ["1"])
        self.harmed = [False]
        return found


def test_asking_again_does_not_make_a_healthy_days_lists_look_degraded(tmp_path, monkeypatch):
    monkeypatch.setattr(virtual, "_World", FollowsViews)
    run, _, _ = virtual.virtual_run(DAY, type("Server", (), {})(), tmp_path / "run")
    assert "degraded" not in [
        gate["name"] for gate in run.summary["targets"]["t"]["gates"] if gate["verdict"] == "fail"
    ]
    assert run.summary["targets"]["t"]["witnesses"]["asked_again"] > 300
