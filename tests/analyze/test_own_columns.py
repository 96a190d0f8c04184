"""The columns of the user's files as groups."""

import json
import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recstress
from recstress.analyze.loading.frames import Records
from recstress.analyze.loading.own_columns import RequestColumns
from recstress.analyze.run.column_groups import ColumnSearch, concentration
from recstress.analyze.run.slices import slices
from recstress.logs.events.event import VIEWS
from recstress.plan.inputs.gather import gather
from recstress.plan.inputs.spool import read_batches
from recstress.records.own_columns import described as columns_of
from recstress.records.own_columns import titles_of
from recstress.scenario.model import Scenario
from support.own_files import csv_of, described, with_files
from support.synthetic import LATE

DICE = np.random.default_rng(0)
USERS = pd.DataFrame(
    {
        "user": [f"c{number}x" for number in range(1000)],
        "platform": DICE.choice(["web", "phone", "tv"], 1000, p=[0.45, 0.4, 0.15]),
        "country": DICE.choice(["NA", "de", "fr", None], 1000),
        "age": DICE.integers(16, 80, 1000),
    }
)
ITEMS = pd.DataFrame({"id": range(1, 201), "title": [f"Lamp {number}" for number in range(1, 201)]})
ITEMS["shelf"] = "s" + (ITEMS["id"] % 10).astype(str)
WHO = USERS.iloc[DICE.integers(400, size=1500)].to_dict("records")
WHAT = ITEMS.iloc[DICE.integers(200, size=1500)].to_dict("records")


def shop(tmp_path, outcome):
    def change(index, due):
        asked = {"user": WHO[index]["user"], "item": str(WHAT[index]["id"]), "items": ["7", "8"]}
        return asked | outcome(WHO[index] | WHAT[index] | {"index": index})

    files = csv_of(tmp_path / "users.csv", USERS), csv_of(tmp_path / "items.csv", ITEMS)
    return with_files(tmp_path / "run", len(WHO), change, *files)


def test_a_finding_names_the_platform_and_by_groups_by_it(tmp_path):
    folder = shop(tmp_path, lambda row: LATE if row["platform"] == "tv" else {})
    for file in tmp_path.glob("*.csv"):
        file.unlink()
    run = recstress.load_run(folder.path)
    counts = pd.DataFrame(WHO)["platform"].value_counts()
    assert f"all {counts['tv']} failed requests came from users with platform = tv." in run.findings[0]
    table = run.by("user.platform")
    assert table["requests"].to_dict() == counts.to_dict()
    assert table["error_rate"].to_dict() == {"phone": 0, "tv": 1, "web": 0}
    assert run.by("item.shelf")["requests"].to_dict() == pd.DataFrame(WHAT)["shelf"].value_counts().to_dict()
    assert list(run.by("user.country").index) == ["NA", "de", "fr", "(none)"]
    assert titles_of(folder, ["7", "unknown"]) == {"7": "Lamp 7"}
    with pytest.raises(recstress.Refusal, match=r"did you mean user\.platform"):
        run.by("user.platfrom")


@pytest.mark.parametrize(
    ("is_hit", "outcome", "expected"),
    [
        (lambda row: row["platform"] == "tv" and row["index"] % 3 == 0, LATE, ("failed", "user.platform", "tv")),
        (lambda row: row["platform"] == "tv" and row["age"] % 2, LATE, ("failed", "user.platform", "tv")),
        (lambda row: pd.isna(row["country"]), LATE, ("failed", "user.country", "(none)")),
        (lambda row: row["shelf"] == "s3", {"latency_ms": 60.0}, ("slow", "item.shelf", "s3")),
        (lambda row: row["user"] in ("c5x", "c6x", "c7x", "c8x"), LATE, ("failed", "user", None)),
    ],
)
def test_the_right_group_is_named(tmp_path, is_hit, outcome, expected):
    folder = shop(tmp_path, lambda row: outcome if is_hit(row) else {})
    assert [(each.trouble, each.by, each.value) for each in slices(Records.of(folder, "t"))] == [expected]


