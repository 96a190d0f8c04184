"""gRPC against grpcio's server."""

import json
import math
import struct
import time
from functools import partial

import grpc
import numpy as np
import pytest
from google.protobuf import json_format

import recstress
from recstress.drive.recording.classify import classify
from recstress.plan.rows import blank
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.protocols.grpc.descriptors import from_file
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.taxonomy import GRPC_NAMES, GRPC_STATUS, REASONS
from recstress.transport.address import Address
from recstress.transport.flight import Flight
from support.commands import ROOT, cli, scenario_file, summary_of
from support.grpc_server import DESCRIPTORS, PROTO, Answer, Ask, GrpcShop, like_go, like_node, personal, slow
from support.http2_servers import PATIENT, Refusing, check_every_fault
from support.replies import answered, items_or_reason

RECOMMEND = {"method": "shop.Recs/Recommend", "json": {"user": "{user}"}, "items": "items[].item_id"}
LOAD = {"rate": 200, "duration": "1s"}
ROW = (0.0, 0, 0, 0, 1677, 7, 8, 6, 0, 1, 2, {"call": 0, "history": [1, 2, 3]}, b"", b"")


def target(shop, **more):
    return {"name": "shop", "url": shop.url, "recommend": RECOMMEND} | more


def codec(text_ids=(), **recommend):
    settings = Target.model_validate({"url": "grpc://127.0.0.1:1", "recommend": RECOMMEND | recommend})
    return codec_for(Peer(settings, Address.parse(settings.url, Secrets()), Secrets(), set(text_ids), 1, DESCRIPTORS))


def test_a_template_fills_every_sort_of_field():
    template = {
        "user": "{user}",
        "pageSize": "{limit}",
        "seen": "{history:2}",
        "note": "saw {item}",
        "skus": ["{item}"],
        "by_role": {"page": {"item_id": "{item}", "title": "fixed"}},
        "pinned": [{"itemId": 5}, {"item_id": "{user}"}],
        "extra": {"who": "{user:text}"},
        "wanted": "MODEL",
    }
    filled = template | {
        **{"user": 7, "pageSize": 6, "seen": [2, 3], "note": "saw 8", "skus": ["OA=="], "extra": {"who": "7"}},
        **{"by_role": {"page": {"item_id": 8, "title": "fixed"}}, "pinned": [{"itemId": 5}, {"item_id": 7}]},
    }
    assert Ask.FromString(codec(json=template).encode(ROW)[2]) == json_format.ParseDict(filled, Ask())


WITH_COLUMNS = {
    "traits": {"country": "{user.country}", "who": "{user}"},
    "counts": {"age": "{user.age}"},
    "country": "{user.country}",
    "ages": ["{user.age}", "{limit}"],
    "page_size": "{user.age}0",
    "born": "{user.day}T00:00:00Z",
    "extra": "{user.profile}",
    "seen": "{user.liked}",
    "context": {"@type": "type.googleapis.com/shop.Ask", "traits": {"country": "{user.country}"}},
}


def test_a_missing_value_leaves_its_field_or_its_entry_out():
    columns = {"user.country": "NO", "user.age": 4, "user.day": "2001-02-03", "user.profile": {"a": None}}
    encode, packed = codec(json=WITH_COLUMNS).encode, {"@type": "type.googleapis.com/shop.Ask"}
    given, missing = (
        Ask.FromString(encode((*ROW[:11], {"call": 0, "columns": values | {"user.liked": [1, None]}}, b"", b""))[2])
        for values in (columns, dict.fromkeys(columns))
    )
    as_json = partial(json_format.MessageToDict, descriptor_pool=Ask.DESCRIPTOR.file.pool)
    assert as_json(missing) == {"traits": {"who": "7"}, "ages": ["6"], "seen": ["1"], "context": packed}
    assert as_json(given) == {
        **{"traits": {"country": "NO", "who": "7"}, "counts": {"age": "4"}, "country": "NO", "ages": ["4", "6"]},
        **{"pageSize": 40, "born": "2001-02-03T00:00:00Z", "extra": {"a": None}, "seen": ["1"]},
        "context": packed | {"traits": {"country": "NO"}},
    }


