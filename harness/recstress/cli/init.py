"""`init`: writing a first scenario."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from recstress.cli.arguments import given_reading
from recstress.cli.curl_parsing import MAX_CHARACTERS, read_curl
from recstress.cli.from_curl import from_curl
from recstress.cli.recorded_requests import from_requests
from recstress.cli.starter_scenarios import STARTER, from_log
from recstress.errors import Refusal, suggest
from recstress.logs.events.log import open_log
from recstress.logs.requests.reading import holds_requests
from recstress.logs.requests.routes import Routes
from recstress.report.renderers.progress_line import status
from recstress.report.renderers.terminal import say
from recstress.scenario.read import built_ins


def _pasted(given: str) -> str:
    if given == "-":
        if sys.stdin.isatty():
            say("Paste the curl command, then press Enter and Ctrl-D.", stderr=True)
        return sys.stdin.read(MAX_CHARACTERS + 1)
    if os.path.isfile(given):  # noqa: PTH113  # Path's would raise for a command that is too long for a name
        with Path(given).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_CHARACTERS + 1)
    return given


def init(given: Namespace) -> int:
    notes: list[str] = []
    if given.file.exists():
        raise Refusal(f"{given.file} exists and is never overwritten; give another name")
    reading = given_reading(given)
    if given.log and holds_requests(given.log, reading):
        with status() as tell:
            text, notes = from_requests(Routes(given.log, reading, tell), reading, given.file.absolute().parent)
    elif given.log:
        with status() as tell, open_log(given.log, reading, tell) as log:
            text, notes = from_log(log, reading, given.file.absolute().parent)
    elif given.from_curl is not None:
        text, notes = from_curl(read_curl(_pasted(given.from_curl)))
    elif given.like:
        if given.like not in built_ins():
            raise Refusal(f"--like: no built-in scenario {given.like!r}; {suggest(given.like, built_ins())}")
        text = built_ins()[given.like].read_text(encoding="utf-8")
    else:
        text = STARTER
    given.file.write_text(text, encoding="utf-8")
    first = "Read it" if given.from_curl else "Set your target in it"
    say("\n".join([*notes, f"Wrote {given.file}. {first}, then: recstress check {given.file}"]))
    return 0
