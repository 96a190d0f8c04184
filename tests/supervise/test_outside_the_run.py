"""Messages before and after the load."""

import json
import sys
import time
from contextlib import ExitStack

import msgspec
import numpy as np
import psutil
import pytest

from recstress.children import Child, free_port
from recstress.drive.cluster.orders import Batch, Done, Start
from recstress.drive.cluster.packed_rows import PackedRows
from recstress.plan.plan import Plan
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
from recstress.supervise.options import Options
from recstress.supervise.start import supervised
from recstress.supervise.watching.machine import MachineWatch
from recstress.taxonomy import IMPRESSION, REQUEST
from support.commands import wait_for
from support.servers import after, http, recs


def test_rows_survive_packing():
    plan = Plan(Scenario.model_validate({"targets": [{"algorithm": "recency"}]}), Inputs())
    rows = plan.one_of_each(0)
    rows["user"][0], rows["content"][1] = "ann", {"logged_body": b"{}"}
    assert (
        msgspec.msgpack.decode(msgspec.msgpack.encode(PackedRows.of(rows)), type=PackedRows).unpack().tolist()
        == rows.tolist()
    )


def ask(supervisor, rows, budget_s):
    rows = rows.copy()
    rows["due"] = 0
    return [answer.items or answer.reason for (answer,) in supervisor.probe.ask(rows, budget_s)[0]]


def test_asking_before_and_after_the_load(mock):
    def echo(request):
        return http(recs([request.message["context"]["simple"]["57"] + 1]))

    server = mock(echo)
    settings = {
        "cold_start": True,
        "calm": True,
        "clicks": {"base": 0},
        "deadline": "2s",
        "load": {"rate": 400, "duration": "500ms"},
    }
    scenario = Scenario.model_validate(
        {"targets": [{"url": server.url}], "mix": {"recommendation_request": 1, "impression": 1}} | settings
    )
    with ExitStack() as stack:
        supervisor = stack.enter_context(supervised(scenario, Options(), stack))
        planned = np.concatenate(list(supervisor.plan.chunks([0])))
        supervisor.prepare([0], None, stack)
        before = ask(supervisor, planned[:20], 30)
        assert before == [[row["user"] + 1] if row["kind"] == REQUEST else "ok" for row in planned[:20]]
        assert set(planned[:20]["kind"]) == {REQUEST, IMPRESSION}
        supervisor.workers.tell_all(Start())
        while not isinstance(done := (supervisor.workers.listen({0}, 1) or [None])[-1], Done):
            assert done is None or isinstance(done, Batch)
        kept = done.kept.unpack()
        assert kept.tolist() == supervisor.plan.loaded_witnesses(planned).tolist() != []
        assert ask(supervisor, kept, 30) == [[user + 1] for user in kept["user"]]
        assert len(server.seen) == 20 + len(planned) + len(kept)
        server.reply, start = after(60), time.monotonic()
        assert not any(supervisor.probe.ask(kept, 0.2)[0])
        assert time.monotonic() - start < 5
        server.reply = lambda request: http(status=500)
        assert ask(supervisor, kept[:2], 30) == ["http_status"] * 2


def test_the_delivery_of_the_priming_is_recorded(run, mock):
    server = mock(lambda request: http(status=500 if request.kind == "item_update" else 200))
    result = run(mix={"recommendation_request": 1}, load={"duration": "200ms"}, targets=[{"url": server.url}])
    updates, views = (
        sum(request.kind == "item_update" for request in server.seen),
        sum(request.message.get("type") == "impression" for request in server.seen),
    )
    assert min(updates, views) > 0
    assert manifest_of(result)["warm_up"]["target"] == {
        "item_update": {"planned": updates, "delivered": 0},
        "impression": {"planned": views, "delivered": views},
    }


def manifest_of(result):
    return json.loads((result.path / "manifest.json").read_text())


@pytest.mark.slow
def test_a_target_that_dies_at_the_very_end_is_found_dead(run, mock):
    settings = {"cold_start": True, "mix": {"recommendation_request": 1}, "clicks": {"base": 0}, "deadline": "2s"}
    settings |= {"assignment": "split", "load": {"duration": "500ms"}}
    dying, stumbling, well = mock(), mock(), mock()
    settings["targets"] = [
        {"name": name, "url": server.url} for name, server in zip("abc", (dying, stumbling, well), strict=True)
    ]
    counts = Plan(Scenario.model_validate(settings), Inputs()).counts()
    dying.reply = lambda request: http(status=200 if len(dying.seen) <= counts[0] else 502)
    stumbling.reply = lambda request: http(status=503 if len(stumbling.seen) == counts[1] + 1 else 200)
    result = run(**settings)
    assert set(result.records["reason"]) == {"ok"}
    assert manifest_of(result)["dead"] == {"a": "http_status"}
    assert len(well.seen) == counts[2] + 1


def test_a_busy_neighbour_counts_and_the_run_does_not():
    with ExitStack() as stack:
        spinner = Child([sys.executable, "-c", "while True: pass"])
        stack.callback(spinner.stop)
        with_it, without = MachineWatch([spinner.process.pid], set()), MachineWatch([], set())
        wait_for(lambda: psutil.Process(spinner.process.pid).cpu_times().user > 0.5)
        assert without.so_far().others - with_it.so_far().others > 0.1 / psutil.cpu_count()


def test_a_model_behind_a_local_proxy_is_no_other_work():
    def listening(work):
        port = free_port()
        child = Child(
            [sys.executable, "-c", f"import socket, time\ns = socket.create_server(('127.0.0.1', {port}))\n{work}"]
        )
        stack.callback(child.stop)
        assert child.wait_for_port("127.0.0.1", port, 30)
        return child, port

    with ExitStack() as stack:
        (_, proxy_port), (model, _) = listening("time.sleep(60)"), listening("while s: pass")
        local, remote = MachineWatch([], {proxy_port}), MachineWatch([], set())
        wait_for(lambda: psutil.Process(model.process.pid).cpu_times().user > 0.7)
        assert remote.so_far().others - local.so_far().others > 0.1 / psutil.cpu_count()
