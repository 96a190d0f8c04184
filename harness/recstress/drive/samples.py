"""A few replies that show each reason and flag."""

import string
from collections import Counter

from recstress.drive.batch import SAMPLES, Sample
from recstress.drive.flight import Flight
from recstress.drive.scrub import scrub, without_cookies
from recstress.plan.rows import DUE, KIND, TARGET
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.taxonomy import CODE_OF, KINDS, REQUEST

_SAMPLE_CHARACTERS = 600
_READ_BYTES = 4000
_WORD = (string.ascii_letters + string.digits + "@.+%_-").encode()


class Sampler:
    def __init__(self, scenario: Scenario, secrets: Secrets, keep_everything: bool) -> None:
        self._scenario, self._secrets, self.keep_everything = scenario, secrets, keep_everything
        self._samples: list[Sample] = []
        self._sampled: Counter[tuple[int, bool, str]] = Counter()

    def offer(self, flight: Flight, label: str, items: bytes | None = None) -> None:
        """For a flag, the list is shown in place of the reply."""
        row = flight.row
        self._sampled[key := (row[TARGET], row[KIND] == REQUEST, label)] += 1
        if not self.keep_everything and (self._sampled[key] > SAMPLES or not self._scenario.samples):
            return
        reply = items or flight.head + (b"" if flight.body is None else b"\r\n\r\n" + flight.body)
        if self.keep_everything:  # `recstress check` stores nothing
            texts = [without_cookies(self._text(data)) for data in (reply, flight.request)]
        else:
            text = self._text(reply)
            texts = [(text if items else scrub(text, CODE_OF.get(label) == 442))[:_SAMPLE_CHARACTERS]]
        name, latency_ms = self._scenario.targets[row[TARGET]].name, (flight.ended - flight.due) * 1000
        self._samples.append(Sample(name, KINDS[row[KIND]], label, row[DUE], latency_ms, *texts))

    def _text(self, data: bytes) -> str:
        """A word that the cut goes through is left out, since half an address or a secret would not be recognised."""
        if len(data) > _READ_BYTES:
            data = data[: _READ_BYTES - 100] + data[_READ_BYTES - 100 : _READ_BYTES].rstrip(_WORD)
        return self._secrets.mask(data.decode(errors="replace"))

    def take(self) -> list[Sample]:
        samples, self._samples = self._samples, []
        return samples
