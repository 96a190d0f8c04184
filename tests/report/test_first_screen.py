"""What the first screen of a run's report says, on records that are made to order."""

import re

import pytest
from benchmarks.moving.kinds import NO_DEFECT, server_of, settings
from benchmarks.moving.virtual import virtual_run
from markdown_it import MarkdownIt

from recstress.api import Run
from recstress.records.manifest import INTERRUPTED
from recstress.report.document import Bullets, Document, Section
from recstress.report.renderers.html import html
from recstress.report.renderers.markdown import markdown
from recstress.report.renderers.terminal import show
from recstress.report.sentences.gate_words import the_limit
from recstress.scenario.gates import Gates
from recstress_targets.algorithms import Learner, View
from support.pages import paged_run
from support.synthetic import LATE, every, synthetic

RESET = {"kind": "reset", "share": 0.1, "from": "2s", "until": "4s"}


def first_screen(run):
    """The headline, and then each answer."""
    blocks = [block for section in run.document.sections if section.opens for block in section.blocks]
    return [run.document.headline, *(" ".join(block.items) for block in blocks)]


def reset(index, due):
    hit = 2 <= due < 4 and index % 10 == 0
    return {"reason": "reset", "status": 0, "effects": 1, "faults": "reset"} if hit else {}


def test_a_loud_failure_says_what_when_the_cost_and_the_remedy_in_every_format(tmp_path, capsys):
    run = Run(synthetic(tmp_path, 1000, lambda index, due: LATE if 6 <= due < 7 else {}, gates={"p99": "50ms"}))
    headline, happened, cost, advice, unchecked = answers = first_screen(run)
    assert headline == "t failed 100 of 1,000 requests (10%), from 6 s to 7 s."
    assert "100 came after the deadline of 100 ms" in happened
    assert "10% of its simulated clicks" in cost and "are not measured" in cost
    assert "trace ids" in advice and "no fault was injected" in unchecked
    assert not re.search(r"error_rate|p99|per mille|408", " ".join(answers))
    show(run.document)
    for text in (capsys.readouterr().out, markdown(run.document)):
        opening = text.partition("Gates")[0]
        assert headline in opening and cost in opening


def test_a_fault_on_a_tenth_of_the_requests_is_no_outage(tmp_path):
    run = Run(synthetic(tmp_path, 1000, reset, faults=[RESET]))
    assert run.verdict == "pass"
    assert 'The other 20 were made to fail by the injected fault "reset" (from 2 s to 4 s)' in first_screen(run)[1]
    text = markdown(run.document)
    assert "set to hit 10% of the traffic from 2 s to 4 s, 20 requests to t failed" in text
    assert "20 of 20" not in text and "Injected and observed" in text


def test_no_figure_stands_beside_another_for_the_same_thing(tmp_path):
    run = Run(synthetic(tmp_path, 1000, lambda index, due: LATE if 8 <= due < 9 else reset(index, due), faults=[RESET]))
    assert run.document.headline == "t failed 100 of 1,000 requests, from 8 s to 9 s."
    assert "With nothing left out, the share is 12% for error_rate of t." in markdown(run.document)
    (where,) = (line for line in run.findings if "were due from" in line)
    assert "leaving aside what an injected fault" in where and "100 failed requests" not in where


@pytest.mark.parametrize(("latency_ms", "named"), [(15.0, False), (80.0, True)])
def test_a_slow_window_is_named_only_near_the_deadline(tmp_path, latency_ms, named):
    run = Run(synthetic(tmp_path, 1000, lambda index, due: {"latency_ms": latency_ms} if 5 <= due < 5.5 else {}))
    assert [found["by"] for found in run.summary["targets"]["t"]["slices"]] == ["time"]
    assert any("slow requests" in line for line in run.findings) == named


def test_an_interrupted_run_says_when_it_stopped(tmp_path):
    folder = synthetic(tmp_path, 100, missing=500, manifest={"problems": [INTERRUPTED]}, load={"duration": "60s"})
    document = Run(folder).document
    assert "interrupted" in document.headline and "stopped after 9.9 s of the planned 60 s" in document.headline
    assert "stopped after 9.9 s" in document.subtitle and "60 s of" not in document.subtitle


@pytest.mark.parametrize("harmed", [False, True])
def test_an_interrupted_run_does_not_dismiss_the_harm_that_it_saw(tmp_path, harmed):
    given = {"missing": 500, "manifest": {"problems": [INTERRUPTED]}, "load": {"duration": "60s"}}
    run = Run(synthetic(tmp_path, 100, lambda index, _: LATE if harmed and index % 2 else {}, **given))
    assert ("Look into the harm" in first_screen(run)[3]) == harmed


def test_a_fault_ends_where_an_interrupted_run_does(tmp_path):
    given = {"load": {"duration": "60s"}, "faults": [RESET | {"until": "60s"}]}
    run = Run(synthetic(tmp_path, 100, reset, missing=500, manifest={"problems": [INTERRUPTED]}, **given))
    assert re.search(r'"reset" \(from 2 s to (9\.9|10|12) s\)', first_screen(run)[1])


