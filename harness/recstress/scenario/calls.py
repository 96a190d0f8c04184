"""What a described target is sent: its calls, and the pages that join several."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from recstress.errors import suggest
from recstress.scenario.expressions import Expression, FieldOrHeader, placeholders_in_expression
from recstress.scenario.gates import Limits
from recstress.scenario.match import MatchText, parse_match, with_recorded_method
from recstress.scenario.placeholders import COLUMNS, FILES, Placeholder, alone, as_loop, placeholders_in
from recstress.scenario.units import Seconds, Settings, Weight
from recstress.taxonomy import GRPC_NAMES, GRPC_STATUS

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
MAX_CALLS = 32
_OURS = ("content-length", "transfer-encoding")


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name) or re.search(r"[\x00-\x1f]", value):
            raise ValueError(f"header {name!r:.60} has a character that HTTP does not allow")
        if name.lower() in _OURS:
            raise ValueError(f"leave out {name}: recstress frames the message itself")
    return headers


def _key(name: str) -> str:
    if not re.fullmatch(r"[^\W\d][\w-]{0,39}", name):
        raise ValueError("such a name has up to 40 letters, digits, _ and -, and starts with a letter")
    return name


def _ideal(text: str) -> str:
    found = alone(text.strip())
    if not found or found.source not in FILES or found.options:
        raise ValueError('name a column of the users or the catalogue, as in "{user.best}" or "{item.nearest}"')
    return text.strip()


def _raw_parts(given: object) -> list[Any]:
    parts = given if isinstance(given, list) else [given]
    for part in parts:
        loop = as_loop(part)
        if not isinstance(loop.template if loop else part, str):
            raise ValueError(
                'give a text, a table such as { each = "{candidates:50}", as = "{each}\\n" }, or a list of both'
            )
    return parts


def _statuses(given: object) -> list[int | str]:
    statuses: list[int | str] = []
    for status in given if isinstance(given, list) else [given]:
        text = str(status).strip().upper()
        if text in GRPC_NAMES and text != "OK":
            statuses.append(text)
        elif re.fullmatch(r"[2-5]\d\d", text) and text != "200":
            statuses.append(int(text))
        else:
            raise ValueError(
                f'{status!r:.60} is no status that can stand for a list; give one such as 404 or "NOT_FOUND"'
            )
    return statuses


Headers = Annotated[dict[str, str], AfterValidator(_headers)]
Key = Annotated[str, AfterValidator(_key)]
Pairs = dict[str, str | int | float | bool]


class Sent(Settings):
    """An HTTP request, but for where it goes."""

    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda m: str(m).upper())]
    query: Pairs = {}
    headers: Headers = {}
    body: JsonValue = Field(default=None, alias="json")
    form: Pairs | None = None

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        bodies = [key for key in ("json", "form", "raw") if table.get(key) is not None]
        if len(bodies) > 1:
            raise ValueError(f"a request has one body; give {' or '.join(bodies)}")
        return {"method": "POST" if bodies else "GET"} | table


class Call(Sent):
    path: str = Field(pattern="^/|^$")  # empty only for a call whose requests go as they were recorded
    match: MatchText | None = None
    raw: Annotated[list[JsonValue], BeforeValidator(_raw_parts)] | None = None
    expect: Expression | None = None
    accept_status: Annotated[list[int | str], BeforeValidator(_statuses)] = []

    @property
    def accepted_statuses(self) -> set[int]:
        """As a record has them."""
        return {GRPC_STATUS + GRPC_NAMES.index(each) if isinstance(each, str) else each for each in self.accept_status}

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        return super().prepare(with_recorded_method(table))

    @property
    def as_recorded(self) -> bool:
        return not self.path

    @property
    def recorded_placeholders(self) -> list[Placeholder]:
        """What its recorded requests tell the target by themselves."""
        if not self.match or not self.as_recorded:
            return []
        return [Placeholder(field, "") for field in parse_match(self.match).fields]

    @property
    def searches(self) -> list[str]:
        """The expressions that read its reply."""
        return [self.expect] if self.expect else []

    @property
    def sent_placeholders(self) -> list[Placeholder]:
        return list(placeholders_in([self.path, self.query, self.headers, self.body, self.form, self.raw]))

    @property
    def reply_placeholders(self) -> list[Placeholder]:
        """Those in the expressions that read its reply. They tell the target nothing."""
        return [each for text in self.searches for each in placeholders_in_expression(text)]

    @property
    def placeholders(self) -> list[Placeholder]:
        return self.sent_placeholders + self.reply_placeholders


class Recommend(Call):
    """A call that counts as a request. The keys from `weight` on are for one of several."""

    items: Expression | None = None
    scores: Expression | None = None  # which put the items in order
    limit: int | None = Field(default=None, ge=1, le=10_000)
    ideal: Annotated[str, AfterValidator(_ideal)] | None = None
    labels: dict[Key, FieldOrHeader] = Field(default={}, max_length=10)
    keep: dict[Key, FieldOrHeader] = {}
    personal: bool | None = None  # in place of its target's
    weight: Weight | None = None
    deadline: Seconds | None = Field(default=None, gt=0)
    gates: Limits | None = None
    candidates: Key | None = None  # the call whose items they are
    after: list[Key] = []

    @model_validator(mode="after")
    def _ideal_needs_a_list(self) -> Self:
        if self.ideal and not (self.items or self.scores):
            raise ValueError('ideal needs items, which says where the list is in a reply, such as "data[].id"')
        return self

    @property
    def ideal_column(self) -> str | None:
        """Such as user.best. It is not among the call's placeholders, since only the analysis reads it."""
        return self.ideal.strip("{}") if self.ideal else None

    @property
    def searches(self) -> list[str]:
        texts = (self.expect, self.items, self.scores, *self.labels.values(), *self.keep.values())
        return [text for text in texts if text]

    @property
    def parents(self) -> set[str]:
        """The calls whose replies it waits for."""
        named = {*self.after, *(each.source for each in self.placeholders if each.source not in ("", *COLUMNS))}
        if self.candidates:
            named.add(self.candidates)
        return named

    @model_validator(mode="after")
    def _scores_are_of_the_candidates(self) -> Self:
        """Unless `items` says what they are of."""
        if not self.scores or self.items:
            return self
        sizes = [each.size for each in self.sent_placeholders if each.name == "candidates"]
        if sizes:
            self.items = f"{{candidates:{max(sizes)}}}"
        elif self.candidates:
            self.items = f"{{{self.candidates}.items}}"
        else:
            raise ValueError("scores needs items to put in order; send {candidates:N}, or give items too")
        return self


