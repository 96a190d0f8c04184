"""The witnesses' judgement on one call's lists, from which the measures and the report take their figures."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.lists.after_faults import Troubles, within
from recstress.analyze.lists.store import Lists
from recstress.analyze.statistics.distributions import binomial_at_most
from recstress.analyze.statistics.tails import Marked
from recstress.analyze.witnesses import aftermath
from recstress.analyze.witnesses.aftermath import Aftermath, Lingering
from recstress.analyze.witnesses.chance import Rate, chance_of_marks, excess
from recstress.analyze.witnesses.cost import Loss, hits_lost_by_a_list
from recstress.analyze.witnesses.example import Example, example_of
from recstress.analyze.witnesses.experiment import Evidence, Experiment
from recstress.analyze.witnesses.kinds_of_harm import WHOLE, Diagnosis, Kind, diagnose
from recstress.analyze.witnesses.leaks import Leak, find_leak
from recstress.analyze.witnesses.likeness import crowd_sizes
from recstress.analyze.witnesses.planting import Planted, Sight, sight
from recstress.analyze.witnesses.recognising import Look, find_look
from recstress.analyze.witnesses.shares import Excess, Likenesses, Shares
from recstress.analyze.witnesses.signs import BECAME_FEW_ITEMS, FEW_ITEMS, ONE_LIST
from recstress.analyze.witnesses.testimony import FEWEST, asked_again, first_lists, gather_testimony
from recstress.analyze.witnesses.traffic import Traffic
from recstress.analyze.witnesses.trends import note_trends
from recstress.analyze.witnesses.unjudged import COUNT_FALLBACKS, why_blind, why_too_few
from recstress.plan.witnesses.visits import Group
from recstress.records.folder import RunFolder
from recstress.scenario.targets import Target

# Evidence that is not one of the experiment's signs.
_LEAKED = "leaked"
_ITS_LOOK = "its look"

LIMIT = 0.05  # the share of degraded lists that fails by default
_STILL_THERE = 0.001  # the chance below which the last visitors have the look more often than the first
_SEES_ALL = 0.9  # of the planted lists
_HARDLY_ANY = 0.05
_UNEXPLAINED = 0.05  # the chance below which a sign shows harm that the look misses
_DISAGREE = 0.001  # the chance below which the witnesses have the look more rarely than the run's users
_LEAK_OUTWEIGHS = 1.5  # times as many lists as the clearest sign marks
_ONE_LIST_GAIN = 0.9  # which stands for that sign's sensitivity
_COST_OF_NOISE = 5  # how much more a sign's share in calm weighs than its sensitivity


class WitnessSummary(Struct, frozen=True):
    calm: int
    loaded: int
    asked_again: int
    kinds: dict[Kind, float]  # their shares of the degraded lists
    example: Example | None
    outlasts: Lingering | None
    rules_out: dict[Planted, float | None]  # the least share that would have been seen; None if the run was blind
    why_blind: str | None = None  # if it was blind to any


class Judgement:
    """It adds three columns to `requests`, whose index must be their place.

    `stratum` is the request's stratum in `Shares`, and `harm` the chance that its list is degraded. `degraded` is 1 or
    0 where that is known of the list itself, and else NaN.
    """

    def __init__(self, folder: RunFolder, target: Target, requests: pd.DataFrame, lists: Lists) -> None:
        self._folder = folder
        self._target = target
        self._requests = requests
        self._lists = lists
        self.testimony = testimony = gather_testimony(folder, target, requests, lists)
        self.reason = why_too_few(folder, target, testimony)  # why there is no share of degraded lists
        self.evidence: Evidence | None = None
        self.leak: Leak | None = None
        self.sights: dict[Planted, Sight] = {}
        self.marked: list[Marked] = []  # the degraded lists over time, by each way in which they are known
        self._look: Look | None = None
        self._experiment: Experiment | None = None
        self._diagnosis = Diagnosis(harmed=[], kinds={}, fallback_items=set())
        requests["stratum"] = np.int32(0)
        requests["harm"] = np.float32(0)
        requests["degraded"] = np.float32("nan")

        stuck = aftermath.stuck(testimony)
        self.aftermath = self._gravest_aftermath(stuck)
        if not self.reason:
            self._judge(stuck=stuck is not None)
        if self.reason:  # then all that is known is when a service was in trouble
            requests["harm"] = (self._link_effects(requests) != 0).astype(np.float32)

    def _gravest_aftermath(self, stuck: Aftermath | None) -> Aftermath | None:
        failed = float((self._requests["code"] != 0).mean()) if len(self._requests) else 0
        if failing := aftermath.still_failing(self.testimony, self._folder.scenario.deadline * 1000, failed):
            return failing
        return stuck if stuck else aftermath.cached(self.testimony)

    def _link_effects(self, requests: pd.DataFrame) -> pd.Series:
        """The mask of each request, with only the effects that act on a link to a service."""
        on_links = sum(1 << place for place, effect in enumerate(self._folder.manifest.fault_bits) if effect.on_link)
        return requests["effects"] & on_links

    def _judge(self, stuck: bool) -> None:
        requests = self._requests
        self._listed = listed = requests[requests["usable"] & (requests["signature"] != 0)]
        self._traffic = traffic = Traffic(self.testimony, listed, self._lists)
        note_trends(self.testimony, traffic)
        due = listed["due_s"].to_numpy()
        troubles = Troubles(self._folder, self._target.name)
        excused = within(troubles.excused, due)
        by_condition = listed.groupby([listed["phase"], self._link_effects(listed), excused], observed=True)
        conditions = by_condition.ngroup().to_numpy()
        self._likenesses = Likenesses(np.zeros(len(listed), bool), conditions, excused)

        self._experiment = experiment = Experiment(self.testimony, conditions[traffic.witness_positions], stuck)
        self.sights = {kind: sight(experiment, kind) for kind in Planted}
        self.leak = find_leak(experiment, traffic)
        evidence = self._clearest(experiment)
        if evidence:
            evidence = self._explain(evidence)
        elif evidence := aftermath.changed_for_good(experiment, due[traffic.witness_positions], troubles.link_onsets):
            self._explain_as_changed(evidence)
        else:
            evidence = self._keenest(experiment)
            if not evidence:
                self.reason = self.why_blind(COUNT_FALLBACKS)
                return
            self._mark_the_witnesses(evidence)

        if evidence.beyond_chance:
            self.marked = self._over_time(evidence, due)
            # Those who came while the target was recovering must not speak for the requests after that.
            recovering = within(troubles.tails_of_faults(self.marked), due)
            self._likenesses = self._likenesses._replace(
                condition=2 * conditions + recovering, excused=excused | recovering
            )
        self.evidence = evidence
        self._shares = self._shares_by(evidence)
        requests.loc[listed.index, "stratum"] = self._shares.stratum_of
        if evidence.beyond_chance:
            requests.loc[listed.index, "harm"] = self._shares.chances().astype(np.float32)

    def _clearest(self, experiment: Experiment) -> Evidence | None:
        """The evidence of harm, if there is any. A leak is evidence too, and may be all that there is."""
        found = experiment.clearest()
        leak = self.leak
        if leak and (not found or leak.marks.mean() > _LEAK_OUTWEIGHS * found.marks.mean()):
            never = np.zeros(len(self.testimony.calm), bool)
            return Evidence(
                _LEAKED, paired=False, witnesses=leak.witnesses, marks=leak.marks, calm=never, beyond_chance=True
            )
        return found

    def _keenest(self, experiment: Experiment) -> Evidence | None:
        """With no harm found, the sign that would best have shown it. None if the run was blind."""
        fallback = self.sights[Planted.FALLBACK]
        mix_up = self.sights[Planted.MIX_UP]
        if fallback.least is None and mix_up.least is None:
            return None
        gains = {
            each: fallback.sensitivity[each.sign] + mix_up.sensitivity[each.sign] / 2 for each in experiment.paired
        }
        if one_list := experiment.unpaired_evidence_of(ONE_LIST):
            gains[one_list] = _ONE_LIST_GAIN
        return max(gains, key=lambda each: gains[each] - _COST_OF_NOISE * each.calm.mean())

    def _explain(self, evidence: Evidence) -> Evidence:
        """Names the harm and marks the degraded lists. Returns the sharpest evidence of it."""
        loaded = self.testimony.loaded
        harmed = [loaded[place] for place in evidence.witnesses[evidence.marks > 0]]
        self._diagnosis = diagnose(self.testimony, harmed, self.leak, self._traffic)
        mixed_up = {each.seq for each in self._diagnosis.kinds.get(Kind.MIXED_UP, ())}
        if mixed_up and not self.leak:
            marks = [loaded[place].seq in mixed_up for place in evidence.witnesses]
            self.leak = Leak(evidence.witnesses, np.array(marks, float))

        look = find_look(self.testimony, self._diagnosis, self._traffic)
        if not look or not self._witnesses_agree(look):
            self._mark_the_witnesses(evidence)
            return evidence
        self._look = look
        self._likenesses = self._likenesses._replace(has_the_look=look.in_the_run)
        self._requests["degraded"] = pd.Series(look.in_the_run, self._listed.index, np.float32)
        return self._sharpened(evidence, look)

    def _explain_as_changed(self, evidence: Evidence) -> None:
        """No good answer is left to show what these lists lack."""
        harmed = [self.testimony.loaded[place] for place in evidence.witnesses[evidence.marks]]
        self._diagnosis = Diagnosis(harmed, {Kind.OTHER: harmed}, fallback_items=set())
        self._mark_the_witnesses(evidence)
        if not self.aftermath:
            self.aftermath = Aftermath(Lingering.CHANGED, excess(evidence.marks[-FEWEST:], evidence.calm))

    def _over_time(self, evidence: Evidence, due: np.ndarray) -> list[Marked]:
        """The look tells of every request, but the witnesses may show harm that it misses."""
        found = []
        if look := self._look:
            found.append(Marked(due, look.in_the_run, np.ones(len(due), int), LIMIT, float(look.in_calm.mean())))
        if evidence.sign != _ITS_LOOK:
            moments = due[self._traffic.witness_positions[evidence.witnesses]]
            in_calm = Rate.among(evidence.calm).value
            found.append(Marked(moments, evidence.marks, np.ones(len(moments), int), LIMIT, in_calm))
        return found

    @property
    def mended(self) -> bool | None:
        """Whether degraded lists had stopped by the time of the last calm request. None if that is not known."""
        if self.aftermath and self.aftermath.what is not Lingering.CACHED:
            return False
        if not self.marked or len(self.testimony.groups[Group.AFTER]) < FEWEST:
            return None
        return not self._look or chance_of_marks(self._look.at_the_end, self._look.in_calm) >= _STILL_THERE

    def _mark_the_witnesses(self, evidence: Evidence) -> None:
        """Without a look, only their own lists are known to be degraded or not."""
        places = self._listed.index[self._traffic.witness_positions[evidence.witnesses]]
        self._requests["degraded"] = pd.Series(evidence.marks > 0, places, np.float32)

    def _witnesses_agree(self, look: Look) -> bool:
        """If the run's own users get such lists more often than witnesses do, some get them for a good reason."""
        conditions = self._likenesses.condition
        positions = self._traffic.witness_positions
        for condition in np.unique(conditions[positions]):
            of_witnesses = look.in_the_run[positions[conditions[positions] == condition]]
            share_of_all = look.in_the_run[conditions == condition].mean()
            if binomial_at_most(of_witnesses.sum(), len(of_witnesses), share_of_all) < _DISAGREE:
                return False
        return True

    def _sharpened(self, evidence: Evidence, look: Look) -> Evidence:
        """The look becomes the sign, if it accounts for all that the sign shows beyond calm."""
        marks = look.in_the_run[self._traffic.witness_positions]
        without_the_look = evidence.marks[~marks[evidence.witnesses]]
        if not look.proves or chance_of_marks(without_the_look, evidence.calm) < _UNEXPLAINED:
            return evidence
        if evidence.paired:  # a user who gets such a list in calm too has lost nothing
            marks &= ~look.later
        everyone = np.arange(len(marks))
        return Evidence(_ITS_LOOK, paired=False, witnesses=everyone, marks=marks, calm=look.in_calm, beyond_chance=True)

    def _shares_by(self, evidence: Evidence) -> Shares:
        return Shares(evidence, self._traffic.witness_positions[evidence.witnesses], self._likenesses)

    def share(self, strata: np.ndarray) -> Excess | None:
        """Of degraded lists among some requests, given as the stratum of each."""
        assert self.evidence
        found = self._shares.among(strata)
        if found and found.beyond_chance and not self._sees_every_harmed_list(self.evidence):
            return replace(found, at_least=True)
        return found

    def _sees_every_harmed_list(self, evidence: Evidence) -> bool:
        kinds = self._diagnosis.kinds
        if not set(kinds) <= {*WHOLE, Kind.CUT} or evidence.sign == _LEAKED:
            return False
        if evidence.sign == _ITS_LOOK:  # a group's list is known only if some witness got it
            grouped = first_lists(kinds.get(Kind.GROUP, ()))
            all_different = range(len(grouped))
            alone = crowd_sizes(grouped, users=all_different, current_items=all_different) == 1
            return bool(alone.sum() <= _HARDLY_ANY * len(grouped))
        if evidence.sign in (ONE_LIST, FEW_ITEMS, BECAME_FEW_ITEMS):
            return list(kinds) == [Kind.POPULAR]
        planted = Planted.FALLBACK if Kind.POPULAR in kinds else Planted.MIX_UP
        sees_all = list(kinds) == [Kind.CUT] or self.sights[planted].sensitivity.get(evidence.sign, 0) >= _SEES_ALL
        return sees_all and evidence.calm.mean() <= _HARDLY_ANY

    def share_with_one_list(self, rows: np.ndarray) -> Excess | None:
        """Of the requests in these rows of the records, the share beyond calm with a list of the commonest items."""
        shares = self._shares_of_one_list
        if not shares or not len(rows):
            return None
        positions = pd.Index(self._listed["row"]).get_indexer(pd.Index(rows))
        return shares.among(shares.stratum_of[positions])

    @cached_property
    def _shares_of_one_list(self) -> Shares | None:
        if not self._experiment:
            return None
        evidence = self._experiment.unpaired_evidence_of(ONE_LIST)
        return self._shares_by(replace(evidence, beyond_chance=True)) if evidence else None

    def why_blind(self, way_round: str = "") -> str:
        assert self._experiment
        return why_blind(self.testimony, self._experiment.later.crowd_share, way_round)

    def leaked_share(self) -> Rate | None:
        return Rate.among(self.leak.marks) if self.leak else None

    @cached_property
    def loss(self) -> Loss | None:
        """The hits that a degraded list has fewer than a good one. The requests must have been scored."""
        stuck = self.mended is False
        return hits_lost_by_a_list(self._folder, self._requests, self._lists, self.testimony, self._diagnosis, stuck)

    @cached_property
    def foreign_share(self) -> float:
        """Of a degraded list's items, those that the user's proper list lacks. A fallback is assumed if none shows."""
        changed = [each for each in asked_again(self._diagnosis.harmed) if each.later != each.first and each.first]
        shares = [len(set(each.first) - set(each.later)) / len(each.first) for each in changed]
        return float(np.mean(shares)) if shares else 1

    @cached_property
    def summary(self) -> WitnessSummary | None:
        testimony = self.testimony
        if not testimony.answers:
            return None
        harmed = len(self._diagnosis.harmed)
        rules_out = {kind: each.least for kind, each in self.sights.items()}
        return WitnessSummary(
            calm=len(testimony.calm),
            loaded=len(testimony.loaded),
            asked_again=len(testimony.asked_again),
            kinds={kind: len(witnesses) / harmed for kind, witnesses in self._diagnosis.kinds.items()},
            example=self._example(),
            outlasts=self.aftermath.what if self.aftermath else None,
            rules_out=rules_out,
            why_blind=self.why_blind() if None in rules_out.values() else None,
        )

    def _example(self) -> Example | None:
        if not self._diagnosis.kinds:
            return None
        return example_of(self._diagnosis, self.testimony, self._traffic, self._listed, self._folder)
