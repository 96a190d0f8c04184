"""Each kind of gate in words that need no manual: what it limits, what a miss means, and what to do about one."""

from typing import NamedTuple

from recstress.analyze.run.gates import Gate
from recstress.report.sentences.explanations import explanation
from recstress.scenario.gates import percentile_of
from recstress.taxonomy import MEANINGS

READ_THE_SAMPLES = (
    'Read the samples under "Errors in detail" in the HTML report, and look them up in the logs of {name}.'
)
FIND_THE_DELAY = (
    'Find where the time goes in {name}. The HTML report lists "The slowest requests" with their trace ids. '
    "`recstress capacity` finds the highest rate that it holds."
)
FIND_THE_SHORTCUT = (
    "Find what makes {name} cut its work short under load, such as a time-out, a full pool or an open circuit breaker. "
    "`recstress capacity` finds the highest rate at which its lists hold."
)
STOP_THE_LEAK = (
    "Treat this as a leak of personal data. Look in {name} for state that is shared between requests, "
    "such as a reused buffer or a cache key without the user."
)
FIX_THE_CAUSE = "Fix the cause that the headline gives, and run it again."
_FIND_THE_BREAKER = (
    "Look in {name} for a circuit breaker that never closes, retries that pile up, or a cache of bad lists."
)
_CHECK_THE_MODEL = "Check the model and the index of {name}, or change that limit under [gates]."


class GateWords(NamedTuple):
    """In each, {value} is the gate's figure, {which} the part of its name after the key, and {name} the target."""

    topic: str  # follows "the limit on"
    miss: str = ""  # follows the target's name
    advice: str = _CHECK_THE_MODEL


_BY_KEY = {
    "error_rate": GateWords("failed requests", "failed {value} of requests", READ_THE_SAMPLES),
    "codes": GateWords("requests with {which}", "gave {value} of requests {which}", READ_THE_SAMPLES),
    "percentiles": GateWords(
        "the time in which {which} of requests are answered",
        "was too slow: it took {value} to answer {which} of requests",
        FIND_THE_DELAY,
    ),
    "ctr_loss": GateWords("lost clicks", "lost {value} of simulated clicks to failures and waiting", FIND_THE_DELAY),
    "accepted": GateWords(
        "replies without a list",
        "answered {value} of requests with an accepted status, and so with no list",
        "Check that {name} knows the users and the items that it was asked about.",
    ),
    "delivery": GateWords(
        "lost {which}",
        "accepted {value} of the {which}, so it may learn less than it should",
        "Find in the logs of {name} why it did not accept those messages.",
    ),
    "flags": GateWords(
        "lists that {which}",
        "answered {value} of requests with a list that {which}",
        "Check the filters that {name} applies to a list before it sends it.",
    ),
    "labels": GateWords("replies marked {which}", "marked {value} of its replies {which}", FIND_THE_SHORTCUT),
    "degraded": GateWords("worse lists", "answered {value} of requests with {lists}", FIND_THE_SHORTCUT),
    "collapsed": GateWords(
        "lists that became alike", "answered {value} of requests with much the same list", FIND_THE_SHORTCUT
    ),
    "leaked": GateWords(
        "other users' lists", "answered at least {value} of requests with another user's list", STOP_THE_LEAK
    ),
    "outlasting": GateWords(
        "harm that outlasts the load",
        "did not get well once the load was over: {value} of the answers that were checked were still bad",
        _FIND_THE_BREAKER,
    ),
    "one_list": GateWords(
        "one list for everyone",
        "gave much the same list to {value} of the users or items that asked, as a fallback does",
        "Check that {name} reaches its model and its store. If one list for everyone is right, set personal = false.",
    ),
    "recovery": GateWords("the time to recover", advice=_FIND_THE_BREAKER),
    "freshness": GateWords(
        "the time to act on {which} items",
        advice="Look for a backlog or a cache between what {name} is told and what it serves.",
    ),
    "crashes": GateWords("crashes", advice="Find in the logs of {name} why it stopped serving, and fix that first."),
    "personalisation": GateWords("how much the lists differ between users"),
    "commonest": GateWords("the commonest list", "answered {value} of requests with one and the same list"),
    "coverage": GateWords("the share of the catalogue that is shown", "showed only {value} of the catalogue"),
    "new_items": GateWords("the share of new items in the lists"),
    "hits": GateWords("hits", "had only {value} hits for each thousand recommended items"),
    "recall": GateWords("the share of the right items in the lists", "listed only {value} of the right items"),
}


def kind_of(gate: str) -> str:
    """Its key under [gates], which is the same for all percentiles."""
    is_percentile = gate[0] == "p" and gate[1].isdigit()
    return "percentiles" if is_percentile else gate.partition(".")[0]


def words_for(gate: str) -> GateWords:
    return _BY_KEY.get(kind_of(gate), GateWords(kind_of(gate).replace("_", " ")))


def which(gate: str) -> str:
    _, _, rest = gate.partition(".")
    match kind_of(gate):
        case "percentiles":
            return f"{percentile_of(gate):g}%"
        case "codes":
            return MEANINGS[int(rest)]
        case "flags":
            return explanation(rest)
        case "delivery":
            before_the_load, _, kind = rest.rpartition(".")
            messages = f"{kind.replace('_', ' ')} messages".strip()
            return f"{messages} that came before the load" if before_the_load else messages
    return rest


def topic_of(gate: str) -> str:
    return words_for(gate).topic.format(which=which(gate))


def the_limit(gate: str) -> str:
    return f"the limit on {topic_of(gate)}"


def in_its_phase(gate: Gate) -> str:
    return f" in the phase {gate.phase}" if gate.phase else ""
