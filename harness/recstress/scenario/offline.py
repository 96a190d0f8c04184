"""`[offline]`: how lists are scored against what the users of a log did next."""

from pydantic import Field

from recstress.scenario.units import Seconds, Settings


class Offline(Settings):
    slots: int | None = Field(default=None, ge=1, le=1000)
    window: Seconds = Field(default=300, gt=0)
