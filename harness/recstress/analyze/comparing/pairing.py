"""One target in one run, held against another: what the two runs share, and so what can be compared, and how."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from recstress.analyze.comparing.differences import (
    Comparison,
    Difference,
    RelativeChange,
    Tallies,
    TallyPair,
    cause,
    differences,
    tallies,
)
from recstress.analyze.cost.simulated_clicks import Account
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import PLAN, WORLD
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.statistics.tally import Ratio, Reported
from recstress.analyze.witnesses.cost import FEWEST_HITS
from recstress.records.folder import RunFolder
from recstress.records.parts import parts_of

_FILES = {"log": "load", "requests": "load", "catalogue": "world", "users": "world"}  # each key, with its table


def differing_keys(first: RunFolder, second: RunFolder, keys: Sequence[str]) -> list[str]:
    """Those of these keys of the scenario in which two runs differ."""
    fingerprinted = first.manifest.fingerprints.keys() & second.manifest.fingerprints.keys()
    before = _settings(first, fingerprinted)
    after = _settings(second, fingerprinted)
    return [key for key in keys if before[key] != after[key]]


def _settings(folder: RunFolder, fingerprinted: set[str]) -> dict[str, Any]:
    """A file counts by its fingerprint. Where a run has none, its name and a log's first time stand in for it."""
    settings = folder.scenario.settings()
    for key, table in _FILES.items():
        if key in fingerprinted:
            settings[table][key] = folder.manifest.fingerprints[key]
        else:
            name = Path(settings[table].get(key, "")).name
            start_ms = folder.manifest.log_start_ms if key == "log" else None
            settings[table][key] = (name, start_ms)
    return settings


class Side:
    """A target, or one of its parts, in one run. Its tallies are read when they are first asked for, and are kept."""

    def __init__(self, label: str, folder: RunFolder, target: str, summary: TargetSummary) -> None:
        self.label = label
        self.folder = folder
        self.target = target
        self.summary = summary
        self._tallies: Tallies = {}

    def read(self) -> Records:
        """The records are too large to keep, so the tallies are taken from them on the way."""
        records = Records.of(self.folder, self.target)
        if not self._tallies:
            self._tallies = tallies(records)
        return records

    @property
    def tallies(self) -> Tallies:
        if not self._tallies:
            self.read()
        return self._tallies

    @cached_property
    def hits_in_time(self) -> Ratio | None:
        """For each request, over all calls that give a list. Only the lists that came in time count."""
        calls: list[RunFolder] = [part for part in parts_of(self.folder, self.target).values() if part.call]
        stretches = []
        hits = []
        for call in calls or [self.folder]:
            records = Records.of(call, self.target).scored
            if records.score and len(records.requests):
                stretches.append(records.stretches)
                hits.append(records.requests["credited_in_time"].to_numpy())
        if not hits:
            return None
        return Ratio(np.concatenate(stretches), np.concatenate(hits), most=np.inf)

    @property
    def clicks_lost(self) -> Reported | None:
        """The share of the simulated clicks that errors and waiting took."""
        ctr = self.summary.ctr
        if not isinstance(ctr, Account):
            return None
        return Reported(ctr.relative_loss or 0, ctr.intervals.relative_loss)


class Pairing:
    def __init__(self, baseline: Side, other: Side) -> None:
        self.baseline = baseline
        self.other = other

    @cached_property
    def differing(self) -> list[str]:
        """The keys of the scenario that some measure rests on, and in which the runs differ."""
        return differing_keys(self.baseline.folder, self.other.folder, (*WORLD, "offline"))

    @property
    def mirrored(self) -> bool:
        """Whether both got each message at the same moment."""
        return self.baseline.folder.whole is self.other.folder.whole and self.other.folder.scenario.mirrored

    @property
    def same_plan(self) -> bool:
        return not any(key in PLAN for key in self.differing)

    @property
    def has_leftover(self) -> bool:
        """Whether either side already knew the log's views, so that their hits cannot be compared."""
        return self.baseline.summary.knew_the_views or self.other.summary.knew_the_views

    @property
    def comparable(self) -> Tallies:
        """Of the baseline. With other users or items, some measures would differ for any target."""
        differing = set(self.differing)
        return {
            name: tally
            for name, tally in self.baseline.tallies.items()
            if differing.isdisjoint(MEASURES[name].rests_on)
        }

    def differences_of(self, other: Tallies) -> dict[str, Difference]:
        return differences(self.comparable, other, self.same_plan)

    def comparison(self) -> Comparison:
        baseline, other = self.baseline, self.other
        found = self.differences_of(other.tallies)
        twins = other.folder is baseline.folder and other.folder.scenario.are_twins(baseline.target, other.target)
        return Comparison(other.label, baseline.label, twins, cause(found), found)

    def hits_change(self) -> RelativeChange:
        before = self.baseline.hits_in_time
        after = self.other.hits_in_time
        if not before or not after or before.total < FEWEST_HITS or self.has_leftover:
            return RelativeChange()
        return TallyPair(before, after, self.same_plan).relative_change()

    def clicks_change(self) -> RelativeChange:
        """It leaves out what the lists were worth, which differs from run to run by more than a short delay costs."""
        before = self.baseline.clicks_lost
        after = self.other.clicks_lost
        if not before or not after:
            return RelativeChange()
        return TallyPair(before, after).relative_change_in_rest()
