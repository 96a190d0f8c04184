"""Mistakes in a description, the reading of replies, and `init --from-curl`. No socket is involved."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recstress.errors import Refusal
from recstress.protocols.http.likely_items import suggest_items
from recstress.protocols.http.replies import JsonReader
from recstress.scenario.calls import Recommend
from recstress.scenario.expressions import STORED
from recstress.scenario.model import Scenario
from recstress.scenario.placeholders import Placeholder, split
from recstress.scenario.read import check, read_scenario
from support.commands import cli
from support.replies import answered

CALL = {"path": "/", "items": "@"}
FEED = {"feed": CALL | {"keep": {"cursor": "next"}}}
MORE = FEED | {"more": CALL | {"path": "/{feed.cursor}"}}


def described(**target):
    return {"targets": [{"url": "http://127.0.0.1:1", "protocol": "http", **target}]}


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ({"path": "/{usr}"}, "unknown placeholder {usr}; did you mean user?"),
        ({"json": "{recs(user: {usr}){id}}"}, "did you mean user?"),
        ({"json": ["{histroy:20}"]}, "did you mean history?"),
        ({"json": "{usr.country}"}, "unknown placeholder {usr.country}"),
        ({"json": "{history}"}, "needs a length from 1 to 5,000"),
        ({"json": "{candidates:99999}"}, "needs a length"),
        ({"json": "{user:txt}"}, "it may end in :text or :length"),
        ({"json": "{user:length}"}, "only a list has a length"),
        ({"json": "{token}"}, "[targets.login]"),
        ({"items": "revers(data)"}, "no function revers(); did you mean reverse?"),
        ({"expect": "length(a, b)"}, "cannot take 2 arguments"),
        ({"expect": "ok == true"}, "write `true`"),
        ({"labels": {"a": "nope(@)"}}, "no function nope()"),
        ({"weight": 2}, "is for one of several calls"),
    ],
)
def test_a_mistake_in_a_call_is_refused(call, said):
    with pytest.raises(Refusal) as refusal:
        check(described(recommend=CALL | call), "file")
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (described(calls=MORE), "put both into a page"),
        (described(calls=MORE, pages={"p": {"calls": ["more"]}}), "more needs the reply to feed"),
        (described(calls=FEED, pages={"p": {"calls": ["fed"]}}), "did you mean feed?"),
        (described(calls=FEED | {"b": CALL | {"path": "/{feed.curser}"}}), "did you mean feed.cursor?"),
        (described(calls={"a": CALL | {"after": ["a"]}}, pages={"p": {"calls": ["a"]}}), "wait for each other"),
        (described(calls={"a": CALL | {"weight": 0}}), "no call or page has a weight"),
        (described(calls={"a": CALL | {"deadline": "11s"}}), "give_up cannot be shorter"),
        (described(calls=FEED, pages={"p": {"calls": ["feed"], "gates": {"degraded": 0.1}}}), "on one of its calls"),
        (described(calls=FEED, recommend=CALL), "either recommend or calls"),
        (described(calls=FEED, login={"client_id": "a", "url": "http://a"}), "both client_id and client_secret"),
        (described(calls=FEED) | {"gates": {"labels": {"source=x": 0.1}}}, "the label 'source' is not defined"),
        (described(calls=FEED) | {"warm_up": "10s"}, "lengthen the run"),
    ],
)
def test_a_mistake_among_calls_is_refused(settings, said):
    with pytest.raises(Refusal) as refusal:
        check(settings, "file")
    assert said in str(refusal.value)


def test_a_run_folders_scenario_keeps_its_calls_but_no_secret():
    login = {"path": "/in", "json": {"password": "hunter-1"}, "form": None}
    calls = MORE | {"more": CALL | {"form": {"api_key": "hunter-2", "page_token": "{feed.cursor}"}}}
    targets = [
        described(calls=calls, pages={"p": {"calls": list(calls)}}, login=login, headers={"X-A": "{token}"}),
        described(recommend=CALL, login={"url": "http://a", "client_id": "me", "client_secret": "hunter-3"}),
        described(recommend=CALL, login={"command": "get --password hunter-4"}, ready="/up?key=hunter-5"),
    ]
    stored = [check(each, "file").public_settings() for each in targets]
    assert "hunter" not in json.dumps(stored)
    assert Scenario.model_validate(stored[0], context=STORED).targets[0].calls["more"].parents == {"feed"}


@given(st.text('{}:. "ab$', max_size=30))
def test_splitting_loses_nothing_but_an_escapes_braces(text):
    joined = "".join("{%s}" % "".join(part) if isinstance(part, Placeholder) else part for part in split(text))  # noqa: UP031
    assert joined == text or (
        "{{" in text and joined.translate({123: None, 125: None}) == text.translate({123: None, 125: None})
    )


@pytest.mark.parametrize(
    ("items", "content", "reason"),
    [
        ("data[].idd", {"data": [{"id": 1}]}, "wrong_shape"),
        ("a.data[*].idd", {"a": {"data": [{"id": 1}]}}, "wrong_shape"),
        ("rows[].itms[].id", {"rows": [{"items": [{"id": 1}]}]}, "wrong_shape"),
        ("data[?ok].idd | [:6]", {"data": [{"id": 1, "ok": True}]}, "wrong_shape"),
        ("data[].id", {"data": []}, "empty_list"),
        ("rows[].items[].id", {"rows": [{"items": []}]}, "empty_list"),
        ("data[?ok].id", {"data": [{"id": 1, "ok": False}]}, "empty_list"),
    ],
)
def test_a_misspelt_field_is_no_empty_list(items, content, reason):
    assert answered(JsonReader(Recommend(path="/", items=items)), json.dumps(content).encode()).reason == reason


@pytest.mark.parametrize(
    ("content", "items"),
    [
        ([3, 4], "@"),
        ({"tags": ["a", "a"], "data": [{"title": "A", "sku": "a"}, {"title": "B", "sku": "b"}]}, "data[].sku"),
        ({"outputs": [{"name": "x", "shape": [1, 3], "data": [5, 6, 7]}]}, "outputs[0].data"),
        ({"the-recs": {"edges": [{"node": {"id": 1}}, {"node": {"id": 2}}]}}, '"the-recs".edges[].node.id'),
        ({"errors": [{"message": "no"}], "scores": [0.5, 0.25]}, None),
    ],
)
def test_the_likeliest_list_is_suggested(content, items):
    assert suggest_items(json.dumps(content).encode()) == items


def test_a_browsers_curl_command_becomes_a_target_without_its_secrets(tmp_path):
    body = {
        "query": "{recs{id}}",
        "variables": {"userId": "u17", "seen": [1, 2], "note": "it's {new}", "apiKey": "hunter-5"},
    }
    escaped = json.dumps(body).replace("'", "\\'")
    command = (
        "curl 'https://ann:hunter-1@shop.example:8443/api/products/A-17/recs?n=6&access_token=hunter-2&q=a%20b' \\\n"
        "  -H 'authorization: Bearer hunter-3' -H 'sec-fetch-mode: cors' -H \"X-Tenant: $TENANT\" \\\n"
        f"  -b 'sid=hunter-4' -e 'http://a/?token=hunter-6' --data-raw $'{escaped}' -sS --compressed | jq ."
    )
    shown = cli("init", "--from-curl", command).stdout
    text = (tmp_path / "scenario.toml").read_text()
    (target,) = tomllib.loads(text)["targets"]
    assert "hunter" not in text + shown and "Set TARGET_TOKEN in the environment" in shown
    assert target["url"] == "https://${TARGET_USER}:${TARGET_PASSWORD}@shop.example:8443"
    assert target["headers"] == {
        "authorization": "Bearer ${TARGET_TOKEN}",
        "X-Tenant": "${TENANT}",
        "Cookie": "${TARGET_COOKIE}",
        "Referer": "http://a/?token=${TARGET_TOKEN_2}",
        "sec-fetch-mode": "cors",
        "Accept": "*/*",
    }
    call = read_scenario("scenario.toml").targets[0].recommend
    assert (call.method, call.path, call.expect) == ("POST", "/api/products/{item}/recs", "errors == null")
    assert call.query == {"n": "{limit}", "access_token": "${TARGET_ACCESS_TOKEN}", "q": "a b"}
    variables = {"userId": "{user:text}", "seen": "{history:2}", "note": "it's {{new}}", "apiKey": "${TARGET_APIKEY}"}
    assert call.body == {"query": "{recs{id}}", "variables": variables}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("wget http://a", "give a whole curl command"),
        ("curl 'http://a", "no closing quotation"),
        ("curl -F a=b http://a", "-F cannot be carried over"),
        ("curl -d @- http://a", "comes from standard input"),
        ("curl 'http://a/users/[1-9]'", "several URLs"),
        ("curl -X HEAD http://a", "unknown value 'HEAD'"),
        ("curl -s", "must have one URL"),
    ],
)
def test_a_curl_command_that_cannot_be_used_is_refused(tmp_path, command, said):
    assert said in cli("init", "--from-curl", command, status=2).stderr
    assert not (tmp_path / "scenario.toml").exists()
