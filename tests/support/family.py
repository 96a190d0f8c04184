"""A server whose child does the work, in a session of its own. Each start adds both their ids to the file `started`.

A run starts it as `family.py PORT [once]`. With `once`, it leaves a lock behind that fails any later start.
"""

import os
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

COMMAND = [sys.executable, __file__, "{port}"]


def members(folder=Path()):
    """Those of all its starts that still exist."""
    ids = map(int, (folder / "started").read_text().split())
    return [psutil.Process(pid) for pid in ids if psutil.pid_exists(pid)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n{"items": [7]}')


class Server(ThreadingHTTPServer):
    request_queue_size = 512


def note(file, text):
    with Path(file).open("a") as lines:
        print(text, file=lines)


def end_slowly(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(0.1)
    note("ended", "in good order")
    os._exit(0)


if __name__ == "__main__":
    if "once" in sys.argv:
        Path("lock").touch(exist_ok=False)
    if child := os.fork():
        note("started", f"{os.getpid()} {child}")
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
        os.wait()
    else:
        os.setsid()
        signal.signal(signal.SIGTERM, end_slowly)
        Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
