"""What must not reach a run folder."""

import base64
import hashlib
import html
import json
import os
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recstress.drive.scrub import scrub
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.supervise.output import Output
from support.servers import http, recs

REQUESTS_ONLY = {"recommendation_request": 1}


def knowing(secret):
    secrets = Secrets()
    secrets.add(secret)
    return secrets


def everything_in(folder):
    return "".join(path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file())


@pytest.mark.slow
def test_replies_reach_the_folder_without_private_data(run, mock):
    cookie = "Set-Cookie: id=oatmeal\r\nX-Account: raisin\r\nRetry-After: 3\r\n"
    good = recs([1])[:-1] + b', "name": "Walnut"}'
    replies = {
        "error": lambda request: http(b"No list for pecan@example.com", 500, cookie),
        "late": lambda request: time.sleep(0.35) or http(good, headers=cookie),
        "cut": lambda request: request.connection.sendall(http(good, headers=cookie)[:-2]),
    }
    settings = {"assignment": "split", "cold_start": True, "error_notices": False, "mix": REQUESTS_ONLY}
    settings |= {"deadline": "300ms", "load": {"rate": 100, "duration": "300ms"}}
    settings["targets"] = [{"name": name, "url": mock(reply).url} for name, reply in replies.items()]
    kept = everything_in(run(**settings).path)
    assert not [word for word in ("oatmeal", "raisin", "pecan", "Walnut") if word in kept]
    assert "No list for ***" in kept
    assert "Retry-After: 3" in kept
    assert json.loads((run(samples=False, **settings).path / "manifest.json").read_text())["samples"] == []


@pytest.mark.parametrize(
    "text",
    [
        "mail hazel.nut%40example.org",
        "from 203.0.113.77 port 80",
        "from 2001:db8:85a3::8a2e",
        "Bearer hazel",
        "eyJhbGciOiJIUzI1NiJ9.eyJoYXplbCI6MTIzNDU2Nzg5MH0",
        '{"error": {"access_token": "hazel nut"}}',
        "/login?next=/&session=hazel",
        "postgres://me:hazel@db/shop",
        "Cookie: a=1; b=hazel",
    ],
)
def test_addresses_and_tokens_in_an_error_page_are_masked(text):
    kept = scrub(f"HTTP/1.1 500 Oops\r\nServer: nginx/1.2.3.4\r\n\r\nKeyError: 'model' {text}", False)
    assert kept.startswith("HTTP/1.1 500 Oops\r\nServer: nginx/1.2.3.4\r\n\r\nKeyError: 'model' ")
    assert not [part for part in ("hazel", "113", "85a3", "eyJ") if part in kept]


def test_secrets_typed_into_a_scenario_are_masked_and_it_still_loads():
    call = {"path": "/recs?key={user}", "json": {"auth": {"code": "almond1", "pin": 246813}, "n": 5000}, "items": "@"}
    target = {
        "command": ["serve", "--db-password=two cashews&more", "--no-auth", "--verbose"],
        "env": {"DB_PASS": "filbert", "HOCKEY_PORT": "{port}"},
        "headers": {"Cookie": "sid=macadamia; theme=chestnut; csrf=${UNSET_HERE}", "X-User": "{user}"},
        "protocol": "http",
        "recommend": call,
    }
    services = [
        {"name": "a", "command": "redis-server --port {port} --requirepass pistachio"},
        {"name": "b", "command": ["sh", "-c", "store --requirepass peanut -H 'X-Api-Key: coconut' --port {port}"]},
    ]
    scenario = Scenario.model_validate({"targets": [target], "services": services})
    public, secrets = scenario.public_settings(), scenario.secrets()
    for word in (
        "almond1",
        "246813",
        "cashews&more",
        "filbert",
        "macadamia",
        "chestnut",
        "pistachio",
        "peanut",
        "coconut",
    ):
        assert word not in json.dumps(public)
        assert secrets.mask(f"<{word}>") == "<***>"
    (again,) = Scenario.model_validate(public).targets
    assert (again.env["HOCKEY_PORT"], again.headers["X-User"], again.command[-1]) == ("{port}", "{user}", "--verbose")
    assert (again.recommend.path, again.recommend.body["n"]) == ("/recs?key={user}", 5000)


@given(st.text("abcXYZ019+/<>&'\"", min_size=8, max_size=30), st.text("qrs:", max_size=5), st.sampled_from([0, 3000]))
def test_an_echo_in_base64_or_html_is_masked(secret, before, padding):
    secrets, around = knowing(secret), "." * padding
    assert secrets.mask(around + html.escape(secret) + around) == f"{around}***{around}"
    encoded = base64.b64encode(f"{before}{secret}".encode()).decode()
    left = secrets.mask(around + encoded).removeprefix(around).rstrip("=").replace("***", "")
    assert len(left) <= len(before) * 4 // 3 + 2


def test_a_server_never_waits_for_its_log_to_be_masked(tmp_path):
    class Stuck(Secrets):
        def mask(self, text):
            masking.wait(20)
            return super().mask(text)

    masking, secrets, (ours, theirs) = threading.Event(), Stuck(), os.pipe()
    secrets.add("s3cr3t-value")
    output = Output(os.fdopen(ours, "rb"), secrets, tmp_path / "log")
    with os.fdopen(theirs, "wb") as server:
        server.write((b"x" * 4000 + b" s3cr3t-value\n") * 1000)
    assert not (tmp_path / "log").exists() or not (tmp_path / "log").read_text()
    masking.set()
    output.close()
    assert (tmp_path / "log").read_text() == ("x" * 4000 + " ***\n") * 1000


def test_a_hooks_many_tokens_push_no_lasting_secret_out():
    secrets, tokens = knowing("the-lasting-one"), [hashlib.sha256(b"%d" % n).hexdigest() for n in range(2000)]
    for token in tokens:
        secrets.add(token, passing=True)
    assert {secrets.mask(text) for text in ("the-lasting-one", *tokens[-400:])} == {"***"}
