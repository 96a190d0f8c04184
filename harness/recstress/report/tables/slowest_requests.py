"""The tables of each target's slowest requests."""

from recstress.analyze.run.slowest import SHOWN, SlowRequest
from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import with_parts
from recstress.report.document import Block, Table, Text
from recstress.report.text import NONE, ms, secs, tags
from recstress.taxonomy import status_name

_HEADER = ["due", "request", "trace id", "time, UTC", "outcome", "latency", "unsent", "connect", "wait", "read"]
_TIME_OF_DAY = slice(11, 23)  # of a time in ISO 8601, to the millisecond


def _row(request: SlowRequest) -> list[str]:
    ids = {"user": request.user, "item": request.item, "publisher": request.publisher}
    known_ids = {key: value for key, value in ids.items() if value}
    outcome = status_name(request.status) if request.reason == "http_status" else request.reason
    if request.faults:
        outcome += f", under {request.faults}"
    return [
        secs(request.due_s, 4).replace(" ", "\xa0"),
        tags(known_ids | request.labels),
        request.request_id or NONE,
        request.due[_TIME_OF_DAY] if request.due else NONE,
        outcome,
        *map(ms, (request.latency_ms, request.unsent_ms, request.connect_ms, request.wait_ms, request.read_ms)),
    ]


def slowest_requests(targets: Targets) -> list[Block]:
    tables = [
        Table(_HEADER, list(map(_row, target.slowest)), title=name, labels=5, deciding=["latency"])
        for name, target in with_parts(targets).items()
        if target.slowest
    ]
    if not tables:
        return []
    words = (
        f"The {SHOWN} slowest that no injected fault doomed. Search the target's log for a trace id: it was in the "
        "request's traceparent header. Unsent is the time until the request went, and wait that until its reply began."
    )
    return [Text(words), *tables]
