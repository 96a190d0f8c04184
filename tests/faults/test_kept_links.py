"""Links that stay open between runs."""

import signal
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException

import pytest

from recstress.children import accepts, free_port
from recstress.errors import Refusal
from recstress.plan.routing import Routing
from recstress.scenario.model import Scenario
from recstress.toxiproxy import kept_links
from recstress.toxiproxy.kept_links import borrow, links_held
from recstress.toxiproxy.links import Links
from support.commands import cli, finish, scenario_file, start, wait_for

FAULTS = {
    "latency": {"kind": "latency", "latency": "30s"},
    **{kind: {"kind": kind} for kind in ("down", "reset", "blackhole", "truncate")},
}


class Store:
    """A service, and what a target sees of it through the link."""

    def __init__(self, server):
        self.port = free_port()
        self.table = {"name": "store", "address": f"127.0.0.1:{server.port}", "listen": f"127.0.0.1:{self.port}"}

    def connect(self, timeout=5):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=timeout))

    def answers(self, timeout=5):
        with self.connect(timeout) as connection:
            return is_answered(connection)

    def settings(self, *faults):
        return {"services": [self.table], "faults": [fault | {"link": "store"} for fault in faults]}

    def scenario(self, *faults):
        return Scenario.model_validate({"targets": [{"algorithm": "recency"}]} | self.settings(*faults))


def is_answered(connection):
    try:
        connection.request("GET", "/")
        return bool(connection.getresponse().read())
    except (OSError, HTTPException):
        return False


@pytest.fixture
def store(mock):
    return Store(mock())


def borrowed(scenario, stack):
    (service,) = scenario.services
    links = Links(Routing(scenario).bits)
    links.add("store", borrow(service, service.address, stack))
    return links


def test_a_link_is_clean_again_after_a_run_that_left_its_fault_on(store):
    with links_held(store.scenario(), print):
        for kind, fault in FAULTS.items():
            with ExitStack() as run:
                links = borrowed(store.scenario(fault), run)
                assert store.answers(), kind
                links.start(links.faults[0])
                assert not store.answers(timeout=0.1), kind
            wait_for(lambda: store.answers(timeout=0.5), 10)
    assert not accepts("127.0.0.1", store.port)


def test_a_connection_outlives_the_runs_that_end_in_good_order(store):
    scenario = store.scenario(*FAULTS.values())
    with links_held(scenario, print), store.connect() as kept:
        for _ in range(3):
            assert is_answered(kept)
            with ExitStack() as run:
                links = borrowed(scenario, run)
                links.start(links.faults[0])
                links.stop(links.faults[0])
                assert links.trouble() is None


def test_a_link_serves_one_run_at_a_time_and_only_for_its_own_service(store, monkeypatch):
    scenario, said = store.scenario(), []
    (service,) = scenario.services
    with ExitStack() as run:
        with links_held(scenario, said.append), links_held(scenario, said.append):
            with pytest.raises(Refusal, match=r"not to 127\.0\.0\.1:1;"), ExitStack() as other:
                borrow(service, "127.0.0.1:1", other)
            links = borrowed(scenario, run)
            monkeypatch.setattr(kept_links, "_PATIENCE", 0.1)
            with pytest.raises(Refusal, match="in use by another run"):
                borrow(service, service.address, run)
        assert links.trouble() == "the link to store was closed during the run"
        assert borrow(service, service.address, run) is None
    assert len(said) == 1 and "recstress link" in said[0]


def test_the_command_says_why_it_cannot_keep_a_link(tmp_path, store):
    assert "has no link to keep open" in cli("link", "smoke", status=2).stderr
    file = scenario_file(tmp_path, targets=[{"algorithm": "recency"}], **store.settings())
    with socket.create_server(("127.0.0.1", store.port)):
        assert "something else already listens" in cli("link", file, status=2).stderr


@pytest.mark.slow
def test_runs_find_the_link_and_a_killed_one_leaves_it_clean(tmp_path, store, mock):
    settings = {"targets": [{"url": mock().url}], "cold_start": True, "deadline": "2s"}
    file = scenario_file(
        tmp_path, load={"rate": 20, "duration": "60s"}, **settings, **store.settings(FAULTS["latency"])
    )
    assert "leave `recstress link SCENARIO` running" in " ".join(cli("check", file).stdout.split())
    keeper = start("link", file)
    try:
        assert store.table["listen"] in keeper.stdout.readline()
        killed = start("run", file)
        wait_for(lambda: not store.answers(timeout=0.5))
        killed.kill()
        finish(killed)
        wait_for(lambda: store.answers(timeout=0.5), 10)
        assert "recstress link" not in cli("run", file, "--duration", "500ms").stdout
        assert store.answers()
    finally:
        keeper.send_signal(signal.SIGINT)
        assert finish(keeper).returncode == 0
    assert not accepts("127.0.0.1", store.port)
