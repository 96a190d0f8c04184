"""Logs in the shapes that public data sets and warehouses give them."""

import bz2
import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from recstress import Refusal
from recstress.taxonomy import CLICK, IMPRESSION, ITEM_UPDATE, REQUEST
from support.logs import MS, TWO, S, events, lines, parquet, read

POSITIONS = {"user": "1", "item": "2", "time": "4"}


SHAPES = {
    "no header": (f"7\t5\t4\t{S}\n8\t6\t2\t{S + 1}\n", POSITIONS),
    "colons": (f"7::5::4::{S}\n8::6::2::{S + 1}\n", POSITIONS),
    "colons and clocks": ("user::item::time\n7::5::2024-03-31 14:05:09\n8::6::2024-03-31 14:05:10\n", {}),
    "positions under a header": (f"a,b,c,d\n7,5,4,{S}\n8,6,2,{S + 1}\n", POSITIONS),
    "numbered by pandas": (f"0,1,2,3\n7,5,4,{S}\n8,6,2,{S + 1}\n", POSITIONS),
    "words that could be a header": (f"7,5,page,{S},shop\n8,6,page,{S + 1},shop\n", POSITIONS),
    "typed header": (f"user_id:token\titem_id:token\ttimestamp:float\n7\t5\t{S}\n8\t6\t{S + 1}\n", {}),
    "titles that start with a quote": (f'7\t5\t"Heroes\t{S}\n8\t6\t"Weird Al" Y\t{S + 1}\n', POSITIONS),
    "JSON in a cell": (f'user,item,ts,more\n7,5,{S},"{{""a"":\n{{""b"": 1, ""c"": 2}}}}"\n8,6,{S + 1},\n', {}),
    "a column that is no publisher": (f"user,item,ts,site\n7,5,{S},a\n8,6,{S + 1},b\n", {"publisher": "none"}),
    "NaN in JSON": (lines(*({"user": u, "item": i, "ts": t, "rating": float("nan")} for t, _, _, u, i in TWO)), {}),
    "bzip2": (bz2.compress(f"user,item,ts\n7,5,{S}\n8,6,{S + 1}\n".encode()), {}),
    "nested": (
        lines(
            {"ts": MS, "user": {"id": 7, "type": "update"}, "page": {"type": "a"}, "properties": {"product_id": 5}},
            {"ts": MS + 1000, "user": {"id": 8}, "properties": {"product_id": 6}},
        ),
        {},
    ),
    "nested, by path": (lines(*({"a": {"b/'": u}, "item": i, "ts": t} for t, _, _, u, i in TWO)), {"user": "a.b/'"}),
    "a list of events": (
        lines(*({"session": u, "ts": 1, "events": [{"aid": i, "ts": t}]} for t, _, _, u, i in TWO)),
        {"item": "aid"},
    ),
    "a list that is not of events": (
        lines(*({"user": u, "ts": t, "item": i, "shown": [{"item": 1}, {"item": 2}]} for t, _, _, u, i in TWO)),
        {},
    ),
    "a column of URLs": (
        f"ts,user,url\n{S},7,https://shop.example/p/5?ref=a\n{S},7,/cart\n{S + 1},8,/p/6/\n",
        {"item": "/p/{item}"},
    ),
    "JSON text in JSON": (
        lines(*({"ts": t, "payload": json.dumps({"user_id": u, "item_id": i})} for t, _, _, u, i in TWO)),
        {},
    ),
    "JSON text, by path": (f'ts,user,x\n{S},7,"{{""a"": 5}}"\n{S + 1},8,"{{""a"": 6}}"\n', {"item": "x.a"}),
    "names beside ids": (f"customer,customer_id,product,product_id,ts\nAnn,7,Hat,5,{S}\nAnn,8,Hat,6,{S + 1}\n", {}),
    "a user's time and an item's type": (
        lines(
            *(
                {"user": {"id": u, "ts": 1e9}, "item": {"id": i, "type": "update"}, "meta": {"time": t}}
                for t, _, _, u, i in TWO
            )
        ),
        {},
    ),
    "Hive's text": (f"7\x015\x01a b\x01{S}\n8\x016\x01c d\x01{S + 1}\n", POSITIONS),
    "psql": (f" ts | user | item\n----+------+-----\n {S} | 7 | 5\n {S + 1} | 8 | 6\n(2 rows)\n", {}),
    "Markdown": (f"| ts | user | item |\n|:---|---:|---|\n| {S} | 7 | 5 |\n| {S + 1} | 8 | 6 |\n", {}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape(shape):
    content, columns = SHAPES[shape]
    found = read(content, **columns)
    assert found.events == TWO
    assert not found.log.damage.count


def test_each_event_of_a_list_is_a_row_and_keeps_its_line():
    sound = {"session": 7, "events": [{"item": 5, "ts": MS}, {"item": 6, "ts": MS + 1}, {"item": 6, "ts": "soon"}]}
    found = read(lines(sound, {"session": 8, "events": []}, {"session": 9}, sound) + "{oops\n")
    assert [event[3:] for event in found.events] == [(7, 5), (7, 5), (7, 6), (7, 6)]
    assert [line for _, line, _ in found.log.damage.first] == [1, 3, 4, 5]


@pytest.mark.parametrize(
    "save", [lambda rows: lines(*rows), lambda rows: parquet(**pa.Table.from_pylist(rows).to_pydict())]
)
def test_an_event_with_an_empty_list_of_items_is_a_page_that_is_no_item(save):
    lists = [
        {"items": [{"item_id": 5}, {"item_id": 6}]},
        {"items": []},
        {"items": None},
        {},
        {"items": [{"item_id": 4}]},
    ]
    found = read(save([{"ts": MS, "user": user} | items for user, items in enumerate(lists)]))
    assert [event[3:] for event in found.events] == [(0, 5), (0, 6), (1, None), (2, None), (3, None), (4, 4)]
    assert not found.log.damage.count


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_column_of_json_gives_its_fields(kind):
    cells = [
        '{"items": [{"sku": 5}, {"sku": 6}]}',
        "",
        '{"items": [',
        '{"items": [{"sku": [1]}]}',
        '{"items": [{"sku": 4}]}',
    ]
    frame = pd.DataFrame({"ts": pd.Timestamp(MS, unit="ms"), "user": range(5), "event_properties": cells})
    getattr(frame, f"to_{kind}")("export", index=False)
    found = read(Path("export"))
    assert [event[3:] for event in found.events] == [(0, 5), (0, 6), (1, None), (4, 4)]
    assert [line - (kind == "csv") for _, line, _ in found.log.damage.first] == [3, 4]


def test_objects_with_no_line_break_between_them_are_refused():
    with pytest.raises(Refusal, match="one object on each line"):
        events(json.dumps({"ts": MS, "user": 7, "item": 5}) * 2)


def test_a_key_may_first_occur_late_in_a_file():
    early = {"session": 1, "item": 5, "ts": MS}
    assert events(lines(*[early] * 8000, early | {"userId": 9, "event": "request"}))[-1] == (MS, REQUEST, 1, 9, 5)


def test_a_quote_that_is_not_closed_costs_one_row():
    found = read(f'ts,user,item,title\n{S},7,5,"a\n' + f"{S},7,5,b\n" * 3 + f'{S},7,5,"c, d"\n{S},7,5,"e\n')
    assert (len(found.events), [line for _, line, _ in found.log.damage.first]) == (4, [2, 7])


def test_parquet_with_structs_and_lists():
    times = [MS, MS + 1000]
    assert events(parquet(ts=times, user=[{"id": 7}, {"id": 8}], item=[{"id": 5}, {"id": 6}])) == TWO
    listed = [[{"ts": MS, "item": {"id": 5}}], [], [{"ts": MS + 1000, "item": {"id": 6}}]]
    assert events(parquet(user=[7, 9, 8], events=listed)) == TWO


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([b"17"]), 17),
        (pa.array([b"\xff\x01"]), "ff01"),
        (pa.array([Decimal(11)], pa.decimal128(38, 9)), 11),
        (pa.array([Decimal(110)], pa.decimal128(38, 3)), 110),
        (pa.array([Decimal(0)], pa.decimal128(38, 9)), 0),
        (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        (pa.array([123456789012.0]), 123456789012),
        (pa.array([4e15]), 4 * 10**15),
        (pa.array([float("nan")]), None),
        (pa.array(["007"]).dictionary_encode(), "007"),
        (pa.array([uuid.UUID(int=5).bytes], pa.uuid()), str(uuid.UUID(int=5))),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_an_id_in_parquet(column, expected):
    assert events(parquet(ts=[MS], user=[1], item=column))[0][4] == expected


@pytest.mark.parametrize("column", [pa.array([2.0**60]), pa.array([2.0**25], pa.float32())])
def test_an_id_that_a_float_has_rounded_is_refused(column):
    with pytest.raises(Refusal, match="stored as a float"):
        events(parquet(ts=[MS], user=[1], item=column))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([datetime.fromtimestamp(S, UTC)], pa.timestamp("ns", "Europe/Berlin")), MS),
        (pa.array([date(2024, 3, 31)]), MS - MS % 86_400_000),
        (pa.array([S + 0.5]), MS + 500),
        (pa.array([MS * 1e6]), MS),
    ],
)
def test_a_time_in_parquet(column, expected):
    assert events(parquet(ts=column, user=[1], item=[1]))[0][0] == expected


