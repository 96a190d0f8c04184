"""What the calls of a described target need beyond the fields of a row."""

from typing import Literal

import numpy as np

from recstress.scenario.calls import Call, Recommend
from recstress.scenario.placeholders import ROW_FIELDS
from recstress.scenario.targets import Target
from recstress.taxonomy import REQUEST

Absence = Literal["anonymous", "no_item"]
# Each is a mark in the row and in its content, and a target's key for a stand-in.
ABSENT: dict[str, Absence] = {"user": "anonymous", "item": "no_item"}
_ALL_CANDIDATES = 2**31


def offered_to(target: Target, call: Recommend) -> int:
    """How many candidates the call is given; 0 if it is no ranker."""
    sizes = [each.size for each in target.sent_with(call) if each.name == "candidates"]
    return max(sizes, default=_ALL_CANDIDATES if call.candidates else 0)


def _lengths(target: Target, calls: list[Call]) -> dict[str, int]:
    """Each placeholder of these calls, with the longest list that it stands for, or 0."""
    lengths: dict[str, int] = {}
    for each in target.placeholders(*calls):
        lengths[each.name] = max(each.size, lengths.get(each.name, 0))
    return lengths


class Needs:
    def __init__(self, target: Target, gaps: set[str]) -> None:
        """`gaps` holds those of user and item that some of a log's events lack."""
        self.names = {each.name for each in target.placeholders()} - {"token"}
        asking: list[Call] = list(target.requests.values())
        if target.click:  # a click takes the content of its request
            asking.append(target.click)
        self.lengths = {REQUEST: _lengths(target, asking)}  # by kind
        for kind, call in target.notifications.items():
            self.lengths[kind] = _lengths(target, [call])
        self.offered = offered_to(target, target.recommend) if target.recommend else 0
        self.one_publisher = target.asked_with("publisher")
        self.gaps = {field for field in gaps & self.names if getattr(target, ABSENT[field]) is None}
        self.cumulative_weights = np.cumsum([choice.weight for choice in target.choices])
        self.calls_in_choice = np.array([len(choice.calls) for choice in target.choices])
        self.content = self._needs_content(target)

    def _needs_content(self, target: Target) -> bool:
        if target.calls or target.cookies or self.gaps or self.names - set(ROW_FIELDS):
            return True
        calls = (*target.requests.values(), *target.notifications.values())
        if any(call.expect or call.accept_status for call in calls):
            return True
        return any(call.labels or call.limit or call.reply_placeholders for call in target.requests.values())
