"""What `recstress check` shows: each message with its reply, and then a verdict on each."""

import json

from recstress.records.record import Sample
from recstress.report.sentences.explanations import EXPLANATIONS, explanation
from recstress.report.text import ms
from recstress.taxonomy import ACCEPTED, CODE_OF, UNSENT, status_name


def _title(sample: Sample) -> str:
    title = f"{sample.target}: {sample.kind}"
    return f"{title} {sample.call}" if sample.call else title


def _outcome(sample: Sample) -> str:
    label = sample.label
    if label in UNSENT:
        return f"{label}: it {EXPLANATIONS[label]}"
    took = ms(sample.latency_ms)
    if label == "ok":
        return f"ok ({took})"
    if label == ACCEPTED:
        return f"{label}: it {EXPLANATIONS[label]} ({took})"
    what = f"got {status_name(sample.status)}" if label == "http_status" else EXPLANATIONS.get(label)
    return f"{label} (our class {CODE_OF[label]}): it {what} ({took})"


def _marked(mark: str, text: str) -> list[str]:
    return [f"{mark} {line}" for line in text.replace("\r\n", "\n").rstrip("\n").split("\n")]


def exchange(sample: Sample) -> str:
    if sample.label not in CODE_OF:
        which = f"the list of {sample.call}" if sample.call else "the list"
        return f"flag {sample.label}: {which} {explanation(sample.label)}"
    lines = ["", _title(sample)]
    if sample.label not in UNSENT:
        lines += _marked(">", sample.request)
        lines += _marked("<", sample.reply)
    lines += [f"label {name}: {value or 'not in this reply'}" for name, value in sample.labels.items()]
    lines.append(_outcome(sample))
    if sample.likely_items:
        quoted = json.dumps(sample.likely_items, ensure_ascii=False)
        lines.append(f"The list seems to be elsewhere. Try: items = {quoted}")
    return "\n".join(lines)


def verdicts(samples: list[Sample]) -> list[str]:
    exchanges = [sample for sample in samples if sample.label in CODE_OF]
    width = max(len(_title(sample)) for sample in exchanges)
    lines = []
    for sample in exchanges:
        verdict = "FAIL" if CODE_OF[sample.label] else "pass"
        lines.append(f"{verdict}  {_title(sample):<{width}}  {_outcome(sample)}")
    return lines
