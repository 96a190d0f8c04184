"""Targets that misbehave to order, on real sockets."""

import contextlib
import json
import socket
import socketserver
import struct
import threading
import time
from dataclasses import dataclass
from urllib.parse import parse_qs

GOOD = list(range(900_000_000, 900_000_006))  # its own items, which belong to no publisher of the simulated news


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    at: float
    connection: socket.socket
    closing: threading.Event

    @property
    def kind(self):
        return parse_qs(self.body.decode()).get("type", [""])[0]

    @property
    def message(self):
        return json.loads(parse_qs(self.body.decode())["body"][0])


def recs(items):
    return json.dumps({"recs": {"ints": {"3": items}}}).encode()


def http(body=None, status=200, headers=""):
    body = recs(GOOD) if body is None else body
    return f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def reset(request):
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(request.connection.detach())


def then_close(data):
    """The reply of a server that closes the connection after it."""
    return lambda request: request.connection.sendall(data)


def after(seconds):
    return lambda request: None if request.closing.wait(seconds) else http()


class Mock(socketserver.ThreadingTCPServer):
    """`reply(request)` returns the bytes to send, or None to close the connection."""

    daemon_threads = True
    request_queue_size = 2048

    def __init__(self, reply=lambda request: http(), tls=None, host="127.0.0.1", port=0):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), None)
        self.reply, self.tls, self.seen, self.accepted = reply, tls, [], 0
        self.closing = threading.Event()
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, connection, address):
        self.accepted += 1
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError, ValueError):
            connection = self.tls.wrap_socket(connection, server_side=True) if self.tls else connection
            with connection, connection.makefile("rb") as stream:
                while line := stream.readline():
                    method, path, _ = line.decode().split(" ")
                    lines = iter(lambda: stream.readline().decode().strip(), "")
                    headers = {name.lower(): value for name, value in (each.split(": ", 1) for each in lines)}
                    body = stream.read(int(headers.get("content-length", 0)))
                    self.seen.append(
                        request := Request(method, path, headers, body, time.monotonic(), connection, self.closing)
                    )
                    if (answer := self.reply(request)) is None:
                        return
                    connection.sendall(answer)

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()
