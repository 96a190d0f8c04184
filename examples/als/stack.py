"""Starts the whole shop, as it would run on staging, and serves until Ctrl-C.

nginx balances two instances of shop.py, which use three services: Redis, a feature store and retrieval.py. The logs of
views, nginx's access.log and the shop's own record of what it served (truth.csv) go into the folder.
"""

import argparse
import csv
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import redis
from builds import BUILDS
from make_events import write_logs
from reset import load_histories

from recstress.children import Child, accepts, free_port

HERE = Path(__file__).parent.absolute()
PORTS = {"redis": 1, "features": 3, "retrieval": 5}  # above that of nginx; a link to the service listens one higher
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log "{log}";
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream shop {{ server 127.0.0.1:{first}; server 127.0.0.1:{second}; keepalive 64; keepalive_timeout 4s; }}
    server {{
        listen 127.0.0.1:{port} backlog=4096;
        location / {{ proxy_pass http://shop; proxy_http_version 1.1; proxy_set_header Connection ""; }}
    }}
}}
"""


class Stack:
    def __init__(self, running: ExitStack) -> None:
        self._running = running
        self.children: list[Child] = []

    def start(self, port: int, *command: object) -> None:
        if not shutil.which(str(command[0])):
            raise SystemExit(f"{command[0]} is not installed")
        if accepts("127.0.0.1", port):
            raise SystemExit(f"the port {port} is taken; choose another with --port")
        child = Child(list(map(str, command)), env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        self._running.callback(child.stop)
        self.children.append(child)
        if not child.wait_for_port("127.0.0.1", port, 120):
            raise SystemExit(f"{' '.join(map(str, command))} did not start")


def load_features(users: Path, port: int) -> None:
    with users.open() as file:
        redis.Redis(port=port).mset({f"platform:{row['user']}": row["platform"] for row in csv.DictReader(file)})


def serve(given: argparse.Namespace, running: ExitStack) -> None:
    folder, scratch = given.folder.absolute(), Path(running.enter_context(tempfile.TemporaryDirectory()))
    write_logs(folder)
    history, truth, log = folder / "history.csv", folder / "truth.csv", folder / "access.log"
    truth.write_text("request_id,outcome\n")
    log.write_text("")
    stack = Stack(running)
    at = {service: given.port + step for service, step in PORTS.items()}
    quiet = ["--dir", scratch, "--save", "", "--loglevel", "warning", "--logfile", scratch / "redis.log"]
    for port in (at["redis"], at["features"]):
        stack.start(port, "redis-server", "--bind", "127.0.0.1", "--port", port, *quiet)
    load_histories(history, at["redis"])
    load_features(folder / "users.csv", at["features"])
    build = ["--build", given.build]
    stack.start(at["retrieval"], sys.executable, HERE / "retrieval.py", history, "--port", at["retrieval"], *build)
    options = ["--truth", str(truth), *build]
    for service, port in at.items():
        options += [f"--{service}", f"127.0.0.1:{port + 1 if service in given.links else port}"]
    ports = []
    for _ in range(2):
        ports.append(free_port())
        stack.start(ports[-1], sys.executable, HERE / "shop.py", history, "--port", ports[-1], *options)
    (scratch / "nginx.conf").write_text(NGINX.format(first=ports[0], second=ports[1], port=given.port, log=log))
    stack.start(given.port, "nginx", "-p", scratch, "-c", scratch / "nginx.conf")
    print(f"The shop serves at http://127.0.0.1:{given.port}. Ctrl-C stops it.", flush=True)
    while all(child.process.poll() is None for child in stack.children):
        time.sleep(0.5)
    raise SystemExit("a part of the shop has ended")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8480, help="of nginx; the services take the next six")
    parser.add_argument("--folder", type=Path, default=HERE)
    parser.add_argument("--build", choices=BUILDS, default="main", help="see builds.py")
    parser.add_argument("--links", nargs="+", choices=PORTS, default=[], help="reach these through a run's links")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as everything, suppress(KeyboardInterrupt):
        serve(parser.parse_args(), everything)
