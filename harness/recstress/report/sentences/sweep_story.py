"""The first screen of a sweep, and what each of its levels cost."""

from collections.abc import Iterator

from recstress.analyze.comparing.levels import Level, Sweep, SweepLevel
from recstress.report.document import Story
from recstress.report.sentences import level_words
from recstress.report.sentences.gaps import gap_sentences, unseen, with_gaps
from recstress.report.sentences.gate_words import FIX_THE_CAUSE
from recstress.report.sentences.terms import explained
from recstress.report.text import listed, percent, signed, with_interval
from recstress.verdict import Verdict


def sweep_story(sweep: Sweep) -> Story:
    happened: list[str] = []
    cost: list[str] = []
    advice: list[str] = []
    for name, levels in sweep.targets.items():
        for each in _notable(sweep, name):
            happened.append(_happened(sweep, name, each))
            if each is not levels[0]:
                cost.append(_sentence(sweep, name, each))
        advice += _advice(sweep, name)
    if happened and sweep.varied == "rate":
        happened.append("The rate counts all that is sent, which can be more than the requests for a list.")
    if sweep.problems:
        advice = [f"Do not rely on this sweep. {FIX_THE_CAUSE}"]
    opening = explained(
        happened or ["No level ran to its end."],
        [*cost, _method(sweep)] if cost else ["That is not known, as it takes two levels."],
        advice,
        _unchecked(sweep),
    )
    return Story(_headline(sweep), opening)


def further_costs(sweep: Sweep) -> Iterator[str]:
    """Of the levels that the first screen leaves out."""
    for name, levels in sweep.targets.items():
        told = [each.level for each in _notable(sweep, name)]
        yield from (_sentence(sweep, name, each) for each in levels if each.level not in told)


def _happened(sweep: Sweep, name: str, level: SweepLevel) -> str:
    first = sweep.targets[name][0]
    sentence = f"At {sweep.varied} = {level.level}, {name} {level_words.outcome(level)}."
    said = any(gate.key == "degraded" for gate in level_words.missed_gates(level))
    if level is not first and not said and (changed := _about_lists(first, level)):
        sentence += f" That level {changed}."
    return sentence


def _first_failure(levels: list[SweepLevel]) -> SweepLevel | None:
    return next((each for each in levels if level_words.missed_gates(each)), None)


def _costliest(sweep: Sweep, name: str) -> SweepLevel | None:
    """Of the levels that surely cost something."""
    priced = [each for each in sweep.targets[name] if sweep.is_priced(name, each)]
    costly = [each for each in priced if each.change.interval and max(each.change.interval) < 0]
    return min(costly, key=lambda each: each.change.value or 0, default=None)


def _notable(sweep: Sweep, name: str) -> list[SweepLevel]:
    levels = sweep.targets[name]
    chosen = [*levels[:1], _first_failure(levels), _costliest(sweep, name), *levels[-1:]]
    return [each for each in levels if each in chosen]


def _passed(levels: list[SweepLevel]) -> list[SweepLevel]:
    return [each for each in levels if each.verdict is Verdict.PASS]


def _weakest_passes(sweep: Sweep) -> dict[str, SweepLevel | None]:
    """Of each target's levels that passed, the one at which the least was judged."""
    return {
        name: max(_passed(levels), key=lambda each: len(each.not_judged), default=None)
        for name, levels in sweep.targets.items()
    }


def _standing(sweep: Sweep, name: str) -> Iterator[str]:
    levels, varied = sweep.targets[name], sweep.varied
    passed = _passed(levels)
    unit = f" {'events' if sweep.priced_in == 'hits' else 'messages'} a second" if varied == "rate" else ""
    if len(passed) == len(levels):
        yield f"{name} {level_words.kept(passed)} at all {len(levels)} levels of {varied}."
    elif passed:
        yield f"{name} passed only at {varied} = {listed([each.level for each in passed])}{unit}."
    else:
        yield f"{name} passed at no level of {varied}."
    if failure := _first_failure(levels):
        yield f"At {failure.level} it {level_words.first_misses(failure)}."
    elif costliest := _costliest(sweep, name):
        noun = "hits" if sweep.priced_in == "hits" else "simulated clicks"
        lost = percent(abs(costliest.change.value or 0), 2)
        yield f"At {costliest.level} it had {lost} fewer {noun} than at {levels[0].level}."


