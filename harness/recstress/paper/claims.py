"""The paper's findings, each held against the rerun by a rule that is stated beside it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from recstress.analyze.live_experiments.experiment import Course, Experiment
from recstress.analyze.live_experiments.significance import ALPHA, rank_agreement
from recstress.analyze.run.summary import Targets
from recstress.paper.rerun import Rerun
from recstress.report.text import count, ms, number, percent


class Claim(NamedTuple):
    item: str
    paper: str
    ours: str
    rule: str
    status: str


def _status(holds: object, how: str = "emerged") -> str:
    return how if holds else "not reproduced"


def claims(rerun: Rerun) -> Iterator[Claim]:
    yield from _online(rerun.experiments)
    yield from _errors(rerun.runs["2016"])
    yield from _offline(rerun.runs, rerun.experiments["Recency2"].periods["2016"].systems)


def _online(experiments: dict[str, Experiment]) -> Iterator[Claim]:
    periods = experiments["Recency2"].periods
    ctrs = [period.systems["Recency"].ctr for period in periods.values()]
    ours = " and ".join(map(percent, ctrs))
    yield Claim(
        item="Table 1, Figures 2, 3, 6",
        paper="Recency's CTR is 0.96% and 0.83%",
        ours=ours,
        rule="0.7% to 1.1%",
        status=_status(all(0.007 <= ctr <= 0.011 for ctr in ctrs), "calibrated"),
    )
    first = {name: each.ctr for name, each in periods["2015"].systems.items()}
    ours = f"{percent(1 - first['RecencyRandom'] / first['Recency'], 2)} below Recency"
    yield Claim(
        item="Table 1",
        paper="RecencyRandom is last in 2015, 16% below Recency",
        ours=ours,
        rule="it is last",
        status=_status(first["RecencyRandom"] == min(first.values())),
    )
    changed = sum(p < ALPHA for p in experiments["Recency2"].between_periods[0].p_values.values())
    yield Claim(
        item="Table 1",
        paper="2 of 4 systems differ from themselves a year later",
        ours=f"{changed} of 4",
        rule="at least one",
        status=_status(changed),
    )
    daily = sorted(ctr for ctr in periods["2016"].systems["Recency"].daily.ctr if ctr)
    swing = daily[-1] / daily[0]
    yield Claim(
        item="Figure 1",
        paper="daily CTR varies tenfold",
        ours=f"{number(swing, 2)}-fold",
        rule="at least fivefold",
        status=_status(swing >= 5, "calibrated"),
    )
    twins = [period.against_baseline["Recency"] for period in periods.values()]
    ours = (
        f"{twins[0].significant_days} and {twins[1].significant_days} days; "
        f"verdicts {twins[0].verdict} and {twins[1].verdict}"
    )
    yield Claim(
        item="Table 2",
        paper="identical twins differ significantly on 2 and 27 days",
        ours=ours,
        rule="on some day",
        status=_status(any(each.significant_days for each in twins)),
    )
    days = [
        period.against_baseline["Recency"].significant_days for period in experiments["RecencyRandom"].periods.values()
    ]
    yield Claim(
        item="Table 3",
        paper="Recency's lead over RecencyRandom comes and goes: 20 days, then 0",
        ours=f"{days[0]} days, then {days[1]}",
        rule="one period has under half the other's",
        status=_status(min(days) < max(days) / 2),
    )


def _errors(targets: Targets) -> Iterator[Claim]:
    random = targets["RecencyRandom"]
    own = random.errors["442"]
    others = max(each.errors["442"] for each in targets.values() if each is not random)
    ours = f"{count(own)} ({percent(own / random.requests, 2)}), against at most {count(others)}"
    excess = own >= 5 * others and own >= 0.01 * random.requests
    yield Claim(
        item="Table 4",
        paper="RecencyRandom has 26,608 code 442 (6% of its requests), against at most 1,390",
        ours=ours,
        rule="5 times the others', and 1% of its requests",
        status=_status(excess, "calibrated"),
    )
    starts = [each.clusters.start for each in targets.values()]
    rises = [each.clusters.rise for each in targets.values()]
    for clusters, words in ((starts, "at start-up"), (rises, "where load rises")):
        clustered = sum(cluster.clustered for cluster in clusters if cluster)
        yield Claim(
            item="Table 4",
            paper=f"errors cluster {words}",
            ours=f"for {clustered} of 4 systems, on servers set to warm up and scale late",
            rule="for 2 or more",
            status=_status(clustered >= 2),
        )


def _offline(runs: Mapping[str, Targets], online: dict[str, Course]) -> Iterator[Claim]:
    totals = {name: each.offline.all for name, each in runs["offline"].items() if each.offline}
    scores = {name: each.per_mille or 0 for name, each in totals.items()}
    ours = ", ".join(f"{name} {number(score)}" for name, score in scores.items())
    yield Claim(
        item="Table 5, Figure 4",
        paper="offline, RecencyRandom is last: 6, 3 and 5 per mille",
        ours=ours,
        rule="it is last",
        status=_status(scores["RecencyRandom"] == min(scores.values())),
    )
    invalid = {name: each.invalid for name, each in totals.items()}
    share = invalid["RecencyRandom"] / runs["offline"]["RecencyRandom"].requests
    alone = share >= 0.01 and sum(invalid.values()) == invalid["RecencyRandom"]
    yield Claim(
        item="Table 5",
        paper="only RecencyRandom has invalid replies, 9% of its own",
        ours=", ".join(f"{name} {count(n)}" for name, n in invalid.items()),
        rule="only it, and 1% of its own",
        status=_status(alone, "calibrated"),
    )
    tau = rank_agreement(scores, {name: each.ctr for name, each in online.items()})
    yield Claim(
        item="Tables 1 and 5",
        paper="the offline order is not the online one",
        ours=f"Kendall's tau {number(tau, 2)}",
        rule="tau below 1",
        status=_status(tau is not None and tau < 0.99),
    )
    means = {name: each.latency_ms.mean or 0 for name, each in runs["extreme"].items()}
    slowest = all(means["RecencyRandom"] >= 2 * mean for name, mean in means.items() if name != "RecencyRandom")
    yield Claim(
        item="Table 6, Figure 5",
        paper="under extreme load RecencyRandom is 7 to 9 times as slow",
        ours=", ".join(f"{name} {ms(mean)}" for name, mean in means.items()),
        rule="twice as slow as both",
        status=_status(slowest),
    )
