"""Child processes that cannot outlive their parent, and the ports and files that they need."""

import ipaddress
import os
import resource
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from recstress.errors import Refusal

_MOST_FILES = 262_144
# The pipe to this watchdog closes however the parent dies, SIGKILL included.
_WATCHDOG = 'read -r line; kill -s TERM -- "-$1"; kill -s CONT -- "-$1"; sleep 1; kill -s KILL -- "-$1"'
# If the pipe closes with no line, the parent has died, and the watchdogs get their second first.
_DEFERRED = 'read -r line || sleep 1.2; exec "$@" </dev/null'


class Watchdog:
    """Ends a process group when this process ends."""

    def __init__(self, group: int) -> None:
        self._group = group
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "recstress-watchdog", str(group)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._group, number)

    @property
    def dismissed(self) -> bool:
        return self._shell.returncode is not None

    def dismiss(self) -> None:
        self._shell.kill()
        self._shell.communicate()


class Child:
    """A command in a process group of its own, so that a terminal's Ctrl-C reaches only the parent.

    It stays in the parent's session, since Linux compares priorities only within one.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        try:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0, **options)
        except OSError as error:
            raise Refusal(f"cannot start {command[0]}: {error.strerror}") from None
        self._watchdog = Watchdog(self.process.pid)

    def wait_for_port(self, host: str, port: int, patience: float) -> bool:
        """False if the child ends, or the time runs out, before the port accepts a connection."""
        limit = time.monotonic() + patience
        while self.process.poll() is None and time.monotonic() < limit:
            if accepts(host, port):
                return True
            time.sleep(0.03)
        return False

    def stop(self, grace: float = 2.0, unasked: float = 0) -> None:
        """Gives the child `unasked` seconds to end by itself, and `grace` more after SIGTERM."""
        if self._watchdog.dismissed:
            return
        if unasked:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(unasked)
        self._watchdog.signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        self._watchdog.signal(signal.SIGKILL)
        self.process.wait()
        self._watchdog.dismiss()

    def release(self) -> None:
        """What is left of its process group may outlive this process."""
        self._watchdog.dismiss()


class Deferred:
    """A command that runs exactly once: when it is told to, or else when this process ends, by SIGKILL too."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        words = ["/bin/sh", "-c", _DEFERRED, "recstress-deferred", *command]
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, bufsize=0, start_new_session=True, **options)

    def begin(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError), self.process.stdin as pipe:
            pipe.write(b"\n")

    def stop(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def accepts(host: str, port: int, timeout: float = 2.0) -> bool:
    try:
        socket.create_connection((host, port), timeout).close()
    except (OSError, UnicodeError):
        return False
    return True


def is_loopback(host: str) -> bool:
    try:
        addresses = [address for *_, (address, *_) in socket.getaddrinfo(host, None)]
        return all(ipaddress.ip_address(address).is_loopback for address in addresses)
    except (OSError, ValueError):
        return False


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, port = server.getsockname()
        return int(port)


def raise_open_file_limit() -> int:
    """Takes what the system allows, for this process and its children, and returns it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    granted, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return granted