class Page(Settings):
    calls: list[Key] = Field(min_length=1, max_length=MAX_CALLS)
    weight: Weight = 1
    deadline: Seconds | None = Field(default=None, gt=0)
    gates: Limits | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.calls)) < len(self.calls):
            raise ValueError("a call is named twice; describe it twice, with two names")
        if not self.gates:
            return self
        for gate in self.gates.given():
            if not re.match(r"error_rate|codes|p\d", gate):
                raise ValueError(
                    f"a page's gates are error_rate, codes and percentiles; set {gate} on one of its calls"
                )
        return self


class Choice(NamedTuple):
    """What a request of the plan may turn into: a page, or a call by itself."""

    page: str | None
    calls: list[int]  # by their places among the target's; none comes before one that it waits for
    weight: float


def choices(calls: Mapping[str, Recommend], pages: Mapping[str, Page]) -> list[Choice]:
    """A call that belongs to a page is made by itself only if it has a weight."""
    names = list(calls)
    found = []
    for name, page in pages.items():
        if name in calls:
            raise ValueError(f"pages.{name}: a call has that name too; give each a name of its own")
        for call in page.calls:
            if call not in calls:
                raise ValueError(f"pages.{name}: there is no call {call!r}; {suggest(call, calls)}")
            if absent := sorted(calls[call].parents - set(page.calls)):
                raise ValueError(f"pages.{name}: {call} needs the reply to {absent[0]}, which is not among its calls")
        try:
            order = list(TopologicalSorter({call: sorted(calls[call].parents) for call in page.calls}).static_order())
        except CycleError as error:
            raise ValueError(f"pages.{name}: its calls wait for each other: {', '.join(error.args[1])}") from None
        found.append(Choice(name, list(map(names.index, order)), page.weight))
    in_pages = {call for page in pages.values() for call in page.calls}
    for place, (name, each) in enumerate(calls.items()):
        weight = each.weight
        if weight is None:
            weight = 0.0 if name in in_pages else 1.0
        if weight and each.parents:
            parent = min(each.parents)
            raise ValueError(
                f"calls.{name} needs the reply to {parent}, so it cannot be made by itself; "
                f'put both into a page: [targets.pages.NAME] with calls = ["{parent}", "{name}"]'
            )
        found.append(Choice(None, [place], weight))
    found = [choice for choice in found if choice.weight]
    if not found:
        raise ValueError("no call or page has a weight above 0")
    return found
