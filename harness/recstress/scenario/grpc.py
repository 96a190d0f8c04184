"""A gRPC target's keys. On the wire a method is a POST to a path, and metadata are headers."""

import re
from typing import Any

from recstress.scenario.units import tidy_keys

HEADERS = {"content-type": "application/grpc", "te": "trailers"}
_HEALTH = "/grpc.health.v1.Health/Check"
_METHOD = re.compile(r"/?([A-Za-z_][\w.]*)[/.]([A-Za-z_]\w*)", re.ASCII)


def _path(method: object, place: str) -> str:
    found = _METHOD.fullmatch(str(method).strip())
    if not found:
        raise ValueError(f'{place}: name a gRPC method with its package and service, as in "shop.Recs/Recommend"')
    service, name = found.groups()
    return f"/{service}/{name}"


def _with_headers(table: dict[str, Any], place: str) -> dict[str, Any]:
    if "metadata" in table and "headers" in table:
        raise ValueError(f"{place}metadata and headers are the same thing; give one")
    return {"headers" if key == "metadata" else key: value for key, value in table.items()}


def _call(given: object, place: str) -> object:
    if not isinstance(given, dict):
        return given
    table = _with_headers(tidy_keys(given), f"{place}: ")
    if table.get("query") or table.get("form") or table.get("raw"):
        raise ValueError(f"{place}: a gRPC call has no query, no form and no raw body; give its message as json")
    return table | {"method": "POST", "path": _path(table.get("path") or table.get("method"), f"{place}.method")}


def as_http(target: dict[str, Any]) -> dict[str, Any]:
    table = _with_headers(target, "")
    for key in table.keys() & {"recommend", "impression", "click", "item_update"}:
        table[key] = _call(table[key], key)
    if isinstance(table.get("calls"), dict):
        table["calls"] = {name: _call(call, f"calls.{name}") for name, call in table["calls"].items()}
    if table.get("ready") is not None:
        is_health_check = str(table["ready"]).strip("/").lower() == "health"
        table["ready"] = _HEALTH if is_health_check else _path(table["ready"], "ready")
    return table
