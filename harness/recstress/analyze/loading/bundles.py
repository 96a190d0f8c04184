"""The records of a long run as cells. A cell is a row that stands for `count` messages which fared alike.

They fall in one slice of the run, and agree in all that the analysis counts by. Their times go into a Store.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from recstress.analyze.statistics.intervals import BLOCKS, time_steps
from recstress.analyze.statistics.times import Store
from recstress.plan.timeline import Timeline
from recstress.scenario.model import Scenario
from recstress.taxonomy import FLAGS

OTHER_VALUES = "(other)"
_ROWS_AT_ONCE = 250_000
_MOST_VALUES = 60  # of publishers, and of a label
_FINE_EDGES, _GROWTH = 4000, 1.1
_KEYS = [
    *("phase", "kind", "planned", "effects", "injected", "code", "reason", "status", "disturbed", "usable"),
    *("excused", "day", "publisher", *FLAGS, "clicked"),
]
_MEANS = ["appeal", "kept", "best_kept", "latency_ms"]


def slice_edges(scenario: Scenario, timeline: Timeline) -> np.ndarray:
    """Their edges. Slices are short after each change in load or faults, so that the time to recover shows."""
    length = timeline.length
    windows = [edge for fault in scenario.faults for span in fault.windows(length) for edge in span]
    changes = np.unique(
        [0, scenario.warm_up, *windows, *(() if scenario.load.gradual else (p.start for p in timeline.pieces))]
    )
    count = min(int(np.log(max(length, 1) / 0.05) / np.log(_GROWTH)), _FINE_EDGES // len(changes))
    after = (changes[:, None] + np.geomspace(0.05, max(length, 1), max(count, 2))).ravel()
    return np.unique(np.concatenate([changes, after, time_steps(length), np.linspace(0, length, BLOCKS + 1)]))


def frames_of(batches: Iterable[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        if (rows := rows + len(batch)) >= _ROWS_AT_ONCE:
            frame, held, rows = pa.Table.from_batches(held).to_pandas(), [], 0
            yield frame
    if rows:
        yield pa.Table.from_batches(held).to_pandas()


def common_values(sampled: pd.DataFrame, scenario: Scenario) -> dict[str, list[str]]:
    """For each column of names, those that get cells of their own: the commonest, and any that a gate asks about."""
    calls = (call.gates for target in scenario.targets for call in target.requests.values() if call.gates)
    gates = (scenario.gates, *scenario.gates.phases.values(), *calls)
    gated = [key.partition("=")[2].casefold() for limits in gates for key in limits.labels]
    names = [column for column in sampled.columns if column == "publisher" or column.startswith("labels.")]
    return {name: [*map(str.casefold, sampled[name].value_counts().index[:_MOST_VALUES]), *gated] for name in names}


def with_common(records: pd.DataFrame, common: dict[str, list[str]]) -> pd.DataFrame:
    for column, kept in common.items():
        values = records[column].cat
        if len(values.categories) > _MOST_VALUES or len(kept) >= _MOST_VALUES:
            names = values.categories.where(values.categories.str.casefold().isin(kept), OTHER_VALUES)
            codes, lumped = pd.factorize(names)
            records[column] = pd.Categorical.from_codes(codes[values.codes], pd.Index(lumped))
    return records


def condensed(records: pd.DataFrame, edges: np.ndarray, store: Store) -> pd.DataFrame:
    keys = [column for column in records.columns if column in _KEYS or column.startswith("labels.")]
    when = [np.searchsorted(edges, records[column], side="right") for column in ("due_s", "answered_s")]
    groups = records.groupby([*when, *keys], observed=True, dropna=False, sort=False)
    cell = groups.ngroup().to_numpy()
    order, counts = np.argsort(cell, kind="stable"), np.bincount(cell)
    starts = np.cumsum(counts) - counts
    cells: pd.DataFrame = records[keys].iloc[order[starts]].reset_index(drop=True)
    for column in ("due_s", "answered_s"):
        cells[column] = np.maximum.reduceat(records[column].to_numpy()[order], starts)
    for column in records.columns.intersection(_MEANS):
        cells[column] = np.bincount(cell, records[column]) / counts
    return cells.assign(count=counts, at=store.add(records, order) + starts)


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """With the columns of the first. Where a later one lacks a column, it gets NaN, 0 or false."""
    columns = {}
    for name, first in frames[0].items():
        if isinstance(first.dtype, pd.CategoricalDtype):
            columns[name] = pd.Series(
                union_categoricals([frame[name].array for frame in frames if len(frame)] or [first])
            )
        else:
            blank = np.array(np.nan if first.dtype.kind == "f" else 0, first.to_numpy().dtype)
            parts = [frame[name].to_numpy() if name in frame else np.full(len(frame), blank) for frame in frames]
            columns[name] = pd.Series(np.concatenate(parts))
    return pd.DataFrame(columns, copy=False)
