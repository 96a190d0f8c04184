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
from grpc_reflection.v1alpha import reflection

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


class GrpcShop(contextlib.AbstractContextManager):
    """`seen` holds each call's message, its metadata and the time that it had left."""

    def __init__(self, answer=personal, tls=None, reflects=True, options=(), **more):
        self.seen, self.health = [], health.HealthServicer()
        self._server = server = grpc.server(ThreadPoolExecutor(32), options=options, **more)

        def recommend(ask, context):
            self.seen.append((ask, dict(context.invocation_metadata()), context.time_remaining(), context.peer()))
            return answer(ask, context)

        handler = grpc.unary_unary_rpc_method_handler(recommend, Ask.FromString, Answer.SerializeToString)
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("shop.Recs", {"Recommend": handler})])
        health_pb2_grpc.add_HealthServicer_to_server(self.health, server)
        if reflects:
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
