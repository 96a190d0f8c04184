import base64
import gzip
import json
import zlib
from urllib.parse import parse_qs, quote_plus, unquote

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recstress import Refusal
from recstress.drive.sending.hook import Message
from recstress.ids import canonical
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.protocols.orp.codec import form
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.taxonomy import CODE_OF, IMPRESSION, REQUEST
from recstress.transport.address import Address
from recstress.transport.compression import decompress
from recstress.transport.http1 import frame
from support.commands import cli, scenario_file
from support.replies import items_or_reason
from support.servers import http, recs

URL = "http://127.0.0.1:1/base"
DESCRIBED = {
    "protocol": "http",
    "headers": {"X-User": "{user}"},
    "recommend": {"path": "/users/{user}/recs?n={limit}", "query": {"page": "{item}"}, "items": "data[].id"},
    "impression": {
        "path": "/seen",
        "json": {"user": "{user}", "note": "saw {item}", "n": ["{limit}", "{limit:text}", 1.5]},
    },
}
ids = (
    st.integers(0, 2**63 - 1)
    | st.text(min_size=1, max_size=12)
    | st.sampled_from(["..", "a/b?c=d&e#f", "\r\nX: y", '"}', "{item}", "%s", "${HOME}"])
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["recs", "ints", "3", "data", "id"]), inner)
    ),
    max_leaves=8,
)


def codec(text_ids=(), **settings):
    target = Target.model_validate({"url": URL} | settings)
    return codec_for(Peer(target, Address.parse(URL, Secrets()), Secrets(), set(text_ids)))


def sent(protocol, kind, user, item):
    row = (0.0, kind, 0, 0, 1677, user, item, 6, 1_456_099_200_000, 18850, 2, None, b"", b"00-1-2-00")
    head, path, body = encoded = protocol.encode(row)
    request, message = (
        frame(encoded, row[-1]),
        Message("t", "k", head.method, path.decode(), dict(head.headers), body or b""),
    )
    lines, _, rest = request.partition(b"\r\n\r\n")
    assert (rest, lines.count(b"\n")) == (message.body, len(head.headers) + 1 + bool(body))
    assert not message.body or b"Content-Length: %d\r\n" % len(message.body) in request
    return message


@given(ids, ids)
def test_an_id_stays_one_value_wherever_it_lands(user, item):
    protocol = codec({"user"} if isinstance(user, str) else (), **DESCRIBED)
    request, impression = sent(protocol, REQUEST, user, item), sent(protocol, IMPRESSION, user, item)
    path, query = request.path.split("?")
    assert [unquote(step) for step in path.split("/")] == ["", "base", "users", str(user), "recs"]
    assert ".." not in path.split("/")
    assert parse_qs(query) == {"n": ["6"], "page": [str(item)]}
    assert unquote(request.headers["X-User"]) == str(user)
    assert json.loads(impression.body) == {"user": user, "note": f"saw {item}", "n": [6, "6", 1.5]}


@given(ids, ids)
def test_an_orp_message_carries_any_id(user, item):
    fields = parse_qs(sent(codec({"user", "item"}), REQUEST, user, item).body.decode())
    simple = json.loads(fields["body"][0])["context"]["simple"]
    assert (fields["type"], simple["57"], simple["25"], simple["27"]) == (["recommendation_request"], user, item, 1677)


@given(st.binary(max_size=30) | st.text('{}[]":, a1', max_size=30).map(str.encode))
def test_the_fast_form_encoding_is_the_standard_one(data):
    assert form(data) == quote_plus(data).encode()


@pytest.mark.parametrize("protocol", [codec(), codec({"item"}), codec(**DESCRIBED)], ids=["orp", "orp-text", "http"])
@given(
    reply=st.binary(max_size=40)
    | values.map(json.dumps).map(str.encode)
    | values.map(recs)
    | values.map(lambda value: json.dumps({"data": [{"id": value}]}).encode())
)
def test_any_reply_is_a_list_of_ids_or_a_442(protocol, reply):
    found = items_or_reason(protocol, reply)
    assert (
        CODE_OF[found] == 442 if isinstance(found, str) else found and all(type(item) in (int, str) for item in found)
    )


@given(st.lists(ids.filter(bool), min_size=1, max_size=8))
def test_a_good_reply_gives_its_ids(items):
    assert items_or_reason(codec(**DESCRIBED), json.dumps({"data": [{"id": item} for item in items]}).encode()) == list(
        map(canonical, items)
    )


