"""The Locust processes of `recstress run`: `local FD`, `master FD HOST PORT WORKERS` and `worker HOST PORT`."""

# Locust must be imported first, since it patches the standard library.
from locust.env import Environment  # isort: skip

import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from time import monotonic

import gevent
from locust.exception import RPCError

from recstress.drive.cluster.encrypted_channel import encrypt_locusts_channel
from recstress.drive.cluster.orders import Channel, Refused, encode
from recstress.drive.cluster.relay import Relay
from recstress.drive.cluster.worker import Worker

_WAIT_FOR_WORKERS = 300


def _local(environment: Environment, descriptor: str) -> None:
    relay = Relay(environment.create_local_runner())
    worker = Worker(environment)
    try:
        relay.serve(Channel(socket.socket(fileno=int(descriptor))))
    finally:
        worker.close()


def _master(environment: Environment, descriptor: str, host: str, port: str, workers: str) -> None:
    channel = Channel(socket.socket(fileno=int(descriptor)))
    try:
        runner = environment.create_master_runner(host, int(port))
    except (RPCError, SystemExit):
        channel.send(0, encode(Refused(f"cannot listen for workers on {host}, port {port}; choose another --listen")))
        return
    relay = Relay(runner)
    limit = monotonic() + _WAIT_FOR_WORKERS
    try:
        while runner.worker_count < int(workers) and monotonic() < limit:
            gevent.sleep(0.05)
        present = runner.worker_count
        if present < int(workers):
            channel.send(0, encode(Refused(f"only {present} of {workers} workers came within {_WAIT_FOR_WORKERS} s")))
        else:
            relay.serve(channel)
    finally:
        runner.quit()


def _worker(environment: Environment, host: str, port: str) -> None:
    try:
        runner = environment.create_worker_runner(host, int(port))
    except (ConnectionError, RPCError):
        print(f"recstress: no master answered at {host}, port {port}", file=sys.stderr)
        sys.exit(2)
    worker = Worker(environment)
    try:
        runner.greenlet.join()
    finally:
        worker.close()


_ROLES: dict[str, Callable[..., None]] = {"local": _local, "master": _master, "worker": _worker}

if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR)
    gc.freeze()  # so that the collection before a load need not go through all that was imported
    encrypt_locusts_channel()
    role, *arguments = sys.argv[1:]
    for number in (signal.SIGTERM, signal.SIGINT):
        gevent.signal_handler(number, gevent.kill, gevent.getcurrent(), SystemExit(3))
    _ROLES[role](Environment(), *arguments)
