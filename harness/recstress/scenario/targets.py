"""`[[targets]]` and `[[services]]`: the recommenders under test, and what they depend on."""

import re
import shlex
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from recstress.errors import suggest
from recstress.scenario.units import Name, Seconds, Settings, Word
from recstress.secret import VARIABLE, conceal
from recstress.taxonomy import KINDS
from recstress_targets.algorithms import ALGORITHMS

PROTOCOLS = ("orp", "http")
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)(:text)?\}")
FIELDS = ("user", "item", "publisher", "limit", "time", "time_ms", "region", "category")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OURS = ("content-length", "transfer-encoding")


def _check_placeholders(value: object) -> None:
    if isinstance(value, str):
        for name, _ in PLACEHOLDER.findall(value):
            if name not in FIELDS:
                raise ValueError(f"unknown placeholder {{{name}}}; {suggest(name, FIELDS)}")
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _check_placeholders(part)


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name) or re.search(r"[\x00-\x1f]", value):
            raise ValueError(f"header {name!r:.60} has a character that HTTP does not allow")
        if name.lower() in _OURS:
            raise ValueError(f"leave out {name}: recstress frames the message itself")
    return headers


def check_url(url: str) -> str:
    if not VARIABLE.search(url):
        try:
            parts = urlsplit(url.strip().replace("{port}", "1"))
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or re.search(r"[\x00-\x20]", url.strip()):
            raise ValueError(f"{conceal(url)!r:.100} is no HTTP address; write one such as http://127.0.0.1:8081")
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


Headers = Annotated[dict[str, str], AfterValidator(_headers)]
Address = Annotated[str, AfterValidator(_address)]
Command = Annotated[list[str], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)]


class Call(Settings):
    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda m: str(m).upper())]
    path: str = Field(pattern="^/")
    query: dict[str, str | int | float | bool] = {}
    headers: Headers = {}
    body: JsonValue = Field(default=None, alias="json")

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        return {"method": "GET" if table.get("json") is None else "POST"} | table

    @model_validator(mode="after")
    def _known_placeholders(self) -> Self:
        _check_placeholders([self.path, self.query, self.headers, self.body])
        return self


class Recommend(Call):
    items: str = Field(max_length=500)

    @model_validator(mode="after")
    def _valid_path_to_items(self) -> Self:
        try:
            jmespath.compile(self.items)
        except (JMESPathError, RecursionError):
            raise ValueError(f'items = "{self.items}" is no JMESPath; write one such as "data[].id"') from None
        return self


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
    headers: Headers = {}
    ca: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    recommend: Recommend | None = None
    impression: Call | None = None
    click: Call | None = None
    item_update: Call | None = None
    twin_of: Name | None = None
    first_day: int = Field(default=1, ge=1)
    away_days: list[int] = []

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        return {"name": table.get("algorithm") or "target"} | table

    @property
    def calls(self) -> dict[int, Call]:
        calls = (self.recommend, self.impression, self.item_update, self.click)
        return {kind: call for kind, call in enumerate(calls) if call}

    def asked_with(self, field: str) -> bool:
        """Whether a request tells the target its user, item or publisher."""
        return not self.recommend or f"{{{field}" in str((self.recommend.model_dump(), self.headers))

    def takes(self, kind: int) -> bool:
        return kind in (range(len(KINDS)) if self.protocol == "orp" else self.calls)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.algorithm) == bool(self.url or self.command):
            raise ValueError("give a url, a command or an algorithm")
        if self.behaviour and not self.algorithm:
            raise ValueError("behaviour applies only to a reference recommender (algorithm = ...)")
        if self.protocol != "orp" and (self.algorithm or not self.recommend):
            raise ValueError(f'protocol = "{self.protocol}" needs a url or a command, and a [targets.recommend] table')
        if self.protocol == "orp" and self.calls:
            raise ValueError('recommend, impression, click and item_update need protocol = "http"')
        if self.client_key and not self.client_cert:
            raise ValueError("client_key needs client_cert")
        if self.command and not self.url and not any("{port}" in word for word in [*self.command, *self.env.values()]):
            raise ValueError("put {port} in the command or its env, or give the url at which the server listens")
        _check_placeholders(self.headers)
        return self
