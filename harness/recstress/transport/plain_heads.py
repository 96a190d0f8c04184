"""Knowing the head of a plain reply again, though it has an id, a date and a length of its own. On the hot path."""

import re

_MOST_LAYOUTS, _LONGEST_HEAD = 8, 4096
_ANY_VALUE = rb"[\t -~\x80-\xff]*+"
# The headers that tell how a reply ends, and whether the connection stays open.
_DECISIVE = (b"connection", b"proxy-connection", b"transfer-encoding", b"upgrade")


def _line_pattern(line: bytes) -> bytes:
    name, colon, _ = line.partition(b":")
    if name.lower() == b"content-length":
        return re.escape(name) + rb": ([0-9]{1,9}+)"
    if not colon or name.lower() in _DECISIVE:
        return re.escape(line)
    return re.escape(name) + b":" + _ANY_VALUE


class PlainHeads:
    """The layouts of heads that the parser has accepted: a 200, kept alive, with a length and a body as it is."""

    def __init__(self) -> None:
        self.layouts: list[re.Pattern[bytes]] = []  # the group of each is the body's length
        self._tries = 0

    def learn(self, head: bytes) -> None:
        whole = head + b"\r\n\r\n"
        if self._tries >= _MOST_LAYOUTS or len(head) > _LONGEST_HEAD:
            return
        self._tries += 1
        status, *lines = head.split(b"\r\n")
        layout = re.compile(b"\r\n".join([re.escape(status), *map(_line_pattern, lines), b"\r\n"]))
        if layout.groups == 1 and layout.match(whole):
            self.layouts.append(layout)