def _headline(sweep: Sweep) -> str:
    if sweep.problems:
        return f"The sweep has no firm result. {sweep.problems[0]}"
    sentences = [sentence for name in sweep.targets for sentence in _standing(sweep, name)]
    return with_gaps(" ".join(sentences), _weakest_passes(sweep))


def _advice(sweep: Sweep, name: str) -> Iterator[str]:
    levels, varied = sweep.targets[name], sweep.varied
    if failure := _first_failure(levels):
        if failure is levels[0]:
            yield f"Fix {name} first: it misses a limit at the first level, against which the others are priced."
        else:
            yield f"If {varied} = {failure.level} can happen in production, fix {name} first."
        yield "To see what to fix, and when and for whom it went wrong, run `recstress report` on that level in runs/."
    elif costliest := _costliest(sweep, name):
        yield f"Decide whether {name} can bear the cost of {varied} = {costliest.level}, if your users may meet that."
    else:
        yield f"To find where {name} breaks, sweep again with harsher --values."


def _unchecked(sweep: Sweep) -> list[str]:
    not_judged = {name: each.not_judged if each else {} for name, each in _weakest_passes(sweep).items()}
    return [
        *sweep.problems[1:],  # the first is in the headline
        *gap_sentences(not_judged),
        *level_words.known_views(sweep.targets),
        *unseen(_weakest_passes(sweep)),
        f"Only {sweep.varied} was varied. Nothing between or beyond these levels was tried.",
    ]


def _about_lists(first: Level, level: Level) -> str | None:
    """How they changed, as a clause."""
    if level.degraded is not None:
        return f"degrades {percent(level.degraded, 2)} of the lists"
    if shift := level.shift_from(first):
        course = f"goes from {percent(shift.before, 2)} to {percent(shift.after, 2)}"
        return f"changes the lists ({shift.measure.title} {course})"
    return None


def _cost(level: SweepLevel, noun: str) -> str:
    change, interval = level.change
    if change is None:
        return f"has too few {noun} to tell what it costs"
    low, high = interval or (0, 0)
    if low <= 0 <= high:
        return f"makes no clear difference to the {noun}: {signed_change(level)}"
    ends = sorted(map(abs, (low, high)))
    return f"{'costs' if change <= 0 else 'gains'} {with_interval(abs(change), ends, _rounded)} of the {noun}"


def _sentence(sweep: Sweep, name: str, level: SweepLevel) -> str:
    first = sweep.targets[name][0]
    start = f"For {name}, going from {first.level} to {sweep.varied} = {level.level}"
    if sweep.priced_in == "hits":
        cost = "cannot be priced in hits" if first.knew_the_views or level.knew_the_views else _cost(level, "hits")
        return f"{start} {cost}."
    if changed := _about_lists(first, level):
        return f"{start} {changed}. Simulated clicks cannot price that; give a log to see what it costs."
    sentence = f"{start} {_cost(level, 'clicks')} through errors and waiting."
    if worth := level.worth_against(first):
        sentence += f" Beside that, its lists are worth {percent(abs(worth), 2)} {'more' if worth > 0 else 'less'}."
    return sentence


def _method(sweep: Sweep) -> str:
    if sweep.priced_in == "hits":
        return "The brackets hold 95% intervals. A list that came too late earns no hits."
    return (
        "Clicks are simulated, with 95% intervals in brackets. It is assumed that a failed request earns none, and "
        f"that each 100 ms of waiting loses {percent(sweep.loss_per_100ms)} of them (clicks.loss_per_100ms)."
    )


def _rounded(value: float | None) -> str:
    return percent(None if value is None else round(value, 5))


def signed_change(level: SweepLevel) -> str:
    return with_interval(level.change.value, level.change.interval, lambda value: signed(value, _rounded))
