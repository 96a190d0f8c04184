"""One way to reach into a row, whichever format holds it."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from recstress import Refusal
from recstress.logs import files
from support.logs import MS, TWO, events, lines, parquet, read


def as_csv(rows):
    cells = [{key: json.dumps(v) if isinstance(v, dict | list) else v for key, v in row.items()} for row in rows]
    return pd.DataFrame(cells).to_csv(index=False)


SAVED = {
    "JSON Lines": lambda rows: lines(*rows),
    "an array in one line": json.dumps,
    "an indented array": lambda rows: gzip.compress(json.dumps(rows, indent=1).encode()),
    "indented objects": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
    "CSV": as_csv,
    "Parquet": lambda rows: parquet(**pa.Table.from_pylist(rows).to_pydict()),
}


def typed(key, text=None, number=None):
    return {"key": key, "value": {"string_value": text, "int_value": number}}


# By name: the rest of a row for an item, and the column to give.
ROWS = {
    "an object": (lambda i: {"extra": {"product": {"id": i}}}, "extra.product.id"),
    "an object under the field's name": (lambda i: {"item": {"id": i, "price": 3}}, None),
    "a list of objects": (lambda i: {"contexts": [{"id": i, "price": 3}]}, "contexts[].id"),
    "a list, without its brackets": (lambda i: {"contexts": [{"id": i}]}, "contexts.id"),
    "the first entry": (lambda i: {"a": {"shown": [{"id": i}, {"id": 1}]}}, "a.shown[0].id"),
    "the last entry": (lambda i: {"seen": [1, 2, i]}, "seen[-1]"),
    "a list of ids": (lambda i: {"clicked": [i]}, "clicked"),
    "a list of ids under the field's name": (lambda i: {"item_id": [i]}, None),
    "text in text": (lambda i: {"a": json.dumps({"b": json.dumps({"sku": i})})}, None),
    "pairs": (lambda i: {"tags": [{"name": "x", "value": 1}, {"name": "sku", "value": i}][:: i * 2 - 11]}, None),
    "typed pairs": (lambda i: {"params": [typed("a", "b"), typed("it", number=i)]}, "params.it"),
    "a URL in pairs": (lambda i: {"params": [typed("page_location", f"https://a.test/a/{i}")]}, "/a/{item}"),
    "a list beside pairs": (lambda i: {"params": [typed("item_id", "x")], "items": [{"item_id": i}]}, None),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("row", ROWS)
def test_a_value_inside_a_row(row, saved):
    rest, name = ROWS[row]
    content = SAVED[saved]([{"ts": time, "user": user} | rest(item) for time, _, _, user, item in TWO])
    found = read(content, **({"item": name} if name else {}))
    assert (found.events, found.log.damage.count) == (TWO, 0)


@pytest.mark.parametrize("saved", SAVED)
def test_each_id_of_a_list_is_an_event(saved):
    rows = [{"ts": MS, "user": user, "item": items} for user, items in enumerate([["a"], ["b", "c"], []])]
    assert [event[3:] for event in events(SAVED[saved](rows))] == [(0, "a"), (1, "b"), (1, "c"), (2, None)]


@pytest.mark.parametrize("saved", SAVED)
def test_lists_of_times_and_items_run_side_by_side(saved):
    rows = [{"user": 7, "time": [MS, MS + 1], "item": [5, 6]}, {"user": 8, "time": [MS], "item": [5, 6]}]
    found = read(SAVED[saved](rows))
    assert [(event[0] - MS, *event[3:]) for event in found.events] == [(0, 7, 5), (1, 7, 6)]
    assert found.log.damage.count == 1


def test_a_map_in_parquet():
    maps = pa.array([[("sku", "5")], [("x", "y"), ("sku", "6")]], pa.map_(pa.string(), pa.string()))
    assert events(parquet(ts=[MS, MS + 1000], user=[7, 8], tags=maps)) == TWO


def test_a_long_parquet_file_gives_each_row_once():
    found = events(parquet(ts=[MS + n for n in range(9000)], user=range(9000), item=[[n] for n in range(9000)]))
    assert [event[3:] for event in found] == [(n, n) for n in range(9000)]


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_is_cut_between_its_objects_wherever_a_block_ends(indent, monkeypatch):
    monkeypatch.setattr(files.text, "_FIRST_BLOCK", 31)
    monkeypatch.setattr(files.text, "_BLOCK", 37)
    items = ["a}", 'b"{', "c\\", 'd\\"]', "é"] * 4
    rows = [{"ts": MS + n, "user": {"id": n}, "item": item} for n, item in enumerate(items)]
    assert [event[4] for event in events(json.dumps(rows, indent=indent, ensure_ascii=False))] == items


def test_an_array_may_be_one_line_of_any_length():
    assert len(events(json.dumps([{"ts": MS, "user": 7, "item": 5, "note": "x" * 3000}] * 1000))) == 1000


def test_an_array_may_stand_below_a_comment_and_in_a_fence():
    array = json.dumps([{"ts": t, "user": u, "item": i} for t, _, _, u, i in TWO], indent=1)
    found = read(f'// the "{{last" export\n```json\n{array}\n```\n')
    assert (found.events, found.notes) == (TWO, [])


def test_damage_in_an_array_has_its_line():
    sound = json.dumps({"ts": MS, "user": 7, "item": 5})
    found = read(f'[\n{sound},\n{{"ts": }},\n{sound}, null,\n{sound},\n{sound}\n]')
    assert (len(found.events), [line for _, line, _ in found.log.damage.first]) == (4, [3, 4])


@pytest.mark.parametrize("cut", [1, 3, 9])
def test_an_array_that_is_cut_off_is_refused(cut):
    with pytest.raises(Refusal, match="cut off or broken after line"):
        events(json.dumps([{"ts": MS, "user": 7, "item": 5}] * 3, indent=1)[:-cut])


def test_the_events_may_be_a_list_in_one_object():
    Path("export").write_text(
        json.dumps({"data": [{"ts": t, "user": u, "item": i} for t, _, _, u, i in TWO]}, indent=1)
    )
    assert events(Path("export")) == TWO
