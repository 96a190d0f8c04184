import numpy as np
import pytest

from recstress.analyze.loading import user_subset
from recstress.analyze.loading.frames import Records
from recstress.analyze.run.bottleneck import Inside
from recstress.analyze.run.gates import check_gates
from recstress.api import Run
from recstress.drive.recording.server_timing import server_timings
from recstress.records.manifest import Usage
from recstress.report.documents.study import capacity_document
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.secret import Secrets
from recstress.study import trials
from recstress.study.capacity import find_capacity
from recstress.supervise.options import Options
from recstress.transport.flight import Flight
from support.synthetic import synthetic

NOISE = np.random.default_rng(1).lognormal(0, 0.15, (1000, 4))
USUAL = {"features": 2, "redis": 3, "retrieval": 12}
LABELLED = {
    "targets": [
        {
            **{"name": "t", "url": "http://127.0.0.1:1", "protocol": "http"},
            "recommend": {"path": "/", "items": "items", "labels": {"source": "source"}},
        }
    ],
    "gates": {"labels": {"source=fallback": 0.05}},
}


def reply(index, steps, outside=1, **columns):
    times = {step: ms * noise for (step, ms), noise in zip(steps.items(), NOISE[index], strict=False)}
    latency = outside + sum(times.values())
    header = ", ".join(f"{step};dur={ms:.2f}" for step, ms in times.items())
    header += f", total;dur={latency:.2f}"
    reason = "late" if latency > 100 else "ok"
    return {"server_timing": header, "latency_ms": latency, "service_ms": latency, "reason": reason} | columns


def in_the_middle(trouble):
    return lambda index, due: trouble(index) if 4 <= due < 7 else reply(index, USUAL, labels='{"source": "model"}')


def fallback(index, steps):
    return reply(index, steps, labels='{"source": "fallback"}')


def inside(folder):
    records = Records.of(folder, "t")
    return Inside(records, check_gates(records, trusted=True).gates)


@pytest.mark.parametrize(
    ("trouble", "name"),
    [
        (lambda index: reply(index, USUAL | {"redis": 45}), "redis"),
        (lambda index: reply(index, USUAL | {"features": 300 if index % 10 == 0 else 2}), "features"),
        (lambda index: fallback(index, {"features": 2, "redis": 40} if index % 20 == 0 else {"features": 2}), "redis"),
        (lambda index: fallback(index, USUAL | {"retrieval": 18}), "retrieval"),
    ],
    ids=["slow", "a slow tail", "a time-out and a breaker", "a tight time-out"],
)
def test_the_step_that_grew_is_named_and_not_those_around_it(tmp_path, trouble, name):
    def within_a_handler(index, due):
        row = in_the_middle(trouble)(index, due)
        return row | {"server_timing": f"handler;dur={row['service_ms'] - 0.5}, {row['server_timing']}"}

    assert inside(synthetic(tmp_path / "run", change=within_a_handler, **LABELLED)).bottleneck().name == name


@pytest.mark.parametrize(
    "trouble",
    [
        lambda index: reply(index, USUAL),
        lambda index: reply(index, USUAL | {"retrieval": 20}, outside=150),
        lambda index: fallback(index, USUAL),
        lambda index: fallback(index, USUAL) | {"server_timing": None},
        lambda index: reply(index, {step: ms + 40 for step, ms in USUAL.items()}),
        lambda index: reply(index, dict.fromkeys(USUAL, 0.1), labels='{"source": "model"}'),
    ],
    ids=["no trouble", "a queue in front", "fallbacks in the usual time", "shed load", "all steps alike", "quicker"],
)
def test_nothing_is_named_where_the_evidence_names_nothing(tmp_path, trouble):
    assert inside(synthetic(tmp_path / "run", change=in_the_middle(trouble), **LABELLED)).bottleneck() is None


def test_a_step_that_only_drops_out_is_told_of_but_not_blamed(tmp_path):
    change = in_the_middle(lambda index: fallback(index, {"features": 2}))
    found = inside(synthetic(tmp_path / "run", change=change, **LABELLED)).bottleneck()
    assert (found.name, found.left_out.step, found.left_out.share) == (None, "redis", 1)


