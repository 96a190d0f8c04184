"""Simulated traffic: readers in sessions, on a catalogue of news or of the user's own items."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from recstress.ids import NOBODY
from recstress.plan.catalogue.items import Catalogue, News
from recstress.plan.catalogue.own_items import Fixed
from recstress.plan.content.fields import Content
from recstress.plan.inputs.spool import StoredIds
from recstress.plan.rows import CHUNK, Codes, Floats, Rows, blank, choose, scatter
from recstress.plan.timeline import Timeline
from recstress.plan.traffic.simulated_users import Readers
from recstress.plan.traffic.source import Inputs, Outline
from recstress.plan.witnesses.visits import MOST_TOLD, Visit, Witnesses
from recstress.scenario.model import Scenario
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, KINDS, REQUEST

_WARM_UP_VIEWS = 40  # for each publisher


class Simulated:
    def __init__(self, scenario: Scenario, inputs: Inputs, timeline: Timeline, spool: IO[bytes] | None) -> None:
        assert spool or not (inputs.listing or inputs.users)
        self._scenario, self._timeline, self._witnesses = scenario, timeline, inputs.witnesses
        self._users = StoredIds(spool, inputs.users) if spool and inputs.users else None
        self.catalogue: Catalogue = (
            Fixed(inputs.listing, spool, scenario.world, scenario.seed, timeline.start_ms)
            if spool and inputs.listing
            else News(scenario.world, scenario.seed, timeline.start_ms, withdrawals=not scenario.cold_start)
        )

    def outlines(self) -> Iterator[Outline]:
        mix, first = np.cumsum(self._scenario.mix.weights), 0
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
        mix, by_kind = self._scenario.mix, np.zeros(len(KINDS))
        by_kind[REQUEST] = 1
        if mix.impression:
            by_kind[IMPRESSION] = witnesses.told * mix.recommendation_request / mix.impression
        return np.asarray(by_kind[kind] * witnesses.share_at(due))

    def visits(self, count: int, reserved_every: int, dice: np.random.Generator) -> list[Visit]:
        """By readers who are kept out of the traffic; or with `reserved_every` = 0, requests like the run's own."""
        readers, rows = self._readers(), self._at_start(count, REQUEST)
        rows["seq"] = np.sort(dice.integers(self._timeline.expected[-1] + 1, size=count))
        readers.fill(rows, dice)
        rows = dice.permutation(rows)
        pages = [[] if row["no_item"] else [row["item"]] for row in rows]
        users = [None if row["anonymous"] else row["user"] for row in rows]
        if reserved_every:
            users = readers.reserved(count, reserved_every, dice)
            pages = np.transpose([self.catalogue.ids(readers.pick(rows, dice)) for _ in range(MOST_TOLD)]).tolist()
        return [
            Visit(user, publisher_index, items, items[:-1], region=region, interest=interest)
            for user, items, (publisher_index, region, interest) in zip(
                users, pages, rows[["publisher_index", "region", "interest"]].tolist(), strict=False
            )
        ]

    def messages(self) -> Iterator[Rows]:
        random, readers = np.random.default_rng([self._scenario.seed, 3]), self._readers()
        story, broke = np.array([(piece.story, piece.broke) for piece in self._timeline.pieces]).T
        for seq, kind, time_ms, due in self.outlines():
            rows = blank(len(seq))
            rows["seq"], rows["due"], rows["kind"], rows["time_ms"] = seq, due, kind, time_ms
            rows["draw"] = random.random(len(rows))
            readers.fill(rows, random)
            piece = self._timeline.piece_at(due)
            if (drawn := random.random(len(rows)) < story[piece]).any():
                rows[drawn] = self._breaking(rows[drawn], self._timeline.time_ms(broke[piece[drawn]]), readers)
            if (updates := kind == ITEM_UPDATE).any():
                codes = self.catalogue.newest(
                    rows["publisher_index"][updates], time_ms[updates], random.random(updates.sum())
                )
                rows[updates] = self._updates(rows[updates], codes, readers)
            yield rows

    def _breaking(self, rows: Rows, broke_ms: Codes, readers: Readers) -> Rows:
        """These readers all come for the largest publisher's newest article."""
        publisher_index = int(self.catalogue.shares.argmax())
        rows["publisher_index"], rows["publisher"] = publisher_index, self.catalogue.publishers[publisher_index]
        readers.open_pages(rows, self.catalogue.newest(rows["publisher_index"], broke_ms, np.zeros(len(rows))))
        return rows

    def _updates(self, rows: Rows, codes: Codes, readers: Readers) -> Rows:
        traits = self.catalogue.traits(codes, rows["time_ms"])
        readers.open_pages(rows, codes)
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

    def warm_up(self, kind: int) -> Iterator[Rows]:
        """Updates bring the catalogue, oldest first, and impressions some views on each publisher."""
        random, readers = np.random.default_rng([self._scenario.seed, 4]), self._readers()
        if kind == ITEM_UPDATE:
            articles = self.catalogue.at_start()
            for start in range(0, len(articles), CHUNK):
                codes = articles[start : start + CHUNK]
                yield self._updates(self._at_start(len(codes), kind), codes, readers)
        elif kind == IMPRESSION:
            rows = self._at_start(_WARM_UP_VIEWS * len(self.catalogue.publishers), kind)
            readers.fill(rows, random)
            rows["publisher_index"] = rows["seq"] % len(self.catalogue.publishers)
            rows["publisher"] = np.array(self.catalogue.publishers, dtype=object)[rows["publisher_index"]]
            readers.open_pages(rows, readers.pick(rows, random))
            yield rows

    def examples(self, kinds: list[int]) -> Rows:
        readers, random = self._readers(), np.random.default_rng([self._scenario.seed, 5])
        rows = self._at_start(CHUNK, REQUEST)
        readers.fill(rows, random)
        rows = rows[np.argsort(rows["anonymous"] | rows["no_item"], kind="stable")]
        rows = rows[rows["publisher_index"] == rows["publisher_index"][0]][: len(kinds)]
        rows["kind"] = kinds[-len(rows) :]
        updates = rows["kind"] == ITEM_UPDATE
        rows[updates] = self._updates(rows[updates], readers.pick(rows[updates], random), readers)
        return np.asarray(rows)

    def _at_start(self, count: int, kind: int) -> Rows:
        rows = blank(count)
        rows["seq"], rows["kind"], rows["time_ms"] = np.arange(count), kind, self._timeline.start_ms
        return rows

    def _readers(self) -> Readers:
        per_second = self._timeline.expected[-1] / self._timeline.length / self._timeline.speed
        reserved_every = self._witnesses.reserved_every if self._witnesses else 0
        return Readers(self._scenario, self.catalogue, self._users, per_second, reserved_every)
