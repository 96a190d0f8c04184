"""A scenario with one thing set to another dose: its rate, or a key of a fault."""

from typing import Any, get_args

from recstress.errors import Refusal, suggest
from recstress.scenario.faults import KINDS
from recstress.scenario.faults.fault import Fault
from recstress.scenario.model import Scenario
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import check
from recstress.scenario.units import Seconds

_KINDS = {kind.model_fields["kind"].default: kind for kind in KINDS}


def at_level(scenario: Scenario, varied: str, level: str) -> Scenario:
    """`varied` is `rate`, or FAULT[.KEY]. A kind of fault that the scenario lacks is added, for the whole run."""
    place = f"--vary {varied} --values {level}"
    try:
        dose: float | str = float(level)
    except ValueError:
        dose = level
    if varied != "rate":
        return check(_with_fault_at(scenario.settings(), varied, dose), place)
    if isinstance(dose, str):
        raise Refusal(f"{place}: a rate is a number of messages a second")
    return check(Overrides(rate=dose).apply(scenario.settings()), place)


def _with_fault_at(settings: dict[str, Any], varied: str, dose: float | str) -> dict[str, Any]:
    faults = {fault["name"]: fault for fault in settings["faults"]}
    if varied in faults or "." not in varied:
        name, key = varied, ""
    else:
        name, _, key = varied.rpartition(".")
    if name not in faults:
        if name not in _KINDS:
            raise Refusal(
                f"--vary: {name!r} is not rate, a fault of the scenario or a kind of fault; "
                f"{suggest(name, ['rate', *faults, *_KINDS])}"
            )
        faults[name] = {"kind": name, "name": name}

    kind = _KINDS[faults[name]["kind"]]
    key = key or kind.dose
    keys = ["share", *(own for own in kind.fields() if own not in (*Fault.fields(), "direction"))]
    if key not in keys:
        raise Refusal(f"--vary: a sweep cannot vary {key!r}; {suggest(key, keys)}")
    faults[name][key] = "0ms" if dose == 0 and _is_a_time(kind, key) else dose
    return settings | {"faults": list(faults.values())}


def _is_a_time(kind: type[Fault], key: str) -> bool:
    _, *marks_of_a_time = get_args(Seconds)
    return all(mark in kind.fields()[key].metadata for mark in marks_of_a_time)
