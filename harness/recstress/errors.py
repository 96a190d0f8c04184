"""The one exception that users see, and the exit statuses."""

from collections.abc import Iterable
from difflib import get_close_matches

EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
EXIT_REFUSED = 2


class Refusal(Exception):
    """Bad input, or nothing to test. The message names the place and the likely fix."""


def suggest(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    close = get_close_matches(word.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(known)}"
