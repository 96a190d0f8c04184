"""The offline score of a predictions file, or of a replay's records."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from recstress.analyze.offline import WINDOW_MS, Score, score
from recstress.errors import Refusal
from recstress.ids import canonical
from recstress.logs.event import View, views_in
from recstress.logs.files import Damage
from recstress.logs.log import read_log
from recstress.logs.order import Timed, in_time_order
from recstress.logs.predictions import Prediction, read_predictions
from recstress.records.folder import VIEWS, RunFolder, requests_to
from recstress.records.views import read_views


def score_files(predictions: Path, log: Path, columns: dict[str, str], deadline_ms: float) -> Score:
    damages, spans = (Damage(), Damage()), (_Span(), _Span())
    predicted = in_time_order(spans[0].watch(read_predictions(predictions, damages[0])), Prediction)
    viewed = in_time_order(views_in(spans[1].watch(read_log(log, columns, damages[1]))), View)
    figures = score(predicted, viewed, deadline_ms)
    if spans[0].first > spans[1].last or spans[1].first > spans[0].last + WINDOW_MS:
        raise Refusal(f"{predictions} covers {spans[0]}, but {log} covers {spans[1]}; give the log that it answers")
    return replace(figures, notes=[note for damage in damages for note in damage.notes()])


class _Span:
    def __init__(self) -> None:
        self.first, self.last = math.inf, -math.inf

    def watch(self, rows: Iterable[Timed]) -> Iterator[Timed]:
        for row in rows:
            if not self.first <= row[0] <= self.last:
                self.first, self.last = min(self.first, row[0]), max(self.last, row[0])
            yield row

    def __str__(self) -> str:
        return " to ".join(f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M}" for ms in (self.first, self.last))


def predictions_of(folder: RunFolder, target: str) -> Iterator[Prediction]:
    """A target's replies, in time order."""

    def recorded() -> Iterator[Prediction]:
        columns = ["time_ms", "publisher", "user", "item", "latency_ms", "items", "reason"]
        for batch in folder.batches(columns, requests_to(target)):
            for time_ms, publisher, user, item, latency, items, reason in zip(*batch.to_pydict().values(), strict=True):
                listed = list(map(canonical, items)) if items or reason == "empty_list" else None
                yield Prediction(time_ms, canonical(publisher), canonical(user), canonical(item), latency, listed)

    return in_time_order(recorded(), Prediction)


def score_replay(folder: RunFolder, target: str) -> Score:
    return score(predictions_of(folder, target), read_views(folder.path / VIEWS), folder.scenario.deadline * 1000)
