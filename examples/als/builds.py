"""The builds of the shop: `main`, and others that each differ from it in one way."""

from typing import NamedTuple


class Build(NamedTuple):
    description: str
    mixes_up: bool = False
    features_timeout_s: float | None = 0.02
    breaker_closes: bool = True
    model_seed: int = 1
    indexed_share: float = 1
    ef_search: int = 256
    personal_share: float = 1
    platform_without_history: str | None = None
    slower_by_s: float = 0


BUILDS = {
    "main": Build("is healthy"),
    "mix-up": Build("mixes up users who ask at one time", mixes_up=True),
    "fragile": Build(
        "waits for the feature store without a time-out, and never closes the breaker of retrieval",
        features_timeout_s=None,
        breaker_closes=False,
    ),
    "retrained": Build("has a model that was trained again", model_seed=2),
    "partial-index": Build("has an index without a quarter of the products", indexed_share=0.75),
    "low-recall": Build("searches its index with a lower ef_search", ef_search=13),
    "half-popular": Build("gives half of the users the popular list", personal_share=0.5),
    "tv-feature": Build("has lost the history of users on a TV", platform_without_history="tv"),
    "slower": Build("takes 20 ms longer", slower_by_s=0.02),
}
