"""Each kind of document, in Chromium. That of the paper is checked beside the paper's other tests."""

import pytest

from support.commands import cli, scenario_file
from support.readable import check_page
from support.servers import http
from support.shop import Shop
from support.synthetic import nights

pytestmark = pytest.mark.slow
SHORT = {"load": {"rate": 200, "duration": "2s"}, "mix": {"recommendation_request": 50, "impression": 50}}


def test_a_run_and_a_comparison(tmp_path):
    slow = {"algorithm": "georec", "behaviour": {"service_time": "80ms", "service_spread": 0.5, "workers": 100}}
    faults = [{"kind": "reset", "share": 0.2, "from": "1s", "name": "flaky network"}]
    file = scenario_file(tmp_path, targets=[{"algorithm": "recency"}, slow], faults=faults, give_up="1s", **SHORT)
    cli("run", file, "--out", "run", "--tag", "commit=3f2a", status=None)
    check_page(tmp_path / "run" / "report.html", "run")
    said = cli("compare", "run", "--out", "compare", status=None).stdout
    assert "- Beyond chance, georec is " in said
    check_page(tmp_path / "compare" / "report.html", "compare")


def test_a_replay_of_pages_of_calls(tmp_path, mock):
    rows = (f"{1_700_000_000 + n},{n % 40},sku-{n % 40}-{n // 40 % 9}\n" for n in range(400))
    (tmp_path / "views.csv").write_text("time,user,item\n" + "".join(rows))
    first = {
        "path": "/feed/{user}",
        "items": "items[].id",
        "keep": {"next": "next"},
        "labels": {"length": "header:Content-Length"},
    }
    calls = {
        "first": first,
        "more": {"path": "/feed/{user}", "query": {"cursor": "{first.next}"}, "items": "items[].id"},
    }
    shop = Shop()
    server = mock(lambda request: http(status=503) if request.path.endswith("/7") else shop(request))
    target = {
        "name": "shop",
        "url": server.url,
        "protocol": "http",
        "calls": calls,
        "pages": {"feed": {"calls": list(calls)}},
    }
    file = scenario_file(tmp_path, targets=[target], deadline="1s")
    said = cli("run", file, "--replay", "views.csv", "--speed", 200, "--out", "replay", status=1).stdout
    page = (tmp_path / "replay" / "report.html").read_text()
    assert "FAIL: shop/first failed 10 of 400 requests" in said
    assert "first 6 slots that its user went on to view" in page and "shop/first: its lists had " in page
    check_page(tmp_path / "replay" / "report.html", "run")


def test_a_sweep_and_a_search_for_capacity(tmp_path):
    file = scenario_file(tmp_path, targets=[{"algorithm": "recency"}], deadline="500ms", **SHORT)
    said = cli("sweep", file, "--vary", "latency", "--values", "0ms,50ms", "--out", "sweep", status=None).stdout
    (row,) = (line.split() for line in said.splitlines() if line.split()[:2] == ["recency", "50ms"])
    assert f"latency = 50ms costs {row[2].lstrip('-')} (" in said and "each 100 ms of waiting loses 1%" in said
    check_page(tmp_path / "sweep" / "report.html", "sweep")
    cli("capacity", file, "--max-rate", 400, "--out", "capacity", status=None)
    check_page(tmp_path / "capacity" / "report.html", "capacity")


def test_an_experiment_and_a_trend(tmp_path):
    rows = (f"{day},old,50000,{500 + day % 3}\n{day},new,50000,{640 + day % 5}\n" for day in range(1, 21))
    (tmp_path / "counts.csv").write_text("day,system,requests,clicks\n" + "".join(rows))
    assert "new is better than old, from day " in cli("ctr", "counts.csv", "--baseline", "old", "--out", "ctr").stdout
    check_page(tmp_path / "ctr" / "report.html", "ctr")
    cli("trend", *nights(tmp_path / "nights", [20] * 7 + [24] * 5), "--out", "trend")
    check_page(tmp_path / "trend" / "report.html", "trend")
