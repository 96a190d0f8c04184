"""For `recstress check`: one message of each kind, with no load, no fault and no run folder."""

from contextlib import ExitStack
from time import sleep

import numpy as np

from recstress.records.record import Sample
from recstress.scenario.model import Scenario
from recstress.supervise.options import Options
from recstress.supervise.start import supervised

_PAUSE = 0.1  # so that the target has taken in each message before the next comes


def exchange_one_of_each(scenario: Scenario) -> tuple[list[Sample], list[str]]:
    """The exchanges, and notes."""
    samples = []
    with (
        ExitStack() as outer,
        supervised(scenario.changed(faults=[], calm=False), Options(quiet=True), outer) as supervisor,
    ):
        for group in scenario.groups:
            with ExitStack() as running:
                supervisor.prepare(group, None, running, check=True)
                rows = np.concatenate([supervisor.plan.one_of_each(index) for index in group])
                for place in range(len(rows)):
                    if supervisor.probe.cut_short:
                        break
                    samples += supervisor.probe.exchanges(rows[[place]])
                    sleep(_PAUSE)
    return samples, list(dict.fromkeys(supervisor.notes))
