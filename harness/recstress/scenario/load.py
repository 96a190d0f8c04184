"""`[load]` and `[mix]`: how many messages are due when, and of which kind."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recstress.errors import suggest
from recstress.scenario.units import Name, Seconds, Settings, Weight, Word

MAX_RATE = 500_000
MAX_DURATION = 7 * 86400
MAX_MESSAGES = 100_000_000

Rate = Annotated[float, Field(ge=0, le=MAX_RATE)]

# Assumed: no hourly curve of a news site is public.
NEWS_DAY = (3, 2, 1.5, 1.2, 1.2, 2, 5, 9, 11, 11, 10.5, 11, 12, 11.5, 10.5, 10, 10, 10, 9.5, 9.5, 10, 9.5, 8, 5)

_KEYS = {
    "constant": {"rate", "duration"},
    "steps": {"steps"},
    "ramp": {"rate", "start_rate", "duration"},
    "diurnal": {"rate", "duration", "days", "hourly", "weekdays", "bursts"},
    "replay": {"log", "speed", "request_share", "duration"},
}


class Step(Settings):
    rate: Rate
    duration: Seconds = Field(gt=0)
    name: Name | None = None


class Burst(Settings):
    day: int = Field(default=1, ge=1)
    hour: float = Field(ge=0, lt=24)
    hours: float = Field(default=1, gt=0, le=48)
    factor: float = Field(default=3, gt=1, le=1000)


class Load(Settings):
    shape: Annotated[Literal["constant", "steps", "ramp", "diurnal", "replay"], Word] = "constant"
    rate: float = Field(default=200, gt=0, le=MAX_RATE)
    duration: Seconds | None = Field(default=None, gt=0)
    steps: list[Step] = Field(default=[], max_length=1000)
    start_rate: Rate = 0
    days: int = Field(default=1, ge=1, le=1000)
    hourly: list[Weight] = Field(default=list(NEWS_DAY), min_length=24, max_length=24)
    weekdays: list[Weight] = Field(default=[1, 1, 1, 1, 1, 0.7, 0.8], min_length=7, max_length=7)
    bursts: list[Burst] = Field(default=[], max_length=1000)
    log: str | None = None
    speed: float = Field(default=1, ge=0.001, le=1e7)
    request_share: float = Field(default=1, ge=0, le=1)

    @property
    def length(self) -> float:
        """Seconds from the first due time to the last. A replay has one once its log has been read."""
        return sum(step.duration for step in self.steps) or self.duration or 10.0

    @model_validator(mode="after")
    def _fits_shape(self) -> Self:
        for key in sorted(self.model_fields_set - _KEYS[self.shape] - {"shape"}):
            if getattr(self, key) != Load.model_fields[key].default:
                homes = " or ".join(f'"{shape}"' for shape, keys in _KEYS.items() if key in keys)
                raise ValueError(f'{key} has no effect with shape = "{self.shape}"; it belongs to shape = {homes}')
        if self.shape == "steps" and not any(step.rate for step in self.steps):
            raise ValueError('shape = "steps" needs steps = [{ rate = 50, duration = "5s" }, ...]')
        if self.shape == "replay" and not self.log:
            raise ValueError('shape = "replay" needs log = "FILE"')
        if not any(self.hourly) or not any(self.weekdays[: self.days]):
            raise ValueError("hourly and weekdays each need a weight above 0")
        if any(burst.day > self.days for burst in self.bursts):
            raise ValueError(f"a burst falls after the last day, which is day {self.days}")
        if self.length > MAX_DURATION:
            raise ValueError("a run lasts at most 7 days")
        return self


PRESETS = {
    "orp-2014": {"recommendation_request": 136, "impression": 864, "item_update": 1},
    "orp-2016": {"recommendation_request": 1000, "impression": 10, "item_update": 1},
}


class Mix(Settings):
    recommendation_request: Weight = 0
    impression: Weight = 0
    item_update: Weight = 0

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if table and "preset" not in table:
            return table
        preset = str(table.get("preset", "orp-2014")).strip().lower()
        if preset not in PRESETS:
            raise ValueError(f"unknown preset {preset!r:.60}; {suggest(preset, PRESETS)}")
        if len(table) > 1:
            raise ValueError("give a preset or weights, not both")
        return PRESETS[preset]

    @property
    def weights(self) -> list[float]:
        return [self.recommendation_request, self.impression, self.item_update]

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not any(self.weights):
            raise ValueError("every weight is 0; give recommendation_request a weight")
        return self
