"""`{event.COLUMN}`: each message has the value of its own row of the log."""

import json
import tempfile

import numpy as np
import pandas as pd
import pytest

from recstress.errors import Refusal
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.scenario.read import check
from support.shop import items_for, reply

BODY = {"user": "{user}", "item": "{item}", "q": "{event.query}", "n": "{event.Page No}", "f": "{event.filters}"}


def events(count):
    """Backwards in time, with the same user and item in many rows."""
    return pd.DataFrame(
        {
            "time": [f"2026-01-01T00:{n // 60:02}:{n % 60:02}" for n in reversed(range(count))],
            "user": [f"u{n % 150}" for n in range(count)],
            "item": [f"A{n % 3}" for n in range(count)],
            "query": [f'red "{n}", u{n % 150}' if n % 7 else None for n in range(count)],
            "page_no": list(range(count)),
            "filters": [["new", str(n)] for n in range(count)],
        }
    )


def save(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.assign(filters=frame["filters"].map(json.dumps)).to_csv(path, index=False)


def planned(body, **load):
    target = {"url": "http://127.0.0.1:1", "protocol": "http", "recommend": {"path": "/", "json": body, "items": "@"}}
    with tempfile.TemporaryFile() as spool:
        scenario, inputs, _ = gather(check({"targets": [target], "load": load}, "test"), spool)
        return np.concatenate(list(Plan(scenario, inputs, spool).chunks([0])))


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_each_format_gives_the_values_of_the_row_with_their_types(tmp_path, name):
    save(events(20), tmp_path / name)
    rows = planned(BODY | {"again": "{event.item}"}, shape="replay", log=name)
    assert [content["columns"] for content in rows["content"]] == [
        {
            "event.query": f'red "{n}", u{n}' if n % 7 else None,
            "event.Page No": n,
            "event.filters": ["new", str(n)],
            "event.item": f"A{n % 3}",
        }
        for n in reversed(range(20))
    ]


def test_a_column_that_cannot_be_had_is_refused(tmp_path):
    save(events(20), tmp_path / "log.csv")
    with pytest.raises(Refusal, match=r"no column qeury.*query"):
        planned("{event.qeury}", log="log.csv")
    with pytest.raises(Refusal, match="needs a log"):
        planned("{event.query}")


@pytest.mark.slow
def test_the_load_sends_its_own_rows_and_a_witness_its_users_values(tmp_path, run, mock):
    save(events(600), tmp_path / "log.csv")
    server = mock(lambda request: reply(items_for(json.loads(request.body)["user"])))
    call = {"path": "/", "json": BODY | {"id": "{request_id}"}, "items": "[].id"}
    target = {"url": server.url, "protocol": "http", "recommend": call}
    load = {"log": "log.csv", "rate": 150, "duration": "1s"}
    result = run(2, targets=[target], load=load, deadline="3s", calm_budget="2s")
    sent = {body["id"]: body for body in (json.loads(request.body) for request in server.seen)}
    own = result.records[~result.records["witness"]]
    assert len(sent) > len(own) + 20 > 40
    for request_id, time_ms in own[["request_id", "time_ms"]].to_numpy():
        assert sent[request_id]["n"] == 599 - time_ms // 1000 % 3600
    assert all(body["user"] == f"u{body['n'] % 150}" and body["f"] == ["new", str(body["n"])] for body in sent.values())
