"""User ids that are email addresses stand in the records, and in nothing that goes into a pull request."""

import json
import time
from pathlib import Path

from support.commands import cli, scenario_file
from support.learner import Learner, target_at, write_views
from support.servers import http


def test_only_the_records_hold_an_email_address(tmp_path, mock):
    learner = Learner()

    def reply(request):
        if "boss" in request.path:
            time.sleep(0.05)
            return http(json.dumps({"error": request.path}).encode(), 500)
        return learner(request)

    log = Path(write_views(users=60, name="user{}@shop.example"))
    busy = "".join(f"{1_767_225_600 + 7 * n},boss@shop.example,sku-1\n" for n in range(400))
    log.write_text(log.read_text() + busy)
    load = {"log": str(log), "rate": 200, "duration": "1s"}
    target = target_at(mock(reply), name="als@staging.eu")
    file = scenario_file(tmp_path, load=load, deadline="2s", calm=False, targets=[target])
    shown = cli("run", file, "--out", "run", status=1).stdout
    assert "came from the user email-" in shown and "als@staging.eu failed" in shown
    shown += cli("compare", "run", "run", "--out", "both", status=None).stdout
    reports = [
        path for folder in ("run", "both") for path in Path(folder).iterdir() if path.suffix[1:] in "json md html xml"
    ]
    assert not any("shop.example" in text for text in [shown, *(path.read_text() for path in reports if path.suffix)])
    cli("export", "run", "--csv", "records.csv")
    assert "boss@shop.example" in Path("records.csv").read_text()
