"""Values with units, and the strict table from which a scenario is built."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Union

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainSerializer,
    Tag,
    model_validator,
)
from pydantic.fields import FieldInfo

from recstress.errors import suggest

_NUMBER = r"(\d+(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+)"
_TIME = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_TIME |= {"second": 1, "seconds": 1, "minute": 60, "minutes": 60, "hour": 3600, "hours": 3600}
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _quantity(units: Mapping[str, float], example: str) -> Callable[[object], float]:
    def parse(value: object) -> float:
        text = str(value).strip().lower()
        if text.startswith("-"):
            raise ValueError(f"{value} is negative; write a value such as {example}")
        if re.fullmatch(_NUMBER, text):
            raise ValueError(f"{value} has no unit; write {example.replace('100', text)}")
        term = re.compile(_NUMBER + r"\s*([a-zµ/]+)\s*")
        found = term.findall(text[:100])
        if not found or term.sub("", text[:101]) or any(unit not in units for _, unit in found):
            raise ValueError(f"cannot read {value!r:.60}; write a value such as {example}")
        total = round(sum(float(number) * units[unit] for number, unit in found), 9)
        if total > 1e12:
            raise ValueError(f"{value} is too large")
        return total

    return parse


seconds = _quantity(_TIME, '"100ms" or "100s"')
_size = _quantity(_BYTES, '"100B" or "100KB"')
_speed = _quantity({f"{unit}/s": size for unit, size in _BYTES.items()}, '"100KB/s"')


def _share(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    if isinstance(value, int | float) and 1 < value <= 100:
        raise ValueError(f'a share lies between 0 and 1; for {value}% write {value / 100:g} or "{value}%"')
    return value


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _name(value: object) -> str:
    if not isinstance(value, str | int) or not 0 < len(str(value).strip()) <= 100:
        raise ValueError("a name is a text of 1 to 100 characters")
    return str(value).strip()


Word = BeforeValidator(_word)
Name = Annotated[str, BeforeValidator(_name)]
Seconds = Annotated[float, BeforeValidator(seconds), PlainSerializer(lambda value: f"{value:.15g}s", str)]
Size = Annotated[int, BeforeValidator(lambda value: round(_size(value))), PlainSerializer(lambda n: f"{n}B", str)]
Speed = Annotated[float, BeforeValidator(_speed), PlainSerializer(lambda value: f"{value!r}B/s", str)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]
Weight = Annotated[float, Field(ge=0, le=1e15)]
Command = Annotated[list[str], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)]


class Settings(BaseModel):
    """A TOML table whose keys may come in any letter case, and that names the likely fix for a wrong one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    @classmethod
    def fields(cls) -> dict[str, FieldInfo]:
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A place for a subclass to rewrite the table before it is checked."""
        return table

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value
        table = tidy_keys(value)
        table = cls.prepare(table)
        fields = cls.fields()
        for key, entry in table.items():
            if key not in fields:
                raise ValueError(f"unknown key {key!r:.60}; {suggest(key, fields)}")
            if isinstance(entry, bool) and fields[key].annotation not in (bool, bool | None) and key != "json":
                raise ValueError(f"{key} cannot be true or false")
        return table


def tidy_keys(table: Mapping[Any, Any]) -> dict[str, Any]:
    tidy = {str(key).strip().lower().replace("-", "_"): entry for key, entry in table.items()}
    if len(tidy) < len(table):
        raise ValueError("a key is given twice, in different letter case")
    return tidy


VARIANT = "variant:"  # marks the step in an error's place that is no key of the file


def one_of(key: str, variants: Sequence[type[Settings]], misplaced: str, default: str | None = None) -> Any:
    """The type of a table whose `key` says which of the variants it is.

    `misplaced` is the message for a key of another variant. It may use {key}, {name} and {homes}.
    """
    by_name = {variant.model_fields[key].default: variant for variant in variants}

    def choose(value: object) -> object:
        if isinstance(value, Settings):
            return value
        if not isinstance(value, dict):
            raise ValueError("must be a table of keys")
        table = tidy_keys(value)
        name = _word(table.get(key, default))
        if name is None:
            raise ValueError(f"the key {key} is required; use one of: {', '.join(by_name)}")
        if not isinstance(name, str) or name not in by_name:
            raise ValueError(f"unknown {key} {name!r:.60}; {suggest(str(name), by_name)}")
        for given in sorted(table.keys() - by_name[name].fields().keys()):
            homes = [f'"{home}"' for home, variant in by_name.items() if given in variant.fields()]
            if homes:
                raise ValueError(misplaced.format(key=given, name=name, homes=" or ".join(homes)))
        return table | {key: name}

    def tag(value: Any) -> str:
        return VARIANT + str(value[key] if isinstance(value, dict) else getattr(value, key))

    tagged = tuple(Annotated[variant, Tag(VARIANT + name)] for name, variant in by_name.items())
    return Annotated[Union[tagged], Discriminator(tag), BeforeValidator(choose)]  # noqa: UP007
