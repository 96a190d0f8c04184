"""How often is the verdict right? Planted defects and healthy look-alikes, on real sockets and with default gates.

It takes about an hour and a half. With names of SECTIONS as arguments it runs only those.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import recstress
from benchmarks import cases, example, planted, recall, releases, shop_releases
from benchmarks.bench import machine, measure, table
from benchmarks.cases import CASES, MIX, Case
from benchmarks.moving import releases as moving_releases
from benchmarks.moving import section as moving
from recstress.analyze.comparing.compare import compare
from recstress.analyze.measures.measure import Margins
from recstress.children import Child, free_port
from recstress.records.folder import RunFolder

RELEASE_SEEDS = 2


def k6_passes(case: Case, folder: Path) -> bool:
    """The same rate and mix, with a check of the status and a threshold on p99."""
    port, (asks, views, _) = free_port(), (weight / 100 for weight in MIX.values())
    options = {
        "scenarios": {
            "load": {
                "executor": "constant-arrival-rate",
                "rate": case.rate,
                "duration": f"{case.seconds}s",
                "preAllocatedVUs": 20 + case.rate * case.deadline_ms // 1000,
            }
        },
        "thresholds": {"checks": ["rate>0.99"], "http_req_duration": [f"p(99)<{case.deadline_ms}"]},
    }
    (folder / "k6.js").write_text(f"""
import http from "k6/http";
import {{ check }} from "k6";
export const options = {json.dumps(options)};
export default () => {{
    const url = "http://127.0.0.1:{port}", draw = Math.random(), user = Math.ceil(Math.random() * {len(cases.USERS)});
    const path = draw < {asks + views} ? "/view" : "/item", body = JSON.stringify({{ user, item: 1 }});
    const reply = draw < {asks} ? http.get(`${{url}}/recs?user=${{user}}`) : http.post(url + path, body);
    check(reply, {{ "status is 200": (each) => each.status === 200 }});
}};""")
    server = Child([sys.executable, planted.__file__, case.server, str(port)], env=os.environ | case.env)
    try:
        server.wait_for_port("127.0.0.1", port, 20)
        command = ["k6", "run", "--quiet", "--no-usage-report", "--address", "", str(folder / "k6.js")]
        status = subprocess.run(command, capture_output=True).returncode
    finally:
        server.stop()
    if status not in (0, 99):  # 99: a threshold was crossed
        raise SystemExit(f"k6 ended with status {status}")
    return status == 0


def _commonest(words: Counter[str]) -> str:
    return ", ".join(f"`{word}`" for word, _ in words.most_common(2)) or "–"


def run_case(case: Case, folder: Path) -> tuple[bool, list[str]]:
    """Whether the verdict was right, and the case's row."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    run = recstress.run_scenario(cases.scenario_of(case, folder, seed=1), out=folder / "run")
    found = run.summary["targets"]["t"]
    right = run.verdict == ("pass" if case.healthy else "fail")
    gates = Counter(gate["name"] for gate in found["gates"] if gate["verdict"] != "pass")
    truth, share = (folder / "spoilt").stat().st_size / found["requests"], found["lists"]["degraded"]
    print(f"{case.server}: {run.verdict}; degraded {share}, truly {truth:.3f}", file=sys.stderr)
    error = f"{100 * abs(share - truth):.1f} points" if case.counts and share is not None else "–"
    by_k6 = "no faults" if "faults" in case.settings else _yes(k6_passes(case, folder) == case.healthy)
    return right, [case.description, _yes(right), by_k6, _commonest(gates), error]


def _yes(right: bool) -> str:
    return "yes" if right else "no"


def compare_releases(folder: Path) -> Iterator[list[str]]:
    names = {**releases.BROKEN, "retrained": "is trained again with another seed (healthy)"}
    right, reverse, gates = Counter[str](), Counter[str](), {name: Counter[str]() for name in names}
    named = Counter[str]()
    for seed in range(1, RELEASE_SEEDS + 1):
        releases.write_shop(folder, seed)
        runs = {}
        for name in ("healthy", *names):
            run = recstress.run_scenario(releases.scenario_of(name, folder, seed), out=folder / f"{name}-{seed}")
            runs[name] = RunFolder.open(run.path)
        for name in names:
            ahead, back = (compare([runs["healthy"], runs[name]][::step], None, Margins()) for step in (1, -1))
            (found,) = ahead.comparisons
            right[name] += ahead.verdict == ("fail" if name in releases.BROKEN else "pass")
            reverse[name] += back.verdict == "pass"
            gates[name].update(gate.name for gate in found.gates if gate.verdict != "pass")
            group = found.movement and found.movement.group
            named[name] += bool(group) and (name != "shard" or group.pattern == "users with id mod 8 = 3")  # type: ignore[union-attr]
            print(f"{name}, seed {seed}: {ahead.verdict}, and the other way round {back.verdict}", file=sys.stderr)
    for name, description in names.items():
        counts = (f"{each[name]} of {RELEASE_SEEDS}" for each in (right, reverse, named))
        yield [description, *counts, _commonest(gates[name])]


def planted_section(folder: Path) -> str:
    if not shutil.which("k6"):
        raise SystemExit("k6 is not on PATH; docs/architecture.md says where to get it")
    found = [(case, *run_case(case, folder)) for case in CASES.values()]
    header = ["the server", "recstress is right", "k6 is right", "gates missed", "error of `degraded`"]
    parts: list[str] = []
    for healthy, title, what in ((False, "Planted defects, beside k6", "fail"), (True, "Healthy look-alikes", "pass")):
        rows = [(case, right, row) for case, right, row in found if case.healthy == healthy]
        total = f"{sum(right for _, right, _ in rows)} of {len(rows)}"
        parts += f"## {title}", f"The right verdict is `{what}`, and {total} runs got it."
        parts.append(table(header, [row for *_, row in rows]))
    version = measure(["k6", "version"]).output.split()[1]
    parts.append(f"""\
Each server is a process on loopback ([planted.py](../benchmarks/planted.py)) with simulated users, and no scenario
sets a gate. Unless its row says otherwise, a run sends 300 messages a second for 4 s, of which 60% are requests. Each
server runs once. An inconclusive verdict counts as wrong. The last column is the distance between the
share of degraded lists that recstress reports and the server's own count.

k6 {version} sends the same rate and mix. It checks for status 200 in 99% of replies, and for a p99 within the
deadline. It is left out where the case needs a network fault, and it starts as soon as the server listens. A script
with more checks would catch more of the loud defects.""")
    return "\n\n".join(parts)


def releases_section(folder: Path) -> str:
    header = ["the release", "right", "the other way round passes", "a group of users is named", "gates missed"]
    return f"""## Releases of an ALS model

`recstress compare` sets each release against a healthy one. A broken release should fail, and a retrain should pass.

{table(header, list(compare_releases(folder)))}

The releases are ALS models from the `implicit` library, trained on a month of a made-up shop with 600 users and 400
items ([releases.py](../benchmarks/releases.py)). The traffic is the shop's next day, and each seed is another shop.
Each release has a run of its own, so a busy machine can fail a healthy one on its latency."""


SECTIONS = {
    "moving": moving.section,
    "example": example.section,
    "planted": planted_section,
    "releases": releases_section,
    "shop-releases": shop_releases.section,
    "moving-releases": moving_releases.section,
    "recall": recall.section,
}


def main(chosen: list[str]) -> None:
    print(f"# How often the verdict is right\n\nMeasured by `make benchmark-verdicts` on {machine()}.")
    for name in chosen or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"\n{SECTIONS[name](Path(scratch))}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
