"""From a file or a built-in's name to a checked scenario."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from recstress.errors import Refusal, suggest
from recstress.scenario.model import Scenario
from recstress.scenario.overrides import Overrides
from recstress.scenario.targets import Target
from recstress.scenario.units import VARIANT, tidy_keys
from recstress.secret import conceal

MAX_BYTES = 2**20
MAX_NESTING = 32


def built_ins() -> dict[str, Path]:
    folder = Path(str(files("recstress_scenarios")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find_scenario(source: str | Path) -> Path:
    if Path(source).is_file():
        return Path(source)
    known = built_ins()
    if str(source).lower() not in known:
        raise Refusal(f"{source}: no such file or built-in scenario; {suggest(str(source), known)}")
    return known[str(source).lower()]


def read_scenario(source: str | Path, overrides: Overrides | None = None) -> Scenario:
    path = find_scenario(source)
    try:
        settings = {"name": path.stem[:100]} | tidy_keys(_read_toml(path))
        scenario = check((overrides or Overrides()).apply(settings), str(source))
    except ValueError as error:
        raise Refusal(f"{source}: {error}") from None
    _anchor_paths(scenario, path.absolute().parent)
    return scenario


def check(settings: dict[str, Any], source: str) -> Scenario:
    try:
        return Scenario.model_validate(settings)
    except ValidationError as error:
        raise Refusal("\n".join(f"{source}: {_explain(problem)}" for problem in error.errors()[:10])) from None


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("a scenario is at most 1 MiB")
    too_deep = ValueError(f"tables and lists nest at most {MAX_NESTING} deep")
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings = tomllib.loads(text)
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"not valid TOML: {error}{_toml_hint(text, str(error))}") from None
    if not settings:  # or a file that was lost on the way would pass, against the reference recommenders
        raise ValueError("the file is empty; `recstress init` writes a starter")
    if _nests_deeper(settings, MAX_NESTING):
        raise too_deep
    return settings


def _nests_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    entries = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nests_deeper(entry, levels - 1) for entry in entries)


def _toml_hint(text: str, message: str) -> str:
    place = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if bare := re.match(r"\s*([\w.]+)\s*=\s*([\d.]+ ?[a-zA-Z%/]+)\s*(#|$)", line):
        return f'; write {bare[1]} = "{conceal(bare[2], bare[1])}"'
    if re.search("[\u201c\u201d\u201e\u2018\u2019]", line):
        return '; use straight quotes (")'
    return "; use a plain space, not a no-break space" if "\xa0" in line else ""


def _is_written(step: int | str) -> bool:
    """Whether a step in an error's place is in the file, and not only in our model of it."""
    return step not in ("percentiles", "[key]") and not str(step).startswith(VARIANT)


def _explain(problem: ErrorDetails) -> str:
    steps = [step for step in problem["loc"] if _is_written(step)]
    place = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    message = problem["msg"].removeprefix("Value error, ")
    if home := _home_of_unknown_key(message, steps):
        message += f". {home}"
    elif problem["type"] == "literal_error":
        choices = re.findall(r"'([^']+)'", problem["ctx"]["expected"])
        message = f"unknown value {problem['input']!r:.60}; {suggest(str(problem['input']), choices)}"
    elif problem["type"] == "missing":
        message = "this key is required"
    elif problem["type"] == "model_type":
        message = "must be a table of keys"
    elif problem["type"] == "list_type" and len(steps) == 1:
        message = f"must be a list of tables; write [[{place}]]"
    elif problem["type"].startswith(("greater", "less")):
        message = f"{message.replace('Input should', 'must')}, not {problem['input']}"
    return f"{place}: {message.replace('Input should', 'must')}" if place else message


def _home_of_unknown_key(message: str, steps: list[str | int]) -> str:
    """TOML gives a key to the last table above it, so one that is added at the end of a file lands in the wrong one."""
    unknown = re.match(r"unknown key '(\w+)'", message)
    if not unknown or not steps:
        return ""
    key = unknown[1]
    if steps[0] == "targets" and len(steps) > 2 and key in Target.fields():
        return f"{key} is a key of the target, so put it above the line [targets.{steps[2]}]"
    if key in Scenario.fields():
        return f"{key} is a key of the scenario, so put it at the top of the file, above the first table"
    return ""


def _anchor_paths(scenario: Scenario, folder: Path) -> None:
    """A path in a scenario is relative to its file."""
    scenario.folder = str(folder / scenario.folder)
    places: list[tuple[object, str]] = [(scenario.toxiproxy, "server")]
    places += [(scenario.load, key) for key in ("events", "requests")]
    places += [(scenario.world, key) for key in ("catalogue", "users")]
    for target in scenario.targets:
        places += [(target, key) for key in ("ca", "client_cert", "client_key", "proto", "hook")]
    for table, key in places:
        path = getattr(table, key)
        if path and not path.startswith("${"):
            setattr(table, key, str(Path(scenario.folder) / Path(path).expanduser()))
