"""`[[targets]]` and `[[services]]`: the recommenders under test, and what they depend on."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from recstress.errors import suggest
from recstress.ids import Id, canonical
from recstress.scenario.calls import MAX_CALLS, Call, Choice, Headers, Key, Page, Recommend, choices
from recstress.scenario.expressions import STORED
from recstress.scenario.grpc import as_http
from recstress.scenario.login import Login
from recstress.scenario.placeholders import EVENT, FILES, LISTS, REPLY, Placeholder, check_placeholder, placeholders_in
from recstress.scenario.protocols import PROTOCOLS, Traits
from recstress.scenario.tolerances import Tolerances
from recstress.scenario.units import Command, Name, Seconds, Settings, Word
from recstress.secret import VARIABLE, conceal
from recstress.taxonomy import CLICK, IMPRESSION, ITEM_UPDATE, KINDS, REQUEST
from recstress_targets.algorithms import ALGORITHMS

TOKEN = "{token}"
_OF_SEVERAL = ("weight", "deadline", "gates", "candidates", "after")


def check_url(url: str) -> str:
    if not VARIABLE.search(url):
        try:
            parts = urlsplit(url.strip().replace("{port}", "1"))
            valid = parts.scheme in ("http", "https", "grpc", "grpcs") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or re.search(r"[\x00-\x20]", url.strip()):
            raise ValueError(
                f"{conceal(url)!r:.100} is no HTTP address; write one such as http://127.0.0.1:8081, or grpc://127.0.0.1:8081"
            )
    return url.strip()


def _address(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError("write host and port, such as 127.0.0.1:6379")
    return address


def _protocol(name: str) -> str:
    if name not in PROTOCOLS:
        raise ValueError(f"unknown protocol {name!r:.60}; {suggest(name, PROTOCOLS)}")
    return name


def _algorithm(name: str) -> str:
    if name not in ALGORITHMS:
        raise ValueError(f"unknown algorithm {name!r:.60}; {suggest(name, ALGORITHMS)}")
    return name


def _check_all(place: str, used: Iterable[Placeholder], further: list[str]) -> None:
    """`further` names the placeholders that are known in this place alone."""
    try:
        for each in used:
            check_placeholder(each, further)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


Address = Annotated[str, AfterValidator(_address)]
StandIn = Annotated[Id, AfterValidator(canonical)]


class Behaviour(Settings):
    """How a reference recommender struggles; see `recstress_targets.struggle`."""

    service_time: Seconds = 0
    service_spread: float = Field(default=0, ge=0, le=5)
    workers: int | None = Field(default=None, ge=1)
    queue: int = Field(default=10_000, ge=0, le=100_000)
    warm_up: int = Field(default=0, ge=0)
    warm_up_factor: float = Field(default=20, ge=1)
    scale_lag: Seconds | None = None
    pause: Seconds = 0
    pause_every: Seconds | None = Field(default=None, gt=0)
    fallback: bool = False
    learn_lag: Seconds = 0
    original_defect: bool = False

    @model_validator(mode="after")
    def _has_effect(self) -> Self:
        if not self.service_time and (self.workers or self.warm_up or self.service_spread):
            raise ValueError("workers, warm_up and service_spread act on the service_time; set one")
        if self.scale_lag is not None and not self.workers:
            raise ValueError("scale_lag needs workers, the number to start from")
        if self.fallback and not self.workers:
            raise ValueError("fallback acts when every worker is busy; set workers")
        if bool(self.pause) != bool(self.pause_every):
            raise ValueError("pause and pause_every go together")
        return self


class Started(Settings):
    """Something that the run can start by command."""

    name: Name
    command: Command = []
    env: dict[str, str] = {}
    ready_within: Seconds = Field(default=60, gt=0)


class Service(Started):
    address: Address | None = None
    listen: Address | None = None

    @model_validator(mode="after")
    def _is_somewhere(self) -> Self:
        if not self.command and not self.address:
            raise ValueError("a service needs a command to start it, or the address at which it runs")
        return self


class Target(Started):
    url: Annotated[str, AfterValidator(check_url)] | None = None
    algorithm: Annotated[str, Word, AfterValidator(_algorithm)] | None = None
    behaviour: Behaviour | None = None
    protocol: Annotated[str, Word, AfterValidator(_protocol)] = "orp"
    http2: bool = False
    proto: str | None = None
    headers: Headers = {}
    ca: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    tls_name: str | None = None
    connection_age: Seconds | None = Field(default=None, ge=0.1)
    hook: str | None = None
    ready: str | None = Field(default=None, pattern="^/")
    reset: Command = []
    reset_within: Seconds = Field(default=300, gt=0)
    login: Login | None = None
    cookies: bool = False
    personal: bool = True  # false if one list for everyone is right
    anonymous: StandIn | None = None
    no_item: StandIn | None = None
    recommend: Recommend | None = None
    calls: dict[Key, Recommend] = Field(default={}, max_length=MAX_CALLS)
    pages: dict[Key, Page] = Field(default={}, max_length=MAX_CALLS)
    impression: Call | None = None
    click: Call | None = None
    item_update: Call | None = None
    twin_of: Name | None = None
    compare: Tolerances = Tolerances()
    first_day: int = Field(default=1, ge=1)
    away_days: list[int] = []

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if str(table.get("url")).strip().lower().startswith("grpc"):
            table = {"protocol": "grpc"} | table
        traits = PROTOCOLS.get(str(table.get("protocol")).strip().lower())
        if traits and traits.has_grpc_framing:
            table = as_http(table)
        return {"name": table.get("algorithm") or "target"} | table

    @property
    def traits(self) -> Traits:
        """Those of its protocol."""
        return PROTOCOLS[self.protocol]

    @property
    def speaks_http2(self) -> bool:
        return self.http2 or self.traits.always_http2

    @property
    def requests(self) -> dict[str, Recommend]:
        """The calls that count as requests. The only one, `recommend`, has no name."""
        return {"": self.recommend} if self.recommend else self.calls

    @property
    def notifications(self) -> dict[int, Call]:
        """By kind."""
        calls = {IMPRESSION: self.impression, ITEM_UPDATE: self.item_update, CLICK: self.click}
        return {kind: call for kind, call in calls.items() if call}

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for call in self.requests.values() for label in call.labels))

    @property
    def choices(self) -> list[Choice]:
        return choices(self.requests, self.pages)

    def placeholders(self, *calls: Call) -> list[Placeholder]:
        """Those that these calls need a value for; with none given, that any does."""
        calls = calls or (*self.requests.values(), *self.notifications.values())
        return [*placeholders_in(self.headers), *(each for call in calls for each in call.placeholders)]

    def sent_with(self, *calls: Call) -> list[Placeholder]:
        """The placeholders that go out with these calls."""
        of_calls = [each for call in calls for each in (*call.sent_placeholders, *call.recorded_placeholders)]
        return [*placeholders_in(self.headers), *of_calls]

    def asked_with(self, field: str) -> bool:
        """Whether a request tells the target its user, item, publisher, history or candidates."""
        if not self.traits.is_described:
            return field not in LISTS
        return any(each.name == field and each.form != "length" for each in self.sent_with(*self.requests.values()))

    @property
    def asked_with_views(self) -> bool:
        """Whether requests tell the target of items that were viewed."""
        return self.asked_with("item") or self.asked_with("history")

    @property
    def told_of_items(self) -> bool:
        """Whether any message tells it what is being viewed, so that its lists may follow that."""
        return bool(self.impression) or self.asked_with_views

    @property
    def tells_users_apart(self) -> bool:
        return self.cookies or self.asked_with("user") or self.asked_with("history")

    @property
    def follows_users(self) -> bool:
        """Whether what a user did before can change that user's list."""
        return self.cookies or (self.tells_users_apart and self.told_of_items)

    @property
    def reply_values(self) -> list[str]:
        """The placeholders that a click fills from the reply that it came from."""
        if not self.click:
            return []
        return [each.name for each in self.click.placeholders if each.source == REPLY]

    @property
    def keeps_sessions(self) -> bool:
        """Whether a message depends on earlier replies of its session, so that one worker must send them all."""
        return self.cookies or bool(self.reply_values)

    def content_type(self, call: Call) -> str | None:
        headers = {name.lower(): text for name, text in (self.headers | call.headers).items()}
        return headers.get("content-type")

    @property
    def token_headers(self) -> dict[str, str]:
        given = {name: value for name, value in self.headers.items() if TOKEN in value}
        return given or {"Authorization": f"Bearer {TOKEN}"}

    def takes(self, kind: int) -> bool:
        return self.traits.takes_every_kind or kind == REQUEST or kind in self.notifications

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        if bool(self.algorithm) == bool(self.url or self.command):
            raise ValueError("give a url, a command or an algorithm")
        if self.behaviour and not self.algorithm:
            raise ValueError("behaviour applies only to a reference recommender (algorithm = ...)")
        if self.traits.is_described and (self.algorithm or not self.requests):
            raise ValueError(
                f'protocol = "{self.protocol}" needs a url or a command, and a [targets.recommend] table '
                "or [targets.calls.NAME] tables"
            )
        if not self.traits.is_described and (self.requests or self.notifications or self.pages or self.cookies):
            raise ValueError(
                'recommend, impression, click, item_update, calls, pages and cookies need protocol = "http"'
            )
        if not self.traits.is_described and (self.anonymous, self.no_item) != (None, None):
            raise ValueError('anonymous and no_item need protocol = "http", since ORP always sends 0')
        if self.algorithm and (self.login or self.ready or self.http2):
            raise ValueError("a reference recommender takes no login, no ready and no http2")
        if not self.traits.needs_descriptors and (self.proto or (self.url or "").lower().startswith("grpc")):
            raise ValueError('proto, and a url that starts with grpc, need protocol = "grpc"')
        if self.client_key and not self.client_cert:
            raise ValueError("client_key needs client_cert")
        if self.command and not self.url and not any("{port}" in word for word in [*self.command, *self.env.values()]):
            raise ValueError("put {port} in the command or its env, or give the url at which the server listens")
        if info.context != STORED:
            self._check_calls()
            self._check_placeholders()
        return self

    def _check_calls(self) -> None:
        if self.recommend and (self.calls or self.pages):
            raise ValueError("give either recommend or calls; rename [targets.recommend] to [targets.calls.NAME]")
        if self.recommend:
            if not self.recommend.items:
                raise ValueError('recommend.items: this key is required; write a JMESPath such as "data[].id"')
            for key in _OF_SEVERAL:
                if getattr(self.recommend, key) not in (None, {}, []):
                    raise ValueError(
                        f"recommend.{key} is for one of several calls; describe them as [targets.calls.NAME]"
                    )
        for each in (*self.requests.values(), *self.notifications.values()):
            if each.raw is not None and not self.content_type(each):
                raise ValueError(
                    f"the raw body for {each.path} needs a Content-Type among its headers, "
                    "which says how values are escaped in it"
                )
        for name, call in self.calls.items():
            if name in FILES or (name == EVENT and any(each.source == EVENT for each in self.placeholders())):
                raise ValueError(f"calls.{name}: {{{name}.COLUMN}} has that name already; choose another")
            if "items" in call.keep:
                raise ValueError(f"calls.{name}.keep: items is kept anyway; choose another name")
            for other in filter(None, (*call.after, call.candidates)):
                if other not in self.calls:
                    raise ValueError(f"calls.{name}: there is no call {other!r}; {suggest(other, self.calls)}")
            if call.candidates and not self.calls[call.candidates].items:
                raise ValueError(f"calls.{name}: its candidates come from {call.candidates}, which has no items")
            if call.gates and call.gates.delivery is not None:
                raise ValueError(f"calls.{name}.gates: delivery is about notifications; set it under [gates]")

    def _kept_for_clicks(self) -> list[str]:
        """A click may come from any list."""
        with_lists = [call for call in self.requests.values() if call.items]
        names = {name for call in with_lists for name in call.keep}
        return [f"{REPLY}.{name}" for name in sorted(names) if all(name in call.keep for call in with_lists)]

    def _check_placeholders(self) -> None:
        kept = []
        for name, call in self.calls.items():
            kept += [f"{name}.{key}" for key in call.keep]
            if call.items:
                kept.append(f"{name}.items")
        _check_all("headers", placeholders_in(self.headers), ["token"] if self.login else [])
        for name, call in self.requests.items():
            _check_all(f"calls.{name}" if name else "recommend", call.placeholders, kept)
        for kind, notification in self.notifications.items():
            _check_all(KINDS[kind], notification.placeholders, self._kept_for_clicks() if kind == CLICK else [])
        if any(each != ("token", "") for each in placeholders_in(self.token_headers)):
            raise ValueError("headers: one with {token} can have no other placeholder")
        if self.requests:
            choices(self.requests, self.pages)