def test_a_long_run_with_bundles_names_it_too(tmp_path, monkeypatch):
    monkeypatch.setattr(user_subset, "MOST_MESSAGES", 700)
    change = in_the_middle(lambda index: reply(index, USUAL | {"redis": 150}))
    folder = synthetic(tmp_path / "run", change=lambda index, due: change(index, due) | {"user": str(index)})
    assert Records.of(folder, "t").step > 1 and inside(folder).bottleneck().name == "redis"


def usage(usual, troubled, processes=1):
    at_s = [step / 2 for step in range(1, 21)]
    percents = [troubled if 4 < each <= 7 else usual for each in at_s]
    return Usage(at_s, percents, [each / processes for each in percents], [1] * 20)


@pytest.mark.parametrize(
    ("service", "name"),
    [(usage(30, 98), "index"), (usage(90, 390, 4), "index"), (usage(99, 100), None), (usage(60, 250), None)],
    ids=["one core", "a pool of processes", "it polls", "threads with cores to spare"],
)
def test_a_service_is_named_only_if_it_could_get_no_more_cpu(tmp_path, service, name):
    manifest = {"usage": {"t": usage(20, 50)}, "service_usage": {"t": {"index": service}}, "machine": {"cores": 16}}
    change = in_the_middle(lambda index: reply(index, USUAL, outside=200) | {"server_timing": None})
    found = inside(synthetic(tmp_path / "run", change=change, manifest=manifest)).bottleneck()
    assert (found and found.name) == name


def test_capacity_says_what_broke_first_and_names_the_limit(tmp_path, monkeypatch):
    def trial(scenario, options, out):
        steps = USUAL | {"redis": 3 if scenario.load.rate <= 390 else 200}
        return trials.Trial.of(synthetic(out, 100, lambda index, due: reply(index, steps)))

    monkeypatch.setattr(trials, "trial", trial)
    scenario = read_scenario("capacity", Overrides(["t=http://127.0.0.1:1"], rate=200))
    document = capacity_document(find_capacity(scenario, 1000, trials.Runner(Options(), tmp_path, print)))
    assert "At 400 messages a second it failed 100% of requests. The bottleneck was redis." in document.headline
    _, failure, bottleneck = document.sections[0].blocks[0].items
    assert "(most were late; the limit is 1%)" in failure and "ms in the trial at 200 a second" in bottleneck


def kept(*values, secrets=None):
    heads = [b"HTTP/1.1 200 OK\r\nServer-Timing: " + value + b"\r\nAge: 1" for value in values]
    flights = [Flight((), 0, head=head, body=b"") for head in heads]
    return server_timings(flights, secrets or Secrets()).split("\n")


def test_the_worker_keeps_no_free_text_no_secret_and_no_more_than_its_limit():
    secrets = Secrets()
    secrets.add("s3cr3t-t0ken-value")
    assert kept(
        b'db;desc="ann@example.com, \\"x\\"; dur=9";dur=1.5\r\nserver-timing: cache;desc=hit',
        b"s3cr3t-t0ken-value;dur=2,\x1b[2J\xff;dur=3",
        b'a; dur = 4; desc="never closed',
        b"a;dur=123456," * 5000,
        secrets=secrets,
    ) == ["db;dur=1.5,cache", "***;dur=2,[2J;dur=3", "a; dur = 4", ("a;dur=123456," * 76)[:-1]]
    assert server_timings([Flight((), 0, head=b"HTTP/1.1 200 OK", body=b"")], secrets) == ""


def test_odd_and_hostile_entries_stay_bounded_and_stay_text(tmp_path):
    odd = 'a;DUR="2", a ; x=1 ; dur = .5e1, miss, b;dur=NaN, c;dur=-1, d;dur=1e99, e;dur=1ms,;dur=1, <img src=x>;dur=1'
    folder = synthetic(tmp_path / "run", 100, lambda index, due: {"server_timing": f"{odd}, step{index};dur=1"})
    run = Run(folder)
    steps = run.summary["targets"]["t"]["server_timing"]
    assert len(steps) == 30 and steps["a"] == {"share": 1, "p50": 7, "p99": 7}
    assert [step for step in steps if not step.startswith("step")] == ["a", "<img src=x>"]
    run.write_reports()
    page = (run.path / "report.html").read_text()
    assert "&lt;img src=x&gt;" in page and "<img src=x>" not in page
