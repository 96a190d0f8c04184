"""What the generators are timed on: each workload as nginx serves it, as recstress describes it, and as one request."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.bench import nginx
from recstress.children import free_port
from recstress.plan.plan import Plan
from recstress.plan.rows import sendable
from recstress.plan.traffic.source import Inputs
from recstress.protocols.codec import Peer
from recstress.protocols.orp.codec import Orp
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.taxonomy import REQUEST
from recstress.transport.address import Address

PROTO = """syntax = "proto3";
package shop;
service Recs { rpc Recommend(Ask) returns (Answer); }
message Ask { int64 user = 1; int64 item = 2; int32 limit = 3; }
message Item { int64 id = 1; string title = 2; }
message Answer { repeated Item items = 1; }
"""
METHOD = "shop.Recs/Recommend"
_QUERY = "?user=1000000007&item=100000270&n=20"


class Workload(NamedTuple):
    title: str
    url: str  # of the one request that the other tools send
    target: dict[str, Any]  # for recstress
    body: str = ""
    content_type: str = "application/json"
    limit: int = 20
    latency_ms: int = 0  # of a fault on every message
    first_try: float = 32_000  # requests a second

    @property
    def settings(self) -> dict[str, Any]:
        faults = [{"kind": "latency", "latency": f"{self.latency_ms}ms"}] if self.latency_ms else []
        return {"world": {"limit": self.limit}, "faults": faults}


def _items(count: int, padding: int = 0) -> list[dict[str, Any]]:
    """Articles of the largest simulated publisher, so that the flags and the click model have real work."""
    title = "A title of about the usual length, " + "and so on " * (1 + padding // 10)
    return [
        {"id": 100_000_285 - 3 * (place % 96), "score": round(0.987654 - place / 200, 6), "title": title}
        for place in range(count)
    ]


def _json(count: int, padding: int = 0) -> str:
    return json.dumps({"data": _items(count, padding), "meta": {"model": "als"}}, separators=(",", ":"))


def _field(number: int, value: int | bytes) -> bytes:
    """In protobuf's wire format."""
    size, digits = value if isinstance(value, int) else len(value), bytearray()
    while size > 127:
        size, low = divmod(size, 128)
        digits.append(low | 128)
    return bytes([number << 3 | 2 * isinstance(value, bytes), *digits, size]) + (
        b"" if isinstance(value, int) else value
    )


def _grpc_reply() -> bytes:
    message = b"".join(_field(1, _field(1, item["id"]) + _field(2, item["title"].encode())) for item in _items(20))
    return b"\0" + len(message).to_bytes(4) + message


def _orp_body() -> str:
    scenario = Scenario.model_validate({"targets": [{"url": "http://127.0.0.1"}]})
    codec = Orp(Peer(scenario.targets[0], Address.parse("http://127.0.0.1", Secrets()), Secrets()))
    rows = Plan(scenario, Inputs()).one_of_each(0)
    return (codec.encode(sendable(rows[rows["kind"] == REQUEST])[0])[2] or b"").decode()


def _configure(folder: Path, secure: int, http2: int) -> str:
    """Writes what nginx serves, and returns its settings."""
    (folder / "shop.proto").write_text(PROTO)
    (folder / "hundred").write_text(_json(100))
    (folder / "large").write_text(_json(100, 1970))
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    name = "-subj /CN=nginx -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"openssl req -x509 {key} {name} -out cert.pem".split(), cwd=folder, check=True, capture_output=True)
    grpc = _grpc_reply().replace(b"\\", b"\\\\").replace(b"'", b"\\'").decode("latin-1").replace("$", "${dollar}")
    return f"""
        listen 127.0.0.1:{secure} ssl backlog=4096; listen 127.0.0.1:{http2} http2 backlog=4096;
        ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3; root {folder};
        location = /recs {{ return 200 '{_json(20)}'; }}
        location = /{METHOD} {{ default_type application/grpc; add_trailer grpc-status 0; return 200 '{grpc}'; }}"""


@contextmanager
def workloads(folder: Path) -> Iterator[dict[str, Workload]]:
    """Starts nginx, which serves them all."""
    ports = free_port(), free_port(), free_port()
    plain, secure, http2 = (
        f"{scheme}://127.0.0.1:{port}" for scheme, port in zip(("http", "https", "http"), ports, strict=True)
    )

    def described(title: str, url: str, path: str, further: dict[str, Any] | None = None, **more: Any) -> Workload:
        recommend = {"path": path, "query": {"user": "{user}", "item": "{item}", "n": "{limit}"}, "items": "data[].id"}
        target = {"url": url, "protocol": "http", "recommend": recommend} | (further or {})
        return Workload(title, url + path + _QUERY, target, **more)

    ranker = {"path": "/recs", "json": {"user": "{user}", "from": "{candidates:100}"}, "items": "data[].id"}
    ask = {"method": METHOD, "json": {"user": "{user}", "item": "{item}", "limit": "{limit}"}, "items": "items[].id"}
    candidates = json.dumps({"user": 1_000_000_007, "from": [item["id"] for item in _items(100)]})
    with nginx(folder, ports[0], _configure(folder, *ports[1:])):
        yield {
            "json": described("20 items, 1.8 KB", plain, "/recs"),
            "https": described(
                "the same over HTTPS", secure, "/recs", {"ca": str(folder / "cert.pem")}, first_try=21_000
            ),
            "http2": described("the same over HTTP/2", http2, "/recs", {"http2": True}),
            "latency": described("the same with 20 ms of latency", plain, "/recs", latency_ms=20, first_try=10_300),
            "hundred": described("100 items, 9 KB", plain, "/hundred", limit=100, first_try=10_000),
            "large": described("100 items, 206 KB", plain, "/large", limit=100, first_try=3000),
            "ranker": Workload(
                "a ranker's 100 candidates",
                f"{plain}/recs",
                {"url": plain, "protocol": "http", "recommend": ranker},
                candidates,
                first_try=10_000,
            ),
            "grpc": Workload(
                "gRPC, 20 items",
                http2.replace("http", "grpc"),
                {"url": http2.replace("http", "grpc"), "proto": str(folder / "shop.proto"), "recommend": ask},
                json.dumps({"user": 1_000_000_007, "item": 100_000_270, "limit": 20}),
            ),
            "orp": Workload(
                "ORP, 6 items",
                f"{plain}/",
                {"url": plain},
                _orp_body(),
                "application/x-www-form-urlencoded",
                6,
                0,
                42_000,
            ),
        }
