"""A hook file: the manual's two, and what becomes of mistakes."""

import hashlib
import hmac
import re
import tomllib
from collections import Counter

import pandas as pd
import pytest

import recstress
from recstress.analyze.run.summary import summarise
from recstress.drive.user_code import load_hook_file
from recstress.errors import Refusal
from recstress.secret import Secrets
from support.commands import cli, scenario_file
from support.manual import blocks_of
from support.shop import items_for, reply
from support.synthetic import synthetic

KEY, SECRET, SESSION = "AKIATESTTESTTESTTEST", "a-secret-of-the-test", "a-session-token-of-the-test"
MANUAL = blocks_of("reference/hooks")


def is_signed(request):
    """Signature Version 4, worked out without botocore."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    found = re.fullmatch(pattern, request.headers.get("authorization", ""))
    if not found:
        return False
    key, scope, names, signature = found.groups()
    path, _, query = request.path.partition("?")
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    parts = [request.method, path.replace("%", "%25"), "&".join(sorted(query.split("&"))), headers, names]
    digest = hashlib.sha256("\n".join([*parts, hashlib.sha256(request.body).hexdigest()]).encode()).hexdigest()
    signed = f"AWS4{SECRET}".encode()
    for text in (*scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])):
        signed = hmac.digest(signed, text.encode(), "sha256")
    return key == KEY and "host" in names and signed.hex() == signature


@pytest.mark.slow
def test_the_manuals_hooks_sign_every_message_and_catch_horror_for_children(tmp_path, mock, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": SESSION}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (tmp_path / "hook.py").write_text(MANUAL["sign.py"] + MANUAL["films_hook.py"])
    films = [f"{n},{'Horror' if n == 13 else 'Comedy|Drama'}" for n in range(1, 200)]
    (tmp_path / "films.csv").write_text("\n".join(["item,genres", *films]))
    (tmp_path / "users.csv").write_text("\n".join(["user,age", *(f"u {n},{8 + n % 2 * 30}" for n in range(600))]))
    served = Counter()

    def answer(request):
        if not is_signed(request):
            served["unsigned"] += 1
            return reply({}, 403)
        user = int(re.search(r"u%20(\d+)", request.path)[1])
        items = [20 + (user * 7 + place * 11) % 170 for place in range(6)]
        if user % 3 == 0:
            items[2] = 13
        served["lists"] += 1
        served["wrong"] += user % 6 == 0
        return reply({"data": [{"id": item} for item in items]})

    server = mock(answer)
    settings = tomllib.loads(MANUAL["films.toml"])
    settings["targets"][0] |= {"url": server.url, "hook": "hook.py"}
    settings["targets"][0]["recommend"] |= {"query": {"z": "{user}", "a": "1"}, "json": {"n": "{limit}"}}
    scenario = scenario_file(tmp_path, **settings, deadline="3s", calm_budget="3s", load={"rate": 80, "duration": "1s"})
    assert "Authorization: " in cli("check", scenario).stdout
    served.clear()
    result = recstress.run_scenario(scenario, out=tmp_path / "out", workers=2)
    records, (found,) = result.records, result.summary["targets"].values()
    calm = pd.read_parquet(result.path / "calm.parquet")
    calm = calm[calm["items"].map(len) > 0]
    wrong = records["user"].str[2:].astype(int) % 6 == 0
    assert (served["unsigned"], set(records["worker"]), set(records["reason"])) == (0, {0, 1}, {"ok"})
    assert (records["hook_flag"] == "horror_for_child").tolist() == wrong.tolist()
    assert found["flags"]["horror_for_child"] == wrong.sum() > 0
    in_calm = (calm["hook_flag"] == "horror_for_child").sum()
    assert in_calm > 0
    assert 0 <= served["wrong"] - wrong.sum() - in_calm <= 2  # the last checks have no record
    (gate,) = [gate for gate in found["gates"] if gate["verdict"] == "fail"]
    assert (result.verdict, gate["name"]) == ("fail", "flags.horror_for_child")
    assert gate["value"] == pytest.approx((wrong.sum() + in_calm) / (len(records) + len(calm)))
    assert "of its lists as horror_for_child" in cli("report", result.path, status=1).stdout
    assert not any(SESSION.encode() in file.read_bytes() for file in result.path.rglob("*.*"))


SLOW_THEN_BROKEN = """import pathlib, time
sent = []
def before_send(message):
    time.sleep(0.1)
    sent.append(message)
    mark = pathlib.Path(__file__).with_name("raised")
    if len(sent) > 4 and not mark.exists():
        mark.touch()
        {}["nothing"]