def test_a_variable_must_be_set_and_cannot_add_a_header(monkeypatch):
    with pytest.raises(Refusal, match="NO_SUCH_TOKEN is empty or not set"):
        codec(headers={"A": "${NO_SUCH_TOKEN}"})
    monkeypatch.setenv("NO_SUCH_TOKEN", "a\r\nB: c")
    for settings in ({}, DESCRIBED):
        with pytest.raises(Refusal, match="does not allow"):
            codec(**settings | {"headers": {"A": "${NO_SUCH_TOKEN}"}})


@pytest.mark.slow
def test_a_rest_service_with_its_own_catalogue(run, mock, tmp_path):
    (tmp_path / "items.csv").write_text("item\n" + "".join(f"sku {n}/é\n" for n in range(20)))
    (tmp_path / "users.csv").write_text("user\nann\nbo b\n")
    server = mock(lambda request: http(json.dumps({"data": [{"id": f"sku {n}/é"} for n in range(6)]}).encode()))
    settings = {
        "deadline": "2s",
        "load": {"duration": "1s"},
        "targets": [{"url": server.url, **DESCRIBED}],
        "faults": [{"kind": "reset", "share": 0.3}],
    }
    own = run(world={"catalogue": "items.csv", "users": "users.csv"}, **settings)
    assert own.summary["targets"]["target"]["ctr"]["potential"] is None
    assert own.summary["targets"]["target"]["lists"]["coverage"] == 6 / 20
    assert set(own.records["kind"]) == {"recommendation_request", "impression"}
    assert {request.path.split("/")[2] for request in server.seen if request.method == "GET"} == {"ann", "bo%20b"}
    foreign = run(**settings)
    ctr = foreign.summary["targets"]["target"]["ctr"]
    assert (ctr["potential"], ctr["expected"]) == (None, None)
    assert ctr["relative_loss"] == pytest.approx(foreign.summary["targets"]["target"]["error_rate"], abs=0.01)
    assert "answers with items of its own" in " ".join(foreign.findings)


def test_check_shows_each_exchange(tmp_path, mock):
    server = mock(lambda request: http(b'{"items": []}'))
    shown = cli(
        "check", scenario_file(tmp_path, deadline="2s", targets=[{"url": server.url, **DESCRIBED}]), status=1
    ).stdout
    assert [request.method for request in server.seen] == ["POST", "GET"]
    assert "> GET /users/" in shown
    assert '< {"items": []}' in shown
    assert "wrong_shape (our class 442)" in shown


@pytest.mark.parametrize("protocol", [codec(), codec({"item"}), codec(**DESCRIBED)], ids=["orp", "orp-text", "http"])
@pytest.mark.parametrize(
    ("start", "extra"),
    [(b"\xef\xbb\xbf", b"1"), (b"", rb'"\ud83d"'), (b"", b"NaN"), (b"", b"-Infinity"), (b"", b'"caf\xe9"')],
)
def test_json_that_other_clients_read_is_read(protocol, start, extra):
    reply = b'%b{"score": %b, "recs": {"ints": {"3": [7]}}, "data": [{"id": 7, "title": %b}]}' % (start, extra, extra)
    assert items_or_reason(protocol, reply) == [7]
    assert items_or_reason(protocol, reply[:-1]) == "not_json"


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("br", lambda data: brotli.compress(data, quality=1)),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("gzip", lambda data: gzip.compress(data[:1]) + gzip.compress(data[1:])),
    ],
)
def test_each_encoding_is_unpacked_within_the_limit(encoding, pack):
    head = f"HTTP/1.1 200 OK\r\nContent-Encoding: {encoding}".encode()
    assert decompress(head, pack(b"[1, 2]"), 1000) == b"[1, 2]"
    assert decompress(head, pack(bytes(10**6)), 1000) == "too_large"


def test_a_variable_in_a_url_is_escaped_for_its_place(monkeypatch):
    monkeypatch.setenv("KEY", key := "a+b/c&d=#@")
    monkeypatch.setenv("BASE", "http://127.0.0.1:9/v1?x=1&y=2")
    address = Address.parse("http://me:${KEY}@127.0.0.1:9/recs?key=${KEY}&n=1", Secrets())
    assert parse_qs(address.query) == {"key": [key], "n": ["1"]}
    assert base64.b64decode(address.headers["Authorization"].split()[1]).decode() == f"me:{key}"
    assert parse_qs(Address.parse("${BASE}&key=${KEY}", Secrets()).query) == {"x": ["1"], "y": ["2"], "key": [key]}


def test_an_orp_list_may_hold_any_64_bit_id():
    assert items_or_reason(codec(), recs([2**64 - 1, -5])) == [2**64 - 1, -5]