def test_a_row_with_no_user_falls_back_on_its_session():
    found = read(f"session_id,user_id,item,ts\n21,NA,5,{S}\n22,8,5,{S}\n,,5,{S}\n")
    assert [event[3] for event in found.events] == [21, 8, None]
    assert "session stands in for one: 1" in found.notes[0]


def kinds_of(words, **mapped):
    found = read("ts,user,item,event\n" + "".join(f"{S},7,5,{word}\n" for word in words), kinds=mapped)
    return [event[1] for event in found.events], found.notes


def test_no_row_is_dropped_for_its_kind():
    assert kinds_of(["remove_from_cart", "", "購入", "3", "Item-Update"]) == ([IMPRESSION] * 4 + [ITEM_UPDATE], [])


def test_a_click_is_a_view_unless_the_log_has_requests():
    assert kinds_of(["click", "view"])[0] == [IMPRESSION, IMPRESSION]
    assert kinds_of(["click", "request"])[0] == [CLICK, REQUEST]


def test_kinds_can_be_mapped_and_ignored():
    kinds, notes = kinds_of(["Shown", "tap", "scroll"], shown="request", tap="click", scroll="ignore", scrol="ignore")
    assert kinds == [REQUEST, CLICK]
    assert notes == [
        "Rows left out for an ignored kind: 1.",
        "The log has no event of the kind scrol; did you mean scroll?",
    ]


def test_every_missing_column_is_named_in_one_order():
    with pytest.raises(Refusal, match=r"no column for time \(such .*\), user \(given as who\) or item \(such as item"):
        events("a,b,c\nx,y,z\n", user="who")