"""


@pytest.mark.slow
def test_a_hooks_time_is_no_latency_and_its_error_on_one_worker_ends_the_run(tmp_path, mock, run):
    (tmp_path / "hook.py").write_text(SLOW_THEN_BROKEN)
    server = mock(lambda request: reply(items_for(request.path)))
    target = {"url": server.url, "protocol": "http", "hook": "hook.py", "recommend": {"path": "/", "items": "[].id"}}
    result = run(2, targets=[target], deadline="3s", calm=False, load={"rate": 5, "duration": "60s"})
    assert result.verdict == "inconclusive"
    assert f"KeyError at {tmp_path / 'hook.py'}, line 9: 'nothing'" in " ".join(result.summary["problems"])
    assert len(server.seen) < 100
    assert result.records["latency_ms"].min() < 100


@pytest.mark.parametrize(
    ("check", "said", "status"),
    [
        ("'Too Dull' if request.path == f'/{request.user}' else None", "flag too_dull: the list did not pass", 0),
        ("items", "check in .*hook.py returned \\['sku", 2),
    ],
)
def test_the_command_check_runs_the_hook(tmp_path, mock, check, said, status):
    (tmp_path / "hook.py").write_text(f"def check(request, items):\n    return {check}\n")
    server = mock(lambda request: reply(items_for(1)))
    call = {"path": "/{user}", "items": "[].id"}
    target = {"url": server.url, "protocol": "http", "hook": "hook.py", "recommend": call}
    shown = cli("check", scenario_file(tmp_path, targets=[target], deadline="3s"), status=status)
    assert re.search(said, shown.stdout + shown.stderr)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("\ndef check(:", r"SyntaxError at .*hook.py, line 2"),
        ("import json\n\njson.loads('x')", r"JSONDecodeError at .*hook.py, line 3"),
        ("raise SystemExit('no key')", r"SystemExit at .*hook.py, line 1: no key"),
        ("def before_sent(message): pass", "defines neither"),
        ("async def before_send(message): pass", "not async"),
    ],
)
def test_a_mistake_in_the_file_is_told_with_its_place(tmp_path, monkeypatch, source, said):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "hook.py").write_text(source)
    with pytest.raises(Refusal, match=said):
        load_hook_file("hook.py", Secrets())


@pytest.mark.parametrize(("gates", "verdict"), [({}, "fail"), ({"flags": {"Too Dull": 0.01}}, "pass")])
@pytest.mark.parametrize("long_run", [False, True])
def test_one_flagged_list_fails_unless_a_gate_allows_it(tmp_path, monkeypatch, gates, verdict, long_run):
    if long_run:
        monkeypatch.setattr("recstress.analyze.loading.user_subset.MOST_MESSAGES", 300)

    def change(index, _):
        return {"hook_flag": "too_dull" if index == 500 else "", "user": str(index), "items": [str(index)]}

    targets = [{"name": "t", "url": "http://127.0.0.1:1", "hook": "hook.py"}]
    found = summarise(synthetic(tmp_path / "run", change=change, targets=targets, gates=gates)).targets["t"]
    assert (found.verdict, found.flags["too_dull"], found.sampled_one_in > 1) == (verdict, 1, long_run)
    assert [gate.value for gate in found.gates if gate.name == "flags.too_dull"] == [0.001]
