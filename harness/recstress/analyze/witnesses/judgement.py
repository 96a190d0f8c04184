"""The witnesses' judgement on one call's lists, from which the measures and the report take their figures."""

from dataclasses import replace
from functools import cached_property
from itertools import cycle

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy import stats

from recstress.analyze.cost.hits import Rules
from recstress.analyze.lists.store import Lists
from recstress.analyze.witnesses import aftermath, cost
from recstress.analyze.witnesses.aftermath import FEWEST, Aftermath, Lingering
from recstress.analyze.witnesses.chance import Rate, one_sided
from recstress.analyze.witnesses.experiment import Evidence, Experiment
from recstress.analyze.witnesses.kinds import WHOLE, Diagnosis, Kind, Look, diagnose
from recstress.analyze.witnesses.leaks import Leak, find_leak
from recstress.analyze.witnesses.likeness import Marks, crowds, overlap
from recstress.analyze.witnesses.planting import Planted, Sight, sight
from recstress.analyze.witnesses.shares import Excess, Shares
from recstress.analyze.witnesses.signs import FEW_ITEMS, ONE_LIST
from recstress.analyze.witnesses.testimony import Testimony, Witness, gather_testimony
from recstress.analyze.witnesses.traffic import Traffic
from recstress.plan.witnesses.visits import Group
from recstress.records.folder import RunFolder, lists_of
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Target

_SEES_ALL, _HARDLY_ANY = 0.9, 0.05
_UNEXPLAINED = 0.05
_ITS_LOOK = "its look"
_SHOWN = 12  # items of an example


class Example(Struct, frozen=True):
    due_s: float
    under_load: list[str]
    in_calm: list[str] | None  # None if it still got the same


class WitnessSummary(Struct, frozen=True):
    calm: int
    loaded: int
    asked_again: int
    kinds: dict[Kind, float]  # their shares of the degraded lists
    example: Example | None
    outlasts: Lingering | None
    rules_out: dict[Planted, float | None]  # the least share that would have been seen; None if the run was blind


def near_link_faults(scenario: Scenario, target: str, due: np.ndarray) -> Marks:
    """Falling back is right while a service is in trouble, and for as long as the calls to it are on their way."""
    inside = np.zeros(len(due), bool)
    for fault in scenario.faults:
        if fault.link and fault.hits(target):
            lingers = scenario.deadline + max(effect.most_ms for effect in fault.effects()) / 1000
            for start, end in fault.windows(scenario.load.length):
                inside[np.searchsorted(due, start - scenario.deadline) : np.searchsorted(due, end + lingers)] = True
    return inside


