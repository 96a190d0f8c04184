"""A command of the user's that does one job and ends, with its output logged and masked."""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic, sleep

from recstress.children import Child
from recstress.errors import Refusal
from recstress.secret import Secrets
from recstress.supervise.servers.output import Output

_POLL_SECONDS = 0.02


def run_command(
    words: Sequence[str], folder: str, secrets: Secrets, log: Path | None, limit_s: float, watch: Callable[[], None]
) -> None:
    """Raises a Refusal unless the command ends well in time. `watch` may raise to end it."""
    command = [secrets.expand(word) for word in words]
    try:
        child = Child(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except Refusal as refusal:
        raise Refusal(secrets.mask(str(refusal))) from None
    assert child.process.stdout
    output = Output(child.process.stdout, secrets, log)
    limit = monotonic() + limit_s
    try:
        while (status := child.process.poll()) is None and monotonic() < limit:
            watch()
            sleep(_POLL_SECONDS)
    finally:
        child.stop()
        output.close()
    if status == 0:
        return
    failure = f"it did not end within {limit_s:g} s" if status is None else f"it ended with status {status}"
    if said := output.last_lines():
        raise Refusal(f"{failure}, after it printed:\n{said}")
    raise Refusal(failure)
