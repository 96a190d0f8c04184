"""The records of a long run as bundles. A bundle is a row that stands for `count` messages which fared alike.

They fall between the same two edges in time, and agree in all that the analysis counts by. Their times go into a Store.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from recstress.analyze.statistics.intervals import STRETCHES, time_steps
from recstress.analyze.statistics.times import Store
from recstress.plan.timeline import Timeline
from recstress.records.folder import RunFolder
from recstress.scenario.model import Scenario
from recstress.taxonomy import FLAGS

OTHER_VALUES = "(other)"
_ROWS_AT_ONCE = 250_000
_MOST_VALUES = 60  # of publishers, and of a label
_MOST_FINE_EDGES = 4000
_FIRST_EDGE_S = 0.05  # after a change
_GROWTH = 1.1  # each further edge is so many times as far from it
_KEYS = [
    *("phase", "kind", "planned", "effects", "injected", "code", "reason", "status", "disturbed", "usable"),
    *("excused", "day", "publisher", *FLAGS, "hook_flag", "clicked"),
]
_MOMENTS = ["due_s", "answered_s"]  # of which a bundle has the latest
_MEANS = ["appeal", "kept", "best_kept", "latency_ms"]


def time_edges(folder: RunFolder, target: str, timeline: Timeline) -> np.ndarray:
    """No bundle crosses one. They are close after each change in load or faults, so that a recovery shows."""
    scenario = folder.scenario
    length = timeline.length
    moments = [0, scenario.warm_up]
    for fault in scenario.faults:
        for window in folder.windows(fault, target):
            moments += window
    if not scenario.load.gradual:
        moments += [piece.start for piece in timeline.pieces]
    changes = np.unique(moments)

    reach = max(length, 1)
    count = min(int(np.log(reach / _FIRST_EDGE_S) / np.log(_GROWTH)), _MOST_FINE_EDGES // len(changes))
    after_changes = changes[:, None] + np.geomspace(_FIRST_EDGE_S, reach, max(count, 2))
    of_stretches = np.linspace(0, length, STRETCHES + 1)
    return np.unique(np.concatenate([changes, after_changes.ravel(), time_steps(length), of_stretches]))


def frames_of(batches: Iterable[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
    """Large enough for many of their rows to fall into each bundle."""
    held = []
    rows = 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= _ROWS_AT_ONCE:
            frame = pa.Table.from_batches(held).to_pandas()
            held = []  # before the frame is used, to free their memory
            rows = 0
            yield frame
    if rows:
        yield pa.Table.from_batches(held).to_pandas()


def common_values(subset: pd.DataFrame, scenario: Scenario) -> dict[str, list[str]]:
    """For each column of names, those that get bundles of their own: the commonest, and any that a gate asks about."""
    gated = list(_gated_label_values(scenario))
    found = {}
    for column in subset.columns:
        if column == "publisher" or column.startswith("labels."):
            commonest = subset[column].value_counts().index[:_MOST_VALUES]
            found[column] = [value.casefold() for value in commonest] + gated
    return found


def _gated_label_values(scenario: Scenario) -> Iterator[str]:
    all_gates = [scenario.gates, *scenario.gates.phases.values()]
    for target in scenario.targets:
        all_gates += [call.gates for call in target.requests.values() if call.gates]
    for gates in all_gates:
        for key in gates.labels:
            _, _, value = key.partition("=")
            yield value.casefold()


def with_rare_values_lumped(records: pd.DataFrame, common: dict[str, list[str]]) -> pd.DataFrame:
    for column, kept in common.items():
        values = records[column].cat
        if len(values.categories) > _MOST_VALUES or len(kept) >= _MOST_VALUES:
            names = values.categories.where(values.categories.str.casefold().isin(kept), OTHER_VALUES)
            codes, lumped = pd.factorize(names)
            records[column] = pd.Categorical.from_codes(codes[values.codes], pd.Index(lumped))
    return records


def bundled(records: pd.DataFrame, edges: np.ndarray, store: Store) -> pd.DataFrame:
    keys = [column for column in records.columns if column in _KEYS or column.startswith("labels.")]
    when = [np.searchsorted(edges, records[column], side="right") for column in _MOMENTS]
    bundle_of = records.groupby([*when, *keys], observed=True, dropna=False, sort=False).ngroup().to_numpy()
    by_bundle = np.argsort(bundle_of, kind="stable")
    counts = np.bincount(bundle_of)
    starts = np.cumsum(counts) - counts
    bundles: pd.DataFrame = records[keys].iloc[by_bundle[starts]].reset_index(drop=True)
    for column in _MOMENTS:
        bundles[column] = np.maximum.reduceat(records[column].to_numpy()[by_bundle], starts)
    for column in records.columns.intersection(_MEANS):
        bundles[column] = np.bincount(bundle_of, records[column]) / counts
    return bundles.assign(count=counts, at=store.add(records, by_bundle) + starts)


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """With the columns of the first. Where a later one lacks a column, it gets NaN, 0 or false."""
    columns = {}
    for name, first in frames[0].items():
        if isinstance(first.dtype, pd.CategoricalDtype):
            filled = [frame[name].array for frame in frames if len(frame)]
            columns[name] = pd.Series(union_categoricals(filled if filled else [first]))
        else:
            blank = np.array(np.nan if first.dtype.kind == "f" else 0, first.to_numpy().dtype)
            arrays = [frame[name].to_numpy() if name in frame else np.full(len(frame), blank) for frame in frames]
            columns[name] = pd.Series(np.concatenate(arrays))
    return pd.DataFrame(columns, copy=False)
