"""The first screen of a search for capacity."""

from collections.abc import Iterator, Mapping

from recstress.analyze.comparing.levels import Capacity, RateLevel, TargetCapacity
from recstress.report.document import Story
from recstress.report.sentences import level_words
from recstress.report.sentences.bottleneck_findings import about_bottleneck
from recstress.report.sentences.gaps import gap_sentences, unseen, with_gaps
from recstress.report.sentences.gate_words import kind_of
from recstress.report.sentences.terms import explained
from recstress.report.text import number, percent
from recstress.verdict import Verdict

_PRICED_IN_CLICKS = ("error_rate", "codes", "percentiles", "ctr_loss")  # the kinds of gate
_CROWDED = 0.5  # of the machine, taken by other programs


def capacity_story(capacity: Capacity, ranked: Mapping[str, TargetCapacity]) -> Story:
    happened: list[str] = []
    cost: list[str] = []
    advice: list[str] = []
    for name, each in ranked.items():
        happened += _happened(name, each)
        cost += _cost(name, each)
        advice += _advice(name, each)
    cost = cost or ["No trial missed a limit, so there is no harm to price."]
    return Story(_headline(capacity, ranked), explained(happened, cost, advice, _unchecked(capacity, ranked)))


def _holds(name: str, each: TargetCapacity) -> str:
    if each.rate is None:
        return f"{name} passed at no rate that was tried"
    rate = f"at least {number(each.rate)}" if each.at_least else number(each.rate)
    return f"{name} holds {rate} {each.unit} a second ({number(each.requests_per_s)} requests a second)"


def _broken(each: TargetCapacity) -> RateLevel | None:
    """The trial at the lowest rate that it did not pass, if it missed a gate there."""
    return each.edge if each.broke_first else None


def _headline(capacity: Capacity, ranked: Mapping[str, TargetCapacity]) -> str:
    sentences = ["; ".join(_holds(name, each) for name, each in ranked.items()) + "."]
    for name, each in ranked.items():
        if edge := _broken(each):
            who = name if len(ranked) > 1 else "it"
            sentence = f"At {number(edge.rate)} {each.unit} a second {who} {level_words.first_misses(edge)}"
            if each.bottleneck and each.bottleneck.name:
                sentence += f". The bottleneck was {each.bottleneck.name}"
            sentences.append(f"{sentence}.")
    if (busy := max((each.busy or 0 for each in ranked.values()), default=0)) >= _CROWDED:
        sentences.append(f"Other programs took {percent(busy, 2)} of this machine, so the capacity may be higher.")
    if capacity.verdict is Verdict.INCONCLUSIVE:
        sentences += ["The search has no firm result.", *capacity.problems[-1:]]
    return with_gaps(" ".join(sentences), {name: each.held for name, each in ranked.items()})


def _happened(name: str, each: TargetCapacity) -> Iterator[str]:
    for level in filter(None, (each.held, each.edge)):
        yield f"At {number(level.rate)} {each.unit} a second, {name} {level_words.outcome(level)}."
    if found := each.bottleneck:
        usually = f"in the trial at {number(found.usual_rate)} a second" if found.usual_rate else "otherwise"
        yield f"For {name} at {number(found.rate)} a second, {about_bottleneck(found, usually)}"


def _in_hits(name: str, edge: RateLevel, held: RateLevel | None) -> str:
    """Empty if the trial that broke has none."""
    after = edge.measures["hits"].value
    if after is None:
        return ""
    sentence = f"At {number(edge.rate)} a second, {name} had {number(after)} hits for each thousand recommended items"
    pair = edge.pair(held, "hits") if held else None
    if not held or not pair or not pair.before.value:
        return f"{sentence}."
    change = f"{percent(abs(pair.relative), 2)} {'fewer' if pair.relative < 0 else 'more'}"
    doubt = "That is only a rough price." if pair.apart else "The trials are too short to be sure of that difference."
    return f"{sentence}, which is {change} than the {number(pair.before.value)} at {number(held.rate)}. {doubt}"


def _cost(name: str, each: TargetCapacity) -> Iterator[str]:
    edge, held = _broken(each), each.held
    if not edge:
        return
    at_the_edge = f"At {number(edge.rate)} a second"
    if in_hits := _in_hits(name, edge, held):
        yield in_hits
        return
    priced = [kind_of(gate) in _PRICED_IN_CLICKS for gate in each.broke_first]
    if any(priced) and edge.ctr.relative_loss is not None:
        against = f", against {percent(held.ctr.relative_loss, 2)} at {number(held.rate)}" if held else ""
        lost = percent(edge.ctr.relative_loss, 2)
        yield f"{at_the_edge}, failures and waiting cost {name} {lost} of its simulated clicks{against}."
    if not all(priced) or edge.ctr.relative_loss is None:
        yield f"The full cost to {name} is not known. `recstress sweep --vary rate` measures it if it replays a log."


def _advice(name: str, each: TargetCapacity) -> Iterator[str]:
    edge = _broken(each)
    if not edge:
        if each.limited_by == "--max-rate":
            yield f"To find where {name} breaks, search again with a higher --max-rate."
        else:
            yield f"To find where {name} breaks, remove what ended the search (see below), and search again."
        return
    if (each.busy or 0) >= _CROWDED:
        yield f"If {name} shares this machine, search again when that is quiet."
    if each.rate:
        yield f"Keep the peak load on {name} well below {number(each.rate)} {each.unit} a second."
    else:
        yield f"Fix {name} first: it misses a limit even at the lowest rate, so the load may not be the cause."
    if each.bottleneck and each.bottleneck.name:
        yield f"For {name} to hold more, start with {each.bottleneck.name}: scale it up, or give it less work."
    else:
        yield f"`recstress run` with --rate {edge.rate:g} shows when {name} goes wrong, and for which requests."


def _unchecked(capacity: Capacity, ranked: Mapping[str, TargetCapacity]) -> list[str]:
    return [
        *capacity.problems,
        *capacity.notes,
        *gap_sentences({name: each.held.not_judged if each.held else {} for name, each in ranked.items()}),
        *level_words.known_views({name: each.trials for name, each in ranked.items()}),
        *unseen({name: each.held for name, each in ranked.items()}),
        "Each trial had a steady rate. No sudden peak was tried, and no load that lasts longer than one trial.",
    ]
