"""The offline score of a predictions file, or of a replay's records."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recstress.analyze.offline import WINDOW_MS, Prediction, Score, View, score
from recstress.errors import Refusal
from recstress.ids import NOBODY, Id, canonical
from recstress.logs.log import open_log
from recstress.logs.order import in_time_order
from recstress.logs.predictions import PREDICTIONS, open_predictions
from recstress.records.folder import VIEWS, RunFolder, requests_to
from recstress.records.views import read_views
from recstress.scenario.reading import Reading


def score_files(predictions: Path, path: Path, reading: Reading, deadline_ms: float) -> Score:
    with open_predictions(predictions, reading.encoding) as predicted, open_log(path, reading) as log:
        if predicted.span[0] > log.end_ms or log.span[0] > predicted.span[1] + WINDOW_MS:
            covered = f"{predictions} covers {_dates(predicted.span)}, but {path} covers {_dates(log.span)}"
            raise Refusal(f"{covered}; give the log that it answers")
        figures = score(_predictions(predicted.batches()), _views(log.views()), deadline_ms)
        return replace(figures, notes=[*predicted.damage.notes(), *log.notes()])


def _dates(span: tuple[int, int]) -> str:
    return " to ".join(f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M}" for ms in span)


def _id(text: str | None) -> Id:
    return NOBODY if text is None else canonical(text)


def _views(batches: Iterable[pa.RecordBatch]) -> Iterator[View]:
    for batch in batches:
        for time_ms, *ids in zip(*batch.to_pydict().values(), strict=True):
            yield View(time_ms, *map(canonical, ids))


def _predictions(batches: Iterable[pa.RecordBatch]) -> Iterator[Prediction]:
    for batch in batches:
        for time_ms, publisher, user, item, latency, items in zip(*batch.to_pydict().values(), strict=True):
            listed = items and list(map(_id, items))
            yield Prediction(time_ms, _id(publisher), _id(user), _id(item), latency, listed)


def predictions_of(folder: RunFolder, target: str) -> Iterator[Prediction]:
    """A target's replies, in time order."""

    def recorded() -> Iterator[pa.RecordBatch]:
        columns = ["time_ms", "publisher", "user", "item", "latency_ms", "items", "reason"]
        for batch in folder.batches(columns, requests_to(target)):
            empty = pc.equal(batch["reason"].cast(pa.string()), "empty_list")
            listed = pc.or_(pc.greater(pc.list_value_length(batch["items"]), 0), empty)
            items = pc.if_else(listed, batch["items"], None)
            yield pa.record_batch([*batch.columns[:5], items], columns[:6]).cast(
                pa.schema(zip(columns, PREDICTIONS.types, strict=False))
            )

    return _predictions(in_time_order(recorded()))


def score_replay(folder: RunFolder, target: str) -> Score:
    return score(
        predictions_of(folder, target), _views(read_views(folder.path / VIEWS)), folder.scenario.deadline * 1000
    )
