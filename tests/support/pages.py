"""A page of each kind, from made-up records, so that no load is sent."""

from unittest.mock import patch

import numpy as np
import pyarrow as pa
from benchmarks.moving.kinds import settings
from benchmarks.moving.shop import write_log

from recstress.analyze.comparing.compare import compare
from recstress.analyze.comparing.trend import trend
from recstress.analyze.measures.measure import Margins
from recstress.api import Run
from recstress.records.manifest import INTERRUPTED
from recstress.report.documents.comparison import compare_document
from recstress.report.documents.exploration import exploration_document
from recstress.report.documents.study import capacity_document, sweep_document
from recstress.report.documents.trend import trend_document
from recstress.scenario.model import Scenario
from recstress.study import trials
from recstress.study.capacity import find_capacity
from recstress.study.explore import Explorer
from recstress.study.sweep import plan_sweep, run_sweep
from recstress.supervise.options import Options
from support.synthetic import LATE, nights, synthetic
from support.virtual_trials import STORE, URL, Caller, VirtualRunner

_CATALOGUE = pa.table({"item": list(map(str, range(600))), "added_ms": range(600)})
_POPULAR = list("123456")
_STARTED = {"started": "2026-03-01T02:00:00+00:00"}


def _own_list(user):
    return [str((37 * user + 101 * place) % 600) for place in range(6)]


def paged_run(path, manifest=None, **given):
    """200 views of a page of two calls. After 5 s, `feed` has one list for all. Ten replies of `similar` are late."""

    def record(index, _):
        view, second = divmod(index, 2)
        row = {"seq": view, "due_s": view / 20 + second / 100, "page": "home", "user": str(view), "appeal": np.nan}
        if not second:
            return row | {"call": "feed", "deadline_ms": 100.0, "items": _POPULAR if view >= 100 else _own_list(view)}
        row |= {"call": "similar", "deadline_ms": 250.0, "items": _own_list(view)}
        return row if view % 20 else row | LATE

    call = {"path": "/{user}", "items": "@"}
    calls = {"feed": call, "similar": call | {"deadline": "250ms"}}
    target = {"name": "t", "url": URL, "protocol": "http", "calls": calls, "pages": {"home": {"calls": list(calls)}}}
    return synthetic(path, 400, record, manifest=_STARTED | (manifest or {}), targets=[target], calm=False, **given)


def _builds(path, names, **given):
    """Each target gets the same 300 requests. The one named `new` falls back for every third."""

    def record(index, _):
        seq, place = divmod(index, len(names))
        items = _POPULAR if names[place] == "new" and seq % 3 == 0 else _own_list(seq)
        return {"target": names[place], "seq": seq, "due_s": seq / 30, "user": f"u{seq}", "items": items}

    given |= {"targets": [{"name": name, "url": URL} for name in names], "world": {"catalogue": "items.csv"}}
    return synthetic(path, 300 * len(names), record, manifest=_STARTED, catalogue=_CATALOGUE, **given)


def overloaded(scenario, options, out):
    """A trial in which a fifth of the replies are late above 400 a second."""

    def record(index, _):
        row = {"user": str(index), "items": _own_list(index), "latency_ms": scenario.load.rate / 30 + index % 7}
        return row | LATE if scenario.load.rate > 400 and index % 5 == 0 else row

    return trials.Trial.of(synthetic(out, 200, record, calm=False))


def _scenario():
    return Scenario.model_validate({"targets": [{"name": "t", "url": URL}], "load": {"rate": 200}})


def _runner(folder):
    return trials.Runner(Options(), folder, lambda _: None)


def capacity(folder, trial=overloaded, highest=1000):
    with patch.object(trials, "trial", trial):
        return capacity_document(find_capacity(_scenario(), highest, _runner(folder)))


def sweep(folder, trial=overloaded, rates=("200", "400", "800")):
    with patch.object(trials, "trial", trial):
        return sweep_document(run_sweep(plan_sweep(_scenario(), "rate", list(rates)), "rate", _runner(folder)))


def nightly(folder, latencies_ms=(20, 20, 20, 20, 30, 30)):
    return trend_document(trend(nights(folder / "nights", latencies_ms), lambda _: None))


def _interrupted_run(folder):
    faults = [{"kind": "reset", "name": "flaky network", "share": 0.1, "from": "6s"}]
    manifest = {"problems": [INTERRUPTED]}
    return Run(paged_run(folder / "run", manifest, missing=2000, load={"duration": "60s"}, faults=faults)).document


def _mirrored_run(folder):
    return Run(_builds(folder / "run", ["main", "new"], assignment="mirror")).document


def _comparison(folder):
    return compare_document(compare([_builds(folder / "run", ["main", "new"])], "main", Margins()))


def _exploration(folder):
    write_log(folder / "views.csv", seed=0, users=2500)
    given = settings(folder / "views.csv", URL, seed=1) | {"services": [STORE]}
    given["load"]["rate"] = 120
    return exploration_document(Explorer(Scenario.model_validate(given), VirtualRunner(folder, Caller())).run())


# By kind, what makes its document in an empty folder.
KINDS = {
    "run": _interrupted_run,
    "mirrored": _mirrored_run,
    "compare": _comparison,
    "capacity": capacity,
    "sweep": sweep,
    "explore": _exploration,
    "trend": nightly,
}
