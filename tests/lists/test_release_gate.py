"""`compare` on lists that are made to order."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recstress.analyze.comparing.compare import compare
from recstress.analyze.measures.measure import Margins
from recstress.logs.events.event import VIEWS
from support.synthetic import synthetic

CATALOGUE = pa.table({"item": list(map(str, range(1000))), "added_ms": range(1000)})


def healthy(user):
    """Only the older three fifths of the catalogue are ever offered."""
    return [(37 * user + 101 * place) % 600 for place in range(6)]


RELEASES = {
    "common_lists": lambda user: healthy(user if user % 5 > 2 else 0),
    "lost_items": lambda user: [item // 2 * 2 for item in healthy(user)],
    "lost_new_items": lambda user: [item % 550 for item in healthy(user)],
    "short_lists": lambda user: healthy(user)[: 6 if user % 10 else 3],
}


def compared(tmp_path, *releases):
    folders = [
        synthetic(
            tmp_path / str(number),
            800,
            lambda index, due: {"user": f"u{index % 400}", "items": list(map(str, release(index % 400)))},  # noqa: B023
            catalogue=CATALOGUE,
            world={"catalogue": "items.csv"},
        )
        for number, release in enumerate(releases)
    ]
    return compare(folders, None, Margins()), compare(folders[::-1], None, Margins())


@pytest.mark.parametrize("gate", RELEASES)
def test_worse_lists_fail_and_mending_them_passes(tmp_path, gate):
    ahead, back = compared(tmp_path, healthy, RELEASES[gate])
    assert gate in [each.name for each in ahead.comparisons[0].gates if each.verdict == "fail"]
    assert (ahead.verdict, back.verdict) == ("fail", "pass")


@pytest.mark.parametrize(
    ("moved", "pattern"),
    [(lambda user: user % 8 == 3, "users with id mod 8 = 3"), (lambda user: user**3 % 997 < 125, None)],
)
def test_users_who_get_other_users_lists_are_named(tmp_path, moved, pattern):
    ahead, _ = compared(tmp_path, healthy, lambda user: healthy(user + moved(user)))
    found, users = ahead.comparisons[0].movement, sum(map(moved, range(400)))
    assert (found.pairs, found.overlap) == (800, pytest.approx(1 - users / 400))
    assert (found.group.users, found.group.pattern) == (users, pattern)
    assert all(moved(int(user[1:])) for user in found.group.examples)


def test_a_retrain_that_moves_every_list_a_little_passes_and_names_nobody(tmp_path):
    ahead, back = compared(
        tmp_path, healthy, lambda user: healthy(user + 1)[: user * user % 7] + healthy(user)[user * user % 7 :]
    )
    assert (ahead.verdict, back.verdict, ahead.comparisons[0].movement.group) == ("pass", "pass", None)


def replayed(path, release):
    """Each user asks twice, and each time goes on to view the first item of their healthy list."""

    def request(index, due):
        user = index % 400
        return {"user": f"u{user}", "item": "999", "time_ms": 10 * index, "items": list(map(str, release(user)))}

    folder = synthetic(
        path,
        800,
        request,
        manifest={"log_start_ms": 0},
        catalogue=CATALOGUE,
        load={"log": "views.csv", "rate": 80, "duration": "10s"},
    )
    views = [
        {"time_ms": 10 * index + 5, "publisher": "1", "user": f"u{index % 400}", "item": str(healthy(index % 400)[0])}
        for index in range(800)
    ]
    pq.write_table(pa.Table.from_pylist(views, VIEWS), path / "views.parquet")
    return folder


def test_a_group_of_users_that_loses_its_hits_fails_though_the_total_holds(tmp_path):
    def failed(baseline, release):
        (comparison,) = compare([baseline, release], None, Margins()).comparisons
        assert "hits" in [gate.name for gate in comparison.gates if gate.verdict == "pass"]
        return [gate.name for gate in comparison.gates if gate.verdict != "pass"]

    well = replayed(tmp_path / "well", healthy)
    same = replayed(tmp_path / "same", healthy)
    one_shard_wrong = replayed(tmp_path / "wrong", lambda user: healthy(user + 1 if user % 8 == 3 else user))
    assert failed(well, one_shard_wrong) == ["group_hits"]
    assert failed(one_shard_wrong, well) == []
    assert failed(well, same) == []


def test_the_lists_side_by_side_are_those_that_lost_their_hits(tmp_path):
    def release(user):
        """A third of the users get their neighbour's list. For the others, only the last two places differ."""
        *first, fifth, sixth = healthy(user)
        return healthy(user + 1) if user % 3 == 0 else [*first, sixth, fifth]

    runs = [replayed(tmp_path / "well", healthy), replayed(tmp_path / "worse", release)]
    (comparison,) = compare(runs, None, Margins()).comparisons
    assert [int(example.user[1:]) % 3 for example in comparison.examples] == [0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("gone", "expected"), [(7, ["lost_new_items"]), (3, [])])
def test_a_few_new_items_in_a_row_are_a_stale_index_but_two_or_three_are_not(tmp_path, gone, expected):
    def with_new_items(user):
        return [*healthy(user)[:5], 999 - user % gone] if user % 5 == 0 else healthy(user)

    ahead, _ = compared(tmp_path, with_new_items, healthy)
    assert [gate.name for gate in ahead.comparisons[0].gates if gate.verdict != "pass"] == expected
