"""A few replies that show each reason, status and flag."""

import json
import string
from bisect import bisect_right

from recstress.drive.recording.masked_replies import scrub, without_cookies
from recstress.drive.sending.routes import Routes
from recstress.ids import Id
from recstress.plan.plan import Plan
from recstress.plan.rows import CONTENT, DUE, EFFECTS, KIND, TARGET, TRACE
from recstress.plan.traces import TRACE_ID
from recstress.protocols.http.likely_items import suggest_items
from recstress.records.record import Quota, Sample
from recstress.secret import Secrets
from recstress.taxonomy import CODE_OF, KINDS, REQUEST, SKIPPED, WARM_UP
from recstress.transport.flight import Flight

_SAMPLE_CHARACTERS = 600
_READ_BYTES = 4000
_BLANK = b"\r\n\r\n"
_WORD = (string.ascii_letters + string.digits + "@.+%_-").encode()


def _reply(head: bytes, body: bytes | None, items: list[Id] | None) -> bytes:
    if items:
        return json.dumps(items[:100]).encode()
    return head if body is None else head + _BLANK + body


class Sampler:
    def __init__(self, plan: Plan, routes: Routes, secrets: Secrets, keep_everything: bool) -> None:
        self._scenario, self._routes, self._secrets = plan.scenario, routes, secrets
        self.keep_everything = keep_everything
        self._samples: list[Sample] = []
        self._quota = Quota()
        self._name_faults = plan.routing.label
        self._starts = [piece.start for piece in plan.timeline.pieces]
        self._phases = [piece.phase for piece in plan.timeline.pieces]

    def offer(self, flight: Flight, label: str, items: list[Id] | None = None) -> None:
        """For a flag, the list is shown in place of the reply."""
        row = flight.row
        target = self._scenario.targets[row[TARGET]]
        status = flight.status if flight.status >= 300 else 0
        call = list(target.calls)[row[CONTENT]["call"]] if target.calls and row[KIND] == REQUEST else ""
        phase = self._phase_at(row[DUE])
        if not self.keep_everything:
            if not self._scenario.samples or label in SKIPPED:
                return
            if not self._quota.takes((row[TARGET], row[KIND], call, label, status), row[EFFECTS], phase):
                return
        latency_ms = (flight.ended - flight.due) * 1000
        sample = Sample(target.name, KINDS[row[KIND]], label, row[DUE], latency_ms, "", call=call, status=status)
        sample.faults = self._name_faults(row[EFFECTS])
        sample.phase = phase
        sample.request_id = row[TRACE][TRACE_ID].decode()
        body = flight.body
        if body is not None and not status:
            body = self._routes.codecs[row[TARGET]].shown(row, body, is_reply=True)
        reply = self._text(_reply(flight.head, body, items))
        if self.keep_everything:  # `recstress check` stores nothing
            sample.reply = without_cookies(reply)
            self._add_for_check(sample, flight, body)
        elif items:
            sample.reply = reply[:_SAMPLE_CHARACTERS]
        else:
            sample.reply = scrub(reply, unusable=CODE_OF.get(label) == 442)[:_SAMPLE_CHARACTERS]
        self._samples.append(sample)

    def _phase_at(self, due: float) -> str:
        if due < self._scenario.warm_up:
            return WARM_UP
        return self._phases[bisect_right(self._starts, due) - 1]

    def _add_for_check(self, sample: Sample, flight: Flight, body: bytes | None) -> None:
        """The request as it went, the labels, and where the list may be if it was not found."""
        row = flight.row
        if flight.request:
            head, sent = self._routes.transports[row[TARGET]].unframe(flight.request)
            sent = self._routes.codecs[row[TARGET]].shown(row, sent, is_reply=False)
            sample.request = without_cookies(self._text(head + _BLANK + sent))
        requests = self._scenario.targets[row[TARGET]].requests
        if not requests or row[KIND] != REQUEST:
            return
        call = requests[sample.call]
        if flight.labels is not None:
            sample.labels = {name: self._text(flight.labels.get(name, "").encode()) for name in call.labels}
        if flight.reason in ("wrong_shape", "empty_list") and not call.scores:
            sample.likely_items = self._secrets.mask(suggest_items(body or b"", call.items) or "")

    def _text(self, data: bytes) -> str:
        """A word that the cut goes through is left out, since half an address or a secret would not be recognised."""
        if len(data) > _READ_BYTES:
            data = data[: _READ_BYTES - 100] + data[_READ_BYTES - 100 : _READ_BYTES].rstrip(_WORD)
        return self._secrets.mask(data.decode(errors="replace"))

    def take(self) -> list[Sample]:
        samples, self._samples = self._samples, []
        return samples
