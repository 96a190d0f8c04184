"""The calls that a scenario describes, but that no message of the plan will go to."""

from collections.abc import Iterator

from recstress.plan.content.needs import ABSENT
from recstress.plan.traffic.source import Inputs
from recstress.scenario.calls import Call
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Target
from recstress.taxonomy import CLICK, IMPRESSION, ITEM_UPDATE, KINDS, REQUEST

_IN_A_LOG = {REQUEST: "request", IMPRESSION: "view", ITEM_UPDATE: "update", CLICK: "click"}
_NONE_RECORDED = "the run reaches no recorded request that fits its match and can be sent"


def unsent_calls(scenario: Scenario, inputs: Inputs) -> list[str]:
    """A sentence for each."""
    sentences = []
    for target in scenario.targets:
        for name, reason in _reasons(target, scenario, inputs):
            sentences.append(f"The call {name} of {target.name} gets no message under the load, because {reason}.")
    return sentences


def _reasons(target: Target, scenario: Scenario, inputs: Inputs) -> Iterator[tuple[str, str]]:
    """Each unsent call's name, with why."""
    if not target.requests:
        return
    chosen = {call for choice in target.choices for call in choice.calls}
    for place, (name, call) in enumerate(target.requests.items()):
        if place not in chosen:
            yield name, "neither it nor any page with it has a weight above 0"
        elif scenario.load.requests and place not in inputs.choices:
            yield name or "recommend", _NONE_RECORDED
        elif reason := _why_unsent(REQUEST, call, target, scenario, inputs):
            yield name or "recommend", reason
    for kind, notification in target.notifications.items():
        if reason := _why_unsent(kind, notification, target, scenario, inputs):
            yield KINDS[kind], reason


def _why_unsent(kind: int, call: Call, target: Target, scenario: Scenario, inputs: Inputs) -> str | None:
    if reason := _no_kind(kind, scenario, inputs):
        return reason
    return _no_id(target, call, inputs)


def _no_kind(kind: int, scenario: Scenario, inputs: Inputs) -> str | None:
    if scenario.load.log:
        if kind in inputs.kinds or (kind == IMPRESSION and inputs.views_ask):
            return None
        if scenario.load.requests:
            return _NONE_RECORDED
        if kind == CLICK and inputs.views_ask:
            return "in a log with no requests, a click counts as a view"
        word = _IN_A_LOG[kind]
        return f"the log has no {word} for it; if it uses another word for that, add --kind WORD={word}"
    if kind == CLICK:
        return None if scenario.clicks.base else "base is 0 under [clicks]"
    return None if scenario.mix.weights[kind] else f"{KINDS[kind]} has no weight under [mix]"


def _no_id(target: Target, call: Call, inputs: Inputs) -> str | None:
    for field in sorted(inputs.unnamed & {each.name for each in target.placeholders(call)}):
        if getattr(target, ABSENT[field]) is None:
            return f"the log names no {field}; to send another id in its place, set {ABSENT[field]} on the target"
    return None
