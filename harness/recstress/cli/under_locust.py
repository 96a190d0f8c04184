"""The supervisor of a run under stock Locust: `python -m recstress.cli.under_locust FD WISHES_JSON`."""

import json
import socket
import sys

from recstress.cli.main import guarded
from recstress.cli.runs import conclude
from recstress.drive.orders import Channel
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.supervise.conductor import Options
from recstress.supervise.fleet import Crew
from recstress.supervise.recording import record_run


def _supervise() -> int:
    wishes = json.loads(sys.argv[2])
    overrides = Overrides(
        [wishes["host"]] if wishes["host"] else [], duration=f"{wishes['duration']}s" if wishes["duration"] else None
    )
    crew = Crew(channel=Channel(socket.socket(fileno=int(sys.argv[1]))))
    options = Options(wishes["out"], crew, overrides.command("run", wishes["scenario"]))
    return conclude(record_run(read_scenario(wishes["scenario"], overrides), options))


if __name__ == "__main__":
    sys.exit(guarded(_supervise))
