"""The other load generators. Each gives its good replies a second, or None if it cannot do the workload."""

import csv
import json
from collections.abc import Callable
from pathlib import Path

from benchmarks.bench import BIN, GENERATOR, measure
from benchmarks.workloads import METHOD, Workload

SECONDS, CONNECTIONS = 5, 32


def _at_once(work: Workload) -> int:
    return CONNECTIONS + 30 * work.latency_ms


def _is_grpc(work: Workload) -> bool:
    return work.url.startswith("grpc")


def fast_http_user(folder: Path, work: Workload) -> float | None:
    if _is_grpc(work) or work.target.get("http2"):
        return None
    call = f'post({work.url!r}, {work.body!r}, headers={{"Content-Type": {work.content_type!r}}})'
    (folder / "plain.py").write_text(f"""
from locust import FastHttpUser, task
class Plain(FastHttpUser):
    @task
    def ask(self):
        self.client.{call if work.body else f"get({work.url!r})"}.json()
""")
    load = ["-u", _at_once(work), "-r", _at_once(work), "-t", f"{SECONDS}s", "--csv", folder / "locust"]
    host = "/".join(work.url.split("/")[:3])
    measure([*GENERATOR, BIN / "locust", "-f", folder / "plain.py", "--headless", "-H", host, *load])
    total = list(csv.DictReader((folder / "locust_stats.csv").read_text().splitlines()))[-1]
    return float(total["Requests/s"]) - float(total["Failures/s"])


def k6(folder: Path, work: Workload) -> float | None:
    if work.target.get("http2"):  # it has HTTP/2 only over TLS
        return None
    call = f'post({work.url!r}, {work.body!r}, {{headers: {{"Content-Type": {work.content_type!r}}}}})'
    over_http = f"""
import http from "k6/http";
export default () => {{ http.{call if work.body else f"get({work.url!r})"}.json(); }};
"""
    over_grpc = f"""
import grpc from "k6/net/grpc";
const client = new grpc.Client();
client.load([], "shop.proto");
export default () => {{
    if (!__ITER) client.connect({work.url.removeprefix("grpc://")!r}, {{plaintext: true}});
    if (!client.invoke({METHOD!r}, {work.body}).message.items.length) throw new Error("no items");
}};
"""
    (folder / "k6.js").write_text(over_grpc if _is_grpc(work) else over_http)
    flags = ["--quiet", "--no-usage-report", "--insecure-skip-tls-verify", "--address", ""]
    load = ["--vus", _at_once(work), "--duration", f"{SECONDS}s", "--summary-export", folder / "k6.json"]
    if "level=error" in (said := measure([*GENERATOR, "k6", "run", *flags, *load, folder / "k6.js"]).output):
        raise SystemExit(said[:2000])
    metrics = json.loads((folder / "k6.json").read_text())["metrics"]
    return float(metrics["iterations"]["rate"] * (1 - metrics.get("http_req_failed", {}).get("value", 0)))


def vegeta(folder: Path, work: Workload) -> float | None:
    if _is_grpc(work):
        return None
    (folder / "body").write_text(work.body)
    post = f"POST {work.url}\nContent-Type: {work.content_type}\n@{folder / 'body'}\n"
    (folder / "targets").write_text(post if work.body else f"GET {work.url}\n")
    flags = ["-insecure", "-max-body=0", *["-h2c"] * bool(work.target.get("http2"))]
    load = ["-rate=0", f"-max-workers={_at_once(work)}", f"-duration={SECONDS}s"]
    measure([*GENERATOR, "vegeta", "attack", *flags, *load, "-targets", folder / "targets", "-output", folder / "hits"])
    return float(json.loads(measure(["vegeta", "report", "-type=json", folder / "hits"]).output)["throughput"])


def ghz(folder: Path, work: Workload) -> float | None:
    if not _is_grpc(work):
        return None
    call = ["--insecure", "--proto", folder / "shop.proto", "--call", METHOD, "--data", work.body]
    load = ["--concurrency", 2 * CONNECTIONS, "--duration", f"{SECONDS}s", "--format=json", "-o", folder / "ghz.json"]
    measure([*GENERATOR, "ghz", *call, *load, work.url.removeprefix("grpc://")])
    found = json.loads((folder / "ghz.json").read_text())
    return float(found["rps"] * found["statusCodeDistribution"]["OK"] / found["count"])


PEERS: dict[str, Callable[[Path, Workload], float | None]] = {
    "FastHttpUser": fast_http_user,
    "k6": k6,
    "Vegeta": vegeta,
    "ghz": ghz,
}
