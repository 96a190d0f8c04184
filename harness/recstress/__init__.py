"""Load testing and fault injection for recommender systems."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recstress.analyze.live_experiments.experiment import compare_ctr
    from recstress.api import load_run, run_scenario
    from recstress.drive.cluster.locust_command import RecommenderUser
    from recstress.errors import Refusal

__all__ = ["RecommenderUser", "Refusal", "compare_ctr", "load_run", "run_scenario"]

# Imported on first use: Locust patches the process that imports it, and pandas would burden every worker.
_HOMES = {
    "RecommenderUser": "recstress.drive.cluster.locust_command",
    "Refusal": "recstress.errors",
    "compare_ctr": "recstress.analyze.live_experiments.experiment",
    "load_run": "recstress.api",
    "run_scenario": "recstress.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recstress' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
