"""The kinds of message, and the ways in which one can end."""

import re
from collections import Counter
from collections.abc import Mapping
from http.client import responses

KINDS = ("recommendation_request", "impression", "item_update", "click", "error_notification")
REQUEST, IMPRESSION, ITEM_UPDATE, CLICK, ERROR_NOTICE = range(len(KINDS))

WARM_UP = "warm-up"  # the phase of the messages that are sent but not judged

GRPC_STATUS = 1000  # a record has this plus the code for a gRPC status, but 200 for OK
GRPC_NAMES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
    *("INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)

CODES = (408, 442, 455)
CLASSES = {408: "late", 442: "unusable", 455: "broken"}
MEANINGS = {
    408: "no outcome within the deadline",
    442: "a reply with no list",
    455: "a failed connection or an error status",
}
TITLES = {str(code): f"{word} ({code})" for code, word in CLASSES.items()}
UNSENT = ("parent_failed", "no_value")
ACCEPTED = "accepted_status"  # a status that the scenario takes for a right answer, though it has no list
SKIPPED = (*UNSENT, ACCEPTED)  # such a message has a record, but is counted apart from all the others
CODE_OF = {
    "ok": 0,
    **dict.fromkeys(("late", "no_reply", "connect_timeout", "not_sent"), 408),
    **dict.fromkeys(("refused", "reset", "closed", "truncated", "http_status", "bad_http", "tls", "too_large"), 455),
    "stream_refused": 455,
    **dict.fromkeys(("empty_body", "not_json", "wrong_shape", "empty_list", "unexpected", *UNSENT), 442),
    ACCEPTED: 0,
}
REASONS = tuple(CODE_OF)
UNANSWERED = tuple(reason for reason, code in CODE_OF.items() if code in (408, 455) and reason != "http_status")

# Those that a worker sets. The analysis adds the last, for which it takes the whole run.
FLAGS = (
    "short",
    "over_limit",
    "duplicate",
    "current_item",
    "unknown_item",
    "wrong_publisher",
    "unrecommendable",
    "not_a_candidate",
    "repeated",
)
ALL_FLAGS = (*FLAGS, "already_seen")
_GRPC_REFUSALS = ("UNAUTHENTICATED", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED")
# The statuses of a server that is there, but will not serve this caller now.
TURNED_AWAY = (401, 403, 429, *(GRPC_STATUS + GRPC_NAMES.index(name) for name in _GRPC_REFUSALS))


def flag_name(given: str) -> str:
    """One spelling for a flag, as a gate or a hook's check names it."""
    return re.sub(r"\W+", "_", given.strip().lower())


def status_key(status: int, grpc: bool = False) -> str:
    """As `summary.json` has it."""
    code = 0 if grpc and status == 200 else status - GRPC_STATUS
    if code < 0:
        return str(status)
    return GRPC_NAMES[code] if code < len(GRPC_NAMES) else "UNKNOWN"


def failures_among(statuses: Mapping[str, int]) -> dict[str, int]:
    """Of the counts by the key of a status, those of failures, the commonest first."""
    return {key: count for key, count in Counter(statuses).most_common() if not key.startswith(("2", "OK"))}


def status_name(status: int | str) -> str:
    """Of a status or its key, as in "HTTP 404 Not Found" or "gRPC UNAVAILABLE"."""
    key = status if isinstance(status, str) else status_key(status)
    if not key.isdecimal():
        return f"gRPC {key}"
    return f"HTTP {key} {responses.get(int(key), '')}".strip()
