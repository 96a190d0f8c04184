"""The one story of a gated comparison: what the release does to users, what it costs, what is open, and what to do."""

from collections.abc import Iterator

from recstress.analyze.comparing.changes import Kind
from recstress.analyze.comparing.compare import Compared
from recstress.analyze.comparing.differences import Difference
from recstress.analyze.comparing.regression import KINDS_OF_CHANGE, GatedComparison, RegressionGate
from recstress.analyze.measures import MEASURES
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.report.document import Story
from recstress.report.sentences import findings, timing, witness_findings
from recstress.report.sentences.gaps import gap_sentences, questions_of
from recstress.report.sentences.gate_words import FIX_THE_CAUSE, topic_of
from recstress.report.sentences.list_findings import is_degraded
from recstress.report.sentences.release_effects import (
    Effect,
    allowance,
    effect_of,
    group_effect,
    if_intended,
    overlap_clause,
    whole_percent,
)
from recstress.report.sentences.terms import explained
from recstress.report.text import capitalised, counted, listed, ms, number, percent, signed
from recstress.taxonomy import ALL_FLAGS
from recstress.verdict import Verdict

_SAME_ANSWERS = 0.97  # of overlap
_MOST_IN_HEADLINE = 2  # candidates
_SCOPE = "Only this traffic was compared. A longer or heavier load was not tried."
_GIVE_A_LOG = "To have the change priced in hits, give the scenario a `log` of your users' views."
_AVERAGES = ("personalisation", "coverage", "new_items", "overlap", "group_hits", "hits", "ctr")
# By gate, the others that only say the same again once it has failed.
_EXPLAINS: dict[str, tuple[str, ...]] = {
    Kind.COMMON_LISTS: (*_AVERAGES, "seen_before", "already_seen", "current_item", "one_list"),
    Kind.SHORT_LISTS: (*_AVERAGES, "short_list"),
    Kind.LOST_ITEMS: _AVERAGES,
    Kind.LOST_NEW_ITEMS: _AVERAGES,
    Kind.LATENCY: (Kind.SLOWER_REQUESTS, Kind.MUCH_SLOWER_REQUESTS, "ctr"),
    Kind.MUCH_SLOWER_REQUESTS: (Kind.SLOWER_REQUESTS,),
    "p50": ("p95", "p99", "ctr"),
    "p95": ("p99",),
    "error_rate": ("hits", "ctr"),
    "seen_before": ("already_seen",),
    "group_hits": ("hits",),
}
# The first is only a part or an effect of the second, unless it is more than so many times as large.
_PART_OR_CAUSE = ((Kind.LOST_NEW_ITEMS, Kind.LOST_ITEMS, 0.5), ("seen_before", Kind.COMMON_LISTS, 1.2))
_TITLES = {
    KINDS_OF_CHANGE: "the kind of change in the lists",
    Kind.COMMON_LISTS: "common lists",
    Kind.SHORT_LISTS: "short lists",
    Kind.LOST_ITEMS: "lost items",
    Kind.SLOWER_REQUESTS: "slower requests",
    Kind.MUCH_SLOWER_REQUESTS: "much slower requests",
    "hits": "hits",
    "same_traffic": "equal terms",
}


def _title(comparison: GatedComparison, gate: str) -> str:
    """Of something that was not judged."""
    if gate == "hits" and gate in comparison.measures:
        return "whether hits fell by more than the margin"
    return _in_words(gate)


def _in_words(gate: str) -> str:
    return _TITLES.get(gate) or (MEASURES[gate].title if gate in MEASURES else gate)


def _causes(comparison: GatedComparison) -> list[RegressionGate]:
    """The failed gates, without those that another one explains."""
    failed = comparison.with_verdict(Verdict.FAIL)
    names = {gate.name for gate in failed if not gate.own}
    explained = {each for name in names for each in _EXPLAINS.get(name, ())}
    for part, whole, least in _PART_OR_CAUSE:
        of_part, of_whole = comparison.found(part), comparison.found(whole)
        if {part, whole} <= names and of_part and of_whole:
            cause, effect = (part, whole) if of_part.difference > least * of_whole.difference else (whole, part)
            explained = explained - {cause} | {effect}
    explained |= _same_harm({gate.name: gate.own.value or 0 for gate in failed if gate.own})
    for gate in failed:
        if gate.own and gate.name == "degraded" and not gate.baseline_failed:
            explained |= _came_with_the_load(comparison, degraded=gate.own.value or 0)
    causes = []
    for gate in failed:
        said_already = gate.own and gate.own.measure and gate.own.measure.name in names
        if gate.name not in explained and not said_already:
            causes.append(gate)
    return sorted(causes, key=lambda gate: gate.name in ALL_FLAGS and not gate.own)  # a flag is only a symptom


