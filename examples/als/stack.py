"""Starts the whole shop, as it would run on staging, and serves until Ctrl-C.

nginx balances two instances of shop.py, which use three services: Redis, a feature store and retrieval.py. The logs of
views, nginx's access.log and the shop's own record of what it served (truth.csv) go into the folder.

A file there steers each instance, as deploy.py does: nginx sends it nothing while first.drained or second.drained
exists, and first.restart or second.restart has it restarted, and goes once it listens again.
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
INSTANCES = ("first", "second")
# Like a Kubernetes Service, nginx neither retries a request nor notices by itself that an instance has gone.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log "{log}";
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream first {{ server 127.0.0.1:{first}; {pool} }}
    upstream second {{ server 127.0.0.1:{second}; {pool} }}
    upstream both {{ server 127.0.0.1:{first} max_fails=0; server 127.0.0.1:{second} max_fails=0; {pool} }}
    server {{
        listen 127.0.0.1:{port} backlog=4096;
        set $serving both;
        if (-f "{folder}/first.drained") {{ set $serving second; }}
        if (-f "{folder}/second.drained") {{ set $serving first; }}
        proxy_next_upstream off;
        location / {{ proxy_pass http://$serving; proxy_http_version 1.1; proxy_set_header Connection ""; }}
    }}
}}
"""


class Stack:
    def __init__(self, running: ExitStack) -> None:
        self._running = running
        self._commands: dict[int, tuple[object, ...]] = {}
        self.children: dict[int, Child] = {}  # by port

    def start(self, port: int, *command: object) -> None:
        if not shutil.which(str(command[0])):
            raise SystemExit(f"{command[0]} is not installed")
        if accepts("127.0.0.1", port):
            raise SystemExit(f"the port {port} is taken; choose another with --port")
        child = Child(list(map(str, command)), env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        self._running.callback(child.stop)
        self._commands[port] = command
        self.children[port] = child
        if not child.wait_for_port("127.0.0.1", port, 120):
            raise SystemExit(f"{' '.join(map(str, command))} did not start")

    def restart(self, port: int) -> None:
        self.children[port].stop()
        self.start(port, *self._commands[port])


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
    ports = {}
    for instance in INSTANCES:
        for state in ("drained", "restart"):
            (folder / f"{instance}.{state}").unlink(missing_ok=True)
        ports[instance] = free_port()
        stack.start(ports[instance], sys.executable, HERE / "shop.py", history, "--port", ports[instance], *options)
    pool = "keepalive 64; keepalive_timeout 4s;"
    (scratch / "nginx.conf").write_text(NGINX.format(**ports, pool=pool, port=given.port, log=log, folder=folder))
    stack.start(given.port, "nginx", "-p", scratch, "-c", scratch / "nginx.conf")
    print(f"The shop serves at http://127.0.0.1:{given.port}. Ctrl-C stops it.", flush=True)
    if given.links:
        print("It falls back while its links are closed. `recstress link SCENARIO` keeps them open.", flush=True)
    while all(child.process.poll() is None for child in stack.children.values()):
        for instance, port in ports.items():
            if (wish := folder / f"{instance}.restart").exists():
                stack.restart(port)
                wish.unlink()
        time.sleep(0.1)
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
