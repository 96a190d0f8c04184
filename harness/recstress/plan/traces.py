"""A message's trace id, which is also its `request_id`, and the W3C `traceparent` header that carries it."""

import secrets
from binascii import hexlify

import numpy as np
from numpy.typing import NDArray

from recstress.plan.rows import Rows, mixed, scatter

TRACE_ID = slice(3, 35)  # of a traceparent


def new_key() -> int:
    return secrets.randbelow(2**56 - 1) + 1


def _numbers(messages: Rows, key: int) -> NDArray[np.uint64]:
    """The run's key and the call, and then a half that looks random, since samplers draw on it. No two are alike."""
    place = messages["seq"] << 16 | messages["target"].astype(np.int64) << 8 | messages["kind"]
    return np.column_stack([np.uint64(key << 8) | messages["call"].astype(np.uint64), mixed(place, key)])


def trace_ids(messages: Rows, key: int) -> bytes:
    """32 hex digits for each, end to end. `messages` are rows or outcomes."""
    return hexlify(_numbers(messages, key).astype(">u8").tobytes())


def traceparents(rows: Rows, key: int, sampled_share: float) -> list[bytes]:
    found = np.empty(len(rows), [("version", "S3"), ("trace", "S32"), ("rest", "S19"), ("sampled", "S1")])
    found["version"] = b"00-"
    found["trace"] = np.frombuffer(trace_ids(rows, key), "S32")
    found["rest"] = b"-%016x-0" % key  # the parent's id, and the first digit of the flags
    found["sampled"] = np.where(scatter(rows["seq"], key) < sampled_share, b"1", b"0")
    return list(found.view(f"S{found.itemsize}").tolist())


def of_call(traceparent: bytes, call: int) -> bytes:
    """The same for another call of its page. The call is the 15th and 16th digit of the trace id."""
    return b"%b%02x%b" % (traceparent[:17], call, traceparent[19:])
