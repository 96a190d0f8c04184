"""For how long after some moment more requests bear a mark, such as a degraded list, than usually do."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

# A tail is over once the share has been as usual for so long, and over so many requests. What follows is other trouble.
_QUIET_S = 1.0
_QUIET_REQUESTS = 40
_SURELY = 7  # the log of a likelihood ratio, which chance reaches about once in a thousand times
_CHANCE = 0.001


class Marked(NamedTuple):
    """Some requests in order of due time. A row stands for `counts` of them, of which `marked` bear the mark."""

    due_s: np.ndarray
    marked: np.ndarray
    counts: np.ndarray
    allowed: float  # the share that may bear it, beyond those that usually do
    in_calm: float = 0  # the share that bears it outside the load

    def between(self, start_s: float, end_s: float) -> "Marked":
        rows = slice(*np.searchsorted(self.due_s, [start_s, end_s]))
        return self._replace(due_s=self.due_s[rows], marked=self.marked[rows], counts=self.counts[rows])

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def share(self) -> float:
        return float(self.marked.sum()) / max(self.total, 1)


class Tail(NamedTuple):
    seconds: float
    ended: bool  # else it lasted for as long as it was watched


def tail_of(series: Marked, start_s: float, end_s: float, usual: float) -> Tail:
    """From `start_s` on. It may fade in steps, as when the breakers of several instances close one by one."""
    watched = series.between(start_s, end_s)
    due = watched.due_s
    level = float(np.clip(usual + series.allowed * (1 - usual), 1e-4, 1 - 1e-4))
    # Before each row, and at the end.
    sent = np.append(0, np.cumsum(watched.counts))
    marked = np.append(0, np.cumsum(watched.marked))
    quiet_end = _end_of_the_first_quiet_span(due, sent, marked, level)
    searched = slice(None, quiet_end + 1) if quiet_end else slice(None)

    step_start = end = 0
    while rows := _rows_above(level, sent[searched][end:], marked[searched][end:]):
        step_start = end
        end += rows
    if not end:
        return Tail(0.0, ended=True)

    since_the_step = sent[-1] - sent[step_start]
    marked_since = round(marked[-1] - marked[step_start])
    marked_in_it = round(marked[end] - marked[step_start])
    no_fall = scipy.stats.hypergeom.sf(marked_in_it - 1, since_the_step, marked_since, sent[end] - sent[step_start])
    if quiet_end or no_fall < _CHANCE:
        return Tail(float(due[end - 1 : end + 1].mean() - start_s), ended=True)
    return Tail(end_s - start_s, ended=False)


def _end_of_the_first_quiet_span(due: np.ndarray, sent: np.ndarray, marked: np.ndarray, level: float) -> int | None:
    ends = np.maximum(np.searchsorted(due, due + _QUIET_S), np.searchsorted(sent, sent[:-1] + _QUIET_REQUESTS))
    starts = np.flatnonzero(ends < len(due))
    ends = ends[starts]
    quiet = marked[ends] - marked[starts] <= level * (sent[ends] - sent[starts])
    return int(ends[quiet.argmax()]) if quiet.any() else None


def _rows_above(level: float, sent: np.ndarray, marked: np.ndarray) -> int:
    """How many rows from the beginning are most surely above the level. 0 if none are."""
    counts = sent[1:] - sent[0]
    shares = (marked[1:] - marked[0]) / counts
    surety = counts * (special.rel_entr(shares, level) + special.rel_entr(1 - shares, 1 - level))
    surety[shares <= level] = 0
    return int(surety.argmax()) + 1 if surety.max(initial=0) >= _SURELY else 0
