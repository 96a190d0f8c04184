"""recstress against Locust's FastHttpUser, k6, Vegeta and wrk: requests a second from one core."""

import csv
import json
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.bench import BIN, GENERATOR, machine, measure, nginx, run, table
from recstress.plan.plan import Plan
from recstress.plan.rows import sendable
from recstress.plan.source import Inputs
from recstress.protocols.address import Address
from recstress.protocols.orp import Orp
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.study.capacity import next_rate
from recstress.taxonomy import REQUEST

SECONDS, ROUNDS, CONNECTIONS = 10, 3, 32
FORM = "application/x-www-form-urlencoded"


def request_body() -> str:
    scenario = Scenario.model_validate({"targets": [{"url": "http://127.0.0.1"}]})
    codec = Orp(scenario.targets[0], Address.parse("http://127.0.0.1", Secrets()), Secrets(), set())
    rows = Plan(scenario, Inputs()).one_of_each(0)
    return (codec.encode(sendable(rows[rows["kind"] == REQUEST])[0])[1] or b"").decode()


def fast_http_user(folder: Path, url: str, body: str) -> float:
    (folder / "plain.py").write_text(f"""
from locust import FastHttpUser, task
class Plain(FastHttpUser):
    @task
    def ask(self):
        self.client.post("/", data={body!r}, headers={{"Content-Type": {FORM!r}}}).json()
""")
    load = ["-u", CONNECTIONS, "-r", CONNECTIONS, "-t", f"{SECONDS}s"]
    measure(
        [
            *GENERATOR,
            BIN / "locust",
            "-f",
            folder / "plain.py",
            "--headless",
            "-H",
            url.rstrip("/"),
            *load,
            "--csv",
            folder / "locust",
        ]
    )
    total = list(csv.DictReader((folder / "locust_stats.csv").read_text().splitlines()))[-1]
    return float(total["Requests/s"]) - float(total["Failures/s"])


def k6(folder: Path, url: str, body: str) -> float:
    (folder / "k6.js").write_text(f"""
import http from "k6/http";
export default () => {{ http.post({url!r}, {body!r}, {{headers: {{"Content-Type": {FORM!r}}}}}).json(); }};
""")
    load = ["--vus", CONNECTIONS, "--duration", f"{SECONDS}s"]
    measure(
        [
            *GENERATOR,
            "k6",
            "run",
            "--quiet",
            "--no-usage-report",
            "--address",
            "",
            *load,
            "--summary-export",
            folder / "k6.json",
            folder / "k6.js",
        ]
    )
    metrics = json.loads((folder / "k6.json").read_text())["metrics"]
    return float(metrics["http_reqs"]["rate"] * (1 - metrics["http_req_failed"]["value"]))


def vegeta(folder: Path, url: str, body: str) -> float:
    (folder / "body").write_text(body)
    (folder / "targets").write_text(f"POST {url}\nContent-Type: {FORM}\n@{folder / 'body'}\n")
    load = ["-rate=0", f"-max-workers={CONNECTIONS}", f"-duration={SECONDS}s"]
    measure([*GENERATOR, "vegeta", "attack", *load, "-targets", folder / "targets", "-output", folder / "hits"])
    return float(json.loads(measure(["vegeta", "report", "-type=json", folder / "hits"]).output)["throughput"])


def wrk(folder: Path, url: str, body: str) -> float:
    (folder / "post.lua").write_text(
        f'wrk.method = "POST"\nwrk.body = {body!r}\nwrk.headers["Content-Type"] = {FORM!r}\n'
    )
    output = measure(
        [*GENERATOR, "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", folder / "post.lua", url]
    ).output
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", output)[0])


def recstress(folder: Path, url: str, _: str) -> float:
    rate: float | None = 20_000
    passed = missed = None
    while rate:
        if run(folder / "run", url, rate, SECONDS)["verdict"] == "pass":
            passed = rate
        else:
            missed = rate
        rate = next_rate(passed, missed, 1000, 500_000)
    return passed or 0


TOOLS: dict[str, Callable[[Path, str, str], float]] = {
    "recstress": recstress,
    "Locust FastHttpUser": fast_http_user,
    "k6": k6,
    "Vegeta": vegeta,
    "wrk": wrk,
}


def main() -> None:
    if missing := [name for name in ("nginx", "k6", "vegeta", "wrk", "taskset") if not shutil.which(name)]:
        raise SystemExit(f"not on PATH: {', '.join(missing)}; docs/architecture.md says where to get them")
    body, rates = request_body(), {name: list[float]() for name in TOOLS}
    with tempfile.TemporaryDirectory() as scratch, nginx(folder := Path(scratch)) as url:
        for _ in range(ROUNDS):
            for name, tool in TOOLS.items():
                rates[name].append(tool(folder, url, body))
                print(f"{name}: {rates[name][-1]:,.0f}", file=sys.stderr)
        top = statistics.median(rates["recstress"])
        half = run(folder / "run", url, top / 2, SECONDS)
    rows = [
        [
            name,
            f"{statistics.median(found):,.0f}",
            f"{min(found):,.0f} to {max(found):,.0f}",
            f"{top / statistics.median(found):.2f} ×",
        ]
        for name, found in rates.items()
    ]
    versions = [measure(command).output.split()[1] for command in ([BIN / "locust", "--version"], ["k6", "version"])]
    print(f"""# Requests a second from one core

Measured by `make benchmark` on {machine()}, with Locust {versions[0]} and k6 {versions[1]}.

{table(["tool", f"median of {ROUNDS}", "range", "recstress against it"], rows)}

At half of its top rate, the p99 of recstress's send lateness is {half["generator"]["send_lateness_ms"]["p99"]:.1f} ms.

## Method

The tools take turns on one core, for {SECONDS} s each, against nginx on the other. Every message is an ORP
recommendation request of about {len(body):,} bytes. The machine is noisy, so trust the ratios and not the rates.

- **recstress** runs its whole default path, supervisor included: it generates each request, paces it in an open loop,
  validates the reply, simulates clicks and writes Parquet. Its figure is the highest rate with the verdict `pass`,
  found to within 8%.
- **The others** send one fixed body in a closed loop on {CONNECTIONS} connections, as fast as they can.
  FastHttpUser and k6 parse the reply; Vegeta stores it; wrk only reads it, and shows the ceiling.""")


if __name__ == "__main__":
    main()
