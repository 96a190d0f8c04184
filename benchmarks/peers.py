"""The other load generators, each as a practised user would write it, and their rates by nginx's count."""

import base64
import csv
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import BIN, GENERATOR, measure, watching_cpu
from benchmarks.replies import METHOD
from benchmarks.workloads import Request, Workload

DURATION_S, COUNTED_S = 3, 2
CONNECTIONS = 32
_DURATION = f"{DURATION_S}s"
_COUNT_EVERY_S = 0.1
_MOST_FAILED = 0.01  # as for recstress


class Load(NamedTuple):
    command: list[object]
    failed: Callable[[str], float]  # the share of requests, given the command's output


class Pace(NamedTuple):
    rate: float
    nginx_busy: float  # the share of its core


def _at_once(work: Workload) -> int:
    return CONNECTIONS + 30 * work.latency_ms


def _content_type(work: Workload) -> str:
    return "application/x-www-form-urlencoded" if work.is_orp else "application/json"


def fast_http_user(folder: Path, work: Workload, requests: list[Request]) -> Load | None:
    if work.is_grpc or work.target.get("http2"):
        return None
    (folder / "prepared.json").write_text(json.dumps(requests))
    post = f'post(url, body, name="recs", headers={{"Content-Type": {_content_type(work)!r}}})'
    call = post if requests[0].body else 'get(url, name="recs")'
    items = '["recs"]["ints"]["3"]' if work.is_orp else '["data"]'
    (folder / "user.py").write_text(f"""
import itertools, json, pathlib, gevent.ssl
from locust import FastHttpUser, task
prepared = json.loads(pathlib.Path(__file__).with_name("prepared.json").read_text())
requests = itertools.cycle([(url, body.encode()) for url, body in prepared])
context = gevent.ssl.create_default_context(cafile={str(folder / "cert.pem")!r})
class User(FastHttpUser):
    @staticmethod
    def ssl_context_factory(cafile=None):  # else each user loads every public authority, which is slow
        return context
    @task
    def ask(self):
        url, body = next(requests)
        assert self.client.{call}.json(){items}
""")

    def failed(output: str) -> float:
        *_, total = csv.DictReader((folder / "locust_stats.csv").read_text().splitlines())
        return (int(total["Failure Count"]) + output.count("Traceback")) / int(total["Request Count"])

    host = "/".join(requests[0].url.split("/")[:3])
    load = ["-u", _at_once(work), "-r", _at_once(work), "-t", _DURATION, "--csv", folder / "locust"]
    return Load([BIN / "locust", "-f", folder / "user.py", "--headless", "--only-summary", "-H", host, *load], failed)


def _k6_over_http(work: Workload, has_body: bool) -> str:
    """A selector spares k6 from making objects of the whole reply, and a name from keeping figures for each URL."""
    headers = {"Content-Type": _content_type(work)} if has_body else {}
    call = "post(url, body, params)" if has_body else "get(url, params)"
    items = "recs.ints.3" if work.is_orp else "data.#.id"
    return f"""
import http from "k6/http";
const params = {json.dumps({"headers": headers, "tags": {"name": "recs"}})};
export default () => {{
    const [url, body] = mine[__ITER % mine.length];
    if (!http.{call}.json("{items}").length) throw new Error("no items");
}};"""


_K6_OVER_GRPC = f"""
import grpc from "k6/net/grpc";
const client = new grpc.Client();
client.load([], "shop.proto");
const messages = mine.map(([url, body]) => JSON.parse(body));
export default () => {{
    if (!__ITER) client.connect(mine[0][0].replace("grpc://", ""), {{plaintext: true}});
    const reply = client.invoke("{METHOD}", messages[__ITER % messages.length]);
    if (!reply.message.items.length) throw new Error("no items");
}};"""


