"""Healthy targets that are particular about their connections."""

import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

import recstress
from recstress.children import accepts, free_port
from support.commands import cli, descendant, finish, scenario_file, start, summary_of, wait_for
from support.http2_servers import DESCRIBED, PATIENT, logged, nginx
from support.servers import Mock, after, http

REQUESTS_ONLY = {"recommendation_request": 1}


class FewThreads(Mock):
    """Eight threads, each of which stays with its connection until that is closed."""

    def __init__(self, reply):
        self.threads = threading.Semaphore(8)
        super().__init__(reply)

    def finish_request(self, connection, address):
        with self.threads:
            super().finish_request(connection, address)


def test_a_server_with_a_thread_for_each_connection_passes_a_cold_start(run):
    with FewThreads(after(0.004)) as server:
        load = {"rate": 400, "duration": "1s"}
        result = run(cold_start=True, deadline="1s", give_up="2s", load=load, targets=[{"url": server.url}])
    assert set(result.records["reason"]) == {"ok"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("untrusted", "check ca"),
        ("wrong name", "mismatch"),
        ("no certificate", "client_cert"),
        ("plain", "speaks HTTPS"),
    ],
)
def test_a_mistake_in_tls_is_refused_before_any_load(run, mock, authority, mistake, message):
    context = authority.server("other.example" if mistake == "wrong name" else "127.0.0.1", mistake == "no certificate")
    first, server = mock(), mock(tls=context)
    if mistake == "plain":
        server.finish_request = lambda connection, _: connection.recv(9999) and connection.sendall(http(status=400))
    target = {"name": "second", "url": server.url} | ({} if mistake == "untrusted" else {"ca": authority.file})
    with pytest.raises(recstress.Refusal, match=f"target second: .*{message}"):
        run(load={"duration": "200ms"}, targets=[{"url": first.url}, target])
    assert not first.seen


@pytest.mark.skipif(not shutil.which("openssl"), reason="it needs openssl")
def test_a_plain_private_authority_and_a_renegotiation():
    new = "openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for command in (
        f"{new} -x509 -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out request.pem",
        "openssl x509 -req -in request.pem -CA ca.pem -CAkey ca.key -copy_extensions copy -out cert.pem",
    ):
        subprocess.run(command.split(), check=True, capture_output=True)
    port = free_port()
    command = f"openssl s_server -msg -tls1_2 -accept 127.0.0.1:{port} -cert cert.pem -key key.pem".split()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
    ) as server:

        def answer():
            """The reply goes only once the client has taken part in a second handshake."""
            asked = False
            for line in server.stdout:
                if line.startswith(b"GET "):
                    asked = server.stdin.write(b"r\n")
                elif asked and line.startswith(b"<<<") and b"Finished" in line:
                    server.stdin.write(http(b"[1]"))

        threading.Thread(target=answer, daemon=True).start()
        try:
            wait_for(lambda: accepts("127.0.0.1", port))
            target = {"url": f"https://127.0.0.1:{port}", "ca": "ca.pem", "protocol": "http"}
            target["recommend"] = {"path": "/", "items": "@"}
            file = scenario_file(Path.cwd(), deadline="3s", give_up="3s", targets=[target])
            assert "< [1]" in cli("check", file).stdout
        finally:
            server.kill()


@pytest.mark.slow
def test_the_load_is_spread_over_the_addresses_of_a_name(tmp_path, mock):
    first = mock()
    second = mock(host="127.0.0.2", port=first.port)
    (tmp_path / "hosts").write_text("".join(f"127.0.0.{last} recs.test\n" for last in (1, 2, 3)))
    own_hosts = ["unshare", "--mount", "sh", "-c", 'mount --bind hosts /etc/hosts && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*own_hosts, "true"], capture_output=True).returncode:
        pytest.skip("a hosts file of one's own needs root")
    settings = {"deadline": "2s", "cold_start": True, "clicks": {"base": 0}, "mix": REQUESTS_ONLY}
    targets = [{"url": f"http://recs.test:{first.port}"}]
    file = scenario_file(tmp_path, load={"rate": 100, "duration": "1s"}, targets=targets, **settings)
    said = cli("run", file, "--out", "run", prefix=own_hosts, status=None).stdout
    assert abs(len(first.seen) - len(second.seen)) <= 2 < len(second.seen)
    assert f"spread evenly over 127.0.0.1:{first.port}, 127.0.0.2:{first.port}" in said
    assert f"no connection at 127.0.0.3:{first.port}" in said


@pytest.mark.slow
def test_a_cap_that_makes_a_healthy_target_late_is_inconclusive(run, mock):
    settings = {"deadline": "600ms", "cold_start": True, "error_notices": False, "mix": REQUESTS_ONLY}
    load = {"rate": 100, "duration": "1s"}
    result = run(connections=5, load=load, targets=[{"url": mock(after(0.1)).url}], **settings)
    assert result.verdict == "inconclusive"
    assert "Raise <code>connections</code>" in (result.path / "report.html").read_text()


@pytest.mark.slow
def test_few_open_files_and_a_hung_target(tmp_path, mock):
    settings = {"cold_start": True, "give_up": "2s", "load": {"rate": 400, "duration": "3s"}}
    file = scenario_file(tmp_path, targets=[{"url": mock(after(60)).url}], **settings)
    cli("run", file, "--out", "run", prefix=["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"], status=1)
    assert summary_of(tmp_path / "run")["complete"]


@pytest.mark.slow
def test_a_pause_sets_off_no_storm_of_handshakes(tmp_path, authority):
    with nginx(tmp_path, authority=authority) as url:
        target = DESCRIBED | {"url": url, "ca": authority.file, "http2": False}
        file = scenario_file(tmp_path, targets=[target], load={"rate": 3000, "duration": "3s"}, **PATIENT)
        process = start("run", file, "--out", "run")
        wait_for(lambda: (tmp_path / "access.log").stat().st_size > 100_000)
        (worker := descendant(process, "recstress.drive")).suspend()
        time.sleep(0.3)
        worker.resume()
        finish(process)
    # About 900 messages were due at once.
    assert len({connection for connection, *_ in logged(tmp_path)}) < 450
