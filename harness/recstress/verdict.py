"""The verdict on a gate, a target, a run or a comparison."""

from collections.abc import Iterable
from enum import StrEnum


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    given = set(verdicts)
    if Verdict.FAIL in given:
        return Verdict.FAIL
    if Verdict.INCONCLUSIVE in given:
        return Verdict.INCONCLUSIVE
    return Verdict.PASS
