"""Ids, times and damage, also in files so long that whole columns are read at once."""

from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from recstress import Refusal
from recstress.logs import files
from recstress.logs.values.time_columns import Times
from support.logs import MS, events, read, write

DAY = 86_400_000
TEN = 1_709_287_200_000  # 2024-03-01 10:00:00


def test_zero_is_an_id_everywhere_but_in_orp():
    assert events(f"time,user,item\n{MS},0,0.0\n")[0][3:] == (0, 0)
    orp = f'impression\t1\t{MS}\t{{"context": {{"simple": {{"27": 9, "25": 0, "57": 0}}}}}}\n'
    assert events(orp)[0][3:] == (None, None)


@pytest.mark.parametrize(
    ("odd", "text"), [(-(2**63), False), (2**64 - 1, False), (0, False), (2**64, True), ("07", True), ("-0", True)]
)
def test_only_an_id_that_is_no_64_bit_number_makes_its_column_text(odd, text):
    found = read(f"time,user,item\n{MS},7,5\n{MS},{odd},5\n")
    assert found.events[1][3] == (str(odd) if text else odd)
    assert found.log.text_ids == ({"user"} if text else set())


def test_a_browser_s_word_for_nobody_is_no_user():
    assert [event[3] for event in events(f"time,user,item\n{MS},undefined,5\n{MS},(not set),5\n")] == [None, None]


@pytest.mark.parametrize(("rows", "noted"), [(1400, False), (2100, True)])
@pytest.mark.parametrize(("field", "other"), [("user", "item"), ("item", "user")])
def test_an_id_with_most_of_the_events_is_pointed_out(rows, noted, field, other):
    ids = ["guest"] * rows + list(range(3000 - rows))
    notes = read(f"time,{field},{other}\n" + "".join(f"{MS},{each},{n}\n" for n, each in enumerate(ids))).notes
    assert [note.startswith(f"The {field} guest has 70% of all events") for note in notes] == [True] * noted


def test_accents_are_joined_only_where_both_spellings_occur():
    rows = "".join(f"{MS},{user},5\n" for user in ("ré", "re\u0301", "mo\u0308"))
    assert [event[3] for event in events("time,user,item\n" + rows)] == ["ré", "ré", "mo\u0308"]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-01 11:00:00 GMT+0100",
        "2024-03-01 05:00:00 UTC-5",
        "Fri Mar 01 2024 11:00:00 GMT+0100 (Central European Standard Time)",
        "202403011000",
        "2024030110",
        "20240301100000000",
        "1.7092872E9",
        "1.7092872e+09",
        "1.709287200E+09",
        "1.7092872E12",
        "01/Mar/2024:11:00:00 +0100",
        "2024-03-01 11:00:00.000 +0100 CET m=+0.000041",
        "2024-03-01T11:00+01:00[Europe/Berlin]",
        "2024-03-01 05:00:00.000 America/New_York",
        "Fri Mar 01 11:00:00 CET 2024",
        "01-MAR-24 10.00.00.000000 AM",
        "2024-03-01-10.00.00.000000",
        "2024-03-01_10-00-00",
        "638448840000000000",
        '"Mar 1, 2024 @ 10:00:00.000"',
        "2024年3月1日 10:00",
    ],
)
def test_a_time(spelling):
    assert events(f"time,user,item\n{spelling},7,5\n")[0][0] == TEN


@pytest.mark.parametrize("spelling", ["2024-03-01 10.05", "2024-03-01 10-05", "2024-03-01 10-05-00", "1.3.2024 10.05"])
def test_a_clock_without_colons_has_no_fraction_and_no_offset(spelling):
    assert events(f"time,user,item\n{spelling},7,5\n")[0][0] == TEN + 300_000


@pytest.mark.parametrize("zone", ["CST", "Europe/Nowhere"])
def test_an_unclear_zone_is_refused(zone):
    with pytest.raises(Refusal, match=f"unknown time zone {zone}"):
        events(f"time,user,item\n2024-03-01 10:00 {zone},7,5\n")


