"""A target that listens before it can serve."""

import sys

import pytest

WARMS_UP = """
import sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        loading_s = max(loaded - time.monotonic(), 0)
        if self.path == "/ready" and loading_s:
            return self.send_error(503)
        time.sleep(loading_s)
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\nContent-Length: 14\\r\\n\\r\\n{"items": [7]}')

ThreadingHTTPServer.request_queue_size = 512
loaded = time.monotonic() + 1
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.mark.slow
def test_the_window_of_a_restart_lasts_until_the_ready_check_passes(run, tmp_path):
    (tmp_path / "server.py").write_text(WARMS_UP)
    target = {
        "name": "t",
        "protocol": "http",
        "command": [sys.executable, "server.py", "{port}"],
        "ready": "/ready",
        "recommend": {"path": "/?user={user}", "items": "items"},
    }
    restart = {"kind": "restart", "process": "t", "from": "0.3s"}
    result = run(targets=[target], faults=[restart], load={"rate": 50, "duration": "3s"}, deadline="400ms", calm=False)
    ((began, ended),) = result.summary["targets"]["t"]["faults"]["restart"]["windows"]
    late = result.records.query("reason == 'late'")
    assert ended - began >= 1
    assert len(late) > 10 and late["injected"].all()
    assert result.verdict == "pass"
