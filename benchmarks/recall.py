"""The recall that a run reports for the example's HNSW index, beside that of the same searches made directly."""

import runpy
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import recstress
from benchmarks.bench import serving, table
from recstress.api import Run
from recstress.children import free_port
from recstress.report.text import percent, with_interval

EXAMPLE = Path(__file__).parents[1] / "examples" / "vectors"
SETTINGS = (64, 12)  # of efSearch
_USUAL_PORT = "8490"


class Measured(NamedTuple):
    run: Run
    exact: float  # the recall of the run's queries, worked out without recstress

    @property
    def reported(self) -> float:
        return float(self.run.summary["targets"]["index"]["measures"]["recall"]["value"])


def _exact_recall(ef_search: int, items: list[int]) -> float:
    """It builds the same index again, and finds the true neighbours with numpy and not in items.csv."""
    example = runpy.run_path(str(EXAMPLE / "index.py"))
    index = example["approximate_index"](ef_search)
    vectors = example["VECTORS"]
    count = example["NEAREST"]
    found = 0
    for item in items:
        nearest = np.argsort(((vectors - vectors[item]) ** 2).sum(axis=1))[1 : count + 1]
        found += int(np.isin(nearest, example["neighbours"](index, item, vectors[item], count)).sum())
    return float(found / count / len(items))


def measure_recall(ef_search: int, folder: Path) -> Measured:
    port = free_port()
    shutil.copytree(EXAMPLE, folder)
    scenario = folder / "scenario.toml"
    scenario.write_text(scenario.read_text().replace(_USUAL_PORT, str(port)))
    with serving([sys.executable, folder / "index.py", "--port", port, "--ef-search", ef_search], port):
        run = recstress.run_scenario(scenario, out=folder / "run")
    return Measured(run, _exact_recall(ef_search, run.records["item"].astype(int).tolist()))


def section(folder: Path) -> str:
    rows = []
    for ef_search in SETTINGS:
        found = measure_recall(ef_search, folder / str(ef_search))
        target = found.run.summary["targets"]["index"]
        reported = with_interval(found.reported, target["measures"]["recall"]["interval"])
        rows.append([str(ef_search), f"{target['requests']:,}", reported, percent(found.exact), found.run.verdict])
    header = ["`efSearch`", "requests", "recall, by the report", "recall, by an exact search", 'with `recall = "95%"`']
    return f"""## Recall of a vector index

{table(header, rows)}

Each row is one run against the [example index](../examples/vectors), a faiss HNSW graph of 3,000 items, over HTTP. Each
request sends an item's embedding and asks for ten neighbours. The fourth column is recomputed outside recstress: the
same queries go to the index directly, and the true neighbours come from a search of all items in numpy. Brackets hold
95% intervals."""
