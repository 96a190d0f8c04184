"""What `recstress check` shows: each message with its reply, and then a verdict on each."""

import json

from recstress.records.record import Sample
from recstress.report.sentences.explanations import EXPLANATIONS
from recstress.report.text import ms
from recstress.taxonomy import CODE_OF, SKIPPED, status_name


def _title(sample: Sample) -> str:
    return f"{sample.target}: {sample.kind}" + f" {sample.call}" * bool(sample.call)


def _outcome(sample: Sample) -> str:
    label = sample.label
    if label in SKIPPED:
        return f"{label}: it {EXPLANATIONS[label]}"
    what = f"got {status_name(sample.status)}" if label == "http_status" else EXPLANATIONS.get(label)
    return (
        "ok" if label == "ok" else f"{label} (our class {CODE_OF[label]}): it {what}"
    ) + f" ({ms(sample.latency_ms)})"


def exchange(sample: Sample) -> str:
    if sample.label not in CODE_OF:
        return f"flag {sample.label}: the list {f'of {sample.call} ' * bool(sample.call)}{EXPLANATIONS[sample.label]}"
    lines = ["", _title(sample)]
    for mark, text in ((">", sample.request), ("<", sample.reply)) if sample.label not in SKIPPED else ():
        lines += [f"{mark} {line}" for line in text.replace("\r\n", "\n").rstrip("\n").split("\n")]
    lines += [f"label {name}: {value or 'not in this reply'}" for name, value in sample.labels.items()]
    lines.append(_outcome(sample))
    if sample.likely_items:
        lines.append(
            f"The list seems to be elsewhere. Try: items = {json.dumps(sample.likely_items, ensure_ascii=False)}"
        )
    return "\n".join(lines)


def verdicts(samples: list[Sample]) -> list[str]:
    exchanges = [sample for sample in samples if sample.label in CODE_OF]
    width = max(len(_title(sample)) for sample in exchanges)
    return [
        f"{'FAIL' if CODE_OF[each.label] else 'pass'}  {_title(each):<{width}}  {_outcome(each)}" for each in exchanges
    ]
