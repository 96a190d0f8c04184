"""`compare` on lists that are made to order."""

import pyarrow as pa
import pytest

from recstress.analyze.comparing.compare import compare
from recstress.analyze.measures.measure import Margins
from support.synthetic import synthetic

CATALOGUE = pa.table({"item": list(map(str, range(1000))), "added_ms": range(1000)})


def healthy(user):
    """Only the older three fifths of the catalogue are ever offered."""
    return [(37 * user + 101 * place) % 600 for place in range(6)]


RELEASES = {
    "personalisation": lambda user: healthy(user if user % 5 > 2 else 0),
    "coverage": lambda user: [item // 2 * 2 for item in healthy(user)],
    "stale_index": lambda user: [item % 550 for item in healthy(user)],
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
    ("moved", "pattern"), [(lambda user: user % 8 == 3, "id mod 8 = 3"), (lambda user: user**3 % 997 < 125, None)]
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
