"""A few replies that show each reason and flag, with secrets masked."""

from collections import Counter

from recstress.drive.batch import SAMPLES, Sample
from recstress.drive.flight import Flight
from recstress.plan.rows import DUE, KIND, TARGET
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.taxonomy import KINDS, REQUEST

_SAMPLE_CHARACTERS = 600


class Sampler:
    def __init__(self, scenario: Scenario, secrets: Secrets, keep_everything: bool) -> None:
        self._scenario, self._secrets, self.keep_everything = scenario, secrets, keep_everything
        self._samples: list[Sample] = []
        self._sampled: Counter[tuple[int, bool, str]] = Counter()

    def offer(self, flight: Flight, label: str, reply: bytes | None = None) -> None:
        row = flight.row
        self._sampled[key := (row[TARGET], row[KIND] == REQUEST, label)] += 1
        if self._sampled[key] > SAMPLES and not self.keep_everything:
            return
        reply = reply or flight.head + (b"" if flight.body is None else b"\r\n\r\n" + flight.body)
        most, request = (4000, flight.request) if self.keep_everything else (_SAMPLE_CHARACTERS, b"")
        texts = (self._secrets.mask(data[: most + 100].decode(errors="replace"))[:most] for data in (reply, request))
        name, latency_ms = self._scenario.targets[row[TARGET]].name, (flight.ended - flight.due) * 1000
        self._samples.append(Sample(name, KINDS[row[KIND]], label, row[DUE], latency_ms, *texts))

    def take(self) -> list[Sample]:
        samples, self._samples = self._samples, []
        return samples