@pytest.mark.parametrize(
    ("fails", "when"),
    [(lambda due: due >= 6.2, "from 6 s to 10 s."), (lambda due: due in (1, 3, 6), "at scattered moments.")],
)
def test_trouble_neither_ends_too_soon_nor_fills_the_time_between_failures(tmp_path, fails, when):
    run = Run(synthetic(tmp_path, 200, lambda index, due: LATE if fails(due) else {}))
    assert run.document.headline.endswith(when)


def test_a_crash_comes_before_the_failures_that_it_caused(tmp_path):
    run = Run(synthetic(tmp_path, 200, every(2, reason="refused", status=0), manifest={"dead": {"t": "refused"}}))
    assert first_screen(run)[1].startswith("t no longer served once the load was over. t failed 100 of 200 requests")


def test_the_findings_are_few_and_do_not_repeat_the_first_screen(tmp_path):
    names = list("abcdefg")

    def record(index, due):
        row = {"target": names[index % 7], "seq": index // 7, "duplicate": index % 5 == 0}
        return row | LATE if 8 <= due < 9 else row | reset(index, due)

    targets = [{"name": name, "url": "http://127.0.0.1:1"} for name in names]
    run = Run(synthetic(tmp_path, 2800, record, targets=targets, assignment="mirror", faults=[RESET]))
    sections = {section.title: section.blocks[0] for section in run.document.sections}
    shown = (sections.get("Findings") or sections["Findings on each target"]).items
    assert 0 < len(shown) <= 5 < len(run.findings)
    assert not [line for line in shown if "of 400 requests failed" in line]
    assert "of 400 requests failed" in " ".join(sections["Further findings"].items)


def test_a_run_that_the_generator_held_up_gives_the_remedy_and_no_cost(tmp_path):
    held_up = LATE | {"latency_ms": 150.0, "send_lag_ms": 145.0, "lag_ms": 145.0}
    run = Run(synthetic(tmp_path, 1000, lambda index, due: held_up if 6 <= due < 7 else {}))
    headline, happened, cost, advice, _ = first_screen(run)
    assert run.verdict == "inconclusive" and "Toxiproxy" not in headline
    assert happened.startswith("The run cannot say for sure") and cost.startswith("That is not known")
    assert "add --workers" in advice


def test_a_page_gives_the_rate_and_sets_off_names_and_commands(tmp_path):
    document = Run(synthetic(tmp_path, 1000)).document
    assert "10 s of constant load, on average 100 requests a second" in document.subtitle
    page = html(document).partition("<script>")[0]
    assert "<strong>t</strong> answered" in page and "<code>recstress capacity</code>" in page and "`" not in page
    assert "- `recstress capacity` finds" in markdown(document)


@pytest.mark.parametrize("text", ["`<b>x</b>`", "`a|b` and `c", "``[l](u)``", "`@all`", "\\`a`*b*"])
def test_foreign_text_in_backticks_stays_text(text):
    document = Document("title", text, [Section("Findings", [Bullets([text])], brief=True)], names=["<b>"])
    tokens = [child for token in MarkdownIt().parse(markdown(document)) for child in token.children or []]
    assert {token.type for token in tokens} <= {"text", "code_inline"}
    assert "<b>x" not in html(document).partition("<script>")[0]


def test_no_limit_goes_by_the_name_of_its_gate():
    gates = [key for key, value in Gates() if not isinstance(value, dict)]
    gates += ["p99.9", "codes.408", "flags.wrong_publisher", "delivery.warm_up.item_update", "freshness.new"]
    assert not [gate for gate in gates if re.search(r"_|408|p99|degraded|outlasting|collapsed", the_limit(gate))]


def test_the_demos_recommender_learns_a_users_category_and_what_they_saw():
    learner = Learner()
    for item in range(1, 61):
        learner.view(View(1, item, 0, user=0, category=item % 2))
    lists = []
    for user in range(1, 16):
        learner.view(View(1, 1, 0, user, category=1))
        lists.append(learner.recommend(View(1, 0, 0, user), 6))
    items = [item for each in lists for item in each]
    assert 1 not in items and sum(item % 2 for item in items) > 0.7 * len(items)
    assert len(set(map(tuple, lists))) == len(lists)


def test_calls_share_an_open_question_and_a_group_that_had_all_failures_is_said_to(tmp_path):
    _, happened, _, _, unchecked = first_screen(Run(paged_run(tmp_path)))
    assert 'whether the lists degrade under load, in the calls "feed" and "similar", because' in unchecked
    assert "All of those requests came from users with id mod 20 = 0" in happened


def test_a_pass_that_could_not_judge_all_of_the_lists_does_not_say_that_they_held(tmp_path, log):
    server = server_of("frequency-cap", NO_DEFECT, 1)
    run, _, _ = virtual_run(settings(log, "http://127.0.0.1:1", seed=1), server, tmp_path / "run")
    assert run.document.headline.startswith("t answered every request in time. Not judged: whether users get each")
