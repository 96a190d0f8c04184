"""TF Serving's packed tensors, against a server that packs and unpacks them with `struct`."""

import struct
import tomllib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf import descriptor_pb2, message_factory

from recstress.errors import Refusal
from recstress.plan.rows import blank, sendable
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.protocols.grpc.descriptors import from_file
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.transport.address import Address
from recstress.transport.flight import Flight
from support.commands import ROOT
from support.grpc_server import DESCRIPTORS, Ask
from support.manual import blocks_of

PROTO = str(ROOT / "tests/support/protos/tensorflow/serving.proto")
SERVING = from_file(PROTO)
TYPES = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(SERVING).file)
Request, Response = TYPES["tensorflow.serving.PredictRequest"], TYPES["tensorflow.serving.PredictResponse"]
PREDICT = "tensorflow.serving.PredictionService/Predict"


def codec(descriptors=SERVING, method=PREDICT, **call):
    target = Target.model_validate({"url": "grpc://127.0.0.1:1", "recommend": {"method": method, "items": "@"} | call})
    return codec_for(Peer(target, Address.parse(target.url, Secrets()), Secrets(), set(), 1, descriptors))


def row_with(**content):
    rows = blank(1)
    rows["content"] = [content]
    return sendable(rows)[0]


@pytest.mark.parametrize(
    ("dtype", "content", "history", "packed"),
    [
        ("DT_INT64", "{history:5}", [1, 2**40], struct.pack("<2q", 1, 2**40)),
        ("DT_INT32", ["{history:5:length}", -1], [7], struct.pack("<2i", 1, -1)),
        ("DT_FLOAT", [0.5, 2], [], struct.pack("<2f", 0.5, 2)),
        ("DT_STRING", "{history:5}", ["é", "x" * 200], b"\x02\xc8\x01" + "é".encode() + b"x" * 200),
        ("DT_INT32", "AQAAAA==", [], struct.pack("<i", 1)),
    ],
)
def test_values_are_packed_by_their_dtype(dtype, content, history, packed):
    asking = codec(json={"inputs": {"x": {"dtype": dtype, "tensor_content": content}}})
    _, _, body = asking.encode(row_with(history=history))
    assert Request.FromString(body) == Request(inputs={"x": {"dtype": dtype, "tensor_content": packed}})


def test_values_without_a_dtype_are_refused():
    with pytest.raises(Refusal, match="needs a dtype"):
        codec(json={"inputs": {"x": {"tensor_content": "{user}"}}})


@pytest.mark.parametrize(
    ("field", "tensor", "found"),
    [
        ("int64_val", {"dtype": "DT_INT64", "tensor_content": struct.pack("<2q", 5, 2**40)}, [5, 2**40]),
        ("int64_val", {"dtype": "DT_INT64", "int64_val": [5, 6]}, [5, 6]),
        ("int64_val", {"dtype": "DT_INT64", "tensor_content": b"\1\2\3"}, "wrong_shape"),
        ("string_val", {"dtype": "DT_STRING", "tensor_content": b"\x01\xc8\x01a" + b"x" * 200}, ["a", "x" * 200]),
        ("string_val", {"dtype": "DT_STRING", "tensor_content": b"\x05ab"}, "wrong_shape"),
        ("string_val", {"dtype": "DT_STRING", "tensor_content": b"\x80"}, "wrong_shape"),
    ],
)
def test_a_reply_reads_the_same_packed_or_not(field, tensor, found):
    flight = Flight(row_with(), 0, status=200, body=Response(outputs={"ids": tensor}).SerializeToString())
    codec(items=f"outputs.ids.{field}").read(flight)
    assert (flight.items or flight.reason) == found


def test_a_loop_fills_a_repeated_field():
    asking = codec(DESCRIPTORS, "shop.Recs/Recommend", json={"seen": {"each": "{history:3}", "as": "{each}"}})
    _, _, body = asking.encode(row_with(history=[4, 5]))
    assert list(map(int, Ask.FromString(body).seen)) == [4, 5]


def test_the_manuals_ranker_orders_its_candidates_by_packed_scores(run):
    best = {}

    def predict(request, context):
        (user,) = struct.unpack("<q", request.inputs["user"].tensor_content)
        if user % 5 == 0:
            context.abort(grpc.StatusCode.NOT_FOUND, "no such user")
        tensor = request.inputs["items"]
        items = struct.unpack(f"<{tensor.tensor_shape.dim[0].size}q", tensor.tensor_content)
        scores = [(item * 31 + user) % 997 for item in items]
        ranked = sorted(items, key=lambda item: -scores[items.index(item)])
        best.setdefault(str(user), []).append(list(map(str, ranked[:6])))
        packed = struct.pack(f"<{len(scores)}f", *scores)
        return Response(outputs={"scores": {"dtype": "DT_FLOAT", "tensor_content": packed}})

    server = grpc.server(ThreadPoolExecutor(4))
    handler = grpc.unary_unary_rpc_method_handler(predict, Request.FromString, Response.SerializeToString)
    service, method = PREDICT.split("/")
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {method: handler})])
    (target,) = tomllib.loads(blocks_of("reference/grpc")["tf-serving.toml"])["targets"]
    target |= {"url": f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", "proto": PROTO}
    target["recommend"]["accept_status"] = ["NOT_FOUND"]
    server.start()
    try:
        records = run(targets=[target], deadline="3s", calm=False, load={"rate": 100, "duration": "0.6s"}).records
    finally:
        server.stop(0).wait()
    unknown = records["user"].astype(int) % 5 == 0
    assert set(records["reason"][unknown]) == {"accepted_status"}
    assert set(records["reason"][~unknown]) == {"ok"}
    assert all(list(items) in best[user] for user, items in records[~unknown][["user", "items"]].to_numpy())
