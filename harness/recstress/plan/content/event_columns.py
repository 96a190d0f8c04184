"""The values of `{event.COLUMN}`. An event of the log brings its own cells, and any other message borrows some."""

from typing import Any

import msgspec

from recstress.ids import Id

Cells = dict[str, str | None]  # by placeholder, such as event.query


class EventColumns(msgspec.Struct):
    typed: set[str]  # those whose values are all JSON, and not text
    of_witnesses: dict[str, Cells]  # by user, their latest values in the log
    samples: list[Cells]  # of some events that ask for a list

    def borrowed(self, user: Id, seq: int) -> Cells:
        """For a message that is no event, as a witness's is. It should be as much like the others as it can."""
        own = self.of_witnesses.get(str(user), {})
        sample = self.samples[seq % len(self.samples)]
        return {name: own.get(name) or cell for name, cell in sample.items()}

    def values(self, cells: Cells) -> dict[str, Any]:
        return {name: _from_json(cell) if cell and name in self.typed else cell for name, cell in cells.items()}


def _from_json(cell: str) -> Any:
    try:
        return msgspec.json.decode(cell)
    except msgspec.DecodeError:  # a word for a missing value, such as NA
        return None
