"""Locust's channel between master and workers, with ZeroMQ's own authentication and encryption (CURVE).

Locust has no setting for that, so its two socket classes are replaced.
"""

import hashlib
import sys
from typing import Any, NamedTuple

import gevent
import zmq.green as zmq
from locust.exception import RPCError
from locust.rpc import zmqrpc
from zmq.utils import z85
from zmq.utils.monitor import parse_monitor_message

from recstress.drive.cluster.shared_key import KEY, shared_key
from recstress.errors import EXIT_REFUSED, Refusal

_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_AUTH


class _KeyPair(NamedTuple):
    public: bytes
    secret: bytes


def _key_pair(seed: bytes) -> _KeyPair:
    secret = z85.encode(seed)
    return _KeyPair(zmq.curve_public(secret), secret)


def _key_pairs(key: str) -> tuple[_KeyPair, _KeyPair]:
    """The master's, then the workers'."""
    seed = hashlib.scrypt(key.encode(errors="surrogateescape"), salt=b"recstress", n=2**14, r=8, p=1, dklen=64)
    return _key_pair(seed[:32]), _key_pair(seed[32:])


def _key_or_exit(host: str) -> str:
    try:
        return shared_key(host)
    except Refusal as refusal:  # Locust would show a traceback
        print(f"recstress: {refusal}", file=sys.stderr)
        sys.exit(EXIT_REFUSED)


def _endpoint(host: str, port: int) -> str:
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"


def _admit(gate: Any, public: bytes) -> None:
    """Answers ZeroMQ's question whether a peer may connect."""
    while True:
        version, number, *_, offered = gate.recv_multipart()
        status = b"200" if offered == z85.decode(public) else b"400"
        gate.send_multipart([version, number, status, b"", b"", b""])


class _Server(zmqrpc.Server):
    def __init__(self, host: str, port: int) -> None:
        host = host.strip("[]")
        self.port = port
        key = _key_or_exit(host)
        zmqrpc.BaseSocket.__init__(self, zmq.ROUTER, self.ipv4_only(host, port))  # type: ignore[no-untyped-call]
        if key:
            master, workers = _key_pairs(key)
            gate = self.socket.context.socket(zmq.REP)
            gate.bind("inproc://zeromq.zap.01")
            gevent.spawn(_admit, gate, workers.public)
            self.socket.curve_publickey, self.socket.curve_secretkey = master
            self.socket.curve_server = True
        try:
            if port:
                self.socket.bind(_endpoint(host, port))
            else:
                self.port = self.socket.bind_to_random_port(_endpoint(host, port).rpartition(":")[0])
        except zmq.ZMQError as error:
            raise RPCError(f"Socket bind failure: {error}") from None


class _Client(zmqrpc.Client):
    def __init__(self, host: str, port: int, identity: str) -> None:
        host = host.strip("[]")
        key = _key_or_exit(host)
        zmqrpc.BaseSocket.__init__(self, zmq.DEALER, self.ipv4_only(host, port))  # type: ignore[no-untyped-call]
        self.socket.identity = identity.encode()
        if key:
            master, workers = _key_pairs(key)
            self.socket.curve_publickey, self.socket.curve_secretkey = workers
            self.socket.curve_serverkey = master.public
        monitor = self.socket.get_monitor_socket(_FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED)
        gevent.spawn(self._watch, monitor, f"the master at {host}")
        self.socket.connect(_endpoint(host, port))

    def _watch(self, monitor: Any, master: str) -> None:
        if parse_monitor_message(monitor.recv_multipart())["event"] & _FAILED:
            print(f"recstress: {master} and this worker do not have the same {KEY}", file=sys.stderr, flush=True)
        self.socket.disable_monitor()
        monitor.close()


def encrypt_locusts_channel() -> None:
    """Before a runner is made."""
    zmqrpc.Server, zmqrpc.Client = _Server, _Client  # type: ignore[misc]
