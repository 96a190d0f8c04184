"""`recstress`: the way in and the way out. All else is imported behind the guard, so that an early Ctrl-C is caught."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any


class _Outlet(io.FileIO):
    """Output that nobody reads any more is dropped, so that `| head` does not change the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _mend_streams() -> None:
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:  # it was closed, and its number must not go to a socket
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
        if name != "stdin" and stream is getattr(sys, f"__{name}__"):
            outlet = io.BufferedWriter(_Outlet(number, "w", closefd=False))
            encoding = stream.encoding if stream else "utf-8"
            by_line = name == "stderr" or outlet.isatty() or bool(stream and stream.write_through)
            setattr(sys, name, io.TextIOWrapper(outlet, encoding, "backslashreplace", line_buffering=by_line))


def _outcome(action: Callable[[], int]) -> int:
    from recstress.errors import EXIT_REFUSED, Refusal
    from recstress.report.text import plain

    try:
        return action()
    except (Refusal, OSError) as refusal:
        print(f"recstress: {plain(str(refusal), lines=True)}", file=sys.stderr)
        return EXIT_REFUSED


def guarded(action: Callable[[], int]) -> int:
    """The exit status of an action. Status 1 means a failed gate, so nothing else may end with it."""
    try:
        for number in (signal.SIGINT, signal.SIGTERM):  # a shell starts a background job with SIGINT ignored
            signal.signal(number, signal.default_int_handler)
        _mend_streams()
        return _outcome(action)
    except KeyboardInterrupt:
        print("recstress: interrupted", file=sys.stderr)
    except Exception:
        sys.excepthook(*sys.exc_info())
    return int(import_module("recstress.errors").EXIT_STATUS["inconclusive"])


def main(words: Sequence[str] | None = None) -> int:
    def dispatch() -> int:
        if words is None and sys.getfilesystemencoding() == "ascii":  # pyarrow takes only paths that are UTF-8
            os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
        arguments = import_module("recstress.cli.arguments").parser().parse_args(words)
        arguments.words = sys.argv[1:] if words is None else words
        command = getattr(import_module(f"recstress.cli.{arguments.module}"), arguments.command)
        return int(command(arguments))

    # numpy's threads would spin on the core that the generator or the target needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # imports make many objects and little garbage
    atexit.register(gc.freeze)  # or else Python searches them all for garbage as it ends, for a fifth of a second
    return guarded(dispatch)
