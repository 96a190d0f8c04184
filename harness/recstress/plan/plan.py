"""The stream of messages. It depends on the scenario and its files alone, so every worker can make it for itself."""

from collections.abc import Iterator
from typing import IO

import msgspec
import numpy as np

from recstress.errors import Refusal
from recstress.ids import NOBODY, Id
from recstress.plan.catalogue import Article, Catalogue, Fixed, Listing, News
from recstress.plan.readers import Readers
from recstress.plan.routing import Routing
from recstress.plan.rows import Codes, Floats, Rows, blank, choose, scatter
from recstress.plan.spool import read_spool
from recstress.plan.timeline import Timeline
from recstress.scenario.load import MAX_MESSAGES, MAX_RATE
from recstress.scenario.model import Scenario
from recstress.taxonomy import CLICK, ERROR_NOTICE, IMPRESSION, ITEM_UPDATE, KINDS, REQUEST

CHUNK = 1024
_WARM_UP_VIEWS = 40  # for each publisher


class Inputs(msgspec.Struct):
    """What a plan needs from the user's files."""

    listing: Listing | None = None
    users: list[Id] = []
    text_ids: set[str] = set()  # of publisher, user and item, those that are not all numbers
    start_ms: int | None = None


class Plan:
    def __init__(self, scenario: Scenario, inputs: Inputs, spool: IO[bytes] | None = None) -> None:
        self.scenario, self.inputs = scenario, inputs
        self.spool = spool if scenario.load.log else None
        self.timeline = Timeline(scenario.load, inputs.start_ms)
        self.routing = Routing(scenario)
        self.warm = not scenario.cold_start and not self.spool
        start_ms = self.timeline.start_ms
        self.catalogue: Catalogue = (
            Fixed(inputs.listing, scenario.world, scenario.seed, start_ms)
            if inputs.listing
            else News(scenario.world, scenario.seed, start_ms, withdrawals=self.warm)
        )
        if self.timeline.rates.max() > MAX_RATE:
            raise Refusal(f"{scenario.name}: load: the rate peaks above the limit of {MAX_RATE:,} messages a second")
        if self.timeline.expected[-1] * len(scenario.targets) > MAX_MESSAGES:
            raise Refusal(f"{scenario.name}: load: a run has at most {MAX_MESSAGES:,} messages; lower rate or duration")

    def chunks(self, group: list[int], worker: int = 0, workers: int = 1) -> Iterator[Rows]:
        """One worker's share of the messages for these targets, in order of due time."""
        for rows in self._replayed() if self.spool else self._simulated():
            rows = rows[rows["seq"] % workers == worker] if workers > 1 else rows
            index, targets = self._address(rows["seq"], rows["kind"], rows["time_ms"], group)
            rows = rows if len(group) == 1 and len(index) == len(rows) else rows[index]
            rows["target"] = targets
            rows["faults"] = self.routing.assign(rows)
            yield rows

    def counts(self) -> list[int]:
        """How many messages each target is due. Made apart from the workers, whose records are held against it."""
        totals = np.zeros(len(self.scenario.targets), np.int64)
        replayed = ((rows["seq"], rows["due"], rows["kind"], rows["time_ms"]) for rows in self._replayed())
        for seq, _, kind, time_ms in replayed if self.spool else self._arrivals():
            for group in self.scenario.groups:
                totals += np.bincount(self._address(seq, kind, time_ms, group)[1], minlength=len(totals))
        return list(map(int, totals))

    def warm_up(self, target: int) -> Iterator[Rows]:
        """The catalogue, oldest first, and then some impressions on each publisher."""
        if not self.warm:
            return
        random, readers = np.random.default_rng([self.scenario.seed, 4]), self._readers()
        takes, articles = self.scenario.targets[target].takes, self.catalogue.at_start()
        for start in range(0, len(articles) if takes(ITEM_UPDATE) else 0, CHUNK):
            codes = articles[start : start + CHUNK]
            rows = self._at_start(len(codes), target, ITEM_UPDATE)
            yield self._updates(rows, codes, readers)
        if takes(IMPRESSION):
            rows = self._at_start(_WARM_UP_VIEWS * len(self.catalogue.publishers), target, IMPRESSION)
            readers.fill(rows, random)
            rows["site"] = rows["seq"] % len(self.catalogue.publishers)
            rows["publisher"] = np.array(self.catalogue.publishers, dtype=object)[rows["site"]]
            readers.open_pages(rows, readers.pick(rows, random))
            yield rows

    def one_of_each(self, target: int) -> Rows:
        """An item update, an impression, a request and its reactions, as far as the target takes them."""
        kinds = [kind for kind in (ITEM_UPDATE, IMPRESSION, REQUEST) if self.scenario.targets[target].takes(kind)]
        if self.spool:
            found: dict[int, Rows] = {}
            for rows in self._replayed():
                for kind in set(kinds) & set(rows["kind"].tolist()) - set(found):
                    found[kind] = rows[rows["kind"] == kind][:1]
                if len(found) == len(kinds):
                    break
            rows = np.concatenate([blank(0), *(found[kind] for kind in kinds if kind in found)])
        else:
            readers, random = self._readers(), np.random.default_rng([self.scenario.seed, 5])
            rows = self._at_start(CHUNK, target, REQUEST)
            readers.fill(rows, random)
            rows = rows[np.argsort((rows["user"] == NOBODY) | (rows["article"] < 0), kind="stable")]
            rows = rows[rows["site"] == rows["site"][0]][: len(kinds)]
            rows["kind"] = kinds[-len(rows) :]
            updates = rows["kind"] == ITEM_UPDATE
            rows[updates] = self._updates(rows[updates], readers.pick(rows[updates], random), readers)
        for kind, detail in ((CLICK, None), (ERROR_NOTICE, 408)):
            if self.scenario.targets[target].takes(kind) and (kind == CLICK or self.scenario.error_notices):
                reaction = rows[rows["kind"] == REQUEST]
                reaction["kind"], reaction["detail"] = kind, detail
                rows = np.concatenate([rows, reaction])
        rows["due"], rows["target"] = 0, target
        return rows

    def _at_start(self, count: int, target: int, kind: int) -> Rows:
        rows = blank(count)
        rows["seq"], rows["target"], rows["kind"], rows["time_ms"] = (
            np.arange(count),
            target,
            kind,
            self.timeline.start_ms,
        )
        return rows

    def _readers(self) -> Readers:
        per_second = self.timeline.expected[-1] / self.timeline.length / self.timeline.speed
        return Readers(self.scenario, self.catalogue, self.inputs.users, per_second)

    def _arrivals(self) -> Iterator[tuple[Codes, Floats, Codes, Codes]]:
        """A Poisson process: unit steps along the expected count, mapped back to time."""
        random, timeline = np.random.default_rng([self.scenario.seed, 2]), self.timeline
        mix = np.cumsum(self.scenario.mix.weights)
        first, reached = 0, 0.0
        while reached < timeline.expected[-1]:
            marks = reached + np.cumsum(random.exponential(size=CHUNK))
            kind = choose(mix, random.random(CHUNK))
            due = np.interp(marks[marks < timeline.expected[-1]], timeline.expected, timeline.edges)
            if len(due):
                yield first + np.arange(len(due)), due, kind[: len(due)], timeline.time_ms(due)
            first, reached = first + CHUNK, marks[-1]

    def _simulated(self) -> Iterator[Rows]:
        random, readers = np.random.default_rng([self.scenario.seed, 3]), self._readers()
        story, broke = np.array([(piece.story, piece.broke) for piece in self.timeline.pieces]).T
        for seq, due, kind, time_ms in self._arrivals():
            rows = blank(len(seq))
            rows["seq"], rows["due"], rows["kind"], rows["time_ms"] = seq, due, kind, time_ms
            rows["draw"] = random.random(len(rows))
            readers.fill(rows, random)
            piece = self.timeline.piece_at(due)
            if (drawn := random.random(len(rows)) < story[piece]).any():
                rows[drawn] = self._breaking(rows[drawn], self.timeline.time_ms(broke[piece[drawn]]), readers)
            if (updates := kind == ITEM_UPDATE).any():
                codes = self.catalogue.newest(rows["site"][updates], time_ms[updates], random.random(updates.sum()))
                rows[updates] = self._updates(rows[updates], codes, readers)
            yield rows

    def _breaking(self, rows: Rows, broke_ms: Codes, readers: Readers) -> Rows:
        """These readers all come for the largest publisher's newest article."""
        site = int(self.catalogue.shares.argmax())
        rows["site"], rows["publisher"] = site, self.catalogue.publishers[site]
        readers.open_pages(rows, self.catalogue.newest(rows["site"], broke_ms, np.zeros(len(rows))))
        return rows

    def _updates(self, rows: Rows, codes: Codes, readers: Readers) -> Rows:
        traits = self.catalogue.traits(codes, rows["time_ms"])
        readers.open_pages(rows, codes)
        rows["user"], rows["site"] = NOBODY, np.where(traits.site < 0, rows["site"], traits.site)
        rows["publisher"] = np.array(self.catalogue.publishers, dtype=object)[rows["site"]]
        facts = (self.catalogue.created_ms(codes).tolist(), traits.local.tolist(), traits.withdrawn.tolist())
        rows["detail"] = np.fromiter(map(Article, *facts), object, len(rows))
        return rows

    def _replayed(self) -> Iterator[Rows]:
        first = 0
        for chunk in read_spool(self.spool) if self.spool else ():
            rows = blank(len(chunk.events))
            time_ms, kind, publisher, user, item, limit, _, body = zip(*chunk.events, strict=True)
            rows["time_ms"], rows["kind"], rows["site"], rows["article"] = time_ms, kind, chunk.sites, chunk.articles
            for key, values in (("publisher", publisher), ("user", user), ("item", item)):
                rows[key] = np.array(values, dtype=object)
            rows["detail"] = np.array([text.encode() or None for text in body], dtype=object)
            rows["limit"] = [wanted or self.scenario.world.limit for wanted in limit]
            rows["due"] = (rows["time_ms"] - self.timeline.start_ms) / 1000 / self.timeline.speed
            rows["seq"] = first + np.arange(len(rows))
            first += len(rows)
            yield rows

    def _address(self, seq: Codes, kind: Codes, time_ms: Codes, group: list[int]) -> tuple[Codes, Codes]:
        """Pairs of row and target. Each target that is there gets a notification; one of them gets a request."""
        day, there = self.timeline.day(time_ms), np.empty((len(seq), len(group)), bool)
        for column, target in enumerate(self.scenario.targets[index] for index in group):
            there[:, column] = np.array([target.takes(each) for each in range(len(KINDS))])[kind] & (
                day >= target.first_day
            )
            if target.away_days:
                there[:, column] &= ~np.isin(day, target.away_days)
        if len(group) > 1:
            winner = (scatter(seq, self.scenario.seed + 8) * there.sum(axis=1)).astype(np.int64)
            there &= (kind != REQUEST)[:, None] | (there.cumsum(axis=1) == winner[:, None] + 1)
        index, columns = np.nonzero(there)
        return index, np.array(group)[columns]