def k6(folder: Path, work: Workload, requests: list[Request]) -> Load | None:
    if work.target.get("http2"):  # it has HTTP/2 only over TLS
        return None
    (folder / "prepared.json").write_text(json.dumps(requests))
    # Each virtual user copies its share beforehand, since a SharedArray decodes an entry each time that it is read.
    share = f"""
import {{ SharedArray }} from "k6/data";
const all = new SharedArray("requests", () => JSON.parse(open("prepared.json")));
const mine = [];
for (let at = __VU % {_at_once(work)}; at < all.length; at += {_at_once(work)}) mine.push([all[at][0], all[at][1]]);"""
    script = _K6_OVER_GRPC if work.is_grpc else _k6_over_http(work, bool(requests[0].body))
    (folder / "k6.js").write_text(share + script)

    def failed(output: str) -> float:
        iterations = json.loads((folder / "k6.json").read_text())["metrics"]["iterations"]["count"]
        return float(output.count("level=error") / iterations)

    flags = ["--quiet", "--no-usage-report", "--insecure-skip-tls-verify", "--address", ""]
    load = ["--vus", _at_once(work), "--duration", _DURATION, "--summary-export", folder / "k6.json"]
    return Load(["k6", "run", *flags, *load, folder / "k6.js"], failed)


def vegeta(folder: Path, work: Workload, requests: list[Request]) -> Load | None:
    if work.is_grpc:
        return None
    with (folder / "targets").open("w") as file:
        for url, body in requests:
            target: dict[str, object] = {"method": "GET", "url": url}
            if body:
                header = {"Content-Type": [_content_type(work)]}
                target |= {"method": "POST", "header": header, "body": base64.b64encode(body.encode()).decode()}
            print(json.dumps(target), file=file)

    def failed(_: str) -> float:
        return 1 - float(json.loads(measure(["vegeta", "report", "-type=json", folder / "hits"]).output)["success"])

    flags = ["-insecure", "-max-body=0", f"-h2c={bool(work.target.get('http2'))}", "-format=json"]
    load = ["-rate=0", f"-max-workers={_at_once(work)}", f"-duration={_DURATION}"]
    return Load(["vegeta", "attack", *flags, *load, "-targets", folder / "targets", "-output", folder / "hits"], failed)


def ghz(folder: Path, work: Workload, requests: list[Request]) -> Load | None:
    if not work.is_grpc:
        return None
    (folder / "prepared.json").write_text(json.dumps([json.loads(request.body) for request in requests]))

    def failed(_: str) -> float:
        found = json.loads((folder / "ghz.json").read_text())
        return float(1 - found["statusCodeDistribution"].get("OK", 0) / found["count"])

    call = ["--insecure", "--proto", folder / "shop.proto", "--call", METHOD, "--data-file", folder / "prepared.json"]
    load = ["--concurrency", 2 * CONNECTIONS, "--duration", _DURATION, "--duration-stop=wait"]
    output = ["--format=json", "-o", folder / "ghz.json"]
    return Load(["ghz", *call, *load, *output, requests[0].url.removeprefix("grpc://")], failed)


PEERS: dict[str, Callable[[Path, Workload, list[Request]], Load | None]] = {
    "FastHttpUser": fast_http_user,
    "k6": k6,
    "Vegeta": vegeta,
    "ghz": ghz,
}


class _Count(NamedTuple):
    at: float
    requests: int


def pace(work: Workload, load: Load) -> Pace:
    """By nginx's count in the tool's best stretch, so that neither its start nor its end counts against it."""
    counts = []
    with watching_cpu() as cpu, ThreadPoolExecutor() as threads:
        running = threads.submit(measure, [*GENERATOR, *load.command])
        while not running.done():
            counts.append(_Count(time.time(), work.server.requests()))
            time.sleep(_COUNT_EVERY_S)
    output = running.result().output
    paces = []
    for start, end in zip(counts, counts[round(COUNTED_S / _COUNT_EVERY_S) :], strict=False):
        seconds = end.at - start.at
        paces.append(Pace((end.requests - start.requests) / seconds, cpu.seconds("nginx", start.at, end.at) / seconds))
    if not paces or load.failed(output) > _MOST_FAILED:
        raise SystemExit(f"{load.command[0]} failed on {work.title}:\n{output[:2000]}")
    return max(paces)
