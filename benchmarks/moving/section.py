"""The part of the bench of verdicts that crosses moving recommenders with defects."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from benchmarks.bench import table
from benchmarks.moving import defects, healthy
from benchmarks.moving.kinds import DEFECTS, HEALTHY, NO_DEFECT, is_held_out
from benchmarks.moving.runs import Outcome, on_sockets, virtually

_VIRTUAL_SEEDS, _HEALTHY_VIRTUAL_SEEDS, _HEALTHY_SOCKET_SEEDS = range(100, 102), range(100, 115), range(100, 101)
Runner = Callable[[str, str, int, Path], Outcome]


def _run(runner: Runner, cases: Iterable[tuple[str, str, int]], folder: Path) -> list[Outcome]:
    outcomes = []
    for case in cases:
        outcomes.append(runner(*case, folder))
        print(outcomes[-1], file=sys.stderr)
    return outcomes


def _of(marks: Iterable[bool]) -> str:
    found = list(marks)
    return f"{sum(found)} of {len(found)}" if found else "–"


def _totals(title: str, outcomes: Sequence[Outcome]) -> list[str]:
    harmed = [each for each in outcomes if each.defect != NO_DEFECT]
    whole = [each for each in harmed if each.verdict == "fail" and DEFECTS[each.defect].whole]
    return [
        title,
        _of(each.verdict == "fail" for each in harmed),
        _of(each.admits for each in harmed if each.verdict != "fail"),
        _of(each.verdict == "pass" for each in outcomes if each.defect == NO_DEFECT),
        _of(each.holds_the_truth for each in whole),
        _of(each.at_least for each in harmed if each.verdict == "fail" and not DEFECTS[each.defect].whole),
    ]


def _by_defect(sockets: Sequence[Outcome], virtual: Sequence[Outcome]) -> str:
    rows = []
    for name, defect in DEFECTS.items():
        real, simulated = ([each for each in outcomes if each.defect == name] for outcomes in (sockets, virtual))
        named = Counter(each.named[0] for each in (*real, *simulated) if each.named).most_common(1)
        missed = Counter(each.kind for each in (*real, *simulated) if each.verdict != "fail")
        rows.append(
            [
                defect.__doc__ or name,
                *(_of(each.verdict == "fail" for each in some) for some in (real, simulated)),
                f"`{named[0][0]}`" if named else "–",
                ", ".join(f"`{kind}`" for kind, times in missed.items() if times > 1) or "–",
            ]
        )
    return table(
        ["the defect", "fails on sockets", "fails, simulated", "mostly called", "missed twice or more on"], rows
    )


def _by_kind(sockets: Sequence[Outcome], virtual: Sequence[Outcome]) -> str:
    rows = []
    for name, kind in HEALTHY.items():
        real, simulated = ([each for each in outcomes if each.kind == name] for outcomes in (sockets, virtual))
        rows.append(
            [
                f"`{name}` {kind.__doc__}",
                *(
                    _of(each.verdict == "pass" for each in some if each.defect == NO_DEFECT)
                    for some in (real, simulated)
                ),
                _of(each.verdict == "fail" for each in (*real, *simulated) if each.defect != NO_DEFECT),
            ]
        )
    return table(["the server", "passes on sockets", "passes, simulated", "fails with a defect"], rows)


def _every_sixth_pair() -> Iterator[tuple[str, str, int]]:
    """Of the first set, along diagonals so that each defect and each server is met, each with a seed of its own."""
    for number, (kind, defect) in enumerate(product(healthy.HEALTHY, defects.DEFECTS)):
        row, column = divmod(number, len(defects.DEFECTS))
        if (row + column) % 6 == 0:
            yield kind, defect, 200 + number


def section(folder: Path) -> str:
    virtual = _run(virtually, product(HEALTHY, DEFECTS, _VIRTUAL_SEEDS), folder)
    virtual += _run(virtually, product(HEALTHY, [NO_DEFECT], _HEALTHY_VIRTUAL_SEEDS), folder)
    sockets = _run(on_sockets, _every_sixth_pair(), folder)
    sockets += _run(on_sockets, product(healthy.HEALTHY, [NO_DEFECT], _HEALTHY_SOCKET_SEEDS), folder)
    first, second = ([each for each in virtual if is_held_out(*each[:2]) == held] for held in (False, True))
    header = [
        "runs",
        "a defect fails",
        "a miss says that it was blind",
        "a healthy server passes",
        "whole lists replaced: the interval holds the count",
        'other defects: the share says "at least"',
    ]
    totals = [_totals("on sockets, measured", sockets), _totals("first set, simulated", first)]
    return f"""## Recommenders that learn, cache and explore

The bench has {len(HEALTHY)} kinds of healthy server and {len(DEFECTS)} defects, each of which harms about a quarter of
the lists under load. The first set is {len(healthy.HEALTHY)} kinds and {len(defects.DEFECTS)} defects. The second set
was written apart, with no sight of the method. The method has since been improved on both, so neither is unseen now.

{table(header, [*totals, _totals("with the second set, simulated", second)])}

{_by_defect(sockets, virtual)}

{_by_kind(sockets, virtual)}

The servers are in [benchmarks/moving](../benchmarks/moving). A run replays a plain CSV of views at {defects.RATE} a
second for 10 s, and sets no gate. On sockets, the server runs beforehand and is known by its URL alone. There every
sixth pair of the first set runs once, and so does each of its servers. A simulated run has the real plan, calm
requests and analysis, on a virtual clock. There every pair runs twice, and each healthy kind 15 times. An inconclusive
verdict counts as wrong. A share that is given as "at least" holds the count if its lower end does."""
