"""A message from the moment it is made ready until its outcome is recorded."""

from typing import Any

import msgspec

from recstress.ids import Id
from recstress.plan.rows import Row


class Flight(msgspec.Struct, gc=False, eq=False):
    """Times are on the monotonic clock."""

    row: Row
    due: float
    request: Any = b""  # as its transport has framed it
    send_lag: float = 0.0
    lag: float = 0.0  # all the time that the harness may have added
    disturbed: bool = False  # the harness may have caused its outcome
    sent: float = 0.0
    stalled: float = 0.0  # the clock's total when it was sent
    queued: float = 0.0
    wasted: float = 0.0  # the route's total when it was queued
    connecting: float = 0.0  # the seconds for which it waited until its connection was open
    began: float = 0.0  # when its reply began, unless that came all at once
    ended: float = 0.0
    reason: str = "ok"
    status: int = 0
    received: int = 0  # the bytes that had come when the peer ended the stream
    head: bytes = b""
    body: bytes | None = None
    items: list[Id] | None = None
    labels: dict[str, str] | None = None
    kept: dict[str, Any] | None = None  # of its reply, for the later calls of its page and for a click
    hook_flag: str = ""  # what the check in a hook file found of its list