class Judgement:
    """It adds three columns to `requests`, whose index must be their place.

    `cell` is the request's cell in `Shares`, and `harm` the chance that its list is degraded. `degraded` is 1 or 0
    where that is known of the list itself, and else NaN.
    """

    def __init__(self, folder: RunFolder, target: Target, requests: pd.DataFrame, lists: Lists) -> None:
        self._folder, self._target, self._requests, self._lists = folder, target, requests, lists
        self.testimony = testimony = gather_testimony(folder, target, requests, lists)
        self.evidence: Evidence | None = None
        self.leak: Leak | None = None
        self.sights: dict[Planted, Sight] = {}
        self._diagnosis, self._harmed = Diagnosis({}, None), list[Witness]()
        self._experiment: Experiment | None = None
        requests["cell"], requests["harm"], requests["degraded"] = np.int32(0), np.float32(0), np.float32("nan")
        failed = float((requests["code"] != 0).mean()) if len(requests) else 0
        stuck = aftermath.stuck(testimony)
        failing = aftermath.still_failing(testimony, folder.scenario.deadline * 1000, failed)
        self.aftermath: Aftermath | None = failing or stuck or aftermath.cached(testimony)
        self.reason = _too_few(folder, target, testimony)  # why there is no share
        if not self.reason:
            self._listed = requests[requests["usable"] & (requests["signature"] != 0)]
            self._judge(stuck is not None)
        if self.reason:  # then all that is known is when a service was in trouble
            requests["harm"] = (requests["effects"] & self._link_bits != 0).astype(np.float32)

    @property
    def _link_bits(self) -> int:
        return sum(1 << place for place, bit in enumerate(self._folder.manifest.fault_bits) if bit.on_link)

    def _judge(self, stuck: bool) -> None:
        listed, testimony = self._listed, self.testimony
        self._traffic = traffic = Traffic(testimony, listed, self._lists)
        excused = near_link_faults(self._folder.scenario, self._target.name, listed["due_s"].to_numpy())
        parts = listed.groupby([listed["phase"], listed["effects"] & self._link_bits, excused], observed=True).ngroup()
        self._traits = pd.DataFrame({"part": parts.to_numpy(), "excused": excused, "look": 0})
        self._experiment = experiment = Experiment(testimony, parts.to_numpy()[traffic.witnesses], stuck)
        self.sights = {kind: sight(experiment, kind) for kind in Planted}
        self.leak = find_leak(experiment, traffic)
        self.evidence = evidence = self._clearest(experiment) or self._keenest(experiment)
        if not evidence:
            self.reason = _why_blind(testimony)
            return
        known = pd.Series(evidence.marks > 0, listed.index[traffic.witnesses[evidence.witnesses]], np.float32)
        if evidence.beyond_chance:
            self._harmed = [testimony.loaded[place] for place in evidence.witnesses[evidence.marks > 0]]
            self._diagnosis = diagnose(testimony, self._harmed, self.leak, traffic)
            if not self.leak and (mixed_up := {each.seq for each in self._diagnosis.kinds.get(Kind.MIXED_UP, ())}):
                marks = [testimony.loaded[place].seq in mixed_up for place in evidence.witnesses]
                self.leak = Leak(evidence.witnesses, np.array(marks, float))
            if (look := self._diagnosis.look) and self._witnesses_agree(look.in_the_run):
                self._traits["look"] = look.in_the_run.astype(int)
                known = pd.Series(look.in_the_run, listed.index, np.float32)
                self.evidence = evidence = self._sharpened(evidence, look)
        self._shares = Shares(evidence, traffic.witnesses[evidence.witnesses], self._traits)
        self._requests.loc[listed.index, "cell"] = self._shares.cells
        self._requests["degraded"] = known
        if evidence.beyond_chance:
            self._requests.loc[listed.index, "harm"] = self._shares.chances().astype(np.float32)

    def _clearest(self, experiment: Experiment) -> Evidence | None:
        """A leak is evidence too, and may be all that there is."""
        found = experiment.clearest()
        if self.leak and (not found or self.leak.marks.mean() > 1.5 * found.marks.mean()):
            return Evidence("leaked", False, *self.leak, np.zeros(len(self.testimony.calm), bool), beyond_chance=True)
        return found

    def _keenest(self, experiment: Experiment) -> Evidence | None:
        """With no harm found, the sign that would best have shown it. None if the run was blind."""
        fallback, mix_up = self.sights[Planted.FALLBACK], self.sights[Planted.MIX_UP]
        if fallback.least is None and mix_up.least is None:
            return None
        gains = {
            each: fallback.sensitivity[each.sign] + mix_up.sensitivity[each.sign] / 2 - 5 * each.calm.mean()
            for each in experiment.paired
        }
        gains |= {each: 0.9 - 5 * each.calm.mean() for each in experiment.unpaired if each.sign == ONE_LIST}
        return max(gains, key=lambda each: gains[each])

    def _sharpened(self, evidence: Evidence, look: Look) -> Evidence:
        """The look becomes the sign, if it accounts for all that the sign shows beyond calm."""
        looks = look.in_the_run[self._traffic.witnesses]
        others = evidence.marks[~looks[evidence.witnesses]]
        if (
            not look.proves
            or one_sided(others.sum(), len(others), evidence.calm.sum(), len(evidence.calm)) < _UNEXPLAINED
        ):
            return evidence
        if evidence.paired:  # a user who gets such a list in calm too has lost nothing
            looks &= ~look.later
        return Evidence(_ITS_LOOK, False, np.arange(len(looks)), looks, look.in_calm, beyond_chance=True)

    def _witnesses_agree(self, readable: Marks) -> bool:
        """If the run's own users get such lists more often than witnesses do, some get them for a good reason."""
        parts, witnesses = self._traits["part"].to_numpy(), self._traffic.witnesses
        for part in np.unique(parts[witnesses]):
            theirs = readable[witnesses[parts[witnesses] == part]]
            if stats.binom.cdf(theirs.sum(), len(theirs), readable[parts == part].mean()) < 0.001:
                return False
        return True

    def _sees_every_harmed_list(self, evidence: Evidence) -> bool:
        kinds = self._diagnosis.kinds
        if not set(kinds) <= {*WHOLE, Kind.CUT} or evidence.sign == "leaked":
            return False
        if evidence.sign == _ITS_LOOK:  # a group's list is known only if some witness got it
            grouped = [each.first for each in kinds.get(Kind.GROUP, ())]
            alone = crowds(grouped, range(len(grouped)), range(len(grouped))) == 1
            return bool(alone.sum() <= _HARDLY_ANY * len(grouped))
        if evidence.sign.removeprefix("became ") in (ONE_LIST, FEW_ITEMS):
            return list(kinds) == [Kind.POPULAR]
        planted = self.sights[Planted.FALLBACK if Kind.POPULAR in kinds else Planted.MIX_UP]
        sensitivity = 1 if list(kinds) == [Kind.CUT] else planted.sensitivity.get(evidence.sign, 0)
        return sensitivity >= _SEES_ALL and evidence.calm.mean() <= _HARDLY_ANY

    def share(self, cells: np.ndarray) -> Excess | None:
        """Of degraded lists, among the requests in these cells."""
        assert self.evidence
        found = self._shares.among(cells)
        if found and found.beyond_chance and not self._sees_every_harmed_list(self.evidence):
            return replace(found, at_least=True)
        return found

    @cached_property
    def _one_list(self) -> Shares | None:
        signs = self._experiment.unpaired if self._experiment else []
        found = next((each for each in signs if each.sign == ONE_LIST), None)
        return Shares(replace(found, beyond_chance=True), self._traffic.witnesses, self._traits) if found else None

    def share_with_one_list(self, rows: np.ndarray) -> Excess | None:
        """Of the requests in these rows of the records, the share beyond calm with a list of the commonest items."""
        if not self._one_list or not len(rows):
            return None
        return self._one_list.among(self._one_list.cells[pd.Index(self._listed["row"]).get_indexer(pd.Index(rows))])

    def leaked_share(self) -> Rate | None:
        return Rate.of(float(self.leak.marks.mean()), len(self.leak.marks)) if self.leak else None

    def loss(self, rules: Rules) -> cost.Loss | None:
        """The hits that a degraded list has fewer. The requests must have been scored."""
        scored = self._requests[
            self._requests["usable"] & (self._requests["seq"] < self._folder.manifest.first_witness)
        ]
        users = self._lists.users[scored["row"].to_numpy()]
        hits, chances = scored["credited"][users != 0], scored["harm"].to_numpy()[users != 0]
        found = [cost.by_contrast(hits, chances, users[users != 0])]
        if self._harmed and not self.testimony.apart:
            theirs = self._requests.loc[[each.place for each in self.testimony.loaded]]
            users = self._lists.users[theirs["row"].to_numpy()]
            cost.add_next_views(self._folder, self.testimony.loaded, users, theirs["time_ms"].to_numpy())
        if (
            self._harmed
            and len(scored)
            and (relative := cost.by_witnesses(self.testimony.loaded, self._priced(), rules))
        ):
            usual = scored["credited"].mean() / max(1 - relative.value * scored["harm"].mean(), 0.05)
            found.append(cost.Loss(relative.value * usual, relative.error * usual) if usual else None)
        return min(filter(None, found), key=lambda loss: loss.error, default=None)

    def _priced(self) -> list[Witness]:
        """A list that is not made for its user would do as badly for any, so it is tried on all the witnesses."""
        if not set(self._diagnosis.kinds) <= {Kind.POPULAR, Kind.MIXED_UP}:
            return [each for each in self._harmed if each.later != each.first]
        lists = cycle(each.first for each in self._harmed)
        return [replace(each, first=next(lists)) for each in self.testimony.loaded]

    def _example(self) -> Example | None:
        """One of the commonest kind, neither the mildest nor the worst."""
        if not self._diagnosis.kinds:
            return None
        witnesses = next(iter(self._diagnosis.kinds.values()))
        changed = [each for each in witnesses if each.later and each.later != each.first] or witnesses
        witness = sorted(changed, key=lambda each: overlap(each.first, each.later or each.first))[len(changed) // 2]
        (first,) = lists_of(self._folder, self._target.name, [witness.seq]).values()
        later = [self.testimony.names[key] for key in witness.later or ()]
        due_s = float(self._requests["due_s"][witness.place])
        return Example(due_s, first[:_SHOWN], later[:_SHOWN] if later and later != first else None)

    @cached_property
    def summary(self) -> WitnessSummary | None:
        testimony = self.testimony
        if not testimony.answers:
            return None
        return WitnessSummary(
            calm=len(testimony.calm),
            loaded=len(testimony.loaded),
            asked_again=sum(each.later is not None for each in (*testimony.calm, *testimony.loaded)),
            kinds={kind: len(some) / len(self._harmed) for kind, some in self._diagnosis.kinds.items()},
            example=self._example(),
            outlasts=self.aftermath.what if self.aftermath else None,
            rules_out={kind: each.least for kind, each in self.sights.items()},
        )


def _too_few(folder: RunFolder, target: Target, testimony: Testimony) -> str | None:
    if not folder.scenario.asks_calmly(target):
        return "no calm requests were sent; run with calm = true at the top of the scenario"
    if not any(each.target == target.name for each in folder.whole.calm_answers):
        if folder.manifest.witnesses:
            return "the run ended before its witnesses were asked again"
        return "the run had too few requests for witnesses; lengthen it"
    if len(testimony.loaded) < FEWEST:
        return "too few witnesses got a list under the load; lengthen the run"
    if len(testimony.calm) < FEWEST:
        return "too few witnesses got a list in calm; check that it serves when idle, or raise calm_budget"
    return None


def _why_blind(testimony: Testimony) -> str:
    if not testimony.calm_came_first:
        return "with cold_start no witness can visit before the load, and its answers move; run without cold_start"
    if testimony.target.follows_users and not testimony.apart:
        return "its lists follow its users' views, and there were too few users to spare; give a log with more users"
    if len(testimony.loaded) < 100 or len(testimony.groups[Group.CALM]) < 60:
        return "there were too few witnesses to tell harm from chance; lengthen the run"
    return "its users get much the same list, or lists that change too much by themselves; gate on a label or on hits"
