"""`assignment = "mirror"` against servers on sockets."""

import re
import time
import zlib
from statistics import median

import pytest

from support.commands import cli, scenario_file
from support.learner import Learner, listing, target_at, write_views
from support.readable import check_page


class Timed(Learner):
    def __init__(self):
        super().__init__()
        self.moments = []

    def __call__(self, request):
        self.moments.append(time.monotonic())
        return super().__call__(request)


@pytest.mark.slow
def test_both_targets_hear_the_same_at_the_same_time_in_the_load_and_in_calm(run, mock):
    first, second = Timed(), Timed()
    result = run(
        assignment="mirror",
        deadline="2s",
        calm_budget="4s",
        calm_rate=100,
        compare={"latency_margin": "200ms"},
        load={"log": write_views(users=1000), "rate": 100, "duration": "2s"},
        targets=[target_at(mock(first), name="main"), target_at(mock(second), name="candidate")],
        workers=2,
    )
    assert sorted(first.heard) == sorted(second.heard)
    assert median(abs(a - b) for a, b in zip(first.moments, second.moments, strict=True)) < 0.05
    main, candidate = result.summary["targets"].values()
    assert main["outside"] == candidate["outside"]
    assert main["outside"]["recommendation_request"] > 100
    assert main["measures"]["degraded"]["value"] is not None
    assert result.verdict == "pass"


@pytest.mark.slow
def test_one_command_fails_the_call_that_got_worse_and_its_page_can_be_read(mock, tmp_path):
    def shop(broken):
        def answer(request):
            _, call, user = request.path.split("/")
            number = 0 if broken and call == "more" and zlib.crc32(user.encode()) % 2 else zlib.crc32(user.encode())
            return listing([f"sku-{(number + 50 * (call == 'more') + step) % 300}" for step in range(6)])

        calls = {name: {"path": f"/{name}/{{user}}", "items": "items"} for name in ("top", "more")}
        return {"url": mock(answer).url, "protocol": "http", "calls": calls, "pages": {"home": {"calls": [*calls]}}}

    file = scenario_file(
        tmp_path,
        assignment="mirror",
        deadline="2s",
        calm=False,
        compare={"latency_margin": "200ms"},
        load={"log": write_views(name="u{}@shop.example"), "rate": 120, "duration": "3s"},
        targets=[{"name": "main", **shop(broken=False)}, {"name": "new", **shop(broken=True)}],
    )
    shown = cli("run", file, "--out", "run", status=1).stdout
    assert re.search(r"FAIL: new/more gives \d\d% of the users the same few popular items", shown)
    assert "The user email-" in shown and "shop.example" not in shown + (tmp_path / "run" / "summary.json").read_text()
    assert "<failure" in (tmp_path / "run" / "junit.xml").read_text()
    check_page(tmp_path / "run" / "report.html", "run")
    cli("compare", "run", "--baseline", "new", "--target", "main", status=0)
