"""`manifest.json`: what was planned, and what the records alone cannot tell."""

import os
import platform
from importlib.metadata import version
from typing import Any

import msgspec

from recstress.plan.routing import Routing
from recstress.plan.witnesses.visits import Witnesses
from recstress.records.record import Sample
from recstress.scenario.faults.fault import Window

FORMAT = 3
VERDICT_LOST = "an older release made this run, and its summary.json with the verdict on the lists is gone"
INTERRUPTED = "the run was interrupted"


class Usage(msgspec.Struct):
    """Of a target or a service that the run started, with its child processes."""

    at_s: list[float] = []
    cpu_percent: list[float] = []
    busiest_percent: list[float] = []  # of the time, in which its busiest process ran or waited for a core
    memory_mb: list[float] = []


class Crash(msgspec.Struct):
    at_s: float
    status: int  # below 0: the signal that ended it


class FaultBit(msgspec.Struct):
    """What one bit of the records' `effects` stands for."""

    fault: str
    on_link: bool  # or in any other way on a service behind the target
    least_ms: int  # the delay that it adds to every message
    reasons: list[str]  # the failures that it causes whatever the target does
    after_bytes: int = 0  # it causes them only for a message that `received` so many


def fault_bits(routing: Routing) -> list[FaultBit]:
    return [
        FaultBit(
            bit.fault.name, bit.fault.on_service, bit.effect.least_ms, list(bit.fault.reasons), bit.fault.after_bytes
        )
        for bit in routing.bits
    ]


class RealWindow(msgspec.Struct):
    """A span in which a fault that takes time was really on, in seconds of the load."""

    start_s: float
    end_s: float | None = None  # None while it lasts
    commands: list[Window] = []  # in which its command ran, and then its undo


class PrimingCounts(msgspec.Struct):
    """The messages of one kind with which a target was to be primed before the load."""

    planned: int
    delivered: int


class Busy(msgspec.Struct):
    """What else the machine did during a target's load. Each is a share from 0 to 1."""

    others: float  # of the usable cores' time, taken by processes that have no part in the run
    stolen: float  # of the same, taken by the hypervisor
    waiting: float | None  # of the time in which some process waited for a core; None if the system does not tell


class WitnessDraw(msgspec.Struct):
    draw: int  # the seed by which they were chosen
    apart: bool  # the loaded ones made visits of their own, and are no part of the other traffic
    told: int  # the views that each told
    first_seq: int  # the messages of those visits have this `seq` or a higher one

    @classmethod
    def of(cls, witnesses: Witnesses | None) -> "WitnessDraw | None":
        return cls(witnesses.draw, witnesses.apart, witnesses.told, witnesses.first_seq) if witnesses else None


class FailedGate(msgspec.Struct):
    target: str
    name: str
    phase: str | None
    part: str | None
    limit: float
    value: float


class WorkerUse(msgspec.Struct):
    memory_mb: float = 0
    cpu_s: float = 0


def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("recstress", "locust", "numpy")}


def _machine() -> dict[str, Any]:
    return {"system": platform.system(), "processor": platform.machine(), "cores": os.cpu_count()}


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    scenario: dict[str, Any]
    seed: int
    command: str
    started: str
    began: dict[str, float] = {}  # by target, the second since 1970 at which its load began
    tags: dict[str, str] = {}
    versions: dict[str, str] = msgspec.field(default_factory=_versions)
    machine: dict[str, Any] = msgspec.field(default_factory=_machine)
    planned: dict[str, int]
    fault_bits: list[FaultBit] = []  # the lowest first
    fault_windows: dict[str, dict[str, list[RealWindow]]] = {}  # by target, and then by fault
    log_start_ms: int | None = None
    log_span_ms: int | None = None  # a log that repeats starts again after so long
    fingerprints: dict[str, str] = {}  # of what was read from the log, the catalogue and the users
    files: list[str] = []  # the tables that the finished run had written beside its records
    finished: bool = False
    stopped_early: dict[str, str] = {}  # by target, why
    problems: list[str] = []  # any one of these makes the run inconclusive
    notes: list[str] = []
    workers: list[WorkerUse] = []
    usage: dict[str, Usage] = {}
    service_usage: dict[str, dict[str, Usage]] = {}  # by target, and then by service
    crashes: dict[str, Crash] = {}
    dead: dict[str, str] = {}  # the targets that no longer served after the load, each with the reason
    warm_up: dict[str, dict[str, PrimingCounts]] = {}  # the priming, by target and then by kind
    addresses: dict[str, list[str]] = {}  # by target, those that took its load
    held_up: dict[str, int] = {}  # by target, the messages that our own cap on connections delayed
    busy: dict[str, Busy] = {}
    samples: list[Sample] = []
    witnesses: WitnessDraw | None = None
    outside: dict[str, dict[str, int]] = {}  # by target and kind, the messages that were sent before and after the load
    failed_then: list[FailedGate] = []  # of an older run, by a method that is gone
    verdict_lost: bool = False  # so those are not known

    @property
    def first_witness(self) -> int:
        """The lowest `seq` of a witness's own visit."""
        return self.witnesses.first_seq if self.witnesses else 2**62
