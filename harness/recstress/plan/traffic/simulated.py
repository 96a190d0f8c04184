"""Simulated traffic: users in sessions, on a catalogue of news or of items from a file."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from recstress.ids import NOBODY
from recstress.plan.catalogue.items import Catalogue, News
from recstress.plan.catalogue.own_items import OwnItems
from recstress.plan.content.fields import Content
from recstress.plan.inputs.spool import StoredIds
from recstress.plan.rows import CHUNK, Codes, Floats, Rows, blank, choose, scatter
from recstress.plan.timeline import Timeline
from recstress.plan.traffic.simulated_users import SimulatedUsers
from recstress.plan.traffic.source import Inputs, Outline
from recstress.plan.witnesses.visits import MOST_TOLD, Visit, Witnesses
from recstress.scenario.model import Scenario
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, KINDS, REQUEST

_PRIMING_VIEWS = 40  # for each publisher


class Simulated:
    def __init__(self, scenario: Scenario, inputs: Inputs, timeline: Timeline, spool: IO[bytes] | None) -> None:
        assert spool or not (inputs.listing or inputs.users)
        self._scenario, self._timeline, self._witnesses = scenario, timeline, inputs.witnesses
        self._own_ids = StoredIds(spool, inputs.users) if spool and inputs.users else None
        self.catalogue: Catalogue = (
            OwnItems(inputs.listing, spool, scenario.world, scenario.seed, timeline.start_ms)
            if spool and inputs.listing
            else News(scenario.world, scenario.seed, timeline.start_ms, withdrawals=not scenario.cold_start)
        )

    def outlines(self) -> Iterator[Outline]:
        mix = np.cumsum(self._scenario.mix.weights)
        first = 0
        for chunk, (due, draws) in enumerate(self._timeline.arrivals(self._scenario.seed)):
            kind = choose(mix, draws)
            if self._witnesses and self._witnesses.apart:
                luck = scatter(chunk * CHUNK + np.arange(len(due)), self._scenario.seed + 14)
                free = luck >= self._taken_by_visits(self._witnesses, kind, due)
                due, kind = due[free], kind[free]
            if len(due):
                yield Outline(first + np.arange(len(due)), kind, self._timeline.time_ms(due), due)
            first += len(due)

    def _taken_by_visits(self, witnesses: Witnesses, kind: Codes, due: Floats) -> Floats:
        """For each arrival, the chance that it gives way, so that the witnesses change neither rate nor mix."""
        mix = self._scenario.mix
        by_kind = np.zeros(len(KINDS))
        by_kind[REQUEST] = 1
        if mix.impression:
            by_kind[IMPRESSION] = witnesses.told * mix.recommendation_request / mix.impression
        return np.asarray(by_kind[kind] * witnesses.share_at(due))

    def visits(self, count: int, reserved_every: int, dice: np.random.Generator) -> list[Visit]:
        """By users who are kept out of the traffic; or with `reserved_every` = 0, requests like the run's own."""
        users = self._new_users()
        rows = self._at_start(count, REQUEST)
        rows["seq"] = np.sort(dice.integers(self._timeline.expected[-1] + 1, size=count))
        users.fill(rows, dice)
        rows = dice.permutation(rows)
        if reserved_every:
            user_ids = users.reserved(count, reserved_every, dice)
            viewed = np.transpose([self.catalogue.ids(users.pick(rows, dice)) for _ in range(MOST_TOLD)]).tolist()
        else:
            user_ids = [None if row["anonymous"] else row["user"] for row in rows]
            viewed = [[] if row["no_item"] else [row["item"]] for row in rows]
        settings = rows[["publisher_index", "region", "interest"]].tolist()
        visits = []
        for user, items, (publisher_index, region, interest) in zip(user_ids, viewed, settings, strict=False):
            visits.append(Visit(user, publisher_index, items, items[:-1], region=region, interest=interest))
        return visits

    def messages(self) -> Iterator[Rows]:
        random = np.random.default_rng([self._scenario.seed, 3])
        users = self._new_users()
        story, broke = np.array([(piece.story, piece.broke) for piece in self._timeline.pieces]).T
        for seq, kind, time_ms, due in self.outlines():
            rows = blank(len(seq))
            rows["seq"], rows["due"], rows["kind"], rows["time_ms"] = seq, due, kind, time_ms
            rows["draw"] = random.random(len(rows))
            users.fill(rows, random)
            piece = self._timeline.piece_at(due)
            drawn = random.random(len(rows)) < story[piece]
            if drawn.any():
                rows[drawn] = self._breaking(rows[drawn], self._timeline.time_ms(broke[piece[drawn]]), users)
            updates = kind == ITEM_UPDATE
            if updates.any():
                codes = self.catalogue.newest(
                    rows["publisher_index"][updates], time_ms[updates], random.random(updates.sum())
                )
                rows[updates] = self._updates(rows[updates], codes, users)
            yield rows

    def _breaking(self, rows: Rows, broke_ms: Codes, users: SimulatedUsers) -> Rows:
        """These users all come for the largest publisher's newest article."""
        publisher_index = int(self.catalogue.shares.argmax())
        rows["publisher_index"] = publisher_index
        rows["publisher"] = self.catalogue.publishers[publisher_index]
        users.set_current_items(rows, self.catalogue.newest(rows["publisher_index"], broke_ms, np.zeros(len(rows))))
        return rows

    def _updates(self, rows: Rows, codes: Codes, users: SimulatedUsers) -> Rows:
        traits = self.catalogue.traits(codes, rows["time_ms"])
        users.set_current_items(rows, codes)
        rows["user"], rows["anonymous"] = NOBODY, True
        rows["publisher_index"] = np.where(traits.publisher_index < 0, rows["publisher_index"], traits.publisher_index)
        rows["publisher"] = np.array(self.catalogue.publishers, dtype=object)[rows["publisher_index"]]
        facts = zip(
            self.catalogue.created_ms(codes).tolist(), traits.local.tolist(), traits.withdrawn.tolist(), strict=True
        )
        contents: list[Content] = [
            {"update": {"created_ms": created_ms, "local": local, "withdrawn": withdrawn}}
            for created_ms, local, withdrawn in facts
        ]
        rows["content"] = np.array(contents, object)
        return rows

    def priming(self, kind: int) -> Iterator[Rows]:
        """Updates bring the catalogue, oldest first, and impressions some views on each publisher."""
        random = np.random.default_rng([self._scenario.seed, 4])
        users = self._new_users()
        if kind == ITEM_UPDATE:
            articles = self.catalogue.at_start()
            for start in range(0, len(articles), CHUNK):
                codes = articles[start : start + CHUNK]
                yield self._updates(self._at_start(len(codes), kind), codes, users)
        elif kind == IMPRESSION:
            rows = self._at_start(_PRIMING_VIEWS * len(self.catalogue.publishers), kind)
            users.fill(rows, random)
            rows["publisher_index"] = rows["seq"] % len(self.catalogue.publishers)
            rows["publisher"] = np.array(self.catalogue.publishers, dtype=object)[rows["publisher_index"]]
            users.set_current_items(rows, users.pick(rows, random))
            yield rows

    def examples(self, kinds: list[int]) -> Rows:
        random = np.random.default_rng([self._scenario.seed, 5])
        users = self._new_users()
        rows = self._at_start(CHUNK, REQUEST)
        users.fill(rows, random)
        rows = rows[np.argsort(rows["anonymous"] | rows["no_item"], kind="stable")]
        rows = rows[rows["publisher_index"] == rows["publisher_index"][0]][: len(kinds)]
        rows["kind"] = kinds[-len(rows) :]
        updates = rows["kind"] == ITEM_UPDATE
        rows[updates] = self._updates(rows[updates], users.pick(rows[updates], random), users)
        return np.asarray(rows)

    def _at_start(self, count: int, kind: int) -> Rows:
        rows = blank(count)
        rows["seq"], rows["kind"], rows["time_ms"] = np.arange(count), kind, self._timeline.start_ms
        return rows

    def _new_users(self) -> SimulatedUsers:
        per_second = self._timeline.expected[-1] / self._timeline.length / self._timeline.speed
        reserved_every = self._witnesses.reserved_every if self._witnesses else 0
        return SimulatedUsers(self._scenario, self.catalogue, self._own_ids, per_second, reserved_every)
