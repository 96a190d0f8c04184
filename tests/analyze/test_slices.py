"""Where trouble concentrates."""

import zlib

import numpy as np
import pytest

import recstress
from recstress.analyze.loading.frames import Records
from recstress.analyze.run.slices import slices
from support.synthetic import synthetic


def planted(path, is_hit, seed=0, latency_ms=300.0, users=400, stalls=0, **settings):
    """Users come in short sessions. Each stall makes some neighbouring requests slow, whoever sent them."""
    dice = np.random.default_rng(seed)
    count = 1500
    starts = dice.integers(users, size=count)
    who = starts[np.maximum(np.arange(count) - dice.geometric(0.1, count), 0) // 3 * 3]
    stalled = {start + step for start in dice.integers(count, size=stalls) for step in range(6)}

    def change(index, due):
        row = {"user": str(who[index]), "item": str(dice.integers(60)), "publisher": str(who[index] % 3 + 7)}
        row |= {"latency_ms": dice.lognormal(1, 0.3), "time_ms": index, "due_s": due}
        if index in stalled or is_hit(row | {"luck": dice.random()}):
            row |= {"latency_ms": latency_ms, "reason": "late" if latency_ms > 100 else "ok"}
        return row

    return synthetic(path, count, change, **settings)


def in_one_of_twenty(row):
    return zlib.crc32(row["user"].encode()) % 20 == 0


@pytest.mark.parametrize("latency_ms", [300.0, 40.0])
def test_the_first_finding_names_a_shard_of_users(tmp_path, latency_ms):
    folder = planted(tmp_path / "run", lambda row: int(row["user"]) % 20 == 3, latency_ms=latency_ms, stalls=2)
    assert "came from users with id mod 20 = 3, such as" in recstress.load_run(folder.path).findings[0]


@pytest.mark.parametrize("users", [40, 400, 100_000])
def test_users_with_no_pattern_are_named_by_their_worst(tmp_path, users):
    for seed in range(3):
        (found,) = slices(Records.of(planted(tmp_path / str(seed), in_one_of_twenty, seed, users=users), "t"))
        assert (found.trouble, found.by) == ("failed", "user")
        assert found.worst and all(in_one_of_twenty({"user": user}) for user in found.worst)


@pytest.mark.parametrize(
    ("is_hit", "by", "value"),
    [
        (lambda row: row["item"] == "7", "item", "7"),
        (lambda row: row["publisher"] == "8" and row["luck"] < 0.2, "publisher", "8"),
        (lambda row: 6 <= row["due_s"] < 6.5, "time", "6 s to 6.5 s"),
    ],
)
def test_the_best_explanation_is_named(tmp_path, is_hit, by, value):
    assert [(each.by, each.value) for each in slices(Records.of(planted(tmp_path, is_hit), "t"))] == [(by, value)]


def test_long_histories(tmp_path):
    def change(index, due):
        user, views = index % 100, index // 100
        return {"user": str(user * 7919), "time_ms": index, "latency_ms": 50.0 if views >= 10 and index % 3 else 2.0}

    # Users join one after the other, so that a long history is not just a late request.
    order = np.argsort(np.arange(1400) % 100 + np.arange(1400) // 100 * 0.9, kind="stable")
    run = recstress.load_run(synthetic(tmp_path, 1400, lambda index, due: change(order[index], due)).path)
    assert "came from users with 10 or more earlier views" in run.findings[0]
    assert run.by("history")["requests"].to_dict() == dict.fromkeys(map(str, range(14)), 100)


@pytest.mark.parametrize(("share", "stalls"), [(0.05, 0), (0.01, 12)])
def test_slowness_at_random_names_nothing(tmp_path, share, stalls):
    runs = (planted(tmp_path / str(seed), lambda row: row["luck"] < share, seed, stalls=stalls) for seed in range(20))
    assert sum(bool(slices(Records.of(folder, "t"))) for folder in runs) <= 1


def test_a_run_by_user_item_and_time(tmp_path):
    run = recstress.load_run(planted(tmp_path, lambda row: row["user"] == "5", users=20).path)
    records, by_user = run.records, run.by("user")
    assert by_user.index[0] == "5"
    assert by_user["requests"].to_dict() == records["user"].value_counts().to_dict()
    assert by_user.loc["5", "errors.408"] == by_user["errors.408"].sum() == (records["code"] == 408).sum()
    theirs = records["latency_ms"][records["user"] == "6"]
    assert by_user.loc["6", "latency_ms.p95"] == np.quantile(theirs, 0.95, method="inverted_cdf")
    assert run.by("item")["requests"].sum() == run.by("time")["requests"].sum() == len(records)
    with pytest.raises(recstress.Refusal, match="did you mean user"):
        run.by("users")