def test_a_run_outlives_a_user_with_an_empty_column(run, tmp_path):
    (tmp_path / "users.csv").write_text("user,country\n1,NO\n2,\n3,SE\n")
    message = {"user": "{user}", "traits": {"country": "{user.country}"}, "country": "{user.country}"}
    with GrpcShop() as shop:
        described = target(shop, recommend=RECOMMEND | {"json": message})
        records = run(targets=[described], world={"users": "users.csv"}, load=LOAD, **PATIENT).records
    assert set(records["reason"]) == {"ok"}
    sent = {(ask.user, ask.HasField("country"), len(ask.traits)) for ask, *_ in shop.seen}
    assert sent == {(1, True, 1), (2, False, 0), (3, True, 1)}


@pytest.mark.parametrize(
    ("more", "label", "value"),
    [
        ({"debug": {"type_url": "type.googleapis.com/no.Such", "value": b"\x08\x01"}}, 'debug."@type"', "no.Such"),
        ({"debug": {"type_url": "type.googleapis.com/shop.Item", "value": b"\x12\x01a"}}, "debug.title", "a"),
        ({"debug": {"type_url": "type.googleapis.com/shop.Item", "value": b"\xff"}}, 'debug."@type"', "shop.Item"),
        ({"meta": {"score": math.nan, "all": [math.inf, None, {"a": True}], "rank": 3}}, "meta.rank", "3"),
        ({"meta": {"score": math.nan, "all": [math.inf, None, {"a": True}]}}, "meta.all", ',,{"a": true}'),
        ({"made": {"seconds": 1_800_000_000_000}}, "source", "FALLBACK"),
    ],
)
def test_an_odd_part_of_a_reply_leaves_its_list_and_labels_readable(more, label, value):
    body = Answer(items=[{"item_id": 4}], **more).SerializeToString()
    reply = answered(codec(labels={"it": label}), body, ROW)
    assert (reply.reason, reply.items, reply.labels["it"].rpartition("/")[2]) == ("ok", [4], value)


@pytest.mark.parametrize(
    ("items", "answer", "found"),
    [
        ("items[].item_id", Answer(items=[{"item_id": 0}, {"item_id": 2**62}]), [0, 2**62]),
        ("items[].itemId", Answer(items=[{"item_id": 4}]), [4]),
        ("items[?title == 'b'].itemId", Answer(items=[{"item_id": 4}, {"item_id": 0, "title": "b"}]), [0]),
        ("names", Answer(names=["17", "017"]), [17, "017"]),
        ("outputs.top.skus", Answer(outputs={"top": {"skus": [b"a"]}}), ["a"]),
        ("outputs.top.skus", Answer(), "wrong_shape"),
        ("items[].item_id", Answer(), "empty_list"),
        ("items[].id", Answer(items=[{"item_id": 4}]), "wrong_shape"),
        ("items[].title", Answer(items=[{"item_id": 4}]), "wrong_shape"),
        ("items[].item_id", Answer(items=[{"item_id": 4}, {"item_id": 5}, *[{}] * 8]), "wrong_shape"),
        ("items[?!title].item_id", Answer(items=[{"item_id": 4}, {}, {}]), "wrong_shape"),
        ("items[].sku", Answer(items=[{"sku": 4}, {}]), "wrong_shape"),
        ("items[].sku", Answer(items=[{"sku": 4}, {"sku": 0}]), [4, 0]),
        ("items[].variant.item_id", Answer(items=[{"variant": {"item_id": 4}}, {}]), "wrong_shape"),
        ("items[?variant].variant.item_id", Answer(items=[{"variant": {"item_id": 4}}, {}]), [4]),
    ],
)
def test_the_list_in_a_reply(items, answer, found):
    assert items_or_reason(codec(items=items), answer.SerializeToString()) == found
    assert items_or_reason(codec(items=items), b"\xff") == "wrong_shape"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "shop.Recs/Recomend"}, "no method shop.Recs/Recomend; did you mean"),
        ({"method": "shop.Recs.Follow"}, "only unary"),
        ({"json": {"usr": "{user}"}}, "no field 'usr'; did you mean"),
        ({"json": {"user": "seven"}}, "the json of shop.Recs/Recommend"),
        ({"text_ids": ["user"]}, "takes numbers, but the ids for {user}"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(change, message):
    with pytest.raises(recstress.Refusal, match=message):
        codec(**change)


@pytest.mark.slow
def test_by_reflection_with_metadata_tls_and_the_deadline(run, authority, monkeypatch):
    def answer(ask, context):
        if ask.user % 5 == 0:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "busy, says s3cret-key")
        context.set_trailing_metadata([("x-model", "als")])
        return personal(ask, context)

    monkeypatch.setenv("KEY", "s3cret-key")
    recommend = RECOMMEND | {"labels": {"source": "source", "model": "header:x-model"}}
    with GrpcShop(answer, authority, compression=grpc.Compression.Gzip) as shop:
        described = target(shop, ca=authority.file, metadata={"X-Key": "${KEY}"}, recommend=recommend, ready="health")
        result = run(targets=[described], load=LOAD, **PATIENT | {"calm": True})
    calls = {metadata["traceparent"].split("-")[1]: (ask, left) for ask, metadata, left, _ in shop.seen}
    ours = [calls[each] for each in result.records["request_id"]]
    assert [str(ask.user) for ask, _ in ours] == list(result.records["user"])
    assert all(0 < left <= 1.1 for _, left in ours)
    assert {metadata["x-key"] for _, metadata, *_ in shop.seen} == {"s3cret-key"}
    found, refused = summary_of(result.path)["targets"]["shop"], sum(ask.user % 5 == 0 for ask, _ in ours)
    assert found["statuses"] == {"OK": len(ours) - refused, "RESOURCE_EXHAUSTED": refused}
    assert found["labels"]["source"]["MODEL"]["requests"] == found["labels"]["model"]["als"]["requests"] > 0
    assert found["lists"]["degraded"] == 0
    assert f"{refused} got gRPC RESOURCE_EXHAUSTED" in (result.path / "report.md").read_text()
    assert "busy, says" in (manifest := (result.path / "manifest.json").read_text())
    assert "s3cret" not in manifest


