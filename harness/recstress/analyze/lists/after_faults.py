"""When a target has a right to fall back: while a fault acts behind it, and until it has recovered from any fault."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Marks
from recstress.analyze.statistics.tails import Marked, Tail, tail_of
from recstress.analyze.witnesses.chance import Rate
from recstress.plan.timeline import Timeline
from recstress.records.folder import RunFolder
from recstress.scenario.faults.fault import Window


class Event(NamedTuple):
    """Something from which a target has to recover."""

    at_s: float
    fault: str | None  # that ends then; None for a rise in load


def within(windows: Iterable[Window], due: np.ndarray) -> Marks:
    """`due` is in order."""
    inside = np.zeros(len(due), bool)
    for window in windows:
        inside[slice(*np.searchsorted(due, window))] = True
    return inside


class Troubles:
    """The faults and the rises in load that one target met."""

    def __init__(self, folder: RunFolder, target: str) -> None:
        scenario = folder.scenario
        timeline = Timeline(scenario.load, folder.manifest.log_start_ms)
        self.length = timeline.length
        self._deadline = scenario.deadline
        self.rises = [] if scenario.load.gradual else [piece.start for piece in timeline.rises()]
        self.onsets = list(self.rises)  # the moments at which a fault or a rise begins
        self.events = [Event(moment, None) for moment in self.rises]
        self.link_onsets: list[float] = []
        self.excused: list[Window] = []  # widened for the calls that are on their way
        self._behind: list[Window] = []  # of the faults that act on the target or on its services
        first_fault_s = self.length
        for fault in scenario.faults:
            if not fault.hits(target):
                continue
            lingers = scenario.deadline + max(effect.most_ms for effect in fault.effects()) / 1000
            for window in folder.windows(fault, target):
                self.onsets.append(window.start)
                if window.end < self.length:
                    self.events.append(Event(window.end, fault.name))
                    first_fault_s = min(first_fault_s, window.start)
                if not fault.on_wire:
                    self._behind.append(window)
                if fault.link:
                    self.link_onsets.append(window.start)
                if fault.on_service:
                    self.excused.append(Window(window.start - scenario.deadline, window.end + lingers))
        self.events.sort(key=lambda event: event.at_s)
        last_rise_s = max((moment for moment in self.rises if moment <= first_fault_s), default=0)
        self.before_the_faults = Window(last_rise_s, first_fault_s - scenario.deadline)

    def watch(self, event: Event) -> Window:
        """The span in which the lists tell of this event alone. It is empty if another fault is still on."""
        ends = [self.length, *(moment for moment in self.rises if moment > event.at_s)]
        ends += [window.start - self._deadline for window in self._behind if window.end > event.at_s]
        return Window(event.at_s, max(min(ends), event.at_s))

    def usual_share(self, series: Marked, event: Event) -> float:
        """What the target comes back to. Where there is doubt it is taken high, which excuses less."""
        before = self.before_the_faults if event.fault else Window(0, min(self.onsets))
        earlier = series.between(*before)
        if not earlier.total:
            return series.in_calm
        return max(Rate.of(earlier.share, earlier.total, z=1).high, series.in_calm)

    def tail(self, event: Event, all_series: Iterable[Marked]) -> Tail:
        """The longest that any of these marks stayed commoner than usual."""
        watch = self.watch(event)
        tails = [tail_of(series, *watch, usual=self.usual_share(series, event)) for series in all_series]
        return max(tails, key=lambda tail: tail.seconds, default=Tail(0.0, ended=True))

    def tails_of_faults(self, all_series: list[Marked]) -> list[Window]:
        ends = [event for event in self.events if event.fault]
        return [Window(end.at_s, end.at_s + self.tail(end, all_series).seconds) for end in ends]
