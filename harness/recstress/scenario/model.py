"""A whole scenario, and the checks that span its tables."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from recstress.errors import suggest
from recstress.scenario.faults import AnyFault
from recstress.scenario.faults.fault import MAX_REPEATS
from recstress.scenario.faults.on_process import OnProcess, aim, check_turns
from recstress.scenario.gates import Gates
from recstress.scenario.load_shapes import AnyLoad, Constant
from recstress.scenario.log import LogSettings
from recstress.scenario.log_options import Reading
from recstress.scenario.mix import Mix
from recstress.scenario.offline import Offline
from recstress.scenario.placeholders import EVENT
from recstress.scenario.recorded import check_matches
from recstress.scenario.targets import Service, Target, check_url
from recstress.scenario.tolerances import Tolerances
from recstress.scenario.units import Name, Seconds, Settings, Share, Size, Word, tidy_keys
from recstress.scenario.world import Clicks, World
from recstress.secret import SENSITIVE, Secrets, conceal, secret_name, with_flags
from recstress.taxonomy import ALL_FLAGS, KINDS

MAX_CONNECTIONS = 20_000
_SINGLE_CALLS = ("recommend", "impression", "click", "item_update", "login")
_KEYS_WITH_TEXTS = {"url", "path", "ready", "headers", "query", "json", "form", "raw", "env", "client_secret"}


class Toxiproxy(Settings):
    server: str | None = None
    url: Annotated[str, AfterValidator(check_url)] | None = None


class Scenario(LogSettings):
    name: Name = "scenario"
    description: str = ""
    folder: str = "."
    seed: int = Field(default=1, ge=0, lt=2**63)
    deadline: Seconds = Field(default=0.1, gt=0)
    give_up: Seconds = Field(default=10, gt=0, le=600)
    cold_start: bool = False
    warm_up: Seconds = 0
    error_notices: bool = True
    samples: bool = True
    calm: bool | None = None
    calm_rate: float | None = Field(default=None, ge=0.1, le=10_000)
    calm_budget: Seconds | None = Field(default=None, ge=1, le=3600)
    stop_early: bool = False
    traced: Share = 0.01
    assignment: Annotated[Literal["each", "split", "mirror"], Word] = "each"
    connections: int | None = Field(default=None, ge=1, le=MAX_CONNECTIONS)
    max_reply: Size = Field(default=2**20, ge=1000, le=2**26)
    load: AnyLoad = Constant()
    mix: Mix = Mix()
    world: World = World()
    clicks: Clicks = Clicks()
    targets: list[Target] = Field(min_length=1, max_length=32)
    services: list[Service] = Field(default=[], max_length=32)
    faults: list[AnyFault] = Field(default=[], max_length=30)
    gates: Gates = Gates()
    compare: Tolerances = Tolerances()
    offline: Offline = Offline()
    toxiproxy: Toxiproxy = Toxiproxy()

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """ORP has an id for nobody and for no item. A described target is sent neither, unless the user asks for it."""
        targets = table.get("targets")
        world = table.get("world", {})
        table = super().prepare(table)
        if not isinstance(targets, list):
            return table
        tables = [tidy_keys(each) for each in targets if isinstance(each, dict)]
        if isinstance(world, dict) and any(each.get("recommend") or each.get("calls") for each in tables):
            table["world"] = {"anonymous": 0, "no_item": 0} | tidy_keys(world)
        return table

    @property
    def groups(self) -> list[list[int]]:
        """The groups of targets that are driven together, in order."""
        everyone = list(range(len(self.targets)))
        return [[index] for index in everyone] if self.assignment == "each" else [everyone]

    @property
    def mirrored(self) -> bool:
        """Whether every target gets each message, at the same moment."""
        return self.assignment == "mirror"

    @property
    def kinds_taken(self) -> list[int]:
        """The kinds of message that at least one target takes."""
        return [kind for kind in range(len(KINDS)) if any(target.takes(kind) for target in self.targets)]

    @property
    def event_columns(self) -> tuple[str, ...]:
        """The placeholders, such as event.query."""
        used = [each for target in self.targets for each in target.placeholders()]
        return tuple(dict.fromkeys(each.name for each in used if each.source == EVENT))

    @property
    def reading(self) -> Reading:
        return replace(super().reading, carried=self.event_columns)

    @property
    def twins(self) -> list[tuple[str, str]]:
        return [(target.name, target.twin_of) for target in self.targets if target.twin_of]

    @property
    def world_is_ours(self) -> bool:
        """The click model may judge lists only of the news that it made up, for the users that it made up."""
        return not (self.load.log or self.world.catalogue or self.world.users)

    def share_of_requests(self, target: Target) -> float:
        """Among the messages of the mix that the target takes."""
        taken = [weight for kind, weight in enumerate(self.mix.weights) if target.takes(kind)]
        return self.mix.recommendation_request / sum(taken)

    def target_named(self, name: str) -> Target:
        return next(target for target in self.targets if target.name == name)

    def deadlines(self, target: Target) -> list[float]:
        """Of each of its calls."""
        if not target.requests:
            return [self.deadline]
        return [call.deadline or self.deadline for call in target.requests.values()]

    def asks_calmly(self, target: Target) -> bool:
        return target.traits.calm_by_default if self.calm is None else self.calm

    def are_twins(self, first: str, second: str) -> bool:
        return (first, second) in self.twins or (second, first) in self.twins

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.give_up < max(self.deadline, *(max(self.deadlines(target)) for target in self.targets)):
            raise ValueError("give_up cannot be shorter than deadline")
        if self.load.length_known and self.warm_up >= self.load.length:
            raise ValueError(
                f"warm_up is the first {self.warm_up:g}s of the run, which lasts {self.load.length:g}s; "
                "lengthen the run"
            )
        self._check_labels()
        self._check_flags()
        self._name_faults()
        self._check_names()
        self._check_targets()
        check_matches(self.load, self.targets)
        self._check_faults()
        return self

    def _check_names(self) -> None:
        for key, tables in (("targets", self.targets), ("services", self.services), ("faults", self.faults)):
            for name, count in Counter(table.name for table in tables).items():
                if count > 1:
                    raise ValueError(f"{key}: {count} are named {name!r}; give each a name of its own")

    def _check_targets(self) -> None:
        for target in self.targets:
            others = [other.name for other in self.targets if other is not target]
            _check_reference("targets: twin_of", target.twin_of, others)
            days = [target.first_day, *target.away_days]
            if self.load.last_day and not 1 <= min(days) <= max(days) <= self.load.last_day:
                raise ValueError(f"targets: {target.name!r} names a day outside days 1 to {self.load.last_day}")

    def _check_faults(self) -> None:
        for fault in self.faults:
            place = f"faults: {fault.name!r}"
            _check_reference(f"{place}: target", fault.target, [target.name for target in self.targets])
            _check_reference(f"{place}: link", fault.link, [service.name for service in self.services])
            if isinstance(fault, OnProcess):
                aim(fault, self.targets, self.services)
            if fault.on_service and fault.target and self.assignment != "each":
                raise ValueError(
                    f"{place}: in a {self.assignment} run all targets share a service, so its fault takes no target"
                )
            if not self.load.length_known:
                continue
            if fault.start >= self.load.length:
                raise ValueError(
                    f"{place} starts at {fault.start:g}s, but the run ends at {self.load.length:g}s; "
                    "move it, or lengthen the run"
                )
            if fault.repeats(self.load.length) > MAX_REPEATS:
                raise ValueError(f"{place} repeats more than {MAX_REPEATS} times")
        if self.load.length_known:
            for target in self.targets:
                check_turns(self.faults, target.name, self.load.length)

    def _check_labels(self) -> None:
        calls = [call for target in self.targets for call in target.requests.values()]
        everywhere = list(dict.fromkeys(label for call in calls for label in call.labels))
        for limits in (self.gates, *self.gates.phases.values()):
            _check_label_gates(limits.labels, everywhere)
        for call in calls:
            if call.gates:
                _check_label_gates(call.gates.labels, list(call.labels))

    def _check_flags(self) -> None:
        """A hook's check names flags of its own, which are known only once it has run."""
        if any(target.hook for target in self.targets):
            return
        of_calls = [call.gates for target in self.targets for call in target.requests.values() if call.gates]
        for limits in (self.gates, *self.gates.phases.values(), *of_calls):
            for flag in limits.flags:
                if flag not in ALL_FLAGS:
                    raise ValueError(f"gates.flags: unknown flag {flag!r:.60}; {suggest(flag, ALL_FLAGS)}")

    def _name_faults(self) -> None:
        seen: Counter[str] = Counter()
        for fault in self.faults:
            if not fault.name:
                seen[fault.kind] += 1
                fault.name = fault.kind if seen[fault.kind] == 1 else f"{fault.kind}-{seen[fault.kind]}"

    def settings(self) -> dict[str, Any]:
        """Every setting, in a form that validates back to this scenario."""
        return self.model_dump(mode="json", exclude_none=True)

    def changed(self, **changes: Any) -> "Scenario":
        return Scenario.model_validate(self.settings() | changes)

    def public_settings(self) -> dict[str, Any]:
        """The settings for a run folder: `${NAME}` stays unexpanded, and secrets typed in place are masked."""
        return _map_texts(self.settings(), conceal)

    def secrets(self) -> Secrets:
        """Knows every secret that the scenario names or holds, in case a target echoes one."""
        secrets = Secrets()

        def learn(text: str, name: str) -> str:
            secrets.learn(text, name)
            return text

        _map_texts(self.settings(), learn)
        secrets.learn("${RECSTRESS_KEY}")  # a command that the run starts inherits it
        return secrets


