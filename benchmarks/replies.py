"""What nginx answers to the generators, and its own count of their requests."""

import json
import random
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.bench import nginx
from benchmarks.shop_files import Shop, Shops
from recstress.children import free_port

PROTO = """syntax = "proto3";
package shop;
service Recs { rpc Recommend(Ask) returns (Answer); }
message Ask { int64 user = 1; int64 item = 2; int32 limit = 3; }
message Item { int64 id = 1; string title = 2; }
message Answer { repeated Item items = 1; }
"""
METHOD = "shop.Recs/Recommend"
LISTS, LIMIT = 200, 20
_TITLE = "A title of about the usual length, and so on "


def _articles(count: int) -> list[int]:
    """Those of the largest simulated publisher, so that the flags and the click model have real work."""
    return [100_000_285 - 3 * (place % 96) for place in range(count)]


def _json(ids: Sequence[Any], source: str = "als", padding: int = 0) -> str:
    title = _TITLE + "and so on " * (padding // 10)
    data = [{"id": id_, "score": round(0.987654 - place / 200, 6), "title": title} for place, id_ in enumerate(ids)]
    return json.dumps({"data": data, "meta": {"source": source}}, separators=(",", ":"))


def _field(number: int, value: int | bytes) -> bytes:
    """In protobuf's wire format."""
    if isinstance(value, bytes):
        return bytes([number << 3 | 2]) + _varint(len(value)) + value
    return bytes([number << 3]) + _varint(value)


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        number, low = divmod(number, 128)
        digits.append(low | 128)
    return bytes([*digits, number])


def _grpc() -> str:
    """As a text in nginx's settings."""
    message = b"".join(_field(1, _field(1, id_) + _field(2, _TITLE.encode())) for id_ in _articles(LIMIT))
    reply = b"\0" + len(message).to_bytes(4) + message
    return reply.replace(b"\\", b"\\\\").replace(b"'", b"\\'").decode("latin-1").replace("$", "${dollar}")


def _by_path(shop: Shop) -> str:
    """A hash of the path, which names the user or the item, chooses the reply. So each always gets the same one."""
    dice = random.Random(3)
    shares = [f"{100 / LISTS}%" for _ in range(LISTS - 1)] + ["*"]
    replies = [_json(dice.sample(shop.items, LIMIT), dice.choice(["als", "als", "cache"])) for _ in shares]
    parts = "\n".join(f"{share} '{reply}';" for share, reply in zip(shares, replies, strict=True))
    return f"split_clients $uri ${shop.name} {{ {parts} }}"


def _ranker() -> str:
    """It answers with the first candidates. `mirror` makes nginx read the body, which `return` alone would not."""
    names = [f"candidate{place}" for place in range(LIMIT)]
    pattern = r'"from": ?\[' + ", ?".join(f'"(?<{name}>[^"]+)"' for name in names)
    reply = _json([f"${name}" for name in names])
    return f"""
        location = /rank {{ mirror /nothing; log_not_found off; error_page 404 = @rank; }}
        location = /nothing {{ internal; return 204; }}
        location @rank {{
            add_header X-Request-Id $request_id;
            if ($request_body ~ '{pattern}') {{ return 200 '{reply}'; }}
            return 400;
        }}"""


class Nginx:
    def __init__(self) -> None:
        self.port = free_port()
        self.plain = f"http://127.0.0.1:{self.port}"
        self.second = f"http://127.0.0.1:{free_port()}"
        self.secure = f"https://127.0.0.1:{free_port()}"
        self.http2 = f"http://127.0.0.1:{free_port()}"
        self._own_requests = 0

    def requests(self) -> int:
        """How many it has been sent, other than for this count."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=10)
        connection.request("GET", "/status")
        _, _, counts, *_ = connection.getresponse().read().decode().splitlines()
        connection.close()
        self._own_requests += 1
        _accepted, _handled, requests = map(int, counts.split())
        return requests - self._own_requests


def _write_files(folder: Path) -> None:
    (folder / "shop.proto").write_text(PROTO)
    (folder / "hundred").write_text(_json(_articles(100)))
    (folder / "large").write_text(_json(_articles(100), padding=1970))
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    name = "-subj /CN=nginx -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"openssl req -x509 {key} {name} -out cert.pem".split(), cwd=folder, check=True, capture_output=True)


@contextmanager
def replying(folder: Path, shops: Shops) -> Iterator[Nginx]:
    server = Nginx()
    _write_files(folder)
    second, secure, http2 = (url.partition("//")[2] for url in (server.second, server.secure, server.http2))
    settings = f"""
        listen {second} backlog=4096; listen {secure} ssl backlog=4096; listen {http2} http2 backlog=4096;
        ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3; root {folder};
        client_body_buffer_size 64k; open_file_cache_errors on;
        location = /status {{ stub_status; }}
        location /text/ {{ add_header X-Request-Id $request_id; return 200 $text; }}
        location /uuids/ {{ add_header X-Request-Id $request_id; return 200 $uuids; }}
        {_ranker()}
        location = /recs {{ return 200 '{_json(_articles(LIMIT))}'; }}
        location = /{METHOD} {{ default_type application/grpc; add_trailer grpc-status 0; return 200 '{_grpc()}'; }}"""
    with nginx(folder, server.port, settings, _by_path(shops.text) + _by_path(shops.uuids)):
        yield server
