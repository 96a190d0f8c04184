"""A command of the user's that does one job and ends, with its output logged and masked."""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic, sleep
from typing import Generic, TypeVar

from recstress.children import Child, Deferred
from recstress.errors import Refusal
from recstress.secret import Secrets
from recstress.supervise.servers.output import Output

C = TypeVar("C", Child, Deferred)
_POLL_SECONDS = 0.01
# It passes the output on, and reads on when this process has gone. Or else whatever printed then would die of SIGPIPE.
_RELAY = "exec 3<&0; { cat; cat >/dev/null; } <&3 &"


class UserCommand(Generic[C]):
    """What it leaves in the background keeps running, since that may be the very server that it has deployed."""

    def __init__(self, kind: type[C], words: Sequence[str], folder: str, secrets: Secrets, log: Path | None) -> None:
        command = [secrets.expand(word) for word in words]
        pipe = subprocess.PIPE
        relay = subprocess.Popen(
            ["/bin/sh", "-c", _RELAY], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        )
        assert relay.stdin and relay.stdout
        relay.wait()
        self._output = Output(relay.stdout, secrets, log)
        try:
            with relay.stdin:
                self.child: C = kind(command, cwd=folder, stdout=relay.stdin, stderr=subprocess.STDOUT)
        except Refusal as refusal:
            self._output.close()
            raise Refusal(secrets.mask(str(refusal))) from None

    @property
    def runs(self) -> bool:
        return self.child.process.poll() is None

    def wait(self, seconds: float, gives_up: Callable[[], bool | None]) -> None:
        limit = monotonic() + seconds
        while self.runs and monotonic() < limit and not gives_up():
            sleep(_POLL_SECONDS)

    def end(self, allowed_s: float) -> str | None:
        """Stops it if it still runs. Returns how it failed, if it did, as words that can follow "it"."""
        status = self.child.process.poll()
        if status is None:
            self.child.stop()
        elif isinstance(self.child, Child):
            self.child.release()
        self._output.close()
        if status == 0:
            return None
        failure = f"did not end within {round(allowed_s, 1):g} s" if status is None else f"ended with status {status}"
        if said := self._output.last_lines():
            return f"{failure}, after it printed:\n{said}"
        return failure


def run_command(
    words: Sequence[str], folder: str, secrets: Secrets, log: Path | None, limit_s: float, watch: Callable[[], None]
) -> None:
    """Raises a Refusal unless the command ends well in time. `watch` may raise to end it."""
    command = UserCommand(Child, words, folder, secrets, log)
    try:
        command.wait(limit_s, watch)
    finally:
        failure = command.end(limit_s)
    if failure:
        raise Refusal(f"it {failure}")