def test_a_group_whose_lists_get_no_hits_is_named(tmp_path):
    start_ms = 1_767_225_600_000
    asked = USERS.assign(time_ms=start_ms + 1000 * np.arange(len(USERS)), publisher="1", item="7")
    log = csv_of(tmp_path / "log.csv", asked[["time_ms", "user", "item"]])

    def change(index, due):
        is_right = index % 3 == 0 and asked["platform"][index] != "tv"
        return {"user": asked["user"][index], "time_ms": asked["time_ms"][index], "items": ["7" if is_right else "8"]}

    settings = {"load": {"log": str(log)}, "manifest": {"log_start_ms": start_ms, "log_span_ms": 10**7}}
    folder = with_files(tmp_path / "run", len(USERS), change, csv_of(tmp_path / "users.csv", USERS), **settings)
    views = asked.assign(time_ms=asked["time_ms"] + 500).to_dict("records")
    pq.write_table(pa.Table.from_pylist(views, VIEWS), folder.path / "views.parquet")
    sentence = (
        f"0% of the {(USERS['platform'] == 'tv').sum()} requests that came from users with platform = tv had a hit"
    )
    assert any(sentence in line for line in recstress.load_run(folder.path).findings)


def test_a_row_that_ends_early_keeps_its_first_cells(tmp_path):
    (users := tmp_path / "users.csv").write_text("user,platform,note\n" + "".join(f"{n},tv\n" for n in range(1, 10)))
    records = Records.of(with_files(tmp_path / "run", 1, lambda *_: {}, users), "t")
    assert RequestColumns(records, records.requests["row"]).frame["user.platform"].tolist() == ["tv"]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Users with 40 further columns that mean nothing."""
    path = tmp_path_factory.mktemp("wide")
    noise = {f"{'abcd'[number % 4]}{number}": DICE.integers(2 + number**2, size=1000) for number in range(40)}
    users = csv_of(path / "users.csv", USERS.assign(**noise))
    return Records.of(with_files(path / "run", len(WHO), lambda index, _: {"user": WHO[index]["user"]}, users), "t")


def test_a_range_of_numbers_and_a_lack_of_hits_are_found_among_many_columns(wide):
    who = pd.DataFrame(WHO)
    old = concentration(wide, wide.requests["row"], who["age"] >= 60)
    assert old.by == "user.age" and old.value.endswith(" or more") and abs(int(old.value.split()[0]) - 60) <= 4
    hit = np.random.default_rng(1).random(len(who)) < np.where(who["platform"] == "tv", 0.02, 0.25)
    assert concentration(wide, wide.requests["row"], ~hit).words == "users with platform = tv"


def test_trouble_that_follows_no_column_names_none(wide):
    columns = RequestColumns(wide, wide.requests["row"])
    assert len(columns.groupings) == 43
    users = columns.ids["user"]
    named = 0
    for seed in range(60):
        dice = np.random.default_rng(seed)
        marks = dice.random(400)[users] < dice.choice([0.02, 0.1, 0.5])  # each such user is always in trouble
        named += any(ColumnSearch(columns, np.ones(len(users), bool), marks).groups())
    assert named == 0


def test_personal_data_secrets_and_vectors_are_not_copied(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter-two")
    count = len(USERS)
    users = USERS.assign(
        contact=[f"ann{number % 9}@example.org" for number in range(count)],
        firstName=DICE.choice(["Annika", "Bertil"], count),
        known_as=[f"Person {number}" for number in range(count)],
        api_key="plain-words",
        handle=DICE.choice(["sk9Xq2LmB7vT4rW8zY1cD5fG", "Zp3Kd8Qw1Er6Ty9Ui2Op5As0"], count),
        tenant="hunter-two",
        town=["Tinyville", *["Oslo"] * (count - 1)],
        salary=DICE.integers(20_000, 90_000, count) + 0.125,
        taste=[json.dumps([0.25, number]) for number in range(count)],
        **{f"f{number}": DICE.random(count) for number in range(20)},
    )
    targets = described(headers={"X-Key": "${SHOP_KEY}"})
    file = csv_of(tmp_path / "users.csv", users)
    folder = with_files(tmp_path / "run", 50, lambda index, _: {"user": f"c{index}x"}, file, targets=targets)
    stored = pq.read_table(folder.path / "user_columns.parquet")
    kept = ["platform", "country", "age", "town", "salary"]
    assert stored.column_names == ["id", *(f"user.{name}" for name in kept)]
    assert sorted(stored["id"].to_pylist()) == sorted(USERS["user"][:50])
    text = str(stored.to_pylist()) + str(stored.schema.metadata)
    assert not [word for word in ("@", "Annika", "Person", "hunter", "sk9X", "Tinyville", ".125") if word in text]
    with pytest.raises(recstress.Refusal, match="its name suggests personal data"):
        recstress.load_run(folder.path).by("user.firstName")


def test_a_catalogue_in_parquet_with_an_embedding_and_numbers_of_several_kinds(tmp_path):
    items = pa.table(
        {
            "item_id": range(1, 1001),
            "embedding": [[0.5] * 8] * 1000,
            "year": DICE.integers(1950, 2021, 1000),
            "stars": [None, *DICE.integers(1, 11, 999).tolist()],
            "returns": np.where(DICE.random(1000) < 0.8, 0, DICE.integers(1, 500, 1000)),
            "weight": np.ones(1000, np.float16),
            "in_stock": DICE.random(1000) < 0.5,
        }
    )
    pq.write_table(items, tmp_path / "items.parquet")
    folder = with_files(
        tmp_path / "run", 1000, lambda index, _: {"item": str(index + 1)}, items=tmp_path / "items.parquet"
    )
    found = columns_of(folder)
    assert list(found.left_out) == ["item.embedding"]
    assert found.groupings["item.stars"].values == [str(stars) for stars in range(1, 11)]
    assert found.groupings["item.in_stock"].values == ["false", "true"]
    assert found.groupings["item.returns"].values[0] in ("under 1", "under 2", "under 3")
    edges = list(map(float, found.groupings["item.year"].starts))
    assert len(edges) > 10
    by_year = recstress.load_run(folder.path).by("item.year")["requests"]
    assert by_year.tolist() == np.histogram(items["year"], [*edges, np.inf])[0].tolist()


def test_of_an_event_log_only_what_stays_the_same_for_an_item_is_its_column(tmp_path):
    log = pd.DataFrame(WHAT).rename(columns={"id": "item"}).assign(time=1_767_225_600, user=7, rating=DICE.random(1500))
    file = csv_of(tmp_path / "log.csv", log)
    folder = with_files(tmp_path / "run", 10, lambda index, _: {"item": str(WHAT[index]["id"])}, items=file)
    assert list(columns_of(folder).groupings) == ["item.shelf"]
    assert pq.read_table(folder.path / "item_columns.parquet").num_rows == len({each["id"] for each in WHAT[:10]})


def test_a_users_file_beside_a_log_changes_nothing_that_is_replayed(tmp_path):
    log = pd.DataFrame({"time": 1_767_225_600 + np.arange(6000), "user": np.arange(6000) // 3, "item": 1})
    load = {"log": str(csv_of(tmp_path / "log.csv", log)), "rate": 100, "duration": "10s"}
    users = csv_of(tmp_path / "users.csv", pd.DataFrame({"user": range(100, 5000, 2), "platform": "tv"}))
    events = []
    for world in ({}, {"users": str(users)}):
        scenario = Scenario.model_validate({"targets": described(path="/{user}/{item}"), "load": load, "world": world})
        with tempfile.TemporaryFile() as spool:
            _, inputs, _ = gather(scenario, spool, draw=1)
            events.append(pa.Table.from_batches(read_batches(spool, inputs.events))[:1000])
    assert events[0].equals(events[1])
