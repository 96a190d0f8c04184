"""All that is known about one target's lists, gathered once for the whole run."""

from functools import cached_property

import numpy as np
import pandas as pd

from recstress.analyze.cost.simulated_clicks import foreign
from recstress.analyze.lists.already_seen import AlreadySeen
from recstress.analyze.lists.freshness import Freshness, messages_about_items
from recstress.analyze.lists.leftover import Leftover, find_leftover
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.withdrawn import offered_though_told
from recstress.analyze.witnesses.judgement import Judgement
from recstress.plan.timeline import Timeline
from recstress.records.folder import RunFolder
from recstress.scenario.targets import Target

_NEWEST = 0.1  # of the catalogue


class ListEvidence:
    """Adds its columns to `requests`, whose index must be their place.

    `signature` says which list a request got, and `new` counts its new items. `Judgement` adds further columns.
    """

    def __init__(self, folder: RunFolder, target: Target, timeline: Timeline, requests: pd.DataFrame) -> None:
        self._folder = folder
        self._target = target
        self._timeline = timeline
        self._requests = requests
        self._is_simulated_news = not folder.scenario.load.log and not folder.scenario.world.catalogue
        self.lists = Lists(folder, target.name)
        # Whether the target's items are not the catalogue's.
        self.foreign = not len(folder.catalogue) or (self._is_simulated_news and foreign(requests))
        seen = AlreadySeen(folder, target, requests, self.lists)
        requests["signature"] = self.lists.signatures(requests["row"].to_numpy())
        requests["seen_before"] = seen.in_the_history()
        requests["already_seen"] = seen.in_the_run() | requests["seen_before"]
        requests["new"] = self._new_items()
        if requests["unrecommendable"].any():
            requests["unrecommendable"] = offered_though_told(folder, requests, self.lists, self._sent)
        self.witnesses = Judgement(folder, target, requests, self.lists)

    @cached_property
    def leftover(self) -> Leftover | None:
        if not (self._folder.scenario.load.log and self._target.told_of_items):
            return None
        return find_leftover(self._folder, self._target.name, self._requests, self.lists)

    @cached_property
    def _sent(self) -> pd.DataFrame:
        return messages_about_items(self._folder, self._target.name)

    @cached_property
    def _added_ms(self) -> np.ndarray:
        """For each row of the catalogue. An item with no time is older than all."""
        return np.asarray(np.nan_to_num(self._folder.catalogue["added_ms"].to_numpy().astype(float), nan=-np.inf))

    @cached_property
    def item_added_ms(self) -> np.ndarray:
        """By the code of an item in the lists. One that the catalogue lacks has the row -1, and is older than all."""
        return np.asarray(np.append(self._added_ms, -np.inf)[self.lists.in_catalogue])

    def _new_items(self) -> np.ndarray:
        """New is the newest tenth of the catalogue; in the simulated news, of what is out by then. NaN if unknown."""
        requests = self._requests
        added_ms = np.sort(self._added_ms)
        if not len(added_ms) or added_ms.min() == added_ms.max():
            return np.full(len(requests), np.nan, np.float32)
        if self._is_simulated_news:
            items_out = np.searchsorted(added_ms, requests["time_ms"], side="right")
        else:
            items_out = np.full(len(requests), len(added_ms))
        after_the_oldest = np.nextafter(added_ms[0], np.inf)
        new_since_ms = np.maximum(added_ms[(items_out * (1 - _NEWEST)).astype(int)], after_the_oldest)
        counts = np.zeros(len(requests), np.float32)
        for batch, slots in self.lists.in_batches(requests["row"].to_numpy()):
            is_new = self.item_added_ms[slots.codes] >= new_since_ms[batch][slots.owner]
            np.add.at(counts[batch], slots.owner, is_new)
        return counts

    @cached_property
    def delays(self) -> dict[str, pd.DataFrame]:
        """The cases of each kind of freshness."""
        freshness = Freshness(self._folder, self._requests, self.lists, self._sent)
        start_ms = self._timeline.start_ms
        primed = self._target.traits.tells_of_withdrawals and not self._folder.scenario.load.log
        return {
            "new": freshness.new(start_ms),
            "withdrawn": freshness.withdrawn(start_ms, primed),
            "seen": freshness.seen(),
        }
