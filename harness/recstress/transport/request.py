"""A request as a codec hands it to a transport."""

from typing import Any

import msgspec


class Head(msgspec.Struct, gc=False, eq=False):
    """A codec reuses one wherever it can, so that it is framed just once."""

    method: str
    headers: tuple[tuple[str, str], ...]
    framed: Any = None  # for the transport's own use

    @property
    def traced(self) -> bool:
        """Whether the user gave a traceparent of their own."""
        return any(name.lower() == "traceparent" for name, _ in self.headers)


Request = tuple[Head, bytes, bytes | None]  # with the path and the body
