"""`[world]` and `[clicks]`: the simulated publishers and users. Assumed, unless a comment says otherwise."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from recstress.ids import Id, canonical
from recstress.scenario.units import Seconds, Settings, Share, Weight

MAX_PUBLISHERS = 200
MAX_ARTICLES = 5000  # of one publisher in a day


class Publisher(Settings):
    id: Annotated[Id, AfterValidator(canonical)]
    share: Weight = Field(gt=0)
    # In place of the world's.
    articles_per_day: float | None = Field(default=None, ge=1, le=MAX_ARTICLES)
    no_item: Share | None = None


# What `recstress init --from` fits to the NewsREEL log of July 2014. It has too few items of 694 to tell a flow.
_NEWSREEL = (
    {"id": 1677, "share": 51, "articles_per_day": 60, "no_item": 0},
    {"id": 596, "share": 40, "articles_per_day": 74, "no_item": 0},
    {"id": 694, "share": 9, "no_item": 0.84},
)


class World(Settings):
    publishers: list[Publisher] = Field(default=[], min_length=1, max_length=MAX_PUBLISHERS)
    # These two shares are also that log's.
    anonymous: Share = 0.224
    no_item: Share = 0.078
    limit: int = Field(default=6, ge=1, le=1000)
    readers: int = Field(default=100_000, ge=1, le=10**9)
    articles_per_day: float = Field(default=48, ge=1, le=MAX_ARTICLES)
    half_life: Seconds = Field(default=6 * 3600, gt=0)
    catalogue: str | None = None
    users: str | None = None
    warm_up_items: int = Field(default=10_000, ge=1, le=10**6)

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """NewsREEL's figures give way to those that the user sets for the world, and to the user's items."""
        replaced = {key for key in ("articles_per_day", "no_item") if key in table or "catalogue" in table}
        publishers = [{key: each[key] for key in each.keys() - replaced} for each in _NEWSREEL]
        return {"publishers": publishers} | table

    @model_validator(mode="after")
    def _distinct_publishers(self) -> Self:
        if len({publisher.id for publisher in self.publishers}) < len(self.publishers):
            raise ValueError("a publisher's id is given twice")
        return self


class Clicks(Settings):
    base: Share = 0.004  # calibrated, so that Recency's CTR is near the paper's
    position_decay: Share = 0.8
    popularity: float = Field(default=1, ge=0, le=10)
    interest: float = Field(default=3, ge=0, le=100)
    region: float = Field(default=2, gt=0, le=100)
    already_read: Share = 0.1
    loss_per_100ms: Share = Field(default=0.01, lt=1)
    daily_spread: float = Field(default=0, ge=0, le=2)
