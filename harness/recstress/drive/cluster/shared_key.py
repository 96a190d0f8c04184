"""The key that a master and its workers share."""

import os

from recstress.children import is_loopback
from recstress.errors import Refusal

KEY = "RECSTRESS_KEY"
_SHORTEST = 16


def shared_key(host: str) -> str:
    """For a master at this host. On loopback it may be empty."""
    key = os.environ.get(KEY, "").strip()
    if len(key) < _SHORTEST and (key or not is_loopback(host)):
        need = f"{KEY} is too short" if key else f"a master at {host} needs a key, since it is not on loopback"
        raise Refusal(
            f"{need}; set {KEY} to the same {_SHORTEST} or more characters for the master and each worker, "
            "such as those from: openssl rand -hex 16"
        )
    return key
