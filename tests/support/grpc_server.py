"""A shop on grpcio's own server, compiled from shop.proto."""

import contextlib
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

PROTO = Path(__file__).parent / "protos" / "shop" / "shop.proto"


def _compile():
    pool = descriptor_pool.DescriptorPool()
    with tempfile.NamedTemporaryFile() as out:
        flags = [f"-I{PROTO.parents[1]}", "--include_imports", f"-o{out.name}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, PROTO], check=True)
        descriptors = out.read()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
        pool.Add(file)
    return descriptors, pool


DESCRIPTORS, POOL = _compile()
Ask, Answer = (
    message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"shop.{name}")) for name in ("Ask", "Answer")
)


def personal(ask, _):
    return Answer(items=[{"item_id": 900_000_000 + ask.user % 1000 * 10 + place} for place in range(6)], source="MODEL")


def _files():
    return {file.name: file for file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS).file}


def _as_node_has_it(message):
    for field in message.field:
        field.name = field.json_name
        field.ClearField("json_name")
        field.ClearField("proto3_optional")
        if field.type_name.endswith("Entry"):
            field.type_name = field.type_name.rpartition(".")[2].removesuffix("Entry")
        elif field.type_name:
            field.type_name = field.type_name.removeprefix(".shop").removeprefix(".")
    for entry in message.nested_type:
        entry.name = entry.name.removesuffix("Entry")
        _as_node_has_it(entry)
    message.reserved_range.add(start=99, end=99)


def like_node(question):
    """As @grpc/reflection 1.0: a file for each package, no imports, relative types and names in camel case."""
    packages = {}
    for file in _files().values():
        merged = packages.setdefault(file.package, descriptor_pb2.FileDescriptorProto())
        merged.MergeFrom(file)
        merged.name = f"{file.package.replace('.', '_')}.proto"
        merged.ClearField("dependency")
    for file in packages.values():
        for message in file.message_type:
            _as_node_has_it(message)
    return list(packages.values()) if question.file_containing_symbol.startswith("shop.") else []


def like_go(question, lost=False):
    """As grpc-go, where one import was registered under another path, and one that has only options under none."""
    files = _files()
    item = files.pop("shop/item.proto")
    item.name = "item.proto"
    files["shop/shop.proto"].dependency.append("validate/validate.proto")
    if question.file_containing_symbol in ("shop.Item", "shop.Source") and not lost:
        return [item]
    return list(files.values()) if question.file_containing_symbol == "shop.Recs" else []


def _reflection_by(files_for):
    def answers(questions, _):
        for question in questions:
            if question.HasField("list_services"):
                found = {"list_services_response": {"service": [{"name": "shop.Recs"}]}}
            elif files := [file.SerializeToString() for file in files_for(question)]:
                found = {"file_descriptor_response": {"file_descriptor_proto": files}}
            else:
                found = {"error_response": {"error_code": 5}}
            yield reflection_pb2.ServerReflectionResponse(**found).SerializeToString()

    handler = grpc.stream_stream_rpc_method_handler(answers, reflection_pb2.ServerReflectionRequest.FromString)
    return grpc.method_handlers_generic_handler(
        "grpc.reflection.v1.ServerReflection", {"ServerReflectionInfo": handler}
    )


class GrpcShop(contextlib.AbstractContextManager):
    """`seen` holds each call's message, its metadata and the time that it had left.

    `reflects` may be a function from a question to the files that answer it.
    """

    def __init__(self, answer=personal, tls=None, reflects=True, options=(), **more):
        self.seen, self.health = [], health.HealthServicer()
        self._server = server = grpc.server(ThreadPoolExecutor(32), options=options, **more)

        def recommend(ask, context):
            self.seen.append((ask, dict(context.invocation_metadata()), context.time_remaining(), context.peer()))
            return answer(ask, context)

        handler = grpc.unary_unary_rpc_method_handler(recommend, Ask.FromString, Answer.SerializeToString)
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("shop.Recs", {"Recommend": handler})])
        health_pb2_grpc.add_HealthServicer_to_server(self.health, server)
        if callable(reflects):
            server.add_generic_rpc_handlers([_reflection_by(reflects)])
        elif reflects:
            reflection.enable_server_reflection(["shop.Recs"], server, POOL)
        if tls:
            certificate = tls.issue_cert("127.0.0.1")
            pair = certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes()
            self.url = f"grpcs://127.0.0.1:{server.add_secure_port('127.0.0.1:0', grpc.ssl_server_credentials([pair]))}"
        else:
            self.url = f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()

    def __exit__(self, *exception):
        self._server.stop(0).wait()


def slow(seconds):
    return lambda ask, context: time.sleep(seconds) or personal(ask, context)
