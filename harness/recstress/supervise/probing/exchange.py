"""For `recstress check`: one message of each kind, with no load, no fault and no run folder."""

from contextlib import ExitStack

from recstress.drive.cluster.orders import Done, Refused, Start
from recstress.errors import Refusal
from recstress.records.record import Batch, Sample
from recstress.scenario.model import Scenario
from recstress.supervise.options import Options
from recstress.supervise.start import supervised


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
                supervisor.tell(Start())
                awaited = {0}
                while awaited and not supervisor.interrupted:
                    match supervisor.workers.listen(awaited, 0.1):
                        case (_, Batch() as batch):
                            samples += batch.samples
                        case (_, Refused(message)):
                            raise Refusal(message)
                        case (_, Done()):
                            break
    return samples, list(dict.fromkeys(supervisor.notes))
