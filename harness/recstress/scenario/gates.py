"""`[gates]`: the limits that decide the verdict."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from recstress.scenario.units import Name, Seconds, Settings, Share, Word
from recstress.taxonomy import flag_name


def percentile_of(key: str) -> float:
    """p99.9 and p999 both mean 99.9."""
    digits = key[1:].replace("_", ".")
    if "." not in digits and len(digits) > 2 and digits[0] == "9":
        digits = f"{digits[:2]}.{digits[2:]}"
    if not 0 < float(digits) <= 100:
        raise ValueError(f"{key} is no percentile; write p50, p99, p99.9 or the like")
    return float(digits)


def _percentile(key: str) -> str:
    return f"p{percentile_of(key):g}"


def _labelled(key: str) -> str:
    label, _, value = map(str.strip, key.partition("="))
    if not label or not value:
        raise ValueError('name a label and one of its values, as in labels = { "source=fallback" = 0.05 }')
    return f"{label}={value}"


def _not_a_bare_one(value: object) -> object:
    if type(value) is int and value == 1:
        raise ValueError('1 could mean 1% or all; write "1%" or "100%"')
    return value


Most = Annotated[Share, BeforeValidator(_not_a_bare_one)]  # the largest share that is allowed


ABOUT_LISTS = (
    "flags",
    "degraded",
    "collapsed",
    "leaked",
    "outlasting",
    "one_list",
    "personalisation",
    "commonest",
    "coverage",
    "new_items",
    "hits",
    "recall",
    "freshness",
)


class Limits(Settings):
    """Each key has its measures in the file of that name in `analyze/measures`."""

    error_rate: Most | None = None
    codes: dict[Annotated[Literal["408", "442", "455"], BeforeValidator(str)], Most] = {}
    flags: dict[Annotated[str, AfterValidator(flag_name)], Most] = {}
    labels: dict[Annotated[str, AfterValidator(_labelled)], Most] = {}
    percentiles: dict[Annotated[str, AfterValidator(_percentile)], Seconds] = {}
    accepted: Most | None = None
    ctr_loss: Most | None = None
    delivery: Share | None = None
    degraded: Most | None = None
    collapsed: Most | None = None
    leaked: Most | None = None
    outlasting: Most | None = None
    one_list: Most | None = None
    personalisation: Share | None = None
    commonest: Most | None = None
    coverage: Share | None = None
    new_items: Share | None = None
    hits: float | None = Field(default=None, ge=0, le=1000)
    recall: Share | None = None
    freshness: dict[Annotated[Literal["new", "withdrawn", "seen"], Word], Seconds] = {}

    def given(self) -> dict[str, float]:
        """Each limit that is set, by the name of its gate."""
        found: dict[str, float] = {}
        for key, value in self:
            if key == "percentiles":
                found |= value
            elif isinstance(value, dict) and key != "phases":
                found |= {f"{key}.{name}": limit for name, limit in value.items()}
            elif isinstance(value, int | float):
                found[key] = value
        return found

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(table.get("percentiles", {}), dict):
            raise ValueError('give each percentile a key of its own, such as p99 = "100ms"')
        if not isinstance(table.get("freshness", {}), dict):
            raise ValueError('say which delay to limit: freshness = { new = "5s", withdrawn = "1s", seen = "1s" }')
        for key in [key for key in table if re.fullmatch(r"p\d+([._]\d+)?", key)]:
            value = table.pop(key)
            if isinstance(value, dict):  # TOML reads an unquoted p99.9 as the key 9 in a table p99
                found = {f"{key}.{decimals}": limit for decimals, limit in value.items()}
            else:
                found = {key: value}
            table["percentiles"] = table.get("percentiles", {}) | found
        return table


class Gates(Limits):
    error_rate: Most = 0.01
    recovery: Seconds | None = None
    phases: dict[Name, Limits] = Field(default={}, max_length=100)
