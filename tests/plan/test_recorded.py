"""Which recorded requests are sent, and as what."""

import json
from pathlib import Path

import numpy as np
import pytest

from recstress.errors import Refusal
from recstress.plan.witnesses.visits import Group
from recstress.taxonomy import IMPRESSION, REQUEST
from support.commands import within_chance
from support.recorded import FORMATS, Sent, iso, planned, target_with, write_requests

RECS = {"match": "GET /users/{user}/recs?n={limit}", "items": "items"}
VIEWS = {"match": 'POST /views {"user": "{user}", "item": "{item}"}'}
SHOP = target_with(recommend=RECS, impression=VIEWS)
ANY_POST = target_with(recommend={"match": "POST /recs", "items": "items"})
PLAIN = Sent("GET", "/users/ann/recs")


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_the_matched_requests_at_their_own_times(format):
    matched = [Sent("GET", "/users/a%40b/recs?n=12&q=red+shoes&q=%c3%a9&flag"), Sent("GET", "/users/007/recs?")]
    others = [Sent("POST", "/checkout", "{}"), Sent("DELETE", "/users/ann/recs"), Sent("GET", "/users/ann/recs/x")]
    found = planned(write_requests([others[0], matched[0], *others[1:], matched[1]], format), SHOP)
    assert found.sent == matched
    assert found.rows[["user", "limit", "due"]].tolist() == [("a@b", 12, 0), ("007", 6, 3)]
    assert "because no call matches them: 3." in found.notes
    assert set(found.headers[0]) == {"Host", "User-Agent", "Accept", "Accept-Encoding"}
    assert found.headers[0]["Host"] == "127.0.0.1:1"


@pytest.mark.parametrize("format", ["json_lines", "har"])
def test_a_body_goes_byte_for_byte_and_gives_its_ids(format):
    requests = [Sent("POST", "/views", '{ "item":17,\r\n "price": 1.10, "user":"Zoë \\u00e9" }\n'), PLAIN]
    found = planned(write_requests(requests, format), SHOP)
    assert found.sent == requests
    assert found.rows[["kind", "user", "item"]].tolist() == [(IMPRESSION, "Zoë é", 17), (REQUEST, "ann", 0)]
    assert found.headers[0]["Content-Type"] == "application/json"


def test_a_body_or_a_query_may_be_logged_as_an_object_beside_the_reply():
    headers = {"content-type": "application/json; v=2", "Accept-Language": "nl", "accept": "${HOME}", "X-Key": "k"}
    request = {"method": "post", "path": "/recs", "query": {"a": "b c"}, "headers": headers, "body": {"url": "/x"}}
    line = {"time": iso(0), "request": request, "response": {"body": {"items": [1]}, "status": 404}}
    Path("traffic").write_text(json.dumps(line))
    found = planned("traffic", ANY_POST)
    assert found.sent == [Sent("POST", "/recs?a=b+c", '{"url":"/x"}')]
    expected = {"Content-Type": "application/json; v=2", "Accept-Language": "nl", "Accept": "application/json"}
    assert found.headers[0].items() >= expected.items() and "X-Key" not in found.headers[0]
    assert "error status when they were recorded, and are sent all the same: 1." in found.notes


def test_the_first_call_that_fits_takes_a_request_by_its_query_or_body():
    calls = {
        "home": {"match": "GET /api?op=recs&uid={user}"},
        "similar": {"match": "GET /p/*-{item}.html"},
        "graph": {"match": 'POST /graphql {"operationName": "Recs", "variables": {"ids": ["{user}"]}}'},
        "form": {"match": "POST /api op=recs&who={user}"},
        "guest": {"match": "GET /api?op=recs"},
    }
    graph = '{"operationName": "%s", "variables": {"ids": [5]}}'
    matched = [
        Sent("GET", "/api?uid=a+b&op=re%63s"),
        Sent("GET", "/p/red-lamp-17.html"),
        Sent("POST", "/graphql", graph % "Recs"),
        Sent("POST", "/api", "who=b%2Fc&op=recs"),
        Sent("GET", "/api?op=recs&puid=3"),
    ]
    others = [
        Sent("GET", "/api?op=recs&op=checkout"),
        Sent("GET", "/api?op=recs2"),
        Sent("POST", "/graphql", graph % "Checkout"),
        Sent("POST", "/graphql", f"[{graph % 'Recs'}]"),
        Sent("POST", "/graphql", "{cut"),
        Sent("POST", "/api", "who=b&op=checkout"),
    ]
    found = planned(write_requests(matched + others), target_with(calls=calls))
    assert found.sent == matched
    assert found.rows[["choice", "user", "item"]].tolist() == [
        (0, "a b", 0),
        (1, 0, 17),
        (2, 5, 0),
        (3, "b/c", 0),
        (4, 0, 0),
    ]


