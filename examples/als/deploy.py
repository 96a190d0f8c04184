"""A rolling restart of the shop that stack.py runs in this folder: one instance at a time, while the other serves."""

import argparse
import signal
import time
from pathlib import Path

DRAIN_S = 0.5  # for the requests that an instance already has
PATIENCE_S = 120


def restart(instance: str) -> None:
    wish = Path(f"{instance}.restart")
    wish.touch()
    limit = time.monotonic() + PATIENCE_S
    while wish.exists():
        if time.monotonic() > limit:
            wish.unlink()
            raise SystemExit(f"the {instance} instance was not restarted; does stack.py run in this folder?")
        time.sleep(0.05)
    print(f"The {instance} instance serves again.", flush=True)


def drain_and_restart(instance: str) -> None:
    drained = Path(f"{instance}.drained")
    drained.touch()
    try:
        time.sleep(DRAIN_S)
        restart(instance)
    finally:
        drained.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-draining", action="store_true", help="leave nginx sending to a stopped instance")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no instance is left drained
    replace = restart if parser.parse_args().without_draining else drain_and_restart
    for each in ("first", "second"):
        replace(each)
