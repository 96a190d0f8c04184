"""The first screens of `capacity`, `sweep`, `compare` and `trend`."""

from benchmarks.moving.kinds import NO_DEFECT, server_of, settings
from benchmarks.moving.virtual import virtual_run

from recstress.analyze.comparing.compare import compare
from recstress.analyze.measures.measure import Margins
from recstress.records.folder import RunFolder
from recstress.report.documents.comparison import compare_document
from recstress.study.trials import Trial
from support.pages import capacity, nightly, sweep
from support.synthetic import LATE, synthetic


def answers(document):
    """What happened, what it cost, what to do and what was not checked."""
    return [" ".join(block.items) for section in document.sections if section.opens for block in section.blocks]


def test_capacity_says_what_broke_what_that_cost_and_what_rate_to_keep_below(tmp_path):
    document = capacity(tmp_path, highest=425)
    happened, cost, advice, unchecked = answers(document)
    assert document.headline.startswith("t holds 400 messages a second")
    assert "At 425 messages a second it failed 20% of requests." in document.headline
    assert "At 425 messages a second, t failed 20% of requests (most were late; the limit is 1%)." in happened
    assert "cost t 20% of its simulated clicks" in cost and "are not measured" in cost
    assert "well below 400 messages a second" in advice and "--rate 425" in advice
    assert "whether the lists degrade under load" in unchecked


def test_a_search_that_never_broke_its_target_prices_nothing(tmp_path):
    _, cost, advice, _ = answers(capacity(tmp_path, highest=200))
    assert "no harm to price" in cost and "a higher --max-rate" in advice


def test_a_sweep_tells_of_its_first_failure_and_keeps_the_other_levels_for_later(tmp_path):
    document = sweep(tmp_path)
    happened, cost, advice, unchecked = answers(document)
    assert document.headline.startswith("t passed only at rate = 200 and 400 messages a second. At 800 it failed 20%")
    assert "At rate = 800, t failed 20% of requests" in happened
    assert "rate = 800 costs 20" in cost and "rate = 400" not in cost
    assert "rate = 400" in document.sections[-1].blocks[0].items[0]
    assert "If rate = 800 can happen" in advice and "Only rate was varied" in unchecked


def test_a_study_that_is_interrupted_at_once_claims_nothing(tmp_path):
    def interrupted(scenario, options, out):
        raise KeyboardInterrupt

    for document in (sweep(tmp_path, interrupted), capacity(tmp_path, interrupted)):
        assert document.verdict == "inconclusive"
        assert "no firm result. It was interrupted." in document.headline


def test_a_trend_names_the_two_runs_to_look_between_and_makes_up_no_cost(tmp_path):
    happened, cost, advice, unchecked = answers(nightly(tmp_path, [2, 60]))
    assert happened.startswith("In the newest run, night-2 (commit=c2), t got worse: the time in which 50%")
    assert "run that again first" in advice and "between night-1 (commit=c1) and night-2 (commit=c2)" in advice
    assert cost.startswith("That is not known.") and "how many lists get worse" in unchecked


def test_a_comparison_says_when_the_candidate_failed_its_requests(tmp_path):
    main = synthetic(tmp_path / "main", calm=False)
    broken = {"reason": "http_status", "status": 500}
    new = synthetic(tmp_path / "new", 1000, lambda _, due: broken if 6 <= due < 8 else {}, calm=False)
    happened, *_ = answers(compare_document(compare([main, new], None, Margins())))
    assert "The failures of new/t came from 6 s to 8 s." in happened


def test_requests_that_a_fault_made_late_do_not_explain_a_targets_own_failures(tmp_path):
    def record(index, _):
        if index % 10 < 3:
            return LATE | {"effects": 1, "faults": "latency"}
        return {"reason": "http_status", "status": 500} if index % 10 == 3 else {}

    def trial(scenario, options, out):
        faults = [{"kind": "latency", "latency": "300ms", "share": 0.3}]
        return Trial.of(synthetic(out, 200, record, calm=False, faults=faults))

    happened, *_ = answers(sweep(tmp_path, trial))
    assert "beyond those that injected faults made fail" in happened and "most were late" not in happened


def test_a_fallback_that_the_load_causes_is_told_once_and_not_blamed_on_certain_users(tmp_path, log):
    folders = []
    for name, defect in (("main", NO_DEFECT), ("new", "popular")):
        virtual_run(settings(log, "http://127.0.0.1:1", seed=1), server_of("learns", defect, 1), tmp_path / name)
        folders.append(RunFolder.open(tmp_path / name))
    document = compare_document(compare(folders, None, Margins()))
    happened, _, advice, _ = answers(document)
    assert document.headline.endswith("of requests with a popular fallback.")
    assert "came throughout the run" in happened and "of the users" not in happened
    assert "under load" in advice and "missing feature" not in advice and "margin" not in advice
