import contextlib
import os
import select
import shutil
import socket
import subprocess

import pytest

import recstress
from recstress.children import free_port
from support.commands import cli, finish, scenario_file, start, summary_of, wait_for_records

WITH_KEY = os.environ | {"RECSTRESS_KEY": "the same on every host"}


@pytest.mark.slow
def test_one_worker_and_two_send_the_same_messages(run, mock):
    servers = [mock(), mock()]
    settings = {"deadline": "2s", "clicks": {"base": 0}, "load": {"rate": 400, "duration": "2s"}}
    results = [run(workers, targets=[{"url": server.url}], **settings) for workers, server in enumerate(servers, 1)]
    one, two = (sorted(request.body for request in server.seen) for server in servers)
    assert one == two
    assert len(one) > 1000
    assert set(results[1].records["worker"]) == {0, 1}
    assert results[1].summary["complete"]


@pytest.fixture
def hosts():
    """A network namespace for the master and the target, and one for each of two workers, on a bridge."""
    names = [f"recstress-{os.getpid()}-{number}" for number in range(3)]

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True, capture_output=True)

    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip(f"netns add {name}")
                stack.callback(ip, f"netns delete {name}")
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces need root and iproute2")
        ip(f"-n {names[0]} link set lo up")
        ip(f"-n {names[0]} address add 10.77.0.1/32 dev lo")
        for number, name in enumerate(names[1:], 1):
            ip(f"-n {names[0]} link add to{number} type veth peer name out netns {name}")
            for where, link, last in ((names[0], f"to{number}", 1), (name, "out", 2)):
                ip(f"-n {where} address add 10.77.{number}.{last}/24 dev {link}")
                ip(f"-n {where} link set {link} up")
            ip(f"-n {name} link set lo up")
            ip(f"-n {name} route add 10.77.0.1 via 10.77.{number}.1")
        yield [["ip", "netns", "exec", name] for name in names]


TARGET = """
import socket, sys
from recstress_targets.server import serve
from recstress_targets.struggle import Behaviour
listener = socket.create_server(("10.77.0.1", 8081))
print(flush=True)
serve("recency", listener, Behaviour())
"""


@contextlib.contextmanager
def distributed(tmp_path, hosts, **settings):
    targets = [{"url": "http://10.77.0.1:8081", "headers": {"Authorization": "${ONLY_ON_WORKERS}"}}]
    file = scenario_file(tmp_path, deadline="2s", targets=targets, faults=[{"kind": "reset", "share": 0.1}], **settings)
    target = start("-c", TARGET, program="python", prefix=hosts[0])
    target.stdout.readline()
    words = ["--remote-workers", 2, "--listen", "10.77.0.1", "--out", "run"]
    master = start("run", file, *words, prefix=hosts[0], env=WITH_KEY)
    # The second worker's clock is a day ahead, where the kernel allows it.
    skew = ["unshare", "--time", "--monotonic", "86400"]
    skew = (
        skew if shutil.which("unshare") and not subprocess.run([*skew, "true"], capture_output=True).returncode else []
    )
    environment = WITH_KEY | {"ONLY_ON_WORKERS": "worker-token"}
    workers = [
        start("worker", "10.77.0.1", prefix=prefix, env=environment, cwd="/") for prefix in (hosts[1], hosts[2] + skew)
    ]
    try:
        yield master, workers
    finally:
        for process in (master, target, *workers):
            if process.poll() is None:
                process.terminate()
                finish(process, 20)


@pytest.mark.slow
def test_workers_on_other_hosts_replay_the_masters_log(tmp_path, hosts):
    (tmp_path / "log.csv").write_text(
        "time,user,item\n" + "".join(f"{1.7e12 + 3 * n:.0f},{n % 50 + 1},{n % 31 + 1}\n" for n in range(1000))
    )
    with distributed(tmp_path, hosts, load={"shape": "replay", "log": "log.csv"}) as (master, workers):
        result = finish(master)
        assert result.returncode == 0, result.stdout + result.stderr
        assert [finish(worker, 20).returncode for worker in workers] == [0, 0]
    run = recstress.load_run("run")
    target, records = run.summary["targets"]["target"], run.records.query("planned")
    assert target["planned"] == target["recorded"] == records["seq"].nunique() == 1000
    assert set(records.query("reason == 'reset'")["worker"]) == {0, 1}
    assert records["latency_ms"].between(0, 2000).all()


@pytest.mark.slow
def test_a_lost_worker_makes_the_run_incomplete(tmp_path, hosts):
    with distributed(tmp_path, hosts, load={"rate": 200, "duration": "8s"}) as (master, workers):
        wait_for_records(tmp_path / "run")
        workers[0].kill()
        assert finish(master).returncode == 3
    summary = summary_of(tmp_path / "run")
    assert not summary["complete"]
    assert "was lost" in summary["problems"][0]
    assert "have no record" in summary["problems"][1]


@pytest.mark.slow
def test_the_master_listens_on_loopback(tmp_path):
    process = start("run", "--target", "recency", "--duration", "3s", "--workers", 2, "--out", "run")
    wait_for_records(tmp_path / "run")
    sockets = [
        each
        for child in process.children(recursive=True)
        for each in child.net_connections()
        if each.status == "LISTEN"
    ]
    finish(process)
    assert len(sockets) == 2
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}


@pytest.mark.parametrize("words", [["run", "--remote-workers", 1, "--listen", "0.0.0.0"], ["worker", "0.0.0.0"]])
def test_off_loopback_a_key_is_needed(words, monkeypatch):
    monkeypatch.delenv("RECSTRESS_KEY", raising=False)
    assert "set RECSTRESS_KEY" in cli(*words, status=2, timeout=20, cwd=".").stderr


@pytest.mark.slow
def test_only_a_worker_with_the_key_joins_also_over_ipv6(tmp_path, mock):
    place = f"[::1]:{free_port()}" if socket.has_dualstack_ipv6() else f"127.0.0.1:{free_port()}"
    server = mock()
    file = scenario_file(tmp_path, deadline="2s", load={"duration": "1s"}, targets=[{"url": server.url}])
    master = start("run", file, "--remote-workers", 1, "--listen", place, "--out", "run", env=WITH_KEY)
    strangers = [
        start("worker", place, env=os.environ | {"RECSTRESS_KEY": key}) for key in ("", "another long key, not ours")
    ]
    try:
        for stranger in strangers:
            assert select.select([stranger.stderr], [], [], 30)[0]
            assert "do not have the same RECSTRESS_KEY" in stranger.stderr.readline()
        assert not server.seen
        assert finish(start("worker", place, env=WITH_KEY), 60).returncode == 0
    finally:
        for stranger in strangers:
            stranger.terminate()
            finish(stranger, 20)
        finish(master, 30)
    assert summary_of(tmp_path / "run")["complete"]
