"""A log whose items are popular for a second or two, on a virtual clock, against targets that follow recent views."""

from collections import Counter, deque

import numpy as np
import pytest
from benchmarks.moving import defects, healthy, virtual
from benchmarks.moving.kinds import settings
from benchmarks.moving.shop import ITEMS, LIMIT, number_of

from recstress.taxonomy import REQUEST


class Recent(healthy.Learns):
    """Counts everyone's views of the last 2 s."""

    def __init__(self):
        super().__init__(1)
        self._recent = deque()

    def view(self, now, user, item):
        if item not in [seen for _, seen in self.views[user]]:
            super().view(now, user, item)
        self._recent.append((now, item))

    def counts(self, now):
        while self._recent and self._recent[0][0] < now - 2:
            self._recent.popleft()
        return Counter(item for _, item in self._recent)

    def most_viewed(self, now):
        return [item for item, _ in self.counts(now).most_common(LIMIT)]


class MostViewed(Recent):
    def finish(self, now, user, items):
        return list(dict.fromkeys(self.most_viewed(now) + items))[:LIMIT]


class DrawsThree(Recent):
    def finish(self, now, user, items):
        counts = self.counts(now)
        drawn = sorted(counts, key=lambda item: number_of(f"{user} {item}") / counts[item])
        return list(dict.fromkeys(drawn[:3] + items))[:LIMIT]


class Boosts(Recent):
    def scores(self, now, user, seen):
        counts = np.bincount(list(self.counts(now).elements()), minlength=ITEMS)
        return super().scores(now, user, seen) + 0.25 * np.log1p(counts)


class TrendingFallback(defects.Sound):
    def harmed(self, now, user):
        return healthy.Reply(self.recommender.most_viewed(now), True)


class RequestsAreViews(virtual._World):
    def send(self, rows):
        start, found = self._now, []
        (server,) = self._servers
        self.harmed = []
        for due, user, item in rows[["due", "user", "item"]].tolist():
            self._now = start + due
            server.recommender.view(self._now, user, int(item.removeprefix("sku-")))
            reply = server.recommend(self._now, user)
            self.harmed.append(reply.harmed)
            found.append([f"sku-{each}" for each in reply.items])
        assert (rows["kind"] == REQUEST).all()
        return found


def write_trending_log(path, seconds):
    dice, rows = np.random.default_rng(0), []
    for user in range(seconds * 67):
        for second in dice.uniform(0, seconds) + np.cumsum(dice.uniform(0.05, 0.3, dice.integers(1, 6))):
            item = int(15 * second + dice.exponential(15)) if dice.random() < 0.8 else dice.integers(ITEMS)
            rows.append(f"{1_767_225_600 + second:.3f},u{user},sku-{item}\n")
    path.write_text("time,user,item\n" + "".join(sorted(rows)))


@pytest.fixture
def judged(tmp_path, monkeypatch):
    def judge(server, replayed=False, catalogue=False, impressions=False):
        """A replay takes its witnesses from the whole log. At a set rate, they come from beyond the run's reach."""
        log = tmp_path / "views.csv"
        write_trending_log(log, 12 if replayed else 40)
        scenario = settings(log, "http://127.0.0.1:1", seed=1)
        if replayed:
            scenario["load"] = {"log": str(log)}
        if catalogue:
            (tmp_path / "items.csv").write_text("item\n" + "".join(f"sku-{item}\n" for item in range(ITEMS)))
            scenario["world"]["catalogue"] = str(tmp_path / "items.csv")
        if not impressions:
            monkeypatch.setattr(virtual, "_World", RequestsAreViews)
            (target,) = scenario["targets"]
            target["recommend"]["path"] += "&item={item}"
            del target["impression"]
        run, truth, _ = virtual.virtual_run(scenario, server, tmp_path / "run")
        return run.verdict, run.summary["targets"]["t"], truth

    return judge


@pytest.mark.parametrize(
    ("kind", "how", "is_judged"),
    [
        (Boosts, {"replayed": True}, True),
        (DrawsThree, {"catalogue": True}, True),
        (MostViewed, {"replayed": True, "impressions": True}, False),
    ],
)
def test_following_a_trend_is_no_harm(judged, kind, how, is_judged):
    verdict, found, _ = judged(defects.Sound(kind(), 1), **how)
    assert verdict == "pass"
    assert ("degraded" not in found["not_judged"]) == is_judged


@pytest.mark.parametrize("defect", [defects.PopularFallback, TrendingFallback, defects.MixUp])
def test_harm_to_a_target_that_follows_a_trend_fails_with_its_own_share(judged, defect):
    verdict, found, truth = judged(defect(DrawsThree(), 1))
    assert verdict == "fail"
    assert found["lists"]["degraded"] == pytest.approx(truth, abs=0.07)
