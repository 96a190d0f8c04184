"""What must not reach a run folder."""

import base64
import hashlib
import html
import json
import os
import sys
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recstress.drive.recording.masked_replies import scrub
from recstress.errors import Refusal
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.supervise.servers.output import Output
from support.commands import cli, scenario_file
from support.servers import http, recs
from support.shop import CLIENT, Shop, items_for, reply

REQUESTS_ONLY = {"recommendation_request": 1}
QUICK = {"deadline": "2s", "calm": False, "load": {"rate": 100, "duration": "1s"}}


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


def described(server, headers, **call):
    recommend = {"path": "/{user}", "items": "items[].id"} | call
    return {"name": "shop", "url": server.url, "protocol": "http", "headers": headers, "recommend": recommend}


def with_headers(headers):
    return Scenario.model_validate({"targets": [{"url": "http://127.0.0.1:1", "headers": headers}]}).secrets()


@pytest.mark.parametrize("client", ["recs-fallback-test", "fallback"])
def test_a_gate_on_a_label_that_a_header_holds_too(run, mock, client):
    server = mock(lambda request: reply({"items": items_for(request.path[1:]), "source": "fallback"}))
    target = described(server, {"X-Client": client}, labels={"source": "source"})
    found = run(targets=[target], gates={"labels": {"source=FALLBACK": 0.05}}, **QUICK).summary["targets"]["shop"]
    (gate,) = (gate for gate in found["gates"] if gate["name"].startswith("labels."))
    assert (gate["verdict"], gate["value"], list(found["labels"]["source"])) == ("fail", 1, ["fallback"])


@pytest.mark.parametrize(
    ("headers", "text"),
    [
        ({"X-Client": "recs-fallback-test"}, '{"source": "fallback"}'),
        ({"X-Client": "recs-fallback-test"}, "als-fallback"),
        ({"X-Client": "${CLIENT}"}, "fallback"),
        ({"X-Flags": "mode=fallback"}, "fallback"),
        ({"X-Client": "load test"}, "latest"),
        ({"Authorization": "Bearer recs-fallback-9f8e7d6c"}, "fallback"),
    ],
)
def test_a_plain_word_inside_a_header_stays_readable(monkeypatch, headers, text):
    monkeypatch.setenv("CLIENT", "recs-fallback-test")
    assert with_headers(headers).mask(text) == text


@pytest.mark.parametrize(
    ("headers", "text"),
    [
        ({"X-Client": "no-fallback"}, "no-fallback"),
        ({"X-Shop": "correct-horse-battery-staple"}, "correct-horse-battery"),
        ({"X-Shop": "9f8e7d6c5b4a3f2e"}, "9f8e7d6c5b"),
        ({"X-Shop": "Bearer swordfish"}, "swordfish"),
        ({"X-Api-Key": "sk-swordfishes"}, "swordfishes"),
        ({"X-Api-Key": "qwertzuiopasdfghjklyxcvbnm"}, "qwertzuiop"),
        ({"X-Client": "recs-fallback-test", "X-Password": "fallback"}, "fallback"),
    ],
)
def test_more_than_a_plain_word_is_masked(headers, text):
    assert with_headers(headers).mask(text) == "***"


@pytest.mark.slow
def test_masked_ids_and_labels_keep_their_identity_on_every_worker(run, mock, monkeypatch):
    key = "s3cr3t-qT4xW7-9f8e7d6c"
    cuts = [key, key[:-1], key[:-2], key[1:], key[2:], key[3:]]

    def answer(request):
        kind = int(request.path[1:]) % 3
        return reply({"items": [{"id": each} for each in cuts], "by": cuts[kind], "long": "x" * 1200 + str(kind)})

    monkeypatch.setenv("KEY", key)
    target = described(mock(answer), {"X-Api-Key": "${KEY}"}, labels={"by": "by", "long": "long"})
    result = run(2, targets=[target], **QUICK | {"calm": True})
    records, found = result.records, result.summary["targets"]["shop"]
    assert set(records["worker"]) == {0, 1}
    (items,) = set(records["items"].map(tuple))
    assert len(set(items)) == 6 and found["lists"]["degraded"] == 0
    assert len(found["labels"]["by"]) == len(found["labels"]["long"]) == 3
    assert "qT4xW7" not in everything_in(result.path) + str(items) + str(set(records["labels"]))


