"""`[mix]`: how many of the messages are of each kind."""

from typing import Any, Self

from pydantic import model_validator

from recstress.errors import suggest
from recstress.scenario.units import Settings, Weight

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