ELSEWHERE = [
    *("/users/../recs", "/users/%2e%2E/recs", "/users/.%252e/recs", "/users/..;/recs", "/users/a\\b/recs"),
    *("/users/..%2Fcheckout%3F/recs", "/users/a%252fb/recs", "/users/a%0d%0aX:1/recs", "/users//recs"),
    *("//other.example/users/a/recs", "/checkout?/users/a/recs", "/checkout#/users/a/recs"),
    *("/users/a/recs?_method=DELETE", "/users/eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.c2ln/recs"),
]
IN_TEXT = ["/users/a/recs?x=1\r\nHost: other", "/users/a/recs\n/x", "/users/a/recs?x= HTTP/1.1", "/users/a/recs?\0"]
IN_NGINX = [r"/users/a\x0D\x0Ab/recs", r"/users/\x2E\x2E/recs", r"/users/a\x5Cb/recs", "/users/a/recs?q=a b"]


@pytest.mark.parametrize(("format", "more"), [("json_lines", IN_TEXT), ("har", IN_TEXT), ("nginx", IN_NGINX)])
def test_a_request_that_might_lead_elsewhere_is_counted_and_kept_back(format, more):
    urls = ELSEWHERE + more
    found = planned(write_requests([PLAIN, *(("GET", url) for url in urls)], format), SHOP)
    assert found.sent == [PLAIN]
    assert sum(int(note.split()[-1][:-1]) for note in found.notes.splitlines() if "left out" in note) == len(urls)


def test_what_nginx_escaped_goes_escaped_as_in_a_url():
    found = planned(write_requests([("GET", r"/users/Zo\xC3\xAB/recs?f=\x22a\x22\x0A")], "nginx"), SHOP)
    assert (found.sent[0].url, found.rows["user"][0]) == ("/users/Zo%C3%AB/recs?f=%22a%22%0A", "Zoë")


def test_a_post_whose_body_the_log_lacks_is_sent_only_as_a_call_describes_it():
    file = write_requests([("POST", "/views?u=ann&i=3"), PLAIN], "nginx")
    for views in (VIEWS, {"match": "POST /views"}):
        found = planned(file, target_with(recommend=RECS, impression=views))
        assert found.sent == [PLAIN] and "does not have their body: 1." in found.notes
    described = {"match": "POST /views?u={user}&i={item}", "path": "/v2/views", "json": ["{user}", "{item}"]}
    found = planned(file, target_with(recommend=RECS, impression=described))
    assert found.sent == [Sent("POST", "/v2/views", '["ann",3]'), PLAIN]


def test_a_post_that_is_known_to_have_had_no_body_is_sent():
    line = {"time": iso(0), "method": "POST", "url": "/recs", "headers": {"Content-Length": ["0"]}}
    Path("traffic").write_text(json.dumps(line))
    assert planned("traffic", ANY_POST).sent == [Sent("POST", "/recs")]


JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NTYifQ.c2lnbmF0dXJl"
HARMLESS = "?sort_key=price&key=colour&max_tokens=5&page_token=abc&author=x&session_id=s1&keyword=token"
SCRUBBED = [
    ("?api_key=S&a=1&access_token=S&b=%20&X-Amz-Signature=S&auth%5BapiKey%5D=S", "?a=1&b=%20", "{}", "{}"),
    (f"?t={JWT}&key=AIzaSyD0123456789abcdef&ref=https%3A%2F%2Fa%2F%3Ftoken%3DS", "", "a=1&password=S", "a=1"),
    ("?pass=S&k=AKIA0123456789ABCDEF&user_pwd=S&compass=n", "?compass=n", "plain text", "plain text"),
    (HARMLESS, HARMLESS, '{"filter": {"key": "colour"}, "auth": true}', '{"filter": {"key": "colour"}, "auth": true}'),
    ("", "", '{"apiKey": "S", "a": 1.10, "b": {"auth": {"x": "S"}}, "token": "S"}', '{"a": 1.10, "b": {}}'),
    ("", "", '{"a": "\\"", "from": "https://u:S@h/"}\n{"secret":"S","pwd":1}\n', '{"a": "\\""}\n{}\n'),
]


