"""What a user can say about how a log is to be read."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

FIELDS = ("time", "user", "item", "publisher", "kind", "session", "path")
KIND_NAMES = ("view", "request", "click", "update", "ignore")


def check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"unknown encoding {name!r:.60}; usual ones are utf-8, cp1252 and utf-16") from None
    return name


def column_option(its_field: str, name: str) -> str:
    """As a shell takes it."""
    return shlex.join(["--column", f"{its_field}={name}"])


@dataclass(frozen=True)
class Reading:
    columns: Mapping[str, str] = field(default_factory=dict)  # by field: a name, a position or a path pattern
    kinds: Mapping[str, str] = field(default_factory=dict)  # by the log's own word: one of KIND_NAMES
    encoding: str = "utf-8"
    carried: tuple[str, ...] = ()  # the placeholders, such as event.query, whose columns the events are to keep

    def flags(self) -> list[str]:
        """As on the command line."""
        words = []
        for its_field, name in self.columns.items():
            words += ["--column", f"{its_field}={name}"]
        for name, kind in self.kinds.items():
            words += ["--kind", f"{name}={kind}"]
        if self.encoding != Reading.encoding:
            words += ["--encoding", self.encoding]
        return words

    def command(self, path: object, name: str = "inspect") -> str:
        return shlex.join(["recstress", *name.split(), str(path), *self.flags()])