def _map_texts(settings: dict[str, Any], change: Callable[[str, str], str]) -> dict[str, Any]:
    """Calls change(text, name) on each text that is sent to a target or given to a command."""

    def walk(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: walk(entry, _name_within(name, key)) for key, entry in value.items()}
        if isinstance(value, list):
            return [walk(entry, name) for entry in value]
        if type(value) is int and value >= 1000 and SENSITIVE.search(name):
            value = str(value)
        return change(value, name) if isinstance(value, str) else value

    for server in settings["targets"] + settings["services"] + settings["faults"]:
        single_calls = [server[key] for key in _SINGLE_CALLS if key in server]
        for table in (server, *single_calls, *server.get("calls", {}).values()):
            for key in table.keys() & {"command", "reset", "undo"}:
                table[key] = [change(word, flag) for flag, word in with_flags(table[key])]
            for key in table.keys() & _KEYS_WITH_TEXTS:
                table[key] = walk(table[key], key)
    return settings


def _name_within(outer: str, key: str) -> str:
    """The name that tells whether an entry is secret. All that lies within a secret table is."""
    if outer == "headers":
        return secret_name(key)
    return outer if SENSITIVE.search(outer) else key


def _check_label_gates(keys: Iterable[str], labels: list[str]) -> None:
    for key in keys:
        label, _, _ = key.partition("=")
        _check_reference("gates.labels: the label", label, labels)


def _check_reference(place: str, name: str | None, names: list[str]) -> None:
    if name is not None and name not in names:
        hint = f"; {suggest(name, names)}" if names else ""
        raise ValueError(f"{place} {name!r} is not defined{hint}")
