import gzip
import json
import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recstress import Refusal
from recstress.logs.events.log import open_log
from recstress.logs.experiment_counts import read_counts
from recstress.scenario.log_options import Reading
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, REQUEST
from support.logs import MS, events, read

reuses_the_folder = settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])


def body(user=7, item=5, **more):
    return json.dumps({"context": {"simple": {"27": 9, "25": item, "57": user}}} | more)


@pytest.mark.parametrize(
    "line",
    [
        f'recommendation\t1\t{MS}\t{body()}\t{{"userID":7}}\t\r\n',
        f"null\n# note\nrecommendation_request\t{body(limit=6)},2024-03-31 14:05:09,000\n",
        body(type="recommendation_request", timestamp=MS) + "\n",
    ],
    ids=["idomaar", "contest", "json-lines"],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_orp_formats(line, pack):
    assert events(pack(line.encode())) == [(MS, REQUEST, 9, 7, 5)]


def test_a_folder_of_logs_with_an_item_update(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a").write_text(body(user=2**60 + 1, item=None, event_type="impression", timestamp=MS))
    (tmp_path / "logs" / "b").write_text('{"id": 4, "domainid": 9, "flag": 1, "updated_at": "2024-03-31 14:05:09"}')
    assert events(tmp_path / "logs") == [(MS, IMPRESSION, 9, 2**60 + 1, None), (MS, ITEM_UPDATE, 9, None, 4)]
    with open_log(tmp_path / "logs", Reading()) as log:
        assert next(log.in_order())["recommendable"].to_pylist() == [True, False]


def test_the_real_log(real_log):
    found = events(real_log)
    assert Counter(event[1] for event in found) == {IMPRESSION: 864, REQUEST: 136}
    assert found == sorted(found, key=lambda event: event[0])


@pytest.mark.parametrize(
    "text",
    [
        "time,user,item\n2024-03-31T14:05:09Z,ann,5\n",
        "\ufeffExport of March\r\n\r\nUser ID;Item_ID;Timestamp\r\n;;\r\nann;5.0;31.03.2024 14:05:09\r\n",
        "TS\tUSER\tSKU\n1711893909\t ann \t5\n",
        "date,time,user,item\n03/31/2024,2:05:09 PM,ann,5\n",
        'time,user,item\n"March 31, 2024 16:05:09 +02:00",ann,5',
        '{"Time": 1711893909000, "user": "ann", "item": "5"}\n\n',
    ],
)
def test_an_event_log_as_people_save_it(text):
    assert events(text) == [(MS, IMPRESSION, 1, "ann", 5)]


@pytest.mark.parametrize("spelling", ["12,345", "12\xa0345", "12345.0", "1.2345E+04", "\uff11\uff12345"])
def test_a_numeric_id_as_a_spreadsheet_shows_it(spelling):
    assert events(f"time;user;item\n{MS};ann;{spelling}\n") == [(MS, IMPRESSION, 1, "ann", 12345)]


@pytest.mark.parametrize(
    ("row", "note"), [("ann;12.345", "12.345 is taken as text"), (";5", "names no user"), ("ann;#REF!", "line 4")]
)
def test_a_doubtful_id_gets_a_note(row, note):
    assert note in read(f"time;user;item\n{MS};;1\n{MS};;2\n{MS};{row}\n").notes[0]


def test_parquet_with_mapped_columns():
    table = pd.DataFrame(
        {"when": [pd.Timestamp(MS, unit="ms")], "who": ["007"], "item": [5], "site": ["x"], "kind": ["Request"]}
    )
    assert events(table.to_parquet(), time="when", user="who") == [(MS, REQUEST, "x", "007", 5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,user,item\n01/02/2024,1,1\n", "may put the day or the month first"),
        ("time,person,item\n1,1,1\n", "no column for user"),
        ("time,user,item\n" + "soon,1,1\n" * 3 + "2024-01-01,1,1\n", "3 of 4 lines cannot be read"),
        ("time,user,item\n2024-01-01,1.23457E+17,1\n", "a spreadsheet has rounded"),
        ("time,user,item\n", "has no data"),
        ("time,user,item\n".encode("utf-16"), "UTF-8"),
        ("time,user,item\n1,1," + "x" * 2**21, "at most 1 MiB"),
        (gzip.compress(b"time,user,item\n" * 99, mtime=0)[:-9], "cut off"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_doubtful_log_is_refused_with_the_cause(content, message):
    with pytest.raises(Refusal, match=message):
        events(content)


def test_a_damaged_line_is_counted_with_its_number():
    good = f"impression\t1\t{MS}\t{body()}\n"
    found = read(good + good[:60] + "\n" + good)
    assert len(found.events) == 2
    assert "Damaged lines left out: 1. export, line 2:" in found.notes[0]


ids = st.integers(-(2**63), 2**64 - 1) | st.text(
    st.characters(categories=["L", "P", "Sm"]), min_size=1, max_size=9
).map("x{}".format)


@reuses_the_folder
@given(
    st.lists(st.tuples(st.integers(10**9, 2 * 10**9), ids, ids), min_size=1, max_size=8, unique_by=lambda row: row[0]),
    st.sampled_from([",", ";", "\t", "json"]),
)
def test_any_table_reads_back(rows, form):
    table = pd.DataFrame(
        [(datetime.fromtimestamp(time, UTC).isoformat(), user, item) for time, user, item in rows],
        columns=["time", "user", "item"],
        dtype=object,
    )
    text = (
        "\n".join(map(json.dumps, table.to_dict("records"))) if form == "json" else table.to_csv(sep=form, index=False)
    )
    assert events(text) == [(time * 1000, IMPRESSION, 1, user, item) for time, user, item in sorted(rows)]


@reuses_the_folder
@given(st.sampled_from([f"impression\t1\t{MS}\t{body()}", f"{MS},7,5"]), st.integers(1, 40), st.binary(max_size=12))
def test_a_mangled_line_is_read_or_counted_or_refused(good, place, junk):
    header = b"" if "{" in good else b"time,user,item\n"
    mangled = good.encode()[:place] + junk.replace(b"\n", b"").replace(b"\r", b"") + good.encode()[place + 3 :]
    try:
        found = read(header + b"\n".join([good.encode(), good.encode(), mangled, good.encode()]))
    except Refusal as refusal:
        assert re.match(f"export, line {3 + bool(header)}: this is not UTF-8 text", str(refusal))
    else:
        assert len(found.events) + found.log.damage.count == 4


def counts(text):
    Path("counts.csv").write_text(text)
    return read_counts(Path("counts.csv"))


def test_counts_from_a_spreadsheet():
    table, notes = counts(
        "Our test\n\nSystem;Day;Requests;Clicks;CTR\nA;13.01.2024;1.234;12;1%\na;14.01.2024;1 "
        "000;7,0;\nTotal;;2.234;19;\n"
    )
    assert table[["system", "requests", "clicks"]].to_numpy().tolist() == [["A", 1234, 12], ["A", 1000, 7]]
    assert notes == ["Line 6 is a total and was left out."]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,10,11", "more clicks"),
        ("a,10,1", "a second row"),
        ("b,10,", "clicks is empty"),
        ("b,-1,0", "not a whole number"),
    ],
)
def test_a_doubtful_count_is_refused_with_its_line(row, message):
    with pytest.raises(Refusal, match=f"line 3: .*{message}"):
        counts(f"system,requests,clicks\na,10,1\n{row}\n")
