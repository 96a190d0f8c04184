"""A view in a log that has no requests: the target is told of the view, and then asked for a list."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from recstress.plan.rows import Floats, Rows, blank
from recstress.plan.traffic.source import Outline
from recstress.taxonomy import IMPRESSION, REQUEST

LEAD = 0.02  # the seconds by which a view goes before its request


def with_views(chunks: Iterable[Rows], below_seq: float = np.inf) -> Iterator[Rows]:
    """Puts an impression before each request below that `seq`. It has the same `seq`, so one worker sends both."""
    held = blank(0)  # a view of the next chunk may be due before these
    for rows in chunks:
        if not len(rows):
            continue
        earlier = held[held["kind"] == REQUEST]
        views = rows[(rows["kind"] == REQUEST) & (rows["seq"] < below_seq)]
        views["kind"], views["due"] = IMPRESSION, _times_of_views(views, earlier)
        merged = np.concatenate([held, views, rows])
        merged = merged[np.argsort(merged["due"], kind="stable")]
        settled = np.searchsorted(merged["due"], rows["due"][-1] - 2 * LEAD)
        yield merged[:settled]
        held = merged[settled:]
    yield held


def _times_of_views(requests: Rows, earlier: Rows) -> Floats:
    """A view never overtakes its user's previous request, or the target would know what that user does next."""
    asked = dict(zip(earlier["user"].tolist(), earlier["due"].tolist(), strict=True))
    previous = []
    for user, due in zip(requests["user"].tolist(), requests["due"].tolist(), strict=True):
        previous.append(asked.get(user, -math.inf))
        asked[user] = due
    halfway = (np.array(previous) + requests["due"]) / 2
    return np.asarray(np.maximum(requests["due"] - LEAD, halfway).clip(min=0))


def outline_with_views(outline: Outline) -> Outline:
    asks = outline.kind == REQUEST
    return Outline(
        np.append(outline.seq, outline.seq[asks]),
        np.append(outline.kind, np.full(asks.sum(), IMPRESSION)),
        np.append(outline.time_ms, outline.time_ms[asks]),
        np.append(outline.due, outline.due[asks]),
    )
