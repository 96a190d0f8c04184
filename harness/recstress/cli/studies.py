"""`capacity`, `sweep`, `explore` and `paper`: commands that make several runs."""

from argparse import Namespace
from functools import partial

from recstress.cli.output import deliver, folder_for
from recstress.cli.runs import prepared
from recstress.errors import Refusal
from recstress.paper.document import Paper, paper_document
from recstress.paper.recompute import recompute
from recstress.paper.rerun import rerun
from recstress.report.documents.exploration import exploration_document
from recstress.report.documents.study import capacity_document, sweep_document
from recstress.report.renderers.terminal import say
from recstress.scenario.load_shapes import MAX_RATE
from recstress.study.capacity import check_searchable, find_capacity
from recstress.study.explore import Explorer, check_explorable
from recstress.study.sweep import plan_sweep, run_sweep
from recstress.study.trials import Runner
from recstress.toxiproxy.kept_links import links_held

_announce = partial(say, stderr=True)


def capacity(given: Namespace) -> int:
    scenario, options = prepared(given)
    check_searchable(scenario)
    if given.max_rate > MAX_RATE:
        raise Refusal(f"--max-rate: a run has at most {MAX_RATE:,} messages a second")
    with folder_for("capacity", given.out) as folder, links_held(scenario, _announce):
        result = find_capacity(scenario, given.max_rate, Runner(options, folder, _announce))
    return deliver(capacity_document(result), given, result, folder)


def sweep(given: Namespace) -> int:
    scenario, options = prepared(given)
    words = ",".join(given.values).split(",")
    variants = plan_sweep(scenario, given.vary, [word.strip() for word in words if word.strip()])
    with folder_for("sweep", given.out) as folder, links_held(scenario, _announce):
        result = run_sweep(variants, given.vary, Runner(options, folder, _announce))
    return deliver(sweep_document(result), given, result, folder)


def explore(given: Namespace) -> int:
    scenario, options = prepared(given)
    check_explorable(scenario)
    with folder_for("explore", given.out) as folder, links_held(scenario, _announce):
        result = Explorer(scenario, Runner(options, folder, _announce)).run()
    return deliver(exploration_document(result), given, result, folder)


def paper(given: Namespace) -> int:
    with folder_for("paper", given.out) as folder:
        result = Paper(recompute(), rerun(given.full, folder, _announce))
    return deliver(paper_document(result), given, result, folder)
