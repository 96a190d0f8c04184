"""The tables of the witnesses: an example, how many were asked, and what the run could see."""

from recstress.analyze.run.summary import Targets
from recstress.analyze.witnesses.planting import Planted
from recstress.report.document import Block, Table
from recstress.report.sentences.witness_findings import PLANTED
from recstress.report.text import NONE, count, percent


def _sight(share: float | None) -> str:
    return percent(share) if share else "blind"


def witness_tables(targets: Targets) -> list[Block]:
    examples, counts, sights = [], [], []
    for name, target in targets.items():
        witnesses = target.witnesses
        if not witnesses:
            continue
        counts.append([name, count(witnesses.calm), count(witnesses.loaded), count(witnesses.asked_again)])
        if witnesses.rules_out:
            sights.append([name, *(_sight(witnesses.rules_out[kind]) for kind in Planted)])
        if example := witnesses.example:
            examples.append([name, "under load", ", ".join(example.under_load or [NONE])])
            examples.append([name, "in calm", ", ".join(example.in_calm or [NONE])])
    who = "A witness is a user who visits once, in calm or under the load, and is asked again after it."
    how = "The least share of requests that would have been seen, found by planting each among the run's own answers."
    return [
        Table(["target", "asked", "items"], examples, title="One degraded list", labels=3),
        Table(["target", "visited in calm", "under load", "asked again"], counts, title="Witnesses", note=who),
        Table(["target", *PLANTED.values()], sights, title="What the run could see", note=how),
    ]
