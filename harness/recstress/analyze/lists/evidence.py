"""All that is known about one target's lists, gathered once for the whole run."""

from functools import cached_property

import numpy as np
import pandas as pd

from recstress.analyze.clicks import foreign
from recstress.analyze.lists.degraded import Evidence, common_lists, weigh
from recstress.analyze.lists.freshness import Freshness, messages_about_items
from recstress.analyze.lists.hits import Hindsight
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.withdrawn import offered_though_told
from recstress.plan.timeline import Timeline
from recstress.records.calm import read_calm
from recstress.records.folder import RunFolder
from recstress.scenario.targets import Target

_NEWEST = 0.1  # of the catalogue


class ListEvidence:
    """Adds its columns to `requests`, whose index must be their place.

    `signature` says which list a request got; `common` is 1 if many got it, and 2 if most did.
    `new` counts its new items. `degraded` is its score against the calm answers, or NaN if it was not sampled.
    With a log, `hits` are those of its list, `possible_hits` the same or the mean if it got none, and `calm_gain` how
    many more the calm list would have had.
    """

    def __init__(self, folder: RunFolder, target: Target, timeline: Timeline, requests: pd.DataFrame) -> None:
        self._folder, self._target, self._timeline, self._requests = folder, target, timeline, requests
        self.lists = Lists(folder, target.name)
        made_up = not folder.scenario.load.log and not folder.scenario.world.catalogue
        self.foreign = not len(folder.catalogue) or (made_up and foreign(requests))  # its items are not the catalogue's
        hindsight = Hindsight(folder, target.name, requests, self.lists, target.asked_with_views)
        requests["signature"] = self.lists.signatures(requests["row"].to_numpy())
        common = common_lists(requests)
        requests["common"] = requests["signature"].isin(common).astype(np.int8) + requests["signature"].isin(common[:1])
        requests["seen_before"] = hindsight.seen_in_the_history()
        requests["already_seen"] = hindsight.seen_in_the_run() | requests["seen_before"]
        requests["new"] = self._new_items()
        if requests["unrecommendable"].any():
            requests["unrecommendable"] = offered_though_told(folder, requests, self.lists, self._sent)
        self.calm = calm = self._weigh()
        requests["degraded"] = pd.Series(calm.scores, dtype=np.float32)
        if folder.scenario.load.log:
            requests["hits"], places = hindsight.hits(), list(calm.calm_lists)
            known = pd.Series(self.lists.users[requests["row"].to_numpy()] != 0)
            own = requests["hits"].where(requests["usable"])
            requests["possible_hits"] = own.fillna(own.groupby(known).transform("mean")).fillna(0)
            calm_hits = hindsight.hits_of(places, list(calm.calm_lists.values()))
            requests["calm_gain"] = pd.Series(calm_hits, places, float) - requests["hits"]

    @cached_property
    def _sent(self) -> pd.DataFrame:
        return messages_about_items(self._folder, self._target.name)

    def _weigh(self) -> Evidence:
        if answers := read_calm(self._folder.path, self._target.name, self._folder.call or ""):
            whole = self._folder.whole.scenario.target_named(self._target.name)
            can_learn = whole.asked_with_views or whole.notifications
            return weigh(answers, self._requests, self.lists, self._sent if can_learn else None)
        asked = self._folder.scenario.asks_calmly(self._target) and self._folder.manifest.format > 1
        return Evidence(
            {},
            {},
            "no calm request got a list"
            if asked
            else "no calm requests were sent; run with calm = true at the top of the scenario",
            None,
        )

    @cached_property
    def _added_ms(self) -> np.ndarray:
        """For each row of the catalogue. An item with no time is older than all."""
        return np.asarray(np.nan_to_num(self._folder.catalogue["added_ms"].to_numpy().astype(float), nan=-np.inf))

    @cached_property
    def item_added_ms(self) -> np.ndarray:
        """By the code of an item in the lists."""
        return np.asarray(np.append(self._added_ms, -np.inf)[self.lists.in_catalogue])

    def _new_items(self) -> np.ndarray:
        """New is the newest tenth of the catalogue; in the simulated news, of what is out by then. NaN if unknown."""
        requests, added, scenario = self._requests, self._added_ms, self._folder.scenario
        if not len(added) or added.min() == added.max():
            return np.full(len(requests), np.nan, np.float32)
        ages, grows = np.sort(added), not scenario.load.log and not scenario.world.catalogue
        out = np.searchsorted(ages, requests["time_ms"], side="right") if grows else np.full(len(requests), len(ages))
        since = np.maximum(ages[(out * (1 - _NEWEST)).astype(int)], np.nextafter(ages[0], np.inf))
        by_code, found = self.item_added_ms, np.zeros(len(requests), np.float32)
        for part, slots in self.lists.in_parts(requests["row"].to_numpy()):
            np.add.at(found[part], slots.owner, by_code[slots.codes] >= since[part][slots.owner])
        return found

    @cached_property
    def delays(self) -> dict[str, pd.DataFrame]:
        """The cases of each kind of freshness."""
        freshness, start_ms = Freshness(self._folder, self._requests, self.lists, self._sent), self._timeline.start_ms
        warmed_up = self._target.protocol == "orp" and not self._folder.scenario.load.log
        return {
            "new": freshness.new(start_ms),
            "withdrawn": freshness.withdrawn(start_ms, warmed_up),
            "seen": freshness.seen(),
        }
