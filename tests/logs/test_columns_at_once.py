"""Whole columns are read as each of their rows would be, and a few odd rows do not slow the others down."""

from unicodedata import is_normalized
from unittest.mock import Mock, patch

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from recstress.ids import canonical
from recstress.logs import files
from recstress.logs.events import order
from recstress.logs.files.database import open_database
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.formats.delimited import Delimited
from recstress.logs.values import ids_and_counts
from recstress.logs.values.ids_and_counts import all_numbers, doubt_about, read_id, read_ids
from support.logs import MS, read, write

NUMBER_LIKE = st.text("019-.,' E+e#Nna/\xa0é", max_size=9) | st.sampled_from(
    ["1.2345E+04", "1.234.567", "null", "#REF!", "1,234", "(not set)"]
)
PLAIN = st.text("01-_:Nna", max_size=6) | st.sampled_from(["NULL", "None", "nan", "undefined", "x" * 1001])
ANY_SCRIPT = st.text("1.0-aö商\u0308\u212b\u0663\uff21\u2003\x1f\0’", max_size=5)
DIGITS = st.text("019", max_size=3)


@given(st.one_of(*map(st.lists, (NUMBER_LIKE, PLAIN, ANY_SCRIPT, DIGITS))))
def test_a_column_of_ids_reads_as_each_cell_does(column):
    expected, refused, problems, looked_at = [], set(), {}, []
    for row, cell in enumerate(column):
        try:
            expected.append(read_id(cell))
        except ValueError:
            expected.append(None)
            refused.add(row)
    found = read_ids(pa.array(column, pa.string()), problems, looked_at.append).to_pylist()
    assert ([text and canonical(text) for text in found], set(problems)) == (expected, refused)
    doubtful = {text for text in found if text and (doubt_about(text) or not is_normalized("NFC", text))}
    assert doubtful <= set(looked_at)


NEAR_LIMITS = st.builds(int.__add__, st.sampled_from([0, 10**18, 2**63, -(2**63), 2**64]), st.integers(-1, 1))


@given(st.lists(st.none() | NEAR_LIMITS.map(str) | st.sampled_from(["07", "-0", "+1", "0x1", "1e3", "a"]), max_size=4))
def test_a_column_is_all_numbers_if_each_id_is_one(ids):
    expected = all(type(canonical(text)) is int for text in ids if text)
    assert all_numbers(pa.array(ids, pa.string())) == expected


@pytest.mark.parametrize("form", ["Größe {}", "商品{}", "10.0.{}.1", "-{}", " {} ", "1{:019}", '"{:,},000"'])
def test_usual_ids_are_not_read_one_by_one(form):
    rows = "".join(f"{MS},{form.format(number)},5\n" for number in range(1, 2000))
    with patch.object(ids_and_counts, "canonical", wraps=canonical) as singly:
        assert len({event[3] for event in read("time,user,item\n" + rows).events}) == 1999
    assert singly.call_count < 10


def test_an_address_is_not_suspected_of_being_a_number():
    assert read(f"time,user,item\n{MS},192.168.100.200,5\n").notes == []
    assert "remove the points" in read(f"time,user,item\n{MS},192.168.100,5\n").notes[0]


def _table(path):
    damaged, table = [], Delimited(path, "utf-8", files.text.head_of(path, "utf-8")[:1], Wanted({"a": "a"}, ["a"], {}))
    rows = [
        (line, *(cell.strip() for cell in row))
        for lines, columns in table.batches([0, 1], lambda _, *problem: damaged.append(problem))
        for line, *row in zip(lines.tolist(), *(column.to_pylist() for column in columns), strict=True)
    ]
    return rows, damaged


CELL = st.sampled_from(
    ["1", "2", "3", "", " ", '"4"', '"5,6"', '"7', '8"', ' "9"', '  "9"', '"1, ""2"""', 'x"y', "#", '""']
)
LINE = (
    st.lists(CELL, min_size=3, max_size=3)
    | st.lists(CELL, max_size=5)
    | st.sampled_from([["a", "b", "c"], ["1", "2", "3", ""]])
)


@given(st.lists(LINE, max_size=25), st.sampled_from([",", "\t", "::"]), st.sampled_from([30, 1000]))
@example([[' "9"', "1", "1"], ["1", '  "9"', "1"], ["1", '8"', '"7']], ",", 1000)
def test_a_file_reads_as_each_of_its_lines_does(lines, separator, block):
    path = write("".join(separator.join(line) + "\n" for line in ["abc", *lines]))
    with patch.multiple(files.text, _FIRST_BLOCK=block, _BLOCK=block):
        found = _table(path)
        with patch("pyarrow.csv.read_csv", side_effect=pa.ArrowInvalid):
            assert found == _table(path)


@pytest.mark.parametrize(
    ("odd", "rows", "damaged"),
    [("", 0, 0), (f"{MS},7", 0, 1), (f'{MS},7,5,"two\nlines"', 1, 0), (f'{MS},7,5,"no, ""yes"""', 1, 0)],
)
def test_an_odd_line_does_not_make_the_others_go_one_by_one(odd, rows, damaged):
    half = f"{MS},7,5,\n" * 1000
    with patch.object(Delimited, "_record", autospec=True, side_effect=Delimited._record) as singly:
        found = read(f"time,user,item,note\n{half}{odd}\n{half}")
    assert (len(found.events), [line for _, line, _ in found.log.damage.first]) == (2000 + rows, [1002] * damaged)
    assert singly.call_count <= 1


def test_rows_that_end_with_a_separator_do_not_go_one_by_one():
    with patch.object(Delimited, "_record", autospec=True, side_effect=Delimited._record) as singly:
        found = read("time,user,item\n" + f"{MS},7,5,\n" * 1000 + f"{MS},7,\n")
    assert [event[4] for event in found.events] == [5] * 1000 + [None]
    assert singly.call_count == 1


def test_small_batches_are_stored_together_and_in_order(monkeypatch):
    monkeypatch.setattr(order, "BATCH", 10)
    with open_database() as database:
        watched = Mock(wraps=database)
        order.store(watched, "numbers", pa.table({"n": range(25)}).to_batches(2))
        assert database.sql("select list(n order by rowid) from numbers").fetchall() == [(list(range(25)),)]
    assert watched.from_arrow.call_count == 3