def test_a_reply_after_the_deadline_is_late(run):
    with GrpcShop(slow(0.4)) as shop:
        load = {"rate": 30, "duration": "1s"}
        records = run(targets=[target(shop, proto=PROTO)], load=load, **PATIENT | {"deadline": "200ms"}).records
    assert set(records["reason"]) == {"late"}


@pytest.mark.parametrize(
    ("status", "deadline_ms", "latency_ms", "reason"),
    [
        ("DEADLINE_EXCEEDED", 100, 96, "late"),
        ("DEADLINE_EXCEEDED", 20, 16, "late"),
        ("DEADLINE_EXCEEDED", 100, 50, "http_status"),
        ("DEADLINE_EXCEEDED", 10, 1, "http_status"),
        ("UNAVAILABLE", 100, 99, "http_status"),
    ],
)
def test_a_time_out_just_before_the_deadline_is_late(status, deadline_ms, latency_ms, reason):
    flight = Flight((), 1, ended=1 + latency_ms / 1000, reason="http_status")
    flight.status = GRPC_STATUS + GRPC_NAMES.index(status)
    for deadline in (deadline_ms / 1000, np.array([deadline_ms / 1000])):
        assert REASONS[classify([flight], blank(1), deadline)["reason"][0]] == reason


def test_time_outs_behind_a_proxy_whose_timer_is_early(run):
    def answer(_, context):
        time.sleep(max(context.time_remaining() - 0.025, 0) if context.time_remaining() < 2 else 0)
        context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "upstream request timeout")

    with GrpcShop(answer) as shop:
        records = run(targets=[target(shop)], load={"rate": 20, "duration": "1s"}, **PATIENT).records
    assert set(records["reason"]) == {"late"}


def test_a_refused_stream_goes_once_more_and_has_its_own_reason(run):
    described = {"protocol": "http", "http2": True, "recommend": {"path": "/{user}", "items": "data"}}
    with Refusing(lambda user: user % 3) as server:
        records = run(targets=[described | {"url": server.url}], load=LOAD, **PATIENT).records
    found = zip(records["user"].astype(int) % 3, records["reason"], records["request_id"].map(server.seen), strict=True)
    assert set(found) == {(0, "ok", 1), (1, "ok", 2), (2, "stream_refused", 2)}


@pytest.mark.parametrize("reflects", [like_node, like_go])
def test_reflection_whose_imports_do_not_fit(tmp_path, reflects):
    def answer(ask, _):
        return Answer(items=[{"item_id": 4}], item={"a": {"item_id": ask.page_size}}, meta={"of": ask.extra["who"]})

    message = {"page_size": "{limit}", "by_role": {"a": {"item_id": 1}}, "extra": {"who": "ann"}}
    recommend = RECOMMEND | {"json": message, "labels": {"size": "item.a.item_id", "of": "meta.of"}}
    with GrpcShop(answer, reflects=reflects) as shop:
        said = cli("check", scenario_file(tmp_path, targets=[target(shop, recommend=recommend)], **PATIENT)).stdout
    assert "label size: 6\nlabel of: ann" in said


