"""What a started server prints. It is read at once and masked later, so that the server never waits for us."""

import fcntl
import os
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO

from recstress.records.writer import give_way
from recstress.secret import Secrets

MAX_LOG = 20 * 2**20
_CHUNK = 2**16
_LONGEST_LINE = 16 * _CHUNK
_TAIL = 4000


class Output:
    def __init__(self, pipe: IO[bytes], secrets: Secrets, log: Path | None) -> None:
        self._secrets = secrets
        self._tail = b""
        self._chunks: SimpleQueue[bytes | None] = SimpleQueue()
        self._reading = threading.Thread(target=self._read, args=[pipe, MAX_LOG if log else 0], daemon=True)
        self._writing = threading.Thread(target=self._write, args=[log], daemon=True)
        self._reading.start()
        self._writing.start()

    def _read(self, pipe: IO[bytes], room: int) -> None:
        """Reads on when the log is full, or the server would block."""
        with pipe:
            with suppress(AttributeError, OSError):  # only Linux can widen a pipe
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
            while chunk := os.read(pipe.fileno(), 2**20):
                self._tail = (self._tail + chunk[-_TAIL:])[-_TAIL:]
                if room > 0:
                    room -= len(chunk)
                    for start in range(0, len(chunk), _CHUNK):
                        self._chunks.put(chunk[start : start + _CHUNK])
                    if room <= 0:
                        self._chunks.put(b"\n[the log is cut here]\n")

    def _write(self, log: Path) -> None:
        """Whole lines at a time, so that no secret is split."""
        give_way()
        text = b""
        while (chunk := self._chunks.get()) is not None:
            text += chunk
            end = text.rfind(b"\n") + 1
            if not end and len(text) > _LONGEST_LINE:
                end = len(text)
            self._append(log, text[:end])
            text = text[end:]
        self._append(log, text)

    def _append(self, log: Path, data: bytes) -> None:
        if data:
            with suppress(OSError):
                log.parent.mkdir(exist_ok=True)
                with log.open("a", encoding="utf-8") as file:
                    file.write(self._secrets.mask(data.decode(errors="replace")))

    def last_lines(self) -> str:
        lines = self._secrets.mask(self._tail.decode(errors="replace")).rstrip().split("\n")
        return "\n".join(lines[-8:])[-1500:]

    def close(self) -> None:
        """Once the server has ended."""
        self._reading.join(1)
        self._chunks.put(None)
        self._writing.join()
