"""Figures as text, and foreign text made harmless."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

NONE = "–"
Format = Callable[[float | None], str]
# Control characters, marks that reverse the direction of text, and what XML cannot hold.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str, lines: bool = False) -> str:
    """Shows what would act on a terminal or break a file as an escape, such as \\x1b."""
    text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
    return text if lines else re.sub(r"[\n\t]", " ", text)


def code_pieces(text: str) -> list[str]:
    """Prose and code by turns. Code is a command or a key in backticks, with no character that a format acts on."""
    return re.split(r"(?<!`)`([\w-][\w =.-]*)`(?!`)", plain(text), flags=re.ASCII)


def number(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant digits, with no exponent and no zeros at the end."""
    if value is None:
        return NONE
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(value)))
    decimals = min(max(digits - 1 - magnitude, 0), 9)
    text = f"{value:,.{decimals}f}"
    if decimals:
        text = text.rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


def count(value: float | None) -> str:
    return NONE if value is None else f"{value:,.0f}"


def counted(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def percent(value: float | None, digits: int = 3) -> str:
    if value is None:
        return NONE
    while abs(1 - value) > 0 and number(100 * value, digits) == "100" and digits < 9:  # all but a few is not all
        digits += 1
    return f"{number(round(100 * value, 5), digits)}%"


def rounded_percent(value: float | None, decimals: int, digits: int = 3) -> str:
    """For an estimate, whose further `decimals` are noise."""
    return NONE if value is None else percent(round(value, decimals), digits)


def points(value: float | None) -> str:
    """A difference between two shares."""
    return NONE if value is None else f"{number(round(100 * value, 5))} pt"


def ms(value: float | None, digits: int = 3) -> str:
    return NONE if value is None else f"{number(round(value, digits - 1), digits)} ms"


def secs(value: float | None, digits: int = 3) -> str:
    return NONE if value is None else f"{number(value, digits)} s"


def per_mille(value: float | None, digits: int = 3) -> str:
    return NONE if value is None else f"{number(value, digits)}‰"


class Shown(Protocol):
    def __call__(self, value: float | None, digits: int = 3, /) -> str: ...


BY_UNIT: dict[str, Shown] = {"share": percent, "ms": ms, "s": secs, "count": number, "per_mille": per_mille}


def moment(iso: str) -> str:
    """Of a time in UTC."""
    return f"{iso[:16].replace('T', ' ')} UTC"


def tags(given: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in given.items())


def capitalised(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    all_but_last = ", ".join(words[:-1])
    return f" {conjunction} ".join(filter(None, [all_but_last, *words[-1:]]))


def p_value(value: float) -> str:
    """The paper's test never gives less than 0.00001."""
    if value < 0.00001:
        return "< 0.00001"
    if value < 0.00002:
        return "< 0.00002"
    return number(value)


def signed(value: float | None, show: Format) -> str:
    text = show(value)
    return f"+{text}" if value and value > 0 and text != show(0) else text


def with_interval(value: float | None, interval: Sequence[float] | None, show: Format = percent) -> str:
    if value is None or not interval or interval[0] == interval[1]:
        return show(value)
    low, high = (show(end).rstrip("%‰").split(" ")[0] for end in interval)
    return f"{show(value)} ({low} to {high})"
