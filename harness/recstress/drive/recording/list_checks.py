"""`check(request, items)` of a hook file, which gives a list a flag of the user's own."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from recstress.drive.user_code import UserFunction
from recstress.plan.content.fields import Content, parsed
from recstress.plan.rows import CONTENT, ITEM, LIMIT, NUMBERS, PACKED, PUBLISHER, TARGET, USER
from recstress.protocols.codec import Codec
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Target
from recstress.taxonomy import ALL_FLAGS, REASONS, flag_name
from recstress.transport.flight import Flight
from recstress.transport.request import Request

_LONGEST_NAME = 40
_MOST_NAMES = 20


class AnsweredRequest:
    """What `check` is told of the request that got a list. Ids are text, as they are in the user's files."""

    def __init__(self, flight: Flight, target: Target, codec: Codec) -> None:
        self._row = row = flight.row
        self._codec = codec
        self._content: Content = row[CONTENT] or {}
        (numbers,) = np.frombuffer(row[PACKED], NUMBERS)
        self.target = target.name
        self.call = list(target.calls)[numbers["call"]] if target.calls else None
        self.user = None if numbers["anonymous"] else str(row[USER])
        self.item = None if numbers["no_item"] else str(row[ITEM])
        self.publisher = str(row[PUBLISHER])
        self.limit: int = row[LIMIT]
        self.labels = dict(flight.labels or {})
        self.columns: dict[str, Any] = {name: parsed(cell) for name, cell in self._content.get("columns", {}).items()}

    @property
    def history(self) -> list[str]:
        return list(map(str, self._content.get("history", ())))

    @property
    def candidates(self) -> list[str]:
        return list(map(str, self._content.get("candidates", [])[: self._content.get("offered", 0)]))

    @cached_property
    def _encoded(self) -> Request:
        return self._codec.encode(self._row)

    @property
    def path(self) -> str:
        _, path, _ = self._encoded
        return path.decode()

    @property
    def body(self) -> bytes:
        _, _, body = self._encoded
        return body or b""


class ListChecks:
    def __init__(self, checks: Mapping[int, UserFunction], scenario: Scenario, codecs: Mapping[int, Codec]) -> None:
        """`checks` and `codecs` are by target."""
        self._checks, self._scenario, self._codecs = checks, scenario, codecs
        self._names: set[str] = set()

    def __call__(self, flight: Flight) -> None:
        """Notes the flag on a flight that got a list."""
        index = flight.row[TARGET]
        check = self._checks.get(index)
        if not check or not flight.items:
            return
        request = AnsweredRequest(flight, self._scenario.targets[index], self._codecs[index])
        if found := check(request, list(map(str, flight.items))):
            flight.hook_flag = self._as_flag(found, check)

    def _as_flag(self, found: object, check: UserFunction) -> str:
        name = flag_name(found) if isinstance(found, str) else ""
        if not 0 < len(name) <= _LONGEST_NAME:
            raise check.misuse(
                f"returned {found!r:.100}; return None, or a flag's name of up to {_LONGEST_NAME} characters"
            )
        if name in ALL_FLAGS or name in REASONS:
            raise check.misuse(f"returned {name!r}, which recstress uses itself; choose another name")
        self._names.add(name)
        if len(self._names) > _MOST_NAMES:
            raise check.misuse(f"returned over {_MOST_NAMES} different names, such as {name!r}; leave ids out of them")
        return name