def test_credentials_are_taken_out_and_all_else_stays():
    stuck = [f'["{JWT}"]', '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\nS\r\n--b--']
    requests = [("POST", f"/recs{query}", body) for query, _, body, _ in SCRUBBED]
    found = planned(write_requests(requests + [("POST", "/recs", body) for body in stuck]), ANY_POST)
    assert found.sent == [Sent("POST", f"/recs{query}", body) for _, query, _, body in SCRUBBED]
    assert "taken out of the requests: api_key, access_token" in found.notes
    assert "cannot be taken out of the body: 2." in found.notes


def test_the_scenario_gives_its_own_credentials_and_may_call_a_token_a_user(monkeypatch):
    monkeypatch.setenv("KEY", "ours")
    call = {"match": "GET /recs?userToken={user}", "items": "@", "query": {"api_key": "${KEY}"}}
    target = target_with("http://127.0.0.1:1/v2/?env=test", recommend=call, headers={"X-User": "{user}"})
    found = planned(write_requests([("GET", "/recs?api_key=theirs&userToken=ann")]), target)
    assert found.sent[0].url == "/v2/recs?userToken=ann&env=test&api_key=ours"
    assert found.headers[0]["X-User"] == "ann"


def test_a_credential_beside_the_user_is_taken_out():
    target = target_with(recommend={"match": 'POST /recs {"auth": {"id": "{user}"}}', "items": "@"})
    found = planned(write_requests([("POST", "/recs", '{"auth": {"id": "ann", "token": "S"}}')]), target)
    assert found.sent == [Sent("POST", "/recs", '{"auth": {"id": "ann"}}')]


def test_a_row_that_is_no_request_is_counted_apart():
    found = planned(write_requests([PLAIN, ("GET.", PLAIN.url), ("", PLAIN.url), ("GET", "")]), SHOP)
    assert found.sent == [PLAIN] and "no method of HTTP, or no path: 3." in found.notes


def _visits(users):
    requests = []
    for step in range(4):
        for user in range(users):
            requests.append(Sent("POST", "/views", json.dumps({"user": f"u{user}", "item": f"i{step}"})))
            requests.append(Sent("GET", f"/users/u{user}/recs?after=i{step}"))
    return requests


def test_a_load_shape_repeats_them_in_order():
    requests = _visits(10)
    found = planned(write_requests(requests), SHOP, {"rate": 300, "duration": "1s"})
    assert within_chance(len(found.sent), 300)
    assert found.sent == (requests * 6)[: len(found.sent)]


def test_a_witness_makes_one_of_its_own_requests_after_its_own_views_and_nothing_else():
    requests = _visits(600)
    found = planned(write_requests(requests), SHOP, {"rate": 200, "duration": "10s"}, draw=1)
    witnesses = found.plan.inputs.witnesses
    assert witnesses.apart and len(witnesses.of(Group.LOADED)) > 50 and set(found.sent) <= set(requests)
    for visit in witnesses.visits:
        its = [found.sent[place] for place in np.flatnonzero(found.rows["user"] == visit.user)]
        if visit.group != Group.LOADED:
            assert not its
            continue
        view, request = its[-2:]
        assert len(its) <= 1 + witnesses.told and requests.index(view) + 1 == requests.index(request)
        assert visit.next_views == [f"i{step}" for step in range(int(request.url[-1]) + 1, 4)][: len(visit.next_views)]


def test_two_files_count_as_the_same_traffic_only_if_their_requests_are():
    def fingerprint(url, format):
        return planned(write_requests([("GET", url)], format), SHOP).plan.inputs.fingerprints

    assert fingerprint("/users/a/recs?x=1", "har") == fingerprint("/users/a/recs?x=1", "nginx")
    assert fingerprint("/users/a/recs?x=1", "har") != fingerprint("/users/a/recs?x=2", "har")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"path": "/recs"}, "recommend needs a match"),
        ({"match": "/recs"}, "write a method and a path"),
        ({"match": "GET https://shop.example/recs"}, "with no host"),
        ({"match": "GET /{usr}"}, "unknown placeholder {usr}"),
        ({"match": "GET /{user}?u={user}"}, "stands twice"),
        ({"match": 'POST /recs {"u": {user}}'}, "put each placeholder in quotes"),
        ({"match": "GET /recs", "json": {}}, "has its own method and body"),
        ({"match": "GET /recs?api_key=abc"}, "api_key looks like a credential"),
        ({"match": "GET /recs"}, "no call matches them: 1. To list its routes, run: recstress inspect"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_sent(call, message):
    with pytest.raises(Refusal) as refusal:
        planned(write_requests([PLAIN]), target_with(recommend=call | {"items": "@"}))
    assert message in str(refusal.value)
