"""What is kept at hand, read in one piece or filled for many at once gives what the plain way would."""

import csv
import json
import tempfile
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pytest

from recstress.drive.cluster.packed_rows import PackedRows
from recstress.ids import canonical
from recstress.plan.inputs import spool as spools
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.plan.routing import Routing
from recstress.plan.rows import CONTENT, blank, sendable
from recstress.protocols.http import templates
from recstress.scenario.read import check
from recstress.secret import Secrets
from recstress.taxonomy import REQUEST

IDS = ["007", "17", "-3", "0", "-0", 'a"b', "c\\d", "Zoë", "😀", "a,b", "x/y", "%s", "1.5", str(2**64 - 1), str(2**64)]
URL = "http://127.0.0.1:1"


def write(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def rows_for(body, **settings):
    target = {"url": URL, "protocol": "http", "recommend": {"path": "/", "json": body, "items": "@"}}
    with tempfile.TemporaryFile() as spool:
        scenario, inputs, _ = gather(check({"targets": [target]} | settings, "test"), spool)
        return np.concatenate(list(Plan(scenario, inputs, spool).chunks([0])))


def sent(body, row):
    return templates.renderer(templates.json_pieces(body, Secrets(), set()))(row)


@pytest.mark.parametrize("limit", [0, 1000])
def test_stored_ids_are_the_same_whether_or_not_they_fit_in_memory(monkeypatch, limit):
    for name in ("IDS_AT_HAND", "_MAPPED_BYTES", "_MAPPED_TEXT_BYTES"):
        monkeypatch.setattr(spools, name, limit)
    with tempfile.TemporaryFile() as spool:
        section = spools.append_texts(spool, len(IDS), [pa.array(IDS)])
        spool.flush()
        stored = spools.StoredIds(spool, section)
        for places in np.random.default_rng(1).integers(len(IDS), size=(50, 7)):
            assert stored.take(places).tolist() == [canonical(IDS[place]) for place in places]


def test_a_history_holds_odd_ids_in_their_one_form(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dice = np.random.default_rng(1)
    views = [(1_700_000_000 + second, IDS[dice.integers(5)], IDS[dice.integers(len(IDS))]) for second in range(200)]
    write("log.csv", [("time", "user", "item"), *views])
    rows = rows_for({"seen": "{history:9}"}, load={"log": "log.csv", "shape": "replay"})
    assert len(rows) == len(views)
    for (time, user, _), content in zip(views, rows["content"], strict=True):
        earlier = [canonical(item) for then, who, item in views if who == user and then < time]
        assert content["history"] == earlier[-9:]


def test_a_cell_is_sent_alike_whether_it_is_remembered_or_has_travelled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(templates, "_REMEMBERED_BYTES", 80)
    cells = {"a": "[1.50, 1e-07]", "b": "[NaN]", "c": f"[{10**24}]", "d": "", "e": '["é"]'}
    expected = {"a": "[1.5,1e-7]", "b": "[null]", "c": f"[{10**24}]", "d": "null", "e": '["é"]'}
    write("users.csv", [("user", "vector"), *cells.items()])
    rows = rows_for({"v": "{user.vector}"}, world={"users": "users.csv"}, load={"rate": 2000, "duration": "0.5s"})
    assert set(rows["user"]) == set(cells)
    for each in (rows, PackedRows.of(rows).unpack()):
        assert [sent("{user.vector}", row) for row in sendable(each)] == [expected[user] for user in rows["user"]]
    assert len(templates._CELLS_AS_JSON) < 4


def test_a_loop_fills_each_gap_from_its_own_entry():
    content = {"history": [*IDS, "a\nb", 5], "columns": {"user.pairs": [[1, 2], [], [3]]}}
    row = (*[7] * CONTENT, content, b"", b"")
    flat = {"each": "{history:99}", "as": {"id": "{each}", "text": "{each:text}", "user": "{user}", "at": "/{each}%"}}
    expected = [{"id": each, "text": str(each), "user": 7, "at": f"/{each}%"} for each in content["history"]]
    assert json.loads(sent(flat, row)) == expected
    nested = {"each": "{user.pairs}", "as": {"each": "{each}", "as": ["{each}", {"each": "{user}", "as": "{each}"}]}}
    assert json.loads(sent(nested, row)) == [[[1, [7]], [2, [7]]], [], [[3, [7]]]]


def test_texts_are_escaped_as_the_standard_library_does():
    for text in [*IDS, "".join(map(chr, range(300)))]:
        assert templates.in_url(text) == quote(text, safe="")
        assert templates.in_json(text) == json.dumps(text)[1:-1]


def test_a_call_meets_the_faults_that_a_row_of_the_plan_would():
    faults = [{"kind": "latency", "latency": "5ms", "share": 0.5, "from": "1s"}, {"kind": "reset", "until": "2s"}]
    routing = Routing(check({"targets": [{"url": URL}], "faults": faults, "load": {"duration": "3s"}}, "test"))
    dice = np.random.default_rng(1)
    rows = blank(300)
    rows["kind"], rows["seq"], rows["call"] = REQUEST, dice.integers(3000, size=300), dice.integers(3, size=300)
    rows["due"] = dice.integers(6, size=300) / 2
    one_by_one = [routing.assign_call(*each) for each in rows[["seq", "call", "target", "due"]].tolist()]
    assert one_by_one == routing.assign(rows).tolist()
    assert set(one_by_one) == {0, 1, 2, 3}
