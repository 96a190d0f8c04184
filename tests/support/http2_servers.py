"""nginx and nghttpd, which speak HTTP/2, and the check that each kind of fault hits just its own requests."""

import contextlib
import json
import socket
import socketserver
import threading
from collections import Counter

import h2.config
import h2.connection
import h2.errors
import h2.events

from recstress.children import free_port
from support.commands import serving
from support.servers import GOOD

BODY = json.dumps({"data": GOOD})
DESCRIBED = {"protocol": "http", "http2": True, "recommend": {"path": "/recs", "items": "data"}}
PATIENT = {"deadline": "1s", "give_up": "1.5s", "calm": False, "mix": {"recommendation_request": 1}}


@contextlib.contextmanager
def nginx(folder, settings="", authority=None):
    """Its access.log has a line for each request: the connection's number, the protocol and the traceparent."""
    port, tls = free_port(), ""
    if authority:
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "nginx.pem")
        tls = "ssl_certificate nginx.pem; ssl_certificate_key nginx.pem;"
    temporary = "".join(f"{kind}_temp_path temp; " for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{ worker_connections 2048; }}
        http {{
            log_format short '$connection $server_protocol $http_traceparent $ssl_session_reused';
            access_log access.log short; default_type application/json; {temporary}
            server {{
                listen 127.0.0.1:{port} http2 {"ssl" * bool(tls)} backlog=2048; {tls} {settings}
                location /recs {{ return 200 '{BODY}'; }}
            }}
        }}""")
    with serving(["nginx", "-p", folder, "-c", folder / "nginx.conf"], port):
        yield f"http{'s' * bool(tls)}://127.0.0.1:{port}"


@contextlib.contextmanager
def nghttpd(folder, *flags):
    (folder / "recs").write_text(BODY)
    port = free_port()
    with serving(["nghttpd", "--no-tls", "--address=127.0.0.1", f"--htdocs={folder}", *flags, port], port):
        yield f"http://127.0.0.1:{port}"


class Refusing(socketserver.ThreadingTCPServer):
    """Refuses each request's stream `times(user)` times, and then answers. `seen` counts the tries by trace id."""

    daemon_threads = True

    def __init__(self, times):
        super().__init__(("127.0.0.1", 0), None)
        self.times, self.seen, self.url = times, Counter(), f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, connection, address):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="ascii"))
        server.initiate_connection()
        with contextlib.suppress(OSError):
            while data := connection.recv(2**16):
                for event in server.receive_data(data):
                    if isinstance(event, h2.events.RequestReceived):
                        self._answer(server, event.stream_id, dict(event.headers))
                connection.sendall(server.data_to_send())

    def _answer(self, server, stream, headers):
        self.seen[trace := headers["traceparent"].split("-")[1]] += 1
        if self.seen[trace] <= self.times(int(headers[":path"][1:])):
            server.reset_stream(stream, h2.errors.ErrorCodes.REFUSED_STREAM)
        else:
            server.send_headers(stream, [(":status", "200")])
            server.send_data(stream, BODY.encode(), end_stream=True)

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def logged(folder):
    return [line.split() for line in (folder / "access.log").read_text().splitlines()]


# Each with what becomes of the requests that it hits: their reasons, and the least time that they take.
EFFECTS = {
    "latency": ({"latency": "250ms"}, {"ok"}, 249),
    "jitter": ({"kind": "latency", "latency": "250ms", "jitter": "30ms"}, {"ok"}, 219),
    "bandwidth": ({"rate": "1KB/s"}, {"ok", "late", "no_reply", "connect_timeout"}, 40),
    "slicer": ({"size": "8B", "delay": "10ms"}, {"ok", "late", "no_reply", "connect_timeout"}, 40),
    "reset": ({}, {"reset", "closed", "tls"}, 0),
    "reset-reply": ({"kind": "reset", "direction": "downstream"}, {"reset"}, 0),
    "blackhole": ({}, {"connect_timeout"}, 1000),
    "lost-reply": ({"kind": "blackhole", "direction": "downstream"}, {"connect_timeout"}, 1000),
    "truncate": ({}, {"truncated", "tls", "reset"}, 0),
    "down": ({}, {"refused"}, 0),
}


def check_every_fault(run, target, **more):
    """One after the other, each on half of the requests of its second."""
    faults = [
        {"kind": name, "name": name, "share": 0.5, "from": f"{at}s", "until": f"{at + 1}s"} | settings
        for at, (name, (settings, _, _)) in enumerate(EFFECTS.items())
    ]
    result = run(targets=[target], faults=faults, load={"rate": 60, "duration": f"{len(faults)}s"}, **PATIENT, **more)
    by_fault = dict(list(result.records.groupby("faults", observed=True)))
    spared = by_fault.pop("")
    assert set(spared["reason"]) == {"ok"}
    assert spared["service_ms"].quantile(0.9) < 200
    assert set(by_fault) == set(EFFECTS)
    assert by_fault["jitter"]["connect_ms"].median() == 0  # its connections were opened ahead
    for name, hit in by_fault.items():
        _, reasons, least_ms = EFFECTS[name]
        assert set(hit["reason"]) <= reasons, name
        assert name in ("bandwidth", "slicer") or hit["injected"].all() == ("ok" not in reasons), name
        assert hit["latency_ms"].min() >= least_ms, name
    return result
