"""What the command line changes in a scenario."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from recstress.errors import Refusal, suggest
from recstress.scenario.load_shapes import Steps
from recstress.scenario.log_options import Reading
from recstress.scenario.targets import check_url
from recstress.scenario.units import seconds, tidy_keys
from recstress.secret import conceal
from recstress_targets.algorithms import ALGORITHMS

_DEFAULT_TARGETS = ("recency", "recency-random", "georec")  # the paper's
_NAME_AND_PLACE = re.compile(r"((?:(?!://).)+?)=((?:(?:http|grpc)s?://|\$\{).*|[\w-]+)", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Overrides:
    targets: list[str] = field(default_factory=list)
    seed: int | None = None
    rate: float | None = None
    duration: str | None = None
    replay: str | None = None
    speed: float | None = None
    reading: Reading = field(default_factory=Reading)

    def apply(self, settings: dict[str, Any]) -> dict[str, Any]:
        """`settings` are those of a file, not yet checked."""
        changed = dict(settings)
        if self.seed is not None:
            changed["seed"] = self.seed
        for key, given in (("columns", self.reading.columns), ("kinds", self.reading.kinds)):
            written = settings.get(key, {})
            if given and isinstance(written, dict):
                changed[key] = written | dict(given)
        if self.reading.encoding != Reading.encoding:
            changed["encoding"] = self.reading.encoding
        load = settings.get("load", {})
        if isinstance(load, dict):
            changed["load"] = self._load(tidy_keys(load))
        described = settings.get("targets", [])
        if self.targets and isinstance(described, list):
            tables = [tidy_keys(target) for target in described if isinstance(target, dict)]
            changed["targets"] = _targets(self.targets, tables)
            faults = settings.get("faults")
            if isinstance(faults, list):
                gone = set(map(_name_of, tables)) - {target["name"] for target in changed["targets"]}
                changed["faults"] = [fault for fault in faults if _aimed_at(fault) not in gone]
        changed.setdefault("targets", [{"algorithm": name} for name in _DEFAULT_TARGETS])
        return changed

    def command(self, name: str, scenario: str, workers: int = 1) -> str:
        """The command line that repeats a run, with no secret in it."""
        words = ["recstress", name, scenario]
        for target in self.targets:
            words += ["--target", conceal(target)]
        for key in ("seed", "rate", "duration", "replay", "speed"):
            value = getattr(self, key)
            if value is not None:
                words += [f"--{key}", str(value)]
        if workers != 1:
            words += ["--workers", str(workers)]
        return shlex.join(words + self.reading.flags())

    def _load(self, load: dict[str, Any]) -> dict[str, Any]:
        shape = str(load.get("shape", "constant")).lower()
        if self.replay:
            # The log keeps its own times, unless a rate is given or the scenario already sets a log to a shape.
            file_key = "requests" if "requests" in load else "log"
            if self.speed is not None or shape == "replay" or (self.rate is None and file_key not in load):
                load = {key: load[key] for key in ("speed", "request_share") if key in load}
                shape = "replay"
            load = load | {"shape": shape, file_key: str(Path(self.replay).absolute())}
        if self.speed is not None and shape != "replay":
            raise Refusal("--speed applies to a replay; add --replay LOG, or use --rate")
        if self.rate is not None and shape == "replay":
            if self.speed is not None:
                raise Refusal("give --speed to keep the log's own timing, or --rate to set it, but not both")
            load = {key: value for key, value in load.items() if key != "speed"} | {"shape": "constant"}
        if shape == "steps":
            return self._steps(load)
        given = {"rate": self.rate, "duration": self.duration, "speed": self.speed}
        return load | {key: value for key, value in given.items() if value is not None}

    def _steps(self, load: dict[str, Any]) -> dict[str, Any]:
        """Steps keep their proportions: --rate sets the highest, --duration their sum."""
        try:
            checked = Steps.model_validate(load)
        except ValueError:
            return load  # reported, with its place, when the whole scenario is checked
        faster = 1 if self.rate is None else self.rate / max(step.rate for step in checked.steps)
        longer = seconds(self.duration) / checked.length if self.duration else 1
        steps = [
            {"name": step.name, "rate": step.rate * faster, "duration": f"{step.duration * longer}s"}
            for step in checked.steps
        ]
        return load | {"steps": steps}


def _name_of(target: dict[str, Any]) -> str:
    for key in ("name", "algorithm"):
        if target.get(key):
            return str(target[key])
    return "target"


def _aimed_at(fault: object) -> str | None:
    name = tidy_keys(fault).get("target") if isinstance(fault, dict) else None
    return None if name is None else str(name)


def _targets(flags: list[str], described: list[dict[str, Any]]) -> list[dict[str, Any]]:
    by_name = {_name_of(target): target for target in described}
    targets: list[dict[str, Any]] = []
    for flag in flags:
        named = _NAME_AND_PLACE.fullmatch(flag)
        name, place = named.groups() if named else (None, flag)
        if place in by_name:
            target = by_name[place] | {"name": name or place}
        elif place.lower() in ALGORITHMS:
            target = {"name": name or place.lower(), "algorithm": place}
        elif "://" in place or place.startswith("${"):
            target = _at_url(name, place, by_name)
        else:
            hint = suggest(place, [*ALGORITHMS, *by_name])
            raise Refusal(
                f"--target {conceal(place)}: give a URL that starts with http://, https:// or grpc://, or {hint}"
            )
        twins = sum(1 for earlier in targets if re.sub(r"-\d+$", "", earlier["name"]) == target["name"])
        if twins and not name:
            target["name"] += f"-{twins + 1}"
        targets.append(target)
    names = {target["name"] for target in targets}
    for target in targets:
        if "twin_of" in target and target["twin_of"] not in names:
            del target["twin_of"]
    return targets


def _at_url(name: str | None, url: str, described: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A URL moves the file's target of that name, or its only own one, and keeps its protocol and headers."""
    try:
        check_url(url)
    except ValueError as error:
        raise Refusal(f"--target: {error}") from None
    own = [key for key, target in described.items() if "algorithm" not in target]
    if name not in own and len(own) > 1 and any("protocol" in described[key] for key in own):
        raise Refusal(f"--target: say which target moves to that URL, as NAME=URL with one of: {', '.join(own)}")
    if name in own:
        moved = name
    elif len(own) == 1:
        moved = own[0]
    else:
        host = urlsplit(url).netloc.split("@")[-1] or "target"
        return {"name": name or host, "url": url}
    kept = {key: value for key, value in described[moved].items() if key != "command"}
    return kept | {"name": name or moved, "url": url}
