"""Raw bodies, loops, scores and accepted statuses. No socket is involved."""

import csv
import io
import json
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest

from recstress.errors import Refusal
from recstress.plan.rows import blank, sendable
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.scenario.read import check
from recstress.secret import Secrets
from recstress.transport.address import Address
from recstress.transport.flight import Flight

URL = "http://127.0.0.1:1"
ODD = 'a "b", <c> & \\d\né=%'
EACH = {"each": "{candidates:3}"}


def scenario(call, gates=None, **more):
    target = {"url": URL, "protocol": "http", "recommend": {"path": "/"} | call} | more
    found = check({"targets": [target], "gates": gates or {}}, "test")
    assert found.changed() == found
    return found


def codec(text_ids=(), **call):
    (target,) = scenario(call).targets
    return codec_for(Peer(target, Address.parse(URL, Secrets()), Secrets(), set(text_ids)))


def row(user=7, candidates=(10, 20, 30, 40)):
    rows = blank(1)
    rows["user"], rows["limit"] = user, 2
    rows["content"] = [{"candidates": list(candidates), "history": []}]
    return sendable(rows)[0]


def raw(template, content_type, **values):
    asking = codec(raw=template, headers={"content-type": content_type}, items="@")
    head, _, body = asking.encode(row(**values))
    assert head.method == "POST"
    return body.decode()


def test_a_raw_body_gives_its_reader_the_values_whatever_they_hold(monkeypatch):
    monkeypatch.setenv("WORD", ODD)
    lines = '{"q":"say \\" to {user}","w":"${WORD}"}\n{"u":{user},"from":{"ids":{candidates:2}}}\n'
    assert list(map(json.loads, raw(lines, "application/x-ndjson", user=ODD).splitlines())) == [
        {"q": f'say " to {ODD}', "w": ODD},
        {"u": ODD, "from": {"ids": [10, 20]}},
    ]
    element = ElementTree.fromstring(raw("<u id='{user}'>{user}</u>", "application/soap+xml", user=ODD))
    assert (element.get("id"), element.text) == (ODD.replace("\n", " "), ODD)
    assert parse_qs(raw("u={user}&n=1", "application/x-www-form-urlencoded", user=ODD)) == {"u": [ODD], "n": ["1"]}
    table = raw(["a,b,c\n", EACH | {"as": '{user},"{user}",{each}\n'}], "text/csv; charset=utf-8", user=ODD)
    assert list(csv.reader(io.StringIO(table)))[1:] == [[ODD, ODD, item] for item in ("10", "20", "30")]
    assert raw("{user}\t1\n", "text/plain", user="a\tb\nc") == "a b c\t1\n"


@pytest.mark.parametrize("typed", ['{"api_key":"hunter2-hunter2"}', "<password>hunter2-hunter2</password>"])
def test_a_secret_in_a_raw_body_is_not_stored(typed):
    found = scenario({"raw": typed, "items": "@"}, headers={"Content-Type": "text/plain"})
    assert "hunter2" not in json.dumps(found.public_settings())


def test_a_loop_makes_an_entry_for_each_item():
    body = {
        "objects": EACH | {"as": {"id": "{each}", "for": "{user}", "key": "item:{each}"}},
        "rows": EACH | {"as": ["{user}", "{each:text}"]},
        "none": {"each": "{history:5}", "as": {"id": "{each}"}},
    }
    _, _, sent = codec(json=body, items="@").encode(row(candidates=[10, 20]))
    assert json.loads(sent) == {
        "objects": [{"id": 10, "for": 7, "key": "item:10"}, {"id": 20, "for": 7, "key": "item:20"}],
        "rows": [[7, "10"], [7, "20"]],
        "none": [],
    }
    _, _, sent = codec({"item"}, json=EACH | {"as": {"id": "{each}"}}, items="@").encode(row(candidates=[10, ODD]))
    assert json.loads(sent) == [{"id": "10"}, {"id": ODD}]


@pytest.mark.parametrize(
    ("scores", "found"),
    [
        ("[0.1, 0.9, 0.5]", [20, 30]),
        ("[[1], [-2], [3]]", [30, 10]),
        ("[[0, 0, 0]]", [10, 20]),
        *((bad, "wrong_shape") for bad in ("[1, 2]", "[1, 2, 3, 4]", "[1, NaN, 2]", '["1", "2", "3"]', "null", "[]")),
        ("[[1, 2], [3]]", "wrong_shape"),
    ],
)
def test_scores_put_the_candidates_in_order(scores, found):
    flight = Flight(row(), 0, status=200, body=f'{{"p": {scores}}}'.encode())
    codec(json="{candidates:3}", scores="p").read(flight)
    assert (flight.items or flight.reason) == found


def test_scores_can_order_the_ids_of_the_reply():
    flight = Flight(row(), 0, status=200, body=b'[{"id": "a", "s": 1}, {"id": "b", "s": 3}, {"id": "c", "s": 2}]')
    codec(items="[].id", scores="[].s").read(flight)
    assert flight.items == ["b", "c"]


@pytest.mark.parametrize(
    ("call", "more", "said"),
    [
        ({"raw": "x"}, {}, "needs a Content-Type"),
        ({"raw": "x", "json": 1}, {}, "give json or raw"),
        ({"raw": {"a": 1}}, {}, "give a text"),
        ({"json": {"id": "{each}"}}, {}, "goes into a table such as"),
        ({"items": None, "scores": "p"}, {}, "scores needs items"),
        ({"accept_status": [200]}, {}, "no status that can stand for a list"),
        ({"accept_status": "NOTFOUND"}, {}, "no status that can stand for a list"),
        ({}, {"click": {"path": "/{reply.id}"}}, "needs that name under keep"),
        ({}, {"gates": {"flags": {"shrot": 0}}}, "unknown flag 'shrot'"),
    ],
)
def test_a_mistake_is_named(call, more, said):
    with pytest.raises(Refusal, match=said):
        scenario({"items": "@"} | call, **more)


@pytest.mark.parametrize(("url", "name"), [(URL, "recs.example"), ("https://127.0.0.1:1", "https://recs.example")])
def test_a_tls_name_that_cannot_work_is_refused(url, name):
    with pytest.raises(Refusal, match="tls_name"):
        Address.parse(url, Secrets(), name)