def _same_harm(shares: dict[str, float]) -> set[str]:
    """Of the candidate's own failed gates, those that count the same lists as another does."""
    if "degraded" not in shares:
        return set()
    mostly_leaked = shares.get("leaked", 0) > shares["degraded"] / 2
    return {"collapsed", "degraded"} if mostly_leaked else {"collapsed"}


def _came_with_the_load(comparison: GatedComparison, degraded: float) -> set[str]:
    """The changes in its lists that are mostly those which the load degraded. They do not belong to certain users."""
    kinds: set[str] = set()
    for kind in (Kind.COMMON_LISTS, Kind.SHORT_LISTS):
        changed = comparison.found(kind)
        if changed and degraded > changed.difference / 2:
            kinds.add(kind)
    return kinds


def _figures(result: Compared, comparison: GatedComparison) -> TargetSummary | None:
    """Of the candidate. One with several calls has none that are its own."""
    target = with_parts(result.targets).get(comparison.target)
    return None if not target or target.calls else target


def _effects(result: Compared, comparison: GatedComparison) -> list[Effect]:
    target = _figures(result, comparison)
    kinds = witness_findings.kinds_in_words([target.witnesses]) if target else ""
    return [effect_of(comparison, gate, kinds) for gate in _causes(comparison)]


def _sentence(comparison: GatedComparison, effect: Effect) -> str:
    return f"{comparison.target} {effect.clause}. {effect.detail}".strip()


def harmless_differences(comparison: GatedComparison) -> Iterator[str]:
    """What a candidate that failed no gate does differently."""
    name, baseline, moved = comparison.target, comparison.baseline, comparison.movement
    if moved:
        sentences = [f"{name} {overlap_clause(moved, baseline)}.", allowance(moved, baseline)]
        passed = {gate.name for gate in comparison.with_verdict(Verdict.PASS)}
        if passed >= {Kind.COMMON_LISTS, Kind.SHORT_LISTS, Kind.LOST_ITEMS}:
            sentences.append("They show no sign of a fallback, of shorter lists or of a partial index.")
        yield " ".join(filter(None, sentences))
        if moved.group:
            yield _sentence(comparison, group_effect(moved.group, baseline))
    clauses = []
    for measure, how_many in (("p50", "half of the requests"), ("p99", "99%")):
        if latency := comparison.found(measure):
            clauses.append(f"answers {how_many} within {ms(latency.value, 2)} ({baseline}: {ms(latency.baseline, 2)})")
    if errors := comparison.found("error_rate"):
        clauses.append(f"fails {percent(errors.value, 2)} ({baseline}: {percent(errors.baseline, 2)})")
    if clauses:
        yield f"{name} {listed(clauses)}."


def _change_in_hits(name: str, hits: Difference) -> str:
    ends = [round(end / hits.baseline, 2) for end in hits.interval]
    if not hits.real:
        low, high = (signed(end, whole_percent) for end in ends)
        span = "" if low == high else f": the change lies between {low} and {high}"
        return f"{name} shows no clear gain or loss of hits{span}."
    low, high = map(whole_percent, sorted(map(abs, ends)))
    share = whole_percent(abs(hits.difference) / hits.baseline)
    verb = "gains" if hits.difference > 0 else "loses"
    return f"{name} {verb} {share} of the hits (95% interval {low} to {high})."


def _costs(comparison: GatedComparison) -> Iterator[str]:
    hits = comparison.measures.get("hits")
    if not hits or not hits.baseline:
        yield from findings.about_difference(comparison)
        return
    name, baseline = comparison.target, comparison.baseline
    yield _change_in_hits(name, hits)
    sentence = (
        f"{name} had {number(hits.value)} hits for each thousand recommended items, "
        f"where {baseline} had {number(hits.baseline)}."
    )
    for gate in _causes(comparison)[:1]:
        if of_those := _hits_of_those_affected(comparison, gate):
            before, after = of_those
            sentence += (
                f" In a sample of the requests concerned, {baseline} had {counted(before, 'hit')} and {name} had "
                f"{after:,}."
            )
    yield sentence


