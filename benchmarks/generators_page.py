"""results/generators.md, from what the benchmark of generators measured."""

import statistics
import textwrap
from collections import defaultdict
from dataclasses import dataclass, field

from benchmarks.bench import machine, table
from benchmarks.peers import COUNTED_S, DURATION_S, PEERS, Pace
from benchmarks.replies import LIMIT, LISTS
from benchmarks.shop_files import HISTORY
from benchmarks.trial import SECONDS, Trial
from benchmarks.workloads import PREPARED, Workload

ROUNDS, STEP = 3, 1.08
_FULL = 0.9  # of its core, beyond which nginx may have held a tool back
_METHOD = (
    f"""**The default case** sends a shop's log, whose ids are texts such as `sku-17`. Each view is a POST with the
    user's last {HISTORY} items. nginx gives each user one of {LISTS} lists, always the same, in a reply of {LIMIT}
    items and 1.8 KB. Each reply has a label, and a request id of its own in its head. The ranker answers with its
    first {LIMIT} candidates.""",
    """**The rows with numeric ids** use the world that recstress makes up, and nginx gives everyone the same reply.
    Only there are the gates on flags turned off, though the flags are still worked out.""",
    f"""**recstress** runs its whole default path on that core, supervisor included. It makes each request, paces it in
    an open loop, reads and flags the list, and writes Parquet. It has its witnesses, whose calm requests go faster
    than by default. Its figure is the highest rate at which a run of {SECONDS} s had the verdict `pass`; one that was
    at most {STEP - 1:.0%} faster did not. Reading the log before the load, and the analysis after it, are not
    timed.""",
    f"""**The others** send requests of the same form, for {PREPARED:,} views. Theirs are all made beforehand, and
    go round in a closed loop, as fast as the tool can. Their figure is nginx's count in the best {COUNTED_S} s of
    {DURATION_S}, so a slow start costs them nothing. FastHttpUser, k6 and ghz parse the reply. Vegeta cannot, so it
    discards the body, and never looks at a list.""",
    "**The latency fault** comes from a Toxiproxy on the generator's core, for every tool.",
)


@dataclass
class Result:
    work: Workload
    best: list[Trial] = field(default_factory=list)  # the fastest run that passed, in each round
    peers: dict[str, list[Pace]] = field(default_factory=lambda: defaultdict(list))

    @property
    def rate(self) -> float:
        return statistics.median_low(each.rate for each in self.best)

    def rate_of(self, tool: str) -> float:
        return statistics.median(each.rate for each in self.peers[tool])


def _row(result: Result) -> list[str]:
    rates = [each.rate for each in result.best]
    ours = f"{result.rate:,.0f}"
    if len(rates) > 1:
        ours += f" ({min(rates):,.0f} to {max(rates):,.0f})"
    cells = {tool: f"{result.rate_of(tool):,.0f} ({result.rate / result.rate_of(tool):.1f} ×)" for tool in result.peers}
    return [result.work.title, ours, *(cells.get(tool, "") for tool in PEERS)]


def _where_faster(tool: str, results: list[Result]) -> str:
    leads = {each.work.title.strip("*"): each.rate_of(tool) / each.rate for each in results if tool in each.peers}
    faster = [f"{title} ({lead:.2f} times)" for title, lead in leads.items() if lead > 1]
    if not faster:
        return ""
    return f"**{tool} is faster than recstress** on {len(faster)} of its {len(leads)} workloads: {'; '.join(faster)}."


def _fault(result: Result) -> str:
    best = result.best[-1]
    return (
        f"With the latency fault, at {best.rate:,.0f} a second, Toxiproxy takes {best.proxy_us:.0f} µs of the core a "
        f"request, and the worker {best.worker_us:.0f} µs."
    )


def _nginx(results: list[Result]) -> str:
    trials = [best for result in results for best in result.best]
    busiest = max(each.nginx_us * each.rate / 1e6 for each in trials)
    text = (
        f"In the runs that gave its figures, recstress counted {sum(each.sent for each in trials):,} messages, and "
        f"nginx {sum(each.received for each in trials):,}. nginx used at most {busiest:.0%} of its core in them."
    )
    for result in results:
        for tool, paces in result.peers.items():
            if max(each.nginx_busy for each in paces) > _FULL:
                text += f' It may have held {tool} back in the row "{result.work.title.strip("*")}".'
    return text


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(" ".join(text.split()), 120, subsequent_indent=indent, break_on_hyphens=False)


def page(results: list[Result], versions: str) -> str:
    notes = [_where_faster(tool, results) for tool in PEERS]
    notes += [_fault(result) for result in results if result.work.latency_ms]
    paragraphs = "\n\n".join(_wrapped(note) for note in [*notes, _nginx(results)] if note)
    method = "\n".join(_wrapped(f"- {point}", "  ") for point in _METHOD)
    return f"""# Requests a second from one core

Measured by `make benchmark` on {machine()}, with {versions}.
A row in bold is the median of {ROUNDS} rounds, and any other is one round. In brackets are the range for recstress, and
how many times as fast it is.

{table(["workload", "recstress", *PEERS], list(map(_row, results)))}

{paragraphs}

## Method

The tools take turns on one core, against nginx on the other. The machine is noisy, so trust the ratios and not the
rates. Every figure counts HTTP requests, so a page counts three times, and a mirrored request twice.

{method}"""
