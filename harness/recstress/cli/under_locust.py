"""The supervisor of a run under stock Locust: `python -m recstress.cli.under_locust FD FLAGS_JSON`."""

import json
import socket
import sys

from recstress.cli.main import guarded
from recstress.cli.runs import conclude
from recstress.drive.cluster.orders import Channel
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.supervise.options import Options
from recstress.supervise.start import recorded
from recstress.supervise.workers import WorkerOptions


def _supervise() -> int:
    flags = json.loads(sys.argv[2])
    targets = [flags["host"]] if flags["host"] else []
    duration = f"{flags['duration']}s" if flags["duration"] else None
    overrides = Overrides(targets, duration=duration)
    workers = WorkerOptions(channel=Channel(socket.socket(fileno=int(sys.argv[1]))))
    options = Options(flags["out"], workers, overrides.command("run", flags["scenario"]))
    with recorded(read_scenario(flags["scenario"], overrides), options) as folder:
        return conclude(folder)


if __name__ == "__main__":
    sys.exit(guarded(_supervise))
