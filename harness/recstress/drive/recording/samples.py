"""A few replies that show each reason, status and flag."""

import json
import string
from bisect import bisect_right
from functools import partial

from recstress.drive.recording.masked_replies import scrub, without_cookies
from recstress.drive.sending.routes import Routes
from recstress.ids import Id
from recstress.plan.plan import Plan
from recstress.plan.rows import CONTENT, DUE, EFFECTS, KIND, TARGET, TRACE
from recstress.plan.traces import TRACE_ID
from recstress.protocols.http.replies import suggest_items
from recstress.records.record import Quota, Sample
from recstress.secret import Secrets
from recstress.taxonomy import CODE_OF, KINDS, REQUEST, SKIPPED, WARM_UP
from recstress.transport.flight import Flight

_SAMPLE_CHARACTERS = 600
_READ_BYTES = 4000
_BLANK = b"\r\n\r\n"
_WORD = (string.ascii_letters + string.digits + "@.+%_-").encode()


class Sampler:
    def __init__(self, plan: Plan, routes: Routes, secrets: Secrets, keep_everything: bool) -> None:
        self._scenario, self._secrets, self.keep_everything = plan.scenario, secrets, keep_everything
        self._routes = routes
        self._samples: list[Sample] = []
        self._quota, self._faults = Quota(), plan.routing.label
        self._starts, self._phases = zip(*((piece.start, piece.phase) for piece in plan.timeline.pieces), strict=True)

    def offer(self, flight: Flight, label: str, items: list[Id] | None = None) -> None:
        """For a flag, the list is shown in place of the reply."""
        row, status = flight.row, flight.status if flight.status >= 300 else 0
        target, content = self._scenario.targets[row[TARGET]], row[CONTENT]
        call = list(target.calls)[content["call"]] if target.calls and row[KIND] == REQUEST else ""
        phase = WARM_UP if row[DUE] < self._scenario.warm_up else self._phases[bisect_right(self._starts, row[DUE]) - 1]
        wanted = self._scenario.samples and label not in SKIPPED
        if not (
            self.keep_everything
            or (wanted and self._quota.takes((row[TARGET], row[KIND], call, label, status), row[EFFECTS], phase))
        ):
            return
        latency_ms = (flight.ended - flight.due) * 1000
        sample = Sample(target.name, KINDS[row[KIND]], label, row[DUE], latency_ms, "", call=call, status=status)
        sample.faults, sample.phase, sample.request_id = (
            self._faults(row[EFFECTS]),
            phase,
            row[TRACE][TRACE_ID].decode(),
        )
        shown = partial(self._routes.codecs[row[TARGET]].shown, row)
        body = shown(flight.body, True) if flight.body is not None and not status else flight.body
        reply = json.dumps(items[:100]).encode() if items else flight.head + (b"" if body is None else _BLANK + body)
        if self.keep_everything:  # `recstress check` stores nothing
            sample.reply = without_cookies(self._text(reply))
            if flight.request:
                head, sent = self._routes.transports[row[TARGET]].unframe(flight.request)
                sample.request = without_cookies(self._text(head + _BLANK + shown(sent, False)))
            labels = target.requests[call].labels if flight.labels is not None and row[KIND] == REQUEST else ()
            sample.labels = {name: self._text((flight.labels or {}).get(name, "").encode()) for name in labels}
            if target.requests and row[KIND] == REQUEST and flight.reason in ("wrong_shape", "empty_list"):
                likely = suggest_items(body or b"", target.requests[call].items)
                sample.likely_items = self._secrets.mask(likely or "")
        else:
            text = self._text(reply)
            sample.reply = (text if items else scrub(text, CODE_OF.get(label) == 442))[:_SAMPLE_CHARACTERS]
        self._samples.append(sample)

    def _text(self, data: bytes) -> str:
        """A word that the cut goes through is left out, since half an address or a secret would not be recognised."""
        if len(data) > _READ_BYTES:
            data = data[: _READ_BYTES - 100] + data[_READ_BYTES - 100 : _READ_BYTES].rstrip(_WORD)
        return self._secrets.mask(data.decode(errors="replace"))

    def take(self) -> list[Sample]:
        samples, self._samples = self._samples, []
        return samples
