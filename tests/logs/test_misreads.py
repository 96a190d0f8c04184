"""Files that could pass for sound ones, and would then give wrong users or items."""

import pytest

from recstress import Refusal
from recstress.logs.events.log import Log
from recstress.logs.files.database import open_database
from recstress.logs.values.numbers import respell_numbers
from recstress.scenario.log_options import Reading
from support.logs import S, events, read, write


def test_a_session_is_not_the_user_who_has_its_number():
    rows = [(1, 2), (2, "NA"), (2, ""), (3, "NA"), (4, 9), (9, "")]
    found = read("session_id,user_id,item,ts\n" + "".join(f"{session},{user},5,{S}\n" for session, user in rows))
    assert [event[3] for event in found.events] == [2, 10, 10, 3, 9, 11]
    assert "Sessions that had the number of a user, and were given a new one: 2." in found.notes
    assert not found.log.text_ids


def test_a_text_that_is_both_a_session_and_a_user_is_one_person():
    assert [event[3] for event in events(f"anonymous_id,user_id,item,ts\nab1,,5,{S}\nab1,ab1,5,{S}\n")] == ["ab1"] * 2


def with_items(cells):
    return "ts\tuser\titem\n" + "".join(f"{S}\t7\t{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["A3-0 A4-1 A5-0", "A5-1 A6-0"],
        ["N1", "N1 N2", ""],
        ["1|2|3|4", "5|6|7|8"],
        ["17, 4", "17"],
        ["['a', 'b']", "['c']"],
        ["[1 2]", "[3 4]"],
        ["{1,2}", "{3}"],
    ],
    ids=str,
)
def test_several_ids_in_a_cell_are_not_one_item(cells):
    with pytest.raises(Refusal, match="the column item has several ids in one cell"):
        events(with_items(cells))


@pytest.mark.parametrize(
    "cells",
    [["Song A", "Up", "Toy Story 2"], ["AB12 34", "CD56 78"], ["1,234", "99"], ["{0a1b-2c}", "{3d-4e}"], ["[REC]"]],
    ids=str,
)
def test_an_id_may_have_spaces_or_brackets(cells):
    assert len({event[4] for event in events(with_items(cells))}) == len(cells)


@pytest.mark.parametrize(
    ("ids", "kept"),
    [
        ("5001,5002,Total", "5001,5002"),
        ("A-1,Subtotal:,A-2,Grand Total", "A-1,A-2"),
        ("mug,pot,SUM", "mug,pot"),
        ("mug,Total,pot", "mug,Total,pot"),
    ],
)
@pytest.mark.parametrize("field", ["item", "user"])
def test_a_spreadsheet_s_total_is_no_id(field, ids, kept):
    path = write("id,amount\n" + "".join(f"{each},1\n" for each in ids.split(",")))
    with open_database() as database:
        log = Log(database, path, Reading(), only=field)
        assert log.one(f"""string_agg("{field}", ',' order by rowid)""") == (kept,)
        assert log.damage.left_out.total() == ids.count(",") - kept.count(",")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("12,50|30|-0,5", "12.50|30|-0.5"),
        ("1.234,50|1.000|7,125", "1234.50|1000|7.125"),
        ("1\u202f234,5|2", "1234.5|2"),
        ("1,234.50|1,000", "1234.50|1000"),
        ("1'234.50|3", "1234.50|3"),
        ("12,5|NA", "12.5|NA"),
        ("101.102.103", None),
        ("1,234|5", None),
        ("1.234|5", None),
        ("12,50|1,2,3", None),
        ("12,50|007", None),
        ("12,50|12.5", None),
    ],
)
def test_numbers_are_respelt_where_one_decimal_mark_fits_them_all(written, meant):
    with open_database() as database:
        database.execute("create table cells as select unnest(?) as value", [written.split("|")])
        respell_numbers(database, "cells", "value")
        assert "|".join(value for (value,) in database.sql("from cells").fetchall()) == (meant or written)