def _hits_of_those_affected(comparison: GatedComparison, gate: RegressionGate) -> list[int] | None:
    if gate.name in comparison.changes:
        return comparison.changes[gate.name].hits
    group = comparison.movement.group if comparison.movement else None
    return group.hits if group and gate.name == "group_hits" else None


def _may_be_less_accurate(comparison: GatedComparison) -> bool:
    moved = comparison.movement
    if not moved or comparison.least_overlap or "recall" in comparison.measures:
        return False
    return moved.kept < _SAME_ANSWERS and not comparison.with_verdict(Verdict.FAIL)


def _unchecked(result: Compared) -> list[str]:
    """Candidates with the same gap share a sentence."""
    whose: dict[tuple[str, str], list[str]] = {}  # by what was not checked, and why
    for comparison in result.comparisons:
        reasons = dict(comparison.not_judged)
        if "hits" in comparison.measures and _causes(comparison):  # it fails anyway, and its cost has the interval
            reasons.pop("hits", None)
        gaps = [(_title(comparison, gate), reason) for gate, reason in reasons.items()]
        if _may_be_less_accurate(comparison):
            remedy = "if this release should not change the lists at all, set `least_overlap` under [compare]"
            gaps.append(("whether the lists that changed are slightly less accurate", remedy))
        for gap in gaps:
            whose.setdefault(gap, []).append(comparison.target)
    sentences = []
    for (what, why), names in whose.items():
        of = "" if len(names) == len(result.comparisons) else f", for {listed(names)}"
        sentences.append(f"{capitalised(what)}{of}: {why}.")
    return sentences + gap_sentences(_own_gaps(result))


def _own_gaps(result: Compared) -> dict[str, dict[str, str]]:
    candidates = {comparison.target for comparison in result.comparisons}
    return {name: target.not_judged for name, target in result.targets.items() if name in candidates}


def _about_twins(result: Compared) -> Iterator[str]:
    for each in result.comparisons:
        if each.twin_failed:
            yield (
                f"Check the twin {each.twin}. It should be the same as {each.baseline}, but as a candidate it would "
                f"fail {listed(each.twin_failed)}."
            )


def _name_of(gate: RegressionGate) -> str:
    return topic_of(gate.own.name) if gate.own else _in_words(gate.name)


def _about_sameness(result: Compared) -> Iterator[str]:
    """A gate that starts one build twice passes every release."""
    same = [each for each in result.comparisons if each.movement and each.movement.kept >= _SAME_ANSWERS]
    if same and len(same) == len(result.comparisons):
        yield (
            "The lists are all but the same as the baseline's. If this release was meant to change them, check that "
            "each target really runs its own build."
        )


def _undecided(result: Compared) -> list[str]:
    sentences = list(result.problems)
    for comparison in result.comparisons:
        for gate in comparison.with_verdict(Verdict.INCONCLUSIVE):
            sentences.append(f"{comparison.target} could not be judged on {_name_of(gate)}: {gate.reason}.")
    return sentences


def _broke_down(result: Compared) -> bool:
    """Then whatever else could not be judged follows from that, and its own remedy would mislead."""
    return result.verdict is Verdict.INCONCLUSIVE and bool(result.problems)


def _headline(result: Compared) -> str:
    if _broke_down(result):
        return result.problems[0]
    if result.verdict is Verdict.PASS:
        sentences = [_no_worse(result), _gaps_in_brief(result)]
    elif result.verdict is Verdict.FAIL:
        sentences = [_failures(result)]
    else:
        sentences = _undecided(result)[:1]
    return " ".join(filter(None, [*sentences, _hits_left_out(result, said=sentences[0])]))


def _failures(result: Compared) -> str:
    failed = [comparison for comparison in result.comparisons if _causes(comparison)]
    sentences = [f"{each.target} {_effects(result, each)[0].clause}." for each in failed[:_MOST_IN_HEADLINE]]
    if further := failed[_MOST_IN_HEADLINE:]:
        sentences.append(f"{listed([each.target for each in further])} failed too.")
    return " ".join(sentences)


def _no_worse(result: Compared) -> str:
    baselines = listed(_wholes([comparison.baseline for comparison in result.comparisons], result))
    candidates = _wholes([comparison.target for comparison in result.comparisons], result)
    return f"{listed(candidates)} {'is' if len(candidates) == 1 else 'are'} no worse than {baselines}."


