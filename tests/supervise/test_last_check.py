"""Whether a target still serves after the load, and after the calm requests."""

import itertools
import json
from pathlib import Path

import pytest

from support.commands import cli, failed_gates
from support.learner import RECOMMEND, Learner, listing, target_at, write_views
from support.servers import after, http


def once_the_load_is_over(reply, but_for=0):
    """A learner, until it has had so many messages after the load."""
    learner, messages = Learner(), itertools.count()

    def answer(request):
        over = json.loads(Path("run-0/manifest.json").read_text())["busy"]
        return reply(request) if over and next(messages) >= but_for else learner(request)

    return answer


def run_on(run, server, **changes):
    load = {"log": write_views(), "rate": 150, "duration": "1s"}
    return run(**{"load": load, "deadline": "1s", "give_up": "1s", "targets": [target_at(server)]} | changes)


@pytest.mark.parametrize("reply", [lambda request: http(status=500), lambda request: None, after(60)])
@pytest.mark.slow
def test_a_target_that_stops_serving_during_the_calm_requests_fails(run, mock, reply):
    result = run_on(run, mock(once_the_load_is_over(reply, but_for=8)))
    assert failed_gates(result) == ["outlasting", "crashes"]
    assert result.document.headline.startswith("t no longer served once the load was over.")


def test_a_token_that_has_expired_is_no_death(run, mock):
    result = run_on(run, mock(once_the_load_is_over(lambda request: http(status=401))), calm=False)
    assert (result.verdict, result.summary["targets"]["t"]["dead"]) == ("pass", None)


def test_a_target_is_asked_what_it_served_and_not_what_it_rightly_refuses(run, mock):
    rows = [f"{1_767_225_600 + n},{'unknown' if n < 6 else f'u{n}'},sku-{n}\n" for n in range(400)]
    Path("log.csv").write_text("time,user,item\n" + "".join(rows))
    server = mock(lambda request: http(status=404) if "unknown" in request.path else listing([request.path]))
    target = {"name": "t", "url": server.url, "protocol": "http", "recommend": RECOMMEND}
    load = {"log": "log.csv", "rate": 200, "duration": "1s"}
    assert run(load=load, deadline="1s", calm=False, gates={"error_rate": "10%"}, targets=[target]).verdict == "pass"


@pytest.mark.slow
def test_a_run_folder_that_lost_a_table_does_not_pass(run, mock):
    result = run_on(run, mock(Learner()))
    assert result.verdict == "pass"
    (result.path / "calm.parquet").unlink()
    assert "has lost calm.parquet" in cli("report", result.path, status=3).stdout


@pytest.mark.slow
def test_a_feed_that_never_repeats_an_item_gets_its_report(run, mock):
    numbers = itertools.count()
    server = mock(lambda request: listing([f"sku-{next(numbers)}" for _ in range(6)]))
    assert run_on(run, server).verdict == "pass"
