"""`scenarios` and `doctor`: what is installed, and whether it works on this machine."""

from argparse import Namespace
from importlib.metadata import version

from recstress.children import raise_open_file_limit
from recstress.errors import EXIT_REFUSED, Refusal
from recstress.report.renderers.terminal import say
from recstress.scenario.model import Toxiproxy
from recstress.scenario.read import built_ins, read_scenario
from recstress.toxiproxy.install import find_server
from recstress.toxiproxy.server import Server

_ENOUGH_FILES = 8192


def scenarios(_: Namespace) -> int:
    for name in built_ins():
        say(f"{name:<15}{read_scenario(name).description}")
    return 0


def doctor(_: Namespace) -> int:
    say(f"ok       recstress {version('recstress')}, locust {version('locust')}")
    files = raise_open_file_limit()
    if files >= _ENOUGH_FILES:
        say(f"ok       open files: {files:,}")
    else:
        say(
            f"warning  open files: {files:,}; a stalled target may need {_ENOUGH_FILES:,}. "
            "Raise the hard limit (ulimit -Hn), or lower `connections`"
        )
    try:
        Server(Toxiproxy()).close()
    except Refusal as refusal:
        say(f"problem  {refusal}")
        return EXIT_REFUSED
    say(f"ok       Toxiproxy starts and answers: {find_server()}")
    return 0