@pytest.mark.parametrize(
    ("reflects", "lacking"), [(partial(like_go, lost=True), "the type shop.Item"), (lambda _: [], "shop.Recs")]
)
def test_reflection_that_cannot_work_names_the_way_out(run, reflects, lacking):
    with GrpcShop(reflects=reflects) as shop, pytest.raises(recstress.Refusal) as refusal:
        run(targets=[target(shop)])
    assert f"does not describe {lacking}" in str(refusal.value) and 'proto = "shop.proto"' in str(refusal.value)


def test_a_server_that_retires_its_connections_and_limits_its_streams(run):
    options = [("grpc.max_connection_age_ms", 200), ("grpc.max_concurrent_streams", 2)]
    with GrpcShop(slow(0.02), options=options, reflects=False) as shop:
        records = run(targets=[target(shop, proto=PROTO)], load=LOAD | {"duration": "2s"}, **PATIENT).records
    assert set(records["reason"]) == {"ok"}
    traces = [metadata["traceparent"] for _, metadata, *_ in shop.seen]
    assert len(traces) == len(set(traces))
    assert len({peer for *_, peer in shop.seen}) > 8


@pytest.mark.slow
def test_check_shows_a_page_of_calls_as_json_and_workers_share_the_load(run, tmp_path):
    calls = {"first": RECOMMEND, "second": RECOMMEND | {"json": {"user": 1, "seen": "{first.items}"}}}
    with GrpcShop() as shop:
        described = target(shop, calls=calls, pages={"home": {"calls": list(calls)}})
        del described["recommend"]
        said = cli("check", scenario_file(tmp_path, targets=[described], **PATIENT)).stdout
        second = json.loads(next(line[2:] for line in said.splitlines() if line.startswith('> {"user": 1,')))
        assert second["seen"] == [each.item_id for each in personal(shop.seen[0][0], None).items]
        assert "> POST /shop.Recs/Recommend HTTP/2" in said
        records = run(workers=2, targets=[described], load=LOAD, **PATIENT).records
    assert (set(records["reason"]), set(records["worker"]), set(records["call"])) == ({"ok"}, {0, 1}, set(calls))


def test_what_keeps_the_messages_unknown_is_named(run, tmp_path):
    (tmp_path / "bad.proto").write_text('syntax = "proto3";\nmessage {')
    with GrpcShop(reflects=False) as silent, GrpcShop() as shop:
        shop.health.set("", "NOT_SERVING")
        for described, message in (
            (target(silent), "UNIMPLEMENTED. To do without reflection, name its .proto file"),
            (target(shop, recommend=RECOMMEND | {"method": "shop.Rec/Recommend"}), "no service shop.Rec; did you"),
            (target(shop, proto="bad.proto"), "bad.proto:2:9"),
            (target(shop, proto="none.proto"), "none.proto: No such file"),
            (target(shop, ready="health", ready_within="300ms"), "does not serve"),
        ):
            with pytest.raises(recstress.Refusal, match=message):
                run(targets=[described])


@pytest.mark.slow
def test_each_kind_of_fault_hits_just_its_own_requests(run):
    with GrpcShop() as shop:
        check_every_fault(run, target(shop))


@pytest.mark.parametrize(
    ("datatype", "raw", "field", "found"),
    [("INT64", struct.pack("<2q", 5, 0), "int64", [5, 0]), ("BYTES", b"\1\0\0\0a\2\0\0\00017", "bytes", ["a", 17])],
)
def test_tensors_that_are_packed_as_triton_does(datatype, raw, field, found):
    method, items = "inference.GRPCInferenceService/ModelInfer", f"outputs[0].contents.{field}_contents"
    settings = Target.model_validate({"url": "grpc://127.0.0.1:1", "recommend": {"method": method, "items": items}})
    descriptors = from_file(str(ROOT / "examples" / "mlserver" / "inference.proto"))
    protocol = codec_for(Peer(settings, Address.parse(settings.url, Secrets()), Secrets(), set(), 1, descriptors))
    assert items_or_reason(protocol, b"\x2a\x07\x12\x05%b\x32%c%b" % (datatype.encode(), len(raw), raw)) == found