@pytest.mark.parametrize("dates", [("24-03-01",), ("24/03/01", "24/03/02"), ("23.12.31", "24.01.01")])
def test_a_short_year_that_may_come_first_is_refused(dates):
    with pytest.raises(Refusal, match="may put the year or the day first"):
        events("time,user,item\n" + "".join(f"{date} 10:00,7,5\n" for date in dates))


@pytest.mark.parametrize("dates", [("29/02/24", "01/03/24"), ("2/29/24", "3/1/24"), ("31.12.23", "01.03.24")])
def test_a_short_year_that_comes_last(dates):
    assert events("time,user,item\n" + "".join(f"{date} 10:00,7,5\n" for date in dates))[1][0] == TEN


@pytest.mark.parametrize("none", ["0", "1970-01-01 01:00:00"])
def test_the_start_of_1970_among_real_times_is_a_missing_time(none):
    found = read(f"time,user,item\n{none},7,5\n{MS},7,5\n{MS},7,5\n")
    assert (found.log.span, [line for _, line, _ in found.log.damage.first]) == ((MS, MS), [2])


def test_small_numbers_beside_a_column_of_dates_are_not_taken_for_the_time():
    content = f"user,item,time,created_at\n7,5,42,{MS}\n"
    with pytest.raises(Refusal, match="--column time=created_at"):
        events(content)
    assert [events(content, time=name)[0][0] for name in ("created_at", "time")] == [MS, 42_000]


def test_a_count_from_the_start_of_the_log_may_be_zero():
    assert [event[0] for event in events("time,user,item\n0,7,5\n90001,7,5\n")] == [0, 90_001_000]


@pytest.mark.parametrize("usual", ["2024-03-01 10:00:00", "2024-03-01T10:00:00.25Z", "2024-03-01T11:00:00+01:00"])
@pytest.mark.parametrize("odd", ["2024-03-01", "2024-03-01 10:00:00.0006", "2024-03-01T05:00-0500", "1969-12-31", ""])
def test_a_column_of_iso_times_reads_as_each_cell_does(usual, odd):
    times, problems = Times("log", list), {}
    found = times.read_all(pa.array([usual] * 300 + [odd]), problems)
    assert found[0] == times.read(usual)
    assert list(problems) == [300] if odd in ("1969-12-31", "") else found[-1] == times.read(odd)


def test_a_time_that_a_spreadsheet_has_rounded_is_refused():
    with pytest.raises(Refusal, match="has rounded the time"):
        events("time,user,item\n1.70929E+09,7,5\n")


