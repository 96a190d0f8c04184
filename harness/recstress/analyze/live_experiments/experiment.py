"""An experiment's counts, by the paper's method and with a verdict that holds up."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import accumulate, combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.live_experiments.significance import (
    ALPHA,
    evidence,
    paper_test,
    rank_agreement,
    split_chi_square,
    uneven,
    verdicts,
)
from recstress.analyze.statistics.intervals import Interval, binomial
from recstress.errors import Refusal, suggest

FIRST_LOOK = 14  # the paper starts to test on this day
MAX_CELLS = 200_000


class Standing(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNDECIDED = "undecided"


class Rates(Struct, frozen=True):
    """A CTR and its interval for each day."""

    ctr: list[float | None]
    interval: list[Interval]


class Course(Struct, frozen=True):
    """One system's CTR: in all, each day, and up to each day."""

    requests: int
    clicks: int
    ctr: float
    interval: Interval
    daily: Rates
    cumulative: Rates


class AgainstBaseline(Struct, frozen=True):
    difference: float
    discounted: float | None  # less the largest difference between twins
    lift: float | None
    shared_days: int
    p_value: float
    significant_days: int
    tested_days: int
    verdict: Standing
    since: str | None  # the day from which a verdict other than undecided has held
    uneven_split: bool
    split_chi_square: float


class Period(Struct, frozen=True):
    days: list[str]
    systems: dict[str, Course]
    largest_twin_difference: float | None
    against_baseline: dict[str, AgainstBaseline]


class BetweenPeriods(Struct, frozen=True):
    periods: list[str]
    p_values: dict[str, float]
    rank_agreement: float | None


class Experiment(Struct, frozen=True):
    baseline: str
    periods: dict[str, Period]
    between_periods: list[BetweenPeriods]
    notes: list[str]

    @property
    def systems(self) -> list[str]:
        return list(dict.fromkeys(name for period in self.periods.values() for name in period.systems))


