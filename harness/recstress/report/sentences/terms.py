"""The words of a first screen that a newcomer cannot know, each with the sentence that explains it."""

import re

from recstress.report.document import Opening

_TERMS = {
    r"\bfallback\b|\bfalls back\b": "A fallback is a stock list that stands in for the user's own.",
    r"\bpopular fallback\b": "This one holds the same popular items for everyone.",
    r"\bfallback by group\b": "By group means that similar users get the same one.",
    r"\bcached fallback\b": "A cached one would go on being served after the load.",
    r"\bmix-up\b": "A mix-up gives a user someone else's list.",
    r"\bhits\b": "A hit is a recommended item that the user really went on to view, in the log that was replayed.",
    r"\bsimulated clicks\b": "Those clicks come from a model of users, and are not measured.",
    r"\bgenerator\b": "The generator is the part of recstress that sends the load.",
    r"\bToxiproxy\b": "Toxiproxy injects the faults.",
    r"\bcalm\b": "Calm requests ask for lists before and after the load, for comparison.",
    r"\bwitnesses\b": "Witnesses are users whose lists are asked for again after the load, for comparison.",
    r"\bimpression messages\b": "Those messages tell it what a user viewed.",
    r"\bevents a second\b": "An event is a row of the log, such as a page view.",
    r"\bmessages a second\b": "Messages are the requests for a list, and all else that it is sent, such as views.",
    r"\blatency = ": "That latency is a delay that recstress added.",
}


def explained(*answers: list[str]) -> Opening:
    """The opening with these answers, in which each term is explained where it first stands."""
    terms = dict(_TERMS)

    def explain(sentence: str) -> str:
        meanings = [terms.pop(term) for term in list(terms) if re.search(term, sentence)]
        return " ".join([sentence, *meanings])

    return Opening(*(list(map(explain, sentences)) for sentences in answers))
