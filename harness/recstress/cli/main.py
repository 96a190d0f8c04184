"""`recstress`: the way in and the way out. A command's own module is imported only to run it."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

from recstress.cli.arguments import parser
from recstress.errors import EXIT_REFUSED, EXIT_STATUS, Refusal
from recstress.report.text import plain


def guarded(action: Callable[[], int]) -> int:
    """The exit status of an action. Status 1 means a failed gate, so nothing else may end with it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return action()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Refusal, OSError) as refusal:
        print(f"recstress: {plain(str(refusal), lines=True)}", file=sys.stderr)
        return EXIT_REFUSED
    except KeyboardInterrupt:
        print("recstress: interrupted", file=sys.stderr)
    except Exception:
        sys.excepthook(*sys.exc_info())
    return EXIT_STATUS["inconclusive"]


def _dispatch(arguments: argparse.Namespace) -> int:
    return int(getattr(import_module(f"recstress.cli.{arguments.module}"), arguments.command)(arguments))


def main(words: Sequence[str] | None = None) -> int:
    # numpy's threads would spin on the core that the generator or the target needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return guarded(partial(_dispatch, parser().parse_args(words)))
