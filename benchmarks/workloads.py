"""What the generators are timed on: each workload as a scenario, and as the same requests for the other tools."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from benchmarks.bench import ANY_LIST
from benchmarks.cases import scenario_file
from benchmarks.replies import LIMIT, METHOD, Nginx, replying
from benchmarks.shop_files import CANDIDATES, DIMENSIONS, HISTORY, Shop, Shops, View
from recstress.plan.plan import Plan
from recstress.plan.rows import sendable
from recstress.plan.traffic.source import Inputs
from recstress.protocols.codec import Peer
from recstress.protocols.orp.codec import Orp
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.transport.address import Address

_CALM_RATE = 3000  # nginx is calm at any rate, and the witnesses are as many as ever
_CALM_BUDGET = "3s"  # with more, a slow TLS handshake has them ask one at a time
PREPARED = 2000  # views, for whose requests the other tools take turns
_RECORDED = 200_000
_ONLY_REQUESTS = {"recommendation_request": 1}
_ITEMS = "data[].id"


class Request(NamedTuple):
    url: str
    body: str  # empty for a GET


@dataclass(frozen=True)
class Workload:
    title: str
    server: Nginx
    target: dict[str, Any]
    shop: Shop
    traffic: str = "log"  # or "recorded"; "simulated" with the shop's ids; "made up" with recstress's own
    users: str | None = None  # the shop's table for `users` under [world]
    limit: int = LIMIT
    latency_ms: int = 0  # of a fault on every message
    mirror: str | None = None  # the url of a second target
    first_try: float = 16_000  # requests a second
    recorded_as: dict[str, Any] = field(default_factory=dict)  # the call that made the recorded requests

    @property
    def is_grpc(self) -> bool:
        return "proto" in self.target

    @property
    def is_orp(self) -> bool:
        return not self._calls

    @property
    def _calls(self) -> list[dict[str, Any]]:
        if "recommend" in self.target:
            return [self.recorded_as or self.target["recommend"]]
        return list(self.target.get("calls", {}).values())

    @property
    def _urls(self) -> list[str]:
        return [self.target["url"], self.mirror] if self.mirror else [self.target["url"]]

    @property
    def settings(self) -> dict[str, Any]:
        """Those that need no file."""
        faults = [{"kind": "latency", "latency": f"{self.latency_ms}ms"}] if self.latency_ms else []
        return {"world": {"limit": self.limit}, "faults": faults, "calm_rate": _CALM_RATE, "calm_budget": _CALM_BUDGET}

    def scenario(self, folder: Path, rate: float, seconds: float) -> Path:
        """Writes it, with the files that the folder lacks. The rate counts each call of a page, and each target."""
        settings = self.settings
        load = {"rate": rate / len(self._urls) / max(len(self._calls), 1), "duration": f"{seconds}s"}
        if self.traffic == "made up":
            settings |= {"mix": _ONLY_REQUESTS, "gates": ANY_LIST}
        else:
            settings["world"]["catalogue"] = self.shop.file(folder, "items")
        if self.traffic == "log":
            load["log"] = self.shop.file(folder, "log")
        if self.traffic == "recorded":
            load["requests"] = self._recorded_file(folder)
        if self.users:
            settings["world"]["users"] = self.shop.file(folder, self.users)
        if self.mirror:
            settings["assignment"] = "mirror"
        targets = [self.target | {"name": name, "url": url} for name, url in zip("tu", self._urls, strict=False)]
        return scenario_file(folder, load=load, targets=targets, **settings)

    def _recorded_file(self, folder: Path) -> str:
        path = folder / "requests.jsonl"
        if not path.exists():
            with path.open("w") as file:
                for view in self.shop.log[:_RECORDED]:
                    request = self._request("", self.recorded_as, view)
                    print(json.dumps({"time": view.time_ms, "method": "POST", **request._asdict()}), file=file)
        return path.name

    def _request(self, url: str, call: dict[str, Any], view: View) -> Request:
        def filled(template: dict[str, str]) -> dict[str, Any]:
            return {
                key: self.limit if text == "{limit}" else self.shop.value(text, view) for key, text in template.items()
            }

        url += call.get("path", "").format(user=view.user, item=view.item)
        if "query" in call:
            url += "?" + urlencode(filled(call["query"]))
        return Request(url, json.dumps(filled(call["json"]), separators=(",", ":")) if "json" in call else "")

    def requests(self) -> list[Request]:
        """For the other tools: what recstress sends for the first views of the log."""
        if self.is_orp:
            return [Request(self.target["url"] + "/", body) for body in _orp_bodies()]
        views = self.shop.log[:PREPARED]
        return [self._request(url, call, view) for view in views for call in self._calls for url in self._urls]


def _orp_bodies() -> list[str]:
    url = "http://127.0.0.1"
    load = {"rate": PREPARED, "duration": "1s"}
    scenario = Scenario.model_validate({"targets": [{"url": url}], "load": load, "mix": _ONLY_REQUESTS})
    codec = Orp(Peer(scenario.targets[0], Address.parse(url, Secrets()), Secrets()))
    rows = [row for chunk in Plan(scenario, Inputs()).chunks([0], 0, 1) for row in sendable(chunk)]
    return [(body or b"").decode() for _, _, body in map(codec.encode, rows)]


def _described(url: str, **call: Any) -> dict[str, Any]:
    return {"url": url, "protocol": "http", "recommend": {"items": _ITEMS} | call}


def _of_a_shop(server: Nginx, shops: Shops) -> dict[str, Workload]:
    """With the user's own ids, replies that differ, and every default gate."""
    url = server.plain
    path = "/text/users/{user}/recs"
    labels = {"source": "meta.source"}
    body = {"item": "{item}", "n": "{limit}", "history": f"{{history:{HISTORY}}}"}
    query = {"item": "{item}", "n": "{limit}"}
    usual = _described(url, path=path, json=body, labels=labels)
    default = Workload("**the default case**", server, usual, shops.text, users="history")
    get = Workload("**a plain GET**", server, _described(url, path=path, query=query), shops.text, first_try=20_000)
    paths = {"feed": path, "deals": "/text/users/{user}/deals", "similar": "/text/items/{item}/similar"}
    calls = {name: {"path": path, "query": query, "items": _ITEMS} for name, path in paths.items()}
    page = {"url": url, "protocol": "http", "calls": calls, "pages": {"home": {"calls": list(calls)}}}
    ranker = _described(url, path="/rank", json={"user": "{user}", "from": f"{{candidates:{CANDIDATES}}}"})
    return {
        "default": default,
        "https": replace(
            default,
            title="**the default case over HTTPS**",
            target=usual | {"url": server.secure, "ca": "cert.pem"},
            first_try=12_000,
        ),
        "get": get,
        "simulated": replace(get, title="a plain GET for simulated users", traffic="simulated", users="users"),
        "uuids": replace(
            default,
            title="the default case with UUIDs",
            target=_described(url, path="/uuids/users/{user}/recs", json=body, labels=labels),
            shop=shops.uuids,
        ),
        "recorded": Workload(
            "the default case as recorded requests",
            server,
            _described(url, match=f'POST {path} {{"item": "{{item}}", "n": "{{limit}}"}}', labels=labels),
            shops.text,
            traffic="recorded",
            recorded_as=usual["recommend"],
        ),
        "mirror": replace(default, title="the default case, mirrored to two targets", mirror=server.second),
        "page": replace(get, title="a page of three GETs", target=page, first_try=15_000),
        "ranker": Workload(f"a ranker's {CANDIDATES} candidates", server, ranker, shops.text, first_try=9000),
        "vector": Workload(
            f"a vector of {DIMENSIONS} floats",
            server,
            _described(url, path=path, json={"vector": "{user.vector}", "n": "{limit}"}),
            shops.vectors,
            users="vectors",
            first_try=9000,
        ),
    }


