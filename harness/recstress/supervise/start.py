"""The way into a run. Locust is started first, so that it loads while this process imports and reads the files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from recstress.children import raise_open_file_limit
from recstress.scenario.model import Scenario
from recstress.supervise.options import Options
from recstress.supervise.workers import start_workers

if TYPE_CHECKING:
    from recstress.records.folder import RunFolder
    from recstress.supervise.supervisor import Supervisor


@contextmanager
def supervised(scenario: Scenario, options: Options, outer: ExitStack) -> Iterator["Supervisor"]:
    raise_open_file_limit()
    with start_workers(options.workers) as workers, ExitStack() as stack:
        from recstress.supervise.supervisor import Supervisor

        yield Supervisor(scenario, options, workers, stack, outer)


@contextmanager
def recorded(scenario: Scenario, options: Options) -> Iterator["RunFolder"]:
    """Gives the folder of the finished run. The reports are written inside, where one signal does not stop them."""
    with ExitStack() as outer:
        with supervised(scenario, options, outer) as supervisor:
            from recstress.supervise.run import Recording

            folder = Recording(supervisor).run()
        signals = supervisor.interruptions
        signals.bear_one_more()
        del supervisor  # the analysis needs the room
        yield folder
        if signals.count and options.raises_interrupt:
            raise KeyboardInterrupt