def _gaps_in_brief(result: Compared) -> str:
    gaps = []
    for comparison in result.comparisons:
        gaps += [
            _title(comparison, gate) for gate in comparison.not_judged if gate != "hits" or gate in comparison.measures
        ]
    for of_target in _own_gaps(result).values():
        gaps += questions_of(of_target)
    return f"Not judged: {listed(list(dict.fromkeys(gaps)))}." if gaps else ""


def _hits_left_out(result: Compared, said: str) -> str:
    """For the verdict's own line, unless what is `said` there gives the reason already."""
    for comparison in result.comparisons:
        reasons = comparison.not_judged | {
            gate.name: gate.reason for gate in comparison.with_verdict(Verdict.INCONCLUSIVE)
        }
        reason = reasons.get("hits")
        if reason and "hits" not in comparison.measures and reason not in said:
            return f"Hits were not compared: {reason}."
    return ""


def _wholes(labels: list[str], result: Compared) -> list[str]:
    """Without those of calls and pages."""
    return [label for label in dict.fromkeys(labels) if label in result.targets]


def _example_of_its_own(result: Compared, name: str) -> list[str]:
    """Of a list that the load made worse, which lists side by side need not show."""
    target = result.targets.get(name)
    return list(map(capitalised, witness_findings.example(target))) if target else []


def _when(result: Compared, comparison: GatedComparison) -> Iterator[str]:
    """Of harm that comes and goes with the load or a fault, unlike that of a build which is always worse."""
    target = _figures(result, comparison)
    failed = {gate.own.key if gate.own else gate.name for gate in comparison.with_verdict(Verdict.FAIL)}
    if not target or not failed:
        return
    moments = {}
    if "error_rate" in failed and target.failed > target.doomed:
        moments["failures"] = timing.of_failures(target, result.warm_up_s)
    if is_degraded(target):
        moments["worse lists"] = timing.of_degraded_lists(target, result.warm_up_s)
    for what, found in moments.items():
        if found.words:
            yield f"The {what} of {comparison.target} came {found.words}."


def _why_no_cost(result: Compared) -> str:
    for each in result.comparisons:
        if "hits" in each.not_judged or any(gate.name == "hits" for gate in each.gates):
            baseline = result.targets.get(each.baseline)
            remedy = baseline.offline.few_hits if baseline and baseline.offline else None
            return " ".join(filter(None, ["That is not known, since hits were not compared.", remedy]))
        if "ctr" in each.measures:
            return f"No clear loss of simulated clicks was seen. {_GIVE_A_LOG}"
    return f"That is not known. {_GIVE_A_LOG}"


def roles(result: Compared) -> str:
    """For a subtitle."""
    baselines = listed(_wholes([comparison.baseline for comparison in result.comparisons], result))
    candidates = listed(_wholes([comparison.target for comparison in result.comparisons], result))
    return f"{candidates} against the baseline {baselines}" if candidates else ""


def story(result: Compared) -> Story:
    """Of a comparison that has a verdict. What failed comes first."""
    effects: list[str] = []
    harmless: list[str] = []
    advice: list[str] = []
    costs: list[str] = []
    for comparison in sorted(result.comparisons, key=lambda each: not _causes(each)):
        found = _effects(result, comparison)
        effects += [_sentence(comparison, effect) for effect in found]
        effects += _when(result, comparison)
        if any(gate.own for gate in _causes(comparison)):
            effects += _example_of_its_own(result, comparison.target)
        advice += [effect.advice for effect in found]
        if margins := if_intended(comparison):
            advice.append(margins)
        if not found:
            harmless += harmless_differences(comparison)
        costs += _costs(comparison)
    costs = costs or [_why_no_cost(result)]
    if result.verdict is Verdict.PASS:
        advice = ["Nothing here stands in the way of the release.", *_about_sameness(result)]
    elif result.verdict is Verdict.INCONCLUSIVE:
        advice.insert(0, f"Do not take this for a pass. {FIX_THE_CAUSE}")
    gaps = [] if _broke_down(result) else _unchecked(result)
    unchecked = _undecided(result) + gaps + result.notes + [_SCOPE]
    advice += _about_twins(result)
    return Story(_headline(result), explained(effects + harmless, costs, list(dict.fromkeys(advice)), unchecked))
