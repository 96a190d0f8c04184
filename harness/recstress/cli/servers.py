"""`serve` and `worker`: commands that run until they are stopped."""

import os
import socket
from argparse import Namespace
from contextlib import suppress

from recstress.drive.cluster.shared_key import shared_key
from recstress.errors import Refusal
from recstress.supervise.workers import locust_command
from recstress_targets import server
from recstress_targets.struggle import Behaviour


def serve(given: Namespace) -> int:
    try:
        listener = socket.create_server(("127.0.0.1", given.port))
    except (OSError, OverflowError) as error:
        raise Refusal(f"cannot listen on port {given.port} ({error}); choose another --port") from None
    print(f"{given.algorithm} listens at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve(given.algorithm, listener, Behaviour())
    return 0


def worker(given: Namespace) -> int:
    shared_key(given.master[0])
    command = locust_command("worker", *given.master)
    os.execv(command[0], command)  # Locust must be the first import of its process
