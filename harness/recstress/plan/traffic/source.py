"""A source of traffic says what is sent, and in which order. The load shape says when."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import msgspec

from recstress.plan.catalogue.items import Catalogue
from recstress.plan.catalogue.own_items import Listing
from recstress.plan.content.event_columns import EventColumns
from recstress.plan.inputs.spool import IdSection, Keyed, Section
from recstress.plan.rows import Codes, Floats, Rows
from recstress.plan.witnesses.visits import Witnesses


class Inputs(msgspec.Struct):
    """What a plan needs from the user's files. The bulk of it is in the spool."""

    listing: Listing | None = None
    users: IdSection | None = None
    events: Section | None = None  # a log's, as an Arrow stream; see events.py
    history: Section | None = None  # an Arrow stream of HISTORY
    text_ids: set[str] = set()  # of publisher, user and item, those that are not all numbers
    start_ms: int | None = None  # the time of a log's first event
    span_ms: int | None = None  # from then until just after its last
    views: Keyed | None = None  # by user, the items that they viewed, for {history:N}
    columns: dict[str, Keyed] = {}  # by placeholder, such as user.country: each id's value
    # Arrow streams for the analysis: the groups by `user` and by `item`, and each ideal by its name, such as user.best.
    own_columns: dict[str, Section] = {}
    gaps: set[str] = set()  # of user and item, those that some of a log's events lack
    unnamed: set[str] = set()  # those that all of them lack
    kinds: set[int] = set()  # of the log's events that are spooled
    choices: set[int] = set()  # of recorded requests, the calls that those in the spool go to
    views_ask: bool = False  # the log has no requests, so its views are spooled as requests
    fingerprints: dict[str, str] = {}  # of what was read from the log, the catalogue and the users
    witnesses: Witnesses | None = None
    event_columns: EventColumns | None = None
    run_key: int = 0  # keeps trace ids apart from those of other runs
    mask_key: bytes = msgspec.field(default_factory=secrets.token_bytes)  # for `Secrets.disguise`; never stored
    problems: list[str] = []  # that keep a run on these files from passing


class Outline(NamedTuple):
    """As much of some messages as it takes to know which targets get them."""

    seq: Codes
    kind: Codes
    time_ms: Codes
    due: Floats


class Source(Protocol):
    catalogue: Catalogue

    def messages(self) -> Iterator[Rows]:
        """All of the run's, in order of due time, with no target and no fault yet."""

    def outlines(self) -> Iterator[Outline]:
        """The same messages, as cheaply as they can be had."""

    def priming(self, kind: int) -> Iterator[Rows]:
        """The messages of one kind that a target gets before the run."""

    def examples(self, kinds: list[int]) -> Rows:
        """A message of each of these kinds that the source has, in the order given.

        Of recorded requests, there is one for each call.
        """