def _of_one_reply(server: Nginx, shops: Shops) -> dict[str, Workload]:
    """In the world that recstress makes up, whose ids are numbers."""
    query = {"user": "{user}", "item": "{item}", "n": "{limit}"}
    ask = {"method": METHOD, "json": {"user": "{user}", "item": "{item}", "limit": "{limit}"}, "items": "items[].id"}
    grpc = {"url": server.http2.replace("http", "grpc"), "proto": "shop.proto", "recommend": ask}

    def get(path: str, url: str = server.plain) -> dict[str, Any]:
        return _described(url, path=path, query=query)

    def case(title: str, target: dict[str, Any], first_try: float = 24_000, **more: Any) -> Workload:
        return Workload(f"numeric ids: {title}", server, target, shops.numbers, "made up", first_try=first_try, **more)

    return {
        "json": case("20 items, 1.8 KB", get("/recs")),
        "http2": case("the same over HTTP/2", get("/recs", server.http2) | {"http2": True}),
        "latency": case("the same with 20 ms of latency", get("/recs"), 9000, latency_ms=20),
        "hundred": case("100 items, 9 KB", get("/hundred"), 9000, limit=100),
        "large": case("100 items, 206 KB", get("/large"), 2800, limit=100),
        "grpc": case("gRPC, 20 items", grpc),
        "orp": case("ORP, 6 items", {"url": server.plain}, limit=6),
    }


@contextmanager
def workloads(folder: Path, shops: Shops | None = None) -> Iterator[dict[str, Workload]]:
    """Starts nginx, which serves them all."""
    shops = shops or Shops()
    with replying(folder, shops) as server:
        yield _of_a_shop(server, shops) | _of_one_reply(server, shops)


def chosen(known: dict[str, Workload], names: list[str]) -> dict[str, Workload]:
    """All of them, if none is named."""
    if unknown := [name for name in names if name not in known]:
        raise SystemExit(f"there is no workload {', '.join(unknown)}; choose among {', '.join(known)}")
    return {name: known[name] for name in names or known}