SPELLINGS = {
    "seconds": lambda at: f"{at.timestamp():.0f}",
    "nanoseconds": lambda at: f"{at.timestamp():.0f}000000000",
    "iso": datetime.isoformat,
    "padded": lambda at: f" {at.timestamp():.0f} ",
    "offset": lambda at: at.astimezone(timezone(timedelta(hours=5.5))).isoformat(" ", "milliseconds"),
    "javascript": lambda at: f"{at + timedelta(hours=1):%a %b %d %Y %H:%M:%S} GMT+0100 (CET)",
    **{
        form: lambda at, form=form: at.strftime(form)
        for form in (
            "%Y-%m-%d %H:%M:%S UTC",
            "%Y-%m-%dT%H:%M:%S.%fZ",
            "%Y%m%d%H%M%S",
            "%d/%m/%Y %H:%M:%S",
            "%m/%d/%Y %I:%M:%S %p",
            "%d.%m.%Y %H:%M:%S",
            "%d.%m.%Y %H.%M.%S",
            "%Y-%m-%d_%H-%M-%S",
            "%Y-%m-%d %H:%M:%S +0000 UTC",
            "%d/%b/%Y:%H:%M:%S %z",
        )
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_long_column_of_times_is_not_read_cell_by_cell(spelling, monkeypatch):
    truth = TEN + 3_601_000 * np.arange(1000)
    cells = [SPELLINGS[spelling](datetime.fromtimestamp(ms / 1000, UTC)) for ms in truth.tolist()]
    cells[500], cells[501] = (
        "soon",
        datetime.fromtimestamp(truth[501] / 1000, timezone(timedelta(hours=-3))).isoformat(),
    )
    times, problems, singly = Times("export", lambda: [pa.array(cells)]), {}, []
    monkeypatch.setattr(times, "read", lambda cell: singly.append(cell) or Times.read(times, cell))
    assert np.flatnonzero(times.read_all(pa.array(cells), problems) != truth).tolist() == list(problems) == [500]
    assert len(singly) < 60


@pytest.mark.parametrize(("usual", "odd"), [(TEN // 1000, "20240301"), (TEN, "202403010000")])
def test_a_date_in_digits_is_no_count_among_counts(usual, odd):
    cells = pa.array([str(usual)] * 301 + [odd] + [str(usual)] * 698)
    assert Times("export", lambda: [cells]).read_all(cells, {})[301] == TEN - TEN % DAY


def test_one_file_of_a_folder_settles_whether_the_day_comes_first():
    write("time,user,item\n01/03/2024 10:00,7,5\n", "log/a.csv")
    write("time,user,item\n13/03/2024 11:00,7,5\n", "log/b.csv")
    assert events(Path("log"))[0][0] == TEN


def test_dates_with_no_time_are_spread_over_their_day():
    found = read("date,user,item\n" + "".join(f"2024-03-0{day},7,{n}\n" for n, day in enumerate([2, 1, 1, 2, 1, 1])))
    midnight = TEN - TEN % DAY
    assert [((event[0] - midnight) / DAY, event[4]) for event in found.events] == [
        *[(0, 1), (0.25, 2), (0.5, 4), (0.75, 5)],
        *[(1, 0), (1.5, 3)],
    ]
    assert "exact to the day" in found.notes[0]


@pytest.mark.parametrize("step", [1000, 60_000, 3_600_000])
def test_a_busy_log_with_coarse_times_comes_in_no_bursts(step):
    rows = "".join(f"{(TEN + n // 50 * step) // 1000},7,5\n" for n in range(300))
    assert set(np.diff([event[0] for event in events("time,user,item\n" + rows)])) == {step // 50}


def test_damaged_rows_keep_their_lines_across_blocks(monkeypatch):
    monkeypatch.setattr(files.text, "_FIRST_BLOCK", 100)
    monkeypatch.setattr(files.text, "_BLOCK", 100)
    odd = {10: "", 20: f'{MS},7,5,"two', 21: 'lines"', 30: "soon,7,5,", 41: f"{MS},7", 60: f"{MS},7,5,a,b", 70: ",,,"}
    odd |= {75: f'{MS},7,5,"a', 76: "b" * 300, 77: 'c"', 80: "time,user,item,note", 90: f"{MS},7,#REF!,"}
    text = "Export\ntime,user,item,note\n" + "".join(odd.get(line, f"{MS},7,5,") + "\n" for line in range(3, 100))
    found = read(text)
    assert [line for _, line, _ in found.log.damage.first] == [30, 41, 60, 90]
    assert len(found.events) == 97 - len(odd) + 2


def test_another_encoding_is_refused_until_it_is_named():
    text = f"time,user,item\n{MS},ann,5\n{MS},jürgen,5\n"
    with pytest.raises(Refusal, match=r"export, line 3: this is not UTF-8 text.*--encoding cp1252"):
        events(text.encode("cp1252"))
    for encoding in ("cp1252", "utf-16"):
        assert events(text.encode(encoding), encoding=encoding)[1][3] == "jürgen"


@pytest.mark.parametrize(("damaged", "problems"), [(1, 0), (3, 1)])
def test_losing_more_than_a_sliver_is_a_problem(damaged, problems):
    log = read("time,user,item\n" + f"{MS},7,5\n" * 200 + "soon,7,5\n" * damaged + "Total,,\n").log
    assert len(log.damage.problems(log.path)) == problems
    assert log.damage.count == damaged
