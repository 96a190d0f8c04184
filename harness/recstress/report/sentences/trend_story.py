"""The first screen of a trend, and a sentence for each of its changes."""

from collections.abc import Iterator
from itertools import groupby

from recstress.analyze.comparing.trend import Change, Trend, TrendRun
from recstress.analyze.measures import MEASURES
from recstress.report.document import Story
from recstress.report.sentences import gate_words
from recstress.report.sentences.terms import explained
from recstress.report.text import BY_UNIT, counted, number, percent, signed, tags
from recstress.verdict import Verdict

_MOST_STEPS = 3  # on the first screen
_MOST_MEASURES = 3  # in a sentence there
_PRICES = {"hits": "hits for each thousand recommended items", "ctr": "simulated clicks for each request"}
_METHOD = (
    "A change that is no larger than the noise between runs does not count. Nor does a problem that every run had."
)

_Step = list[Change]  # the changes of one target at one run, those for the worse first


def trend_story(trend: Trend) -> Story:
    if not trend.series:
        advice = ["Read the reports of these runs, which say what went wrong."]
        opening = explained(["That is not known."], [], advice, trend.notes)
        return Story("None of these runs is complete and can be trusted, so there is no trend.", opening)
    steps = _steps(trend)
    happened = [_sentence(step, _MOST_MEASURES) for step in steps[:_MOST_STEPS]]
    if not happened:
        first, *_, last = trend.runs
        happened = [f"Users fared much the same in each run from {_named(first)} to {_named(last)}."]
    if all(run.verdict is Verdict.PASS for run in trend.runs):
        happened.append("Each run passed by itself.")
    opening = explained(happened, _cost(trend), list(_advice(trend)), [*trend.notes, *_unjudged(trend), _METHOD])
    return Story(_headline(trend, steps), opening)


def all_changes(trend: Trend) -> list[str]:
    """Empty if the first screen has told of them all."""
    steps = _steps(trend)
    if len(steps) <= _MOST_STEPS and all(len(step) <= _MOST_MEASURES for step in steps):
        return []
    return [_sentence(step, len(step)) for step in steps]


def _steps(trend: Trend) -> list[_Step]:
    """The latest first."""
    steps: list[_Step] = []
    for _, at_one_run in groupby(trend.changes, lambda change: change.run):
        by_target: dict[str, _Step] = {}
        for change in at_one_run:
            by_target.setdefault(change.target, []).append(change)
        steps += by_target.values()
    return steps


def _named(run: TrendRun) -> str:
    return f"{run.name} ({tags(run.tags)})" if run.tags else run.name


def _when(change: Change) -> str:
    named = f"{change.run} ({tags(change.tags)})" if change.tags else change.run
    return f"From the run {named} on" if change.confirmed else f"In the newest run, {named}"


def _topic(name: str) -> str:
    measure = MEASURES[name]
    if name in _PRICES:
        return _PRICES[name]
    if measure.unit == "ms":
        return gate_words.topic_of(name)
    return gate_words.topic_of(measure.gate) if measure.gate else measure.title


def _what(change: Change) -> str:
    unit = MEASURES[change.measure].unit
    show = number if unit == "per_mille" else BY_UNIT[unit]
    verb = "rose" if change.after > change.before else "fell"
    clause = f"{_topic(change.measure)} {verb} from {show(change.before)} to {show(change.after)}"
    if change.before and (unit == "ms" or change.measure in _PRICES):
        clause += f" ({signed(change.after / change.before - 1, lambda value: percent(value, 2))})"
    return clause


def _sentence(step: _Step, most: int) -> str:
    first = step[0]
    course = "got worse" if first.worse else "got better"
    sentence = f"{_when(first)}, {first.target} {course}: {'; '.join(map(_what, step[:most]))}."
    if further := step[most:]:
        sentence += f" {counted(len(further), 'more measure')} changed too."
    if first.scenario_changed:
        sentence += f" The scenario changed there too ({', '.join(first.scenario_changed)})."
    return sentence


def _headline(trend: Trend, steps: list[_Step]) -> str:
    headline = f"No measure changed beyond chance in these {counted(len(trend.runs), 'run')}."
    if steps:
        headline = _sentence(steps[0], most=1)
    if trend.runs[-1].verdict is not Verdict.PASS:
        headline += f" The newest run's verdict is {trend.runs[-1].verdict}."
    if trend.left_out:
        headline += " Some runs are left out."
    return headline


def _has(trend: Trend, measure: str) -> bool:
    """Whether any run has a figure for it."""
    entries = [entry for series in trend.series.values() for entry in series.get(measure, ())]
    return any(entry and entry.value is not None for entry in entries)


def _cost(trend: Trend) -> list[str]:
    worse = [change for change in trend.changes if change.worse]
    if not worse:
        return ["No measure got worse, so there is no loss to price."]
    if losses := [change for change in worse if change.measure in _PRICES]:
        return [f"{_when(each)}, for {each.target}, {_what(each)}." for each in losses[:_MOST_STEPS]]
    if not _has(trend, "hits"):
        return ["That is not known. Replay a log of your users' views in each run to have it measured."]
    return ["No loss of hits stands out from the noise between runs. A small one would not."]


def _advice(trend: Trend) -> Iterator[str]:
    latest = next((change for change in trend.changes if change.worse), None)
    if latest:
        if not latest.confirmed:
            yield "Only the newest run shows it, so run that again first."
        place = [run.name for run in trend.runs].index(latest.run)
        yield (
            f"Look at what changed between {_named(trend.runs[place - 1])} and {_named(trend.runs[place])}. "
            "`recstress compare` on the folders of those two runs shows the difference in full."
        )
    if trend.runs[-1].verdict is not Verdict.PASS:
        yield f"Read the report of {trend.runs[-1].name}, which says why it did not pass."
    elif not latest:
        yield "Nothing that was checked has to be fixed."


def _unjudged(trend: Trend) -> Iterator[str]:
    if not _has(trend, "degraded"):
        yield "No run has a figure for how many lists get worse under load."
