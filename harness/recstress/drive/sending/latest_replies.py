"""The values for `{reply.NAME}` in a click that no reply of the run set off, as with the clicks of a log."""

from collections.abc import Mapping
from typing import Any

from recstress.plan.content.fields import Content, kept_for_click
from recstress.plan.content.user_state import Latest
from recstress.plan.rows import CONTENT, KIND, TARGET, Row
from recstress.protocols.http.replies import is_empty
from recstress.scenario.targets import Target
from recstress.taxonomy import CLICK
from recstress.transport.flight import Flight


class LatestReplies:
    """Such a click is taken to come from the latest list that its session got."""

    def __init__(self, targets: Mapping[int, Target]) -> None:
        self._wanted = {index: target.reply_values for index, target in targets.items() if target.reply_values}
        self.targets = frozenset(self._wanted)  # those whose clicks have such placeholders
        self._kept = Latest[dict[str, Any]]()  # by target and session

    def note(self, flight: Flight) -> None:
        """For a finished message to one of `targets`."""
        row = flight.row
        if flight.items and flight.kept:
            kept = kept_for_click(flight.kept)
            values = {name: kept[name] for name in self._wanted[row[TARGET]]}
            self._kept.put((row[TARGET], row[CONTENT]["session"]), values)

    def complete(self, row: Row) -> bool:
        """Gives a click its values as it goes. False if it lacks one; true for any other message."""
        if row[KIND] != CLICK or row[TARGET] not in self.targets:
            return True
        content: Content = row[CONTENT]
        kept = self._kept.get((row[TARGET], content["session"]))
        if kept is None or any(map(is_empty, kept.values())):
            return False
        content["kept"] = kept
        return True
