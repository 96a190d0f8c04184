import json
from pathlib import Path

import pytest

from support.commands import cli, scenario_file
from support.grpc_server import GrpcShop, personal
from support.http2_servers import DESCRIBED, PATIENT, nginx

pytestmark = pytest.mark.slow
LOAD = {"rate": 100, "duration": "1s"}
# With an address, it is the target, which asks the service there. Without one, it is the service, and burns 10 ms.
SERVER = """
import http.client, http.server, sys, time

class Handler(http.server.BaseHTTPRequestHandler):
    wbufsize = -1

    def do_GET(self):
        if sys.argv[2:]:
            service = http.client.HTTPConnection(sys.argv[2])
            service.request("GET", "/")
            service.getresponse().read()
        else:
            end = time.thread_time() + 0.01
            while time.thread_time() < end:
                pass
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"items": [1, 2, 3, 4, 5, 6]}')

    def log_message(self, *_):
        pass

Server = http.server.ThreadingHTTPServer if sys.argv[2:] else http.server.HTTPServer
Server.request_queue_size = 1024
Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_server_timing_is_read_from_nginx_in_http2_by_two_workers(run, tmp_path):
    with nginx(tmp_path, "add_header Server-Timing 'db;desc=\"a query\";dur=1.5, index;dur=7';") as url:
        result = run(workers=2, targets=[DESCRIBED | {"url": url}], load=LOAD, **PATIENT)
    assert set(result.records["server_timing"]) == {"db;dur=1.5, index;dur=7"}
    (target,) = result.summary["targets"].values()
    assert target["server_timing"]["index"] == {"share": 1, "p50": 7, "p99": 7}


def test_server_timing_is_read_from_both_kinds_of_grpc_metadata(run):
    def answer(ask, context):
        context.send_initial_metadata([("server-timing", "auth;dur=1")])
        context.set_trailing_metadata([("server-timing", "index;dur=7")])
        return personal(ask, context)

    recommend = {"method": "shop.Recs/Recommend", "json": {"user": "{user}"}, "items": "items[].item_id"}
    with GrpcShop(answer) as shop:
        target = {"name": "t", "url": shop.url, "recommend": recommend}
        result = run(targets=[target], load=LOAD, **PATIENT)
    steps = result.summary["targets"]["t"]["server_timing"]
    assert {step: each["p50"] for step, each in steps.items()} == {"auth": 1, "index": 7}


def test_capacity_names_a_service_that_burns_cpu_and_sends_no_header(tmp_path):
    Path("server.py").write_text(SERVER)
    target = {
        **{"name": "t", "command": "{python} server.py {port} {ranker}", "protocol": "http"},
        "recommend": {"path": "/", "items": "items"},
    }
    file = scenario_file(
        tmp_path,
        load={"rate": 60, "duration": "2s"},
        deadline="200ms",
        calm=False,
        targets=[target],
        services=[{"name": "ranker", "command": "{python} server.py {port}"}],
    )
    shown = cli("capacity", file, "--max-rate", 120, "--out", "out").stdout
    assert "the bottleneck was ranker" in shown and "ranker could get no more CPU" in shown
    assert json.loads(Path("out/capacity.json").read_text())["targets"]["t"]["bottleneck"]["name"] == "ranker"