def test_only_the_hash_of_a_doubtful_value_is_the_same_in_another_run():
    secrets = with_headers({"X-Tenant": "acme", "X-Password": "hunter2"})
    assert secrets.disguise("acme-1", b"one") == secrets.disguise("acme-1", b"two") != "acme-1"
    assert secrets.disguise("hunter2", b"one") != secrets.disguise("hunter2", b"two")


def test_an_id_in_the_users_history_is_never_masked(run, mock, tmp_path):
    (tmp_path / "views.csv").write_text("time,user,item\n2026-01-01,ann,sku-acme-0\n")
    server = mock(lambda request: reply({"items": items_for("acme")}))
    target = described(server, {"X-Tenant": "acme"}, path="/{user}/{item}")
    result = run(targets=[target], world={"users": "views.csv"}, gates={"flags": {"already_seen": 0.5}}, **QUICK)
    (gate,) = (gate for gate in result.summary["targets"]["shop"]["gates"] if gate["name"] == "flags.already_seen")
    assert gate["value"] == 1


def test_a_renewed_token_is_masked_in_base64(run, mock):
    def in_base64(token):
        return base64.b64encode(token.encode()).decode()

    def answer(request):
        if "oauth" in request.path:
            return shop(request)
        used.add(token := request.headers["authorization"].removeprefix("Bearer "))
        return reply({"items": [{"id": in_base64(token)}], "by": in_base64(f"by: {token}")})

    shop, used, server = Shop(lifetime=1), set(), mock(answer)
    login = {"path": "/oauth/token", "client_id": CLIENT[0], "client_secret": CLIENT[1]}
    target = described(server, {}, labels={"by": "by"}) | {"login": login}
    result = run(targets=[target], **QUICK | {"load": {"rate": 50, "duration": "2s"}})
    kept = everything_in(result.path) + str(set(result.records["items"].str[0]))
    assert len(used) > 1
    assert not [token for token in used if in_base64(token)[8:20] in kept or in_base64(f"by: {token}")[8:20] in kept]


def test_a_hooks_tokens_are_masked_in_base64_and_push_no_login_out():
    secrets, login = Secrets(), base64.urlsafe_b64encode(hashlib.shake_128(b"").digest(9000)).decode()
    secrets.add_token(login, "shop")
    for number in range(2000):
        secrets.add(token := hashlib.sha256(b"%d" % number).hexdigest(), passing=True)
    assert secrets.mask(login) == "***"
    assert len(secrets.mask(base64.b64encode(f"x{token}".encode()).decode())) < 10


def test_a_huge_secret_is_refused(monkeypatch):
    monkeypatch.setenv("KEY", "k" * 40_000)
    with pytest.raises(Refusal, match=r"variable KEY has 40,000 characters.* at most 32 KiB"):
        with_headers({"X-Key": "${KEY}"})
    with pytest.raises(Refusal, match="at most 32 KiB"):
        with_headers({"X-Key": "k" * 40_000})


@pytest.mark.parametrize(("size", "said"), [(40_000, "at most 32 KiB"), (30_000_000, "larger than 1 MiB")])
@pytest.mark.parametrize("how", ["command", "path"])
def test_a_huge_token_is_refused(run, mock, how, size, said):
    server = mock(lambda request: reply({"access_token": "k" * size}))
    logins = {"command": [sys.executable, "-c", f"print('k' * {size})"], "path": "/login"}
    with pytest.raises(Refusal, match=said):
        run(targets=[described(server, {}) | {"login": {how: logins[how]}}], **QUICK)


@pytest.mark.parametrize("key", ["proto", "ca", "client_cert", "client_key"])
def test_a_pipe_or_a_huge_file_is_refused(tmp_path, mock, authority, key):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(17 * 2**20)
    url = f"grpcs://127.0.0.1:{mock(tls=authority.server()).port}"
    target = {"url": url, "client_cert": authority.client, "recommend": {"method": "a.B/C", "items": "items"}}
    for name, said in (("pipe", "give a regular file of at most 16 MiB"), ("huge", "larger than 16 MiB")):
        file = scenario_file(tmp_path, targets=[target | {key: name}])
        refusal = cli("check", file, status=2, timeout=30, program="recstress").stderr
        assert f"{key}: " in refusal and said in refusal