def compare_ctr(counts: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """For daily `system, day, requests, clicks`: a row for each other system and day, on the counts up to that day.

    `p_value` is the paper's test. `verdict` is `better`, `worse` or `undecided`, and is safe to look at every day.
    With a `period` column, each period starts afresh.
    """
    counts = _checked(counts)
    baseline = _system(baseline, counts)
    tables = []
    for period, requests, clicks in _periods(counts):
        if baseline in requests and len(requests.columns) > 1:
            table = _compare(requests, clicks, baseline)
            if "period" in counts:
                table = table.assign(period=period)
            tables.append(table)
    if not tables:
        raise Refusal(f"the counts have no system to compare with {baseline}")
    return pd.concat(tables, ignore_index=True)


def _checked(counts: pd.DataFrame) -> pd.DataFrame:
    counts = counts.rename(columns=lambda name: str(name).strip().lower())
    if missing := [name for name in ("system", "requests", "clicks") if name not in counts]:
        raise Refusal(f"the counts have no column {missing[0]}")
    counts = counts.assign(day=counts.get("day", 1), system=counts["system"].astype("string"))
    keys = [key for key in ("period", "system", "day") if key in counts]
    numbers = counts[["requests", "clicks"]].apply(pd.to_numeric, errors="coerce").astype(float)
    problems = {
        "a value is missing": counts[keys].isna().any(axis=1),
        "requests and clicks must be whole numbers of 0 or more": ~((numbers >= 0) & (numbers % 1 == 0)).all(axis=1),
        "more clicks than requests": numbers["clicks"] > numbers["requests"],
        "a second row for that system and day": counts.duplicated(keys),
    }
    for problem, rows in problems.items():
        if rows.any():
            raise Refusal(f"the counts, row {rows.idxmax()}: {problem}")
    if pd.api.types.is_string_dtype(counts["day"]):  # as text, day 10 would come before day 2
        try:
            numbered = counts["day"].str.fullmatch(r"\d{1,5}").all()
            counts["day"] = counts["day"].astype(int) if numbered else pd.to_datetime(counts["day"], format="ISO8601")
        except ValueError:
            raise Refusal("the counts: give each day as a number, a date, or text such as 2024-03-31") from None
    days = len(counts.drop_duplicates([key for key in keys if key != "system"]))
    if counts["system"].nunique() * days > MAX_CELLS:
        raise Refusal(f"the counts: systems times days come to more than {MAX_CELLS:,}")
    return counts.assign(requests=numbers["requests"].astype("int64"), clicks=numbers["clicks"].astype("int64"))


def _system(name: str, counts: pd.DataFrame) -> str:
    """As the counts write it. An exact match goes before one in another letter case."""
    systems = {system.casefold(): system for system in counts["system"]}
    systems |= {system: system for system in counts["system"]}
    found = systems.get(str(name)) or systems.get(str(name).strip().casefold())
    if found is None:
        raise Refusal(f"the counts have no system {name!r}; {suggest(str(name), counts['system'].unique())}")
    return str(found)


def _by_day_and_system(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    table = rows.pivot(index="day", columns="system", values=column)
    return table[list(rows["system"].unique())].fillna(0).astype("int64")


def _periods(counts: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame, pd.DataFrame]]:
    """Each period's requests and clicks, with a row for each day and a column for each system."""
    periods = counts.groupby("period", sort=False) if "period" in counts else [("", counts)]
    for period, rows in periods:
        yield period, _by_day_and_system(rows, "requests"), _by_day_and_system(rows, "clicks")


class _Counts(NamedTuple):
    """Of the baseline and one other system, with an entry for each day."""

    base_requests: np.ndarray
    base_clicks: np.ndarray
    requests: np.ndarray
    clicks: np.ndarray


def _lift(daily: _Counts) -> np.ndarray:
    """Mantel and Haenszel's ratio up to each day, which compares each day with itself."""
    both = np.maximum(daily.base_requests + daily.requests, 1)
    ours = np.cumsum(daily.clicks * (daily.base_requests / both))
    theirs = np.cumsum(daily.base_clicks * (daily.requests / both))
    lift = ours / theirs - 1
    return np.where(np.isfinite(lift), lift, np.nan)


def _compare(requests: pd.DataFrame, clicks: pd.DataFrame, baseline: str) -> pd.DataFrame:
    others = requests.columns.drop(baseline)
    tables = []
    for system in others:
        daily = _Counts(
            base_requests=requests[baseline].to_numpy(),
            base_clicks=clicks[baseline].to_numpy(),
            requests=requests[system].to_numpy(),
            clicks=clicks[system].to_numpy(),
        )
        so_far = _Counts(*map(np.cumsum, daily))
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = {
                "daily_ctr": daily.clicks / daily.requests,
                "ctr": so_far.clicks / so_far.requests,
                "baseline_ctr": so_far.base_clicks / so_far.base_requests,
                "lift": _lift(daily),
            }
        columns = {
            "system": system,
            "day": requests.index,
            "requests": so_far.requests,
            "clicks": so_far.clicks,
            **rates,
            "shared_days": np.cumsum((daily.requests > 0) & (daily.base_requests > 0)),
            "p_value": [paper_test(*day) for day in np.column_stack(so_far).tolist()],
            "verdict": verdicts(evidence(*daily), comparisons=len(others)),
            "uneven_split": uneven(split_chi_square(so_far.base_requests, so_far.requests)),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def assess(
    counts: pd.DataFrame, baseline: str, twins: Sequence[Sequence[str]] = (), notes: Sequence[str] = ()
) -> Experiment:
    """Each period's totals and comparisons, and each period against the one before."""
    counts = _checked(counts)
    baseline = _system(baseline, counts)
    pairs: list[tuple[str, str]] = []
    for group in twins:
        pairs += combinations([_system(name, counts) for name in group], 2)
    if counts["system"].nunique() < 2:
        raise Refusal(f"the counts have no system to compare with {baseline}")
    periods = {str(period): _period(requests, clicks, baseline, pairs) for period, requests, clicks in _periods(counts)}
    between = [_between(*earlier, *later) for earlier, later in pairwise(periods.items())]
    return Experiment(baseline, periods, between, list(notes))


def _day(day: object) -> str:
    return str(day).removesuffix(" 00:00:00")


def _period(requests: pd.DataFrame, clicks: pd.DataFrame, baseline: str, twins: list[tuple[str, str]]) -> Period:
    systems = {
        str(name): course_of(requests[name].tolist(), clicks[name].tolist())
        for name in requests
        if requests[name].any()
    }
    gaps = [abs(systems[a].ctr - systems[b].ctr) for a, b in twins if a in systems and b in systems]
    twin_gap = max(gaps, default=None)
    compared = {}
    if baseline in systems and len(systems) > 1:
        table = _compare(requests[list(systems)], clicks[list(systems)], baseline)
        for name, days in table.groupby("system", sort=False):
            compared[str(name)] = _against_baseline(days, systems[baseline], twin_gap)
    return Period(list(map(str, requests.index)), systems, twin_gap, compared)


def _against_baseline(days: pd.DataFrame, baseline: Course, twin_gap: float | None) -> AgainstBaseline:
    """`days` has one system's rows of `_compare`."""
    last = days.iloc[-1]
    looks = days["p_value"].iloc[FIRST_LOOK - 1 :]
    gap = float(last["ctr"] - last["baseline_ctr"])
    return AgainstBaseline(
        difference=gap,
        discounted=None if twin_gap is None else _discounted(gap, twin_gap),
        lift=None if np.isnan(last["lift"]) else float(last["lift"]),
        shared_days=int(last["shared_days"]),
        p_value=float(last["p_value"]),
        significant_days=int((looks < ALPHA).sum()),
        tested_days=len(looks),
        verdict=Standing(last["verdict"]),
        since=_held_since(days),
        uneven_split=bool(last["uneven_split"]),
        split_chi_square=float(split_chi_square(baseline.requests, last["requests"])),
    )


def _discounted(gap: float, twin_gap: float) -> float:
    if abs(gap) <= twin_gap:
        return 0.0
    return gap - twin_gap if gap > 0 else gap + twin_gap


def _held_since(days: pd.DataFrame) -> str | None:
    verdict = days["verdict"].iloc[-1]
    if verdict == Standing.UNDECIDED:
        return None
    held_to_the_end = (days["verdict"] == verdict)[::-1].cummin()[::-1]
    return _day(days["day"][held_to_the_end].iloc[0])


def course_of(requests: list[int], clicks: list[int]) -> Course:
    def rates(tries: Iterable[int], hits: Iterable[int]) -> Rates:
        pairs = list(zip(hits, tries, strict=True))
        return Rates([c / n if n else None for c, n in pairs], [binomial(*pair) for pair in pairs])

    asked, clicked = sum(requests), sum(clicks)
    cumulative = rates(accumulate(requests), accumulate(clicks))
    return Course(asked, clicked, clicked / asked, binomial(clicked, asked), rates(requests, clicks), cumulative)


def _between(first: str, earlier: Period, second: str, later: Period) -> BetweenPeriods:
    before, after = earlier.systems, later.systems
    p_values = {
        name: paper_test(before[name].requests, before[name].clicks, after[name].requests, after[name].clicks)
        for name in before
        if name in after
    }
    ctrs = ({name: each.ctr for name, each in systems.items()} for systems in (before, after))
    return BetweenPeriods([first, second], p_values, rank_agreement(*ctrs))
