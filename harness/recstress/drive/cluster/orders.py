"""What the supervisor and the workers say to each other, and the socket that joins the supervisor to Locust."""

import socket
from typing import Any

import msgspec

from recstress.drive.cluster.packed_rows import PackedRows
from recstress.ids import Id
from recstress.plan.traffic.source import Inputs
from recstress.records.record import Batch, Sample
from recstress.taxonomy import SKIPPED

Outside = dict[str, dict[str, int]]  # by target and kind, the messages that have been sent outside the run


class LogPiece(msgspec.Struct, tag=True):
    data: bytes


class SpoolFile(msgspec.Struct, tag=True):
    """For workers on the supervisor's own host, in place of the pieces."""

    path: bytes


class Prepare(msgspec.Struct, tag=True):
    settings: dict[str, Any]
    inputs: Inputs
    urls: dict[int, str]  # the targets of this group
    authorities: dict[int, str]  # the text of each one's `ca` file
    worker: int
    workers: int
    check: bool = False  # for `recstress check`, which wants each exchange in full and no fault
    descriptors: dict[int, bytes] = {}  # of each gRPC target


class Prime(msgspec.Struct, tag=True):
    """Tell this target what it should know before the load."""

    target: int


class Ask(msgspec.Struct, tag=True):
    """Send these outside the run, each as many seconds from now as its due time says."""

    rows: PackedRows
    budget_s: float  # if it is endless, no more rows are sent once the target has stopped answering
    at_once: int


class StandBy(msgspec.Struct, tag=True):
    """The targets are ready, and the worker clears away what could disturb the load."""


class Token(msgspec.Struct, tag=True):
    """A target's present token. The first comes before Prepare."""

    target: int
    value: str


class Start(msgspec.Struct, tag=True):
    delay_s: float = 0.2  # until time zero; each worker counts it on its own clock


class Stop(msgspec.Struct, tag=True):
    pass


class End(msgspec.Struct, tag=True):
    """The group is over, and the worker lets go of its connections and proxies."""


class Hello(msgspec.Struct, tag=True):
    workers: int


class Alive(msgspec.Struct, tag=True):
    pass


class Ready(msgspec.Struct, tag=True):
    """The order has been carried out. Only that to prepare has anything to tell."""

    notes: list[str] = []
    addresses: dict[str, list[str]] = {}


class Priming(msgspec.Struct, tag=True):
    messages: int  # so far


class Delivery(msgspec.Struct):
    planned: int = 0
    delivered: int = 0


class Primed(msgspec.Struct, tag=True):
    kinds: dict[str, Delivery]
    notes: list[str]
    outside: Outside


class Answer(msgspec.Struct):
    """How one call went that was sent outside the run."""

    call: int
    reason: str
    status: int
    latency_ms: float
    items: list[Id]
    hook_flag: str = ""

    @property
    def skipped(self) -> bool:
        return self.reason in SKIPPED


class Answers(msgspec.Struct, tag=True):
    answers: list[list[Answer]]  # for each row; none if the time ran out
    rows: PackedRows  # with the cookies that they had
    outside: Outside
    samples: list[Sample] = []  # only in a check


class Refused(msgspec.Struct, tag=True):
    message: str


class Done(msgspec.Struct, tag=True):
    problems: list[str]
    cpu_s: float
    memory_mb: float = 0  # the most that was seen
    held_up: dict[str, int] = {}  # by target, the messages that a cap on connections delayed
    kept: PackedRows = msgspec.field(default_factory=PackedRows)  # the requests of the loaded witnesses


Order = LogPiece | SpoolFile | Prepare | Prime | Ask | StandBy | Token | Start | Stop | End
Report = Hello | Alive | Ready | Priming | Primed | Answers | Refused | Batch | Done

encode = msgspec.msgpack.encode
decode_order = msgspec.msgpack.Decoder(Order).decode
decode_report = msgspec.msgpack.Decoder(Report).decode


class Channel:
    """Frames of a worker's number and a payload. Raises EOFError once the other side has gone."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end

    def send(self, worker: int, payload: bytes) -> None:
        try:
            self.socket.sendall(worker.to_bytes(4) + len(payload).to_bytes(4) + payload)
        except OSError:
            raise EOFError from None

    def receive(self) -> tuple[int, bytes]:
        head = self._read(8)
        worker = int.from_bytes(head[:4])
        size = int.from_bytes(head[4:])
        return worker, self._read(size)

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            try:
                more = self.socket.recv(min(size - len(data), 2**18))
            except OSError:
                raise EOFError from None
            if not more:
                raise EOFError
            data += more
        return bytes(data)
