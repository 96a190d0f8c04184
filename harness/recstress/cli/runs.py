"""`run`, `check` and `report`."""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from recstress.cli.arguments import MASTER_PORT, given_reading
from recstress.errors import EXIT_STATUS, Refusal
from recstress.report.renderers.terminal import say, show
from recstress.scenario.model import Scenario
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.supervise.options import Options
from recstress.supervise.probing.exchange import exchange_one_of_each
from recstress.supervise.start import recorded
from recstress.supervise.workers import WorkerOptions
from recstress.taxonomy import CODE_OF

if TYPE_CHECKING:
    from recstress.records.folder import RunFolder


def _overrides(given: Namespace) -> Overrides:
    return Overrides(
        given.target, given.seed, given.rate, given.duration, given.replay, given.speed, given_reading(given)
    )


def prepared(given: Namespace) -> tuple[Scenario, Options]:
    overrides = _overrides(given)
    local = given.workers
    if local is None:
        local = 0 if given.remote_workers else 1
    workers = WorkerOptions(local, given.remote_workers, given.listen)
    command = overrides.command("run", given.scenario, workers.local + workers.remote)
    return read_scenario(given.scenario, overrides), Options(given.out, workers, command)


def conclude(folder: "RunFolder") -> int:
    # The analysis takes a second to import, which the first message should not wait for.
    from recstress.api import Run

    result = Run(folder)
    try:
        result.write_reports()
    except Refusal as refusal:
        show(result.document)
        say(f"recstress: {refusal}. Make room, then run: recstress report {folder.path}", stderr=True)
        return EXIT_STATUS["inconclusive"]
    show(result.document)
    say(f"Report: {folder.path / 'report.html'}")
    return EXIT_STATUS[result.verdict]


def run(given: Namespace) -> int:
    scenario, options = prepared(given)
    if options.workers.remote:
        host, port = options.workers.listen or ("127.0.0.1", MASTER_PORT)
        place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        say(f"Waiting for {options.workers.remote} of: recstress worker {place}", stderr=True)
    options = replace(options, tags=dict(given.tag))
    with ExitStack() as stack:
        if given.metrics:
            from recstress.supervise.watching.metrics import served

            options = replace(options, metrics=stack.enter_context(served(scenario, *given.metrics)))
        with recorded(scenario, options) as folder:
            return conclude(folder)


def report(given: Namespace) -> int:
    from recstress.records.folder import RunFolder

    return conclude(RunFolder.open(given.run))


def check(given: Namespace) -> int:
    from recstress.report.documents.check import exchange, verdicts

    samples, notes = exchange_one_of_each(read_scenario(given.scenario, _overrides(given)))
    if not samples:
        raise Refusal("nothing was sent")
    say("\n".join([*map(exchange, samples), "", *notes, *verdicts(samples)]))
    failed = any(CODE_OF.get(sample.label) for sample in samples)
    return EXIT_STATUS["fail" if failed else "pass"]
