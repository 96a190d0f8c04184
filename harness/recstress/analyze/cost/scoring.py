"""The offline score of a predictions file, or of a replay's records."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from recstress.analyze.cost.hits import Asked, Rules, Score, View, score
from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.viewed import log_time
from recstress.errors import Refusal
from recstress.logs.events.event import SLOTS
from recstress.logs.events.log import open_log
from recstress.logs.events.warning_signs import dates
from recstress.logs.predictions import open_predictions
from recstress.plan.timeline import DAY_MS
from recstress.records.folder import VIEWS, RunFolder
from recstress.records.views import read_views
from recstress.scenario.model import Scenario
from recstress.scenario.reading import Reading

_AT_ONCE = 50_000


def score_files(predictions: Path, path: Path, reading: Reading, rules: Rules) -> Score:
    with open_predictions(predictions, reading.encoding) as predicted, open_log(path, reading) as log:
        if predicted.span[0] > log.end_ms or log.span[0] > predicted.span[1] + rules.window_ms:
            covered = f"{predictions} covers {dates(predicted.span)}, but {path} covers {dates(log.span)}"
            raise Refusal(f"{covered}; give the log that it answers")
        asked = (Asked._make((*row, row[0] // DAY_MS, 0)) for row in _rows(predicted.batches()))
        views = map(View._make, _rows(batch.select(View._fields) for batch in log.views()))
        return replace(score(asked, views, rules)[0], notes=[*predicted.damage.notes(), *log.notes()])


def _rows(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*batch.to_pydict().values(), strict=True)


def rules_of(scenario: Scenario) -> Rules:
    return Rules(scenario.deadline * 1000, scenario.offline.slots or SLOTS, round(scenario.offline.window * 1000))


def score_replay(folder: RunFolder, requests: pd.DataFrame, lists: Lists) -> Score:
    """Adds to the requests how many hits each is `credited` with, and how many `credited_in_time`.

    A witness's own visit is no event of the log, and is left out. The column `possible_hits` gives a request with no
    list the mean of those that have one.
    """
    rules, sent_ms = rules_of(folder.scenario), requests["time_ms"].to_numpy()
    logged = requests["seq"].to_numpy() < folder.manifest.first_witness
    # The passes of a log that repeated are set a window apart, so that no list is credited with the next pass's views.
    logged_ms, span_ms = log_time(folder, sent_ms), folder.manifest.log_span_ms or 1
    shifts = (sent_ms - logged_ms) // span_ms * (span_ms + rules.window_ms)
    time_ms = logged_ms + shifts

    def asked() -> Iterator[Asked]:
        order = np.lexsort((requests["seq"], time_ms))
        order = order[logged[order]]
        for start in range(0, len(order), _AT_ONCE):
            part = requests.iloc[places := order[start : start + _AT_ONCE]]
            rows, valid = part["row"].to_numpy(), (part["usable"] | (part["reason"] == "empty_list")).tolist()
            replies = (lists.of(row) if readable else None for row, readable in zip(rows.tolist(), valid, strict=True))
            times, users, current_items, days = (
                column.tolist()
                for column in (
                    time_ms[places],
                    lists.users[rows],
                    lists.current_items[rows],
                    logged_ms[places] // DAY_MS,
                )
            )
            yield from map(
                Asked,
                times,
                part["publisher"],
                users,
                current_items,
                part["latency_ms"],
                replies,
                days,
                places.tolist(),
            )

    def views() -> Iterator[View]:
        asking = pd.Index(pd.unique(lists.users))
        for shift in np.unique(shifts).tolist():
            for batch in read_views(folder.path / VIEWS):
                if len(batch) and batch["time_ms"][0].as_py() + shift > last_ms:
                    return
                theirs = asking.get_indexer(pd.Index(users := keys_of(batch["user"]))) >= 0
                kept = batch.filter(theirs)
                times, items = kept["time_ms"].to_numpy() + shift, keys_of(kept["item"])
                yield from map(
                    View, times.tolist(), kept["publisher"].to_pylist(), users[theirs].tolist(), items.tolist()
                )

    last_ms = time_ms.max(initial=0) + rules.window_ms
    found, scorers = score(asked(), views(), rules)
    for column, scorer in zip(("credited", "credited_in_time"), scorers, strict=True):
        requests[column] = np.bincount(np.asarray(scorer.credited), minlength=len(requests))
    own, known = requests["credited"].where(requests["usable"] & logged), lists.users[requests["row"].to_numpy()] != 0
    requests["possible_hits"] = own.fillna(own.groupby(known).transform("mean")).fillna(0)
    return found
