"""What a gRPC target's messages look like: from its `proto` file, or by asking the server."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from recstress.errors import Refusal, suggest
from recstress.scenario.targets import Target
from recstress.supervise.fetch import Client, NotYet
from recstress.taxonomy import status_key, status_name

_REFLECTION = "/grpc.reflection.{}.ServerReflection/ServerReflectionInfo"
_MOST_FILES, _MOST_BYTES = 1000, 2**24


def _checked(files: Iterable[FileDescriptorProto]) -> bytes:
    """Each file comes after those that it imports."""
    named, pool = {file.name: file for file in files}, DescriptorPool()
    try:
        ordered = [
            named[name] for name in TopologicalSorter({n: f.dependency for n, f in named.items()}).static_order()
        ]
        for file in ordered:
            pool.Add(file)
    except KeyError as missing:
        raise Refusal(f"its descriptors lack the import {missing}; with protoc, add --include_imports") from None
    except (CycleError, TypeError) as error:
        raise Refusal(f"its descriptors do not fit together ({error!s:.200})") from None
    return FileDescriptorSet(file=ordered).SerializeToString()


def from_file(name: str) -> bytes:
    """A .proto file, whose imports are sought from its own folder and each above it; or protoc's descriptor set."""
    path = Path(os.path.expandvars(name)).absolute()
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise Refusal(f"{path} is larger than 16 MiB")
        data = _compiled(path) if path.suffix.lower() == ".proto" else path.read_bytes()
        return _checked(FileDescriptorSet.FromString(data).file)
    except OSError as error:
        raise Refusal(f"proto: {path}: {error.strerror}") from None
    except DecodeError:
        raise Refusal(f"proto: {path} is neither named .proto nor a descriptor set") from None


def _compiled(path: Path) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "descriptors"
        # Relative folders, since protoc would split one at a colon or an equals sign in its name.
        folders = [f"-I{'../' * level or '.'}" for level in range(len(path.parents))]
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *folders, "--include_imports", f"-o{out}"]
        done = subprocess.run(
            [*command, f"./{path.name}"], cwd=path.parent, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise Refusal(f"proto: {path} does not compile: {done.stderr.strip():.600}")
        return out.read_bytes()


def _ask(client: Client, headers: dict[str, str], question: ServerReflectionRequest) -> ServerReflectionResponse:
    for version in ("v1", "v1alpha"):
        reply = client.call(_REFLECTION.format(version), headers, question.SerializeToString())
        if (status := status_key(reply.status)) not in ("UNIMPLEMENTED", "404"):
            break
    if status == "200":
        return ServerReflectionResponse.FromString(reply.body)
    failure = NotYet if status in ("UNAVAILABLE", "502", "503") else Refusal
    raise failure(f'its reflection answered {status_name(reply.status)}; name its .proto file, as proto = "shop.proto"')


def reflected(target: Target, client: Client, headers: dict[str, str]) -> bytes:
    files: dict[str, FileDescriptorProto] = {}

    def learn(question: ServerReflectionRequest) -> bool:
        found = _ask(client, headers, question).file_descriptor_response.file_descriptor_proto
        files.update({file.name: file for file in map(FileDescriptorProto.FromString, found)})
        return bool(found)

    try:
        for service in {
            call.path.split("/")[1] for call in (*target.requests.values(), *target.notifications.values())
        }:
            if not learn(ServerReflectionRequest(file_containing_symbol=service)):
                listed = _ask(client, headers, ServerReflectionRequest(list_services="*")).list_services_response
                raise Refusal(
                    f"it has no service {service}; {suggest(service, [each.name for each in listed.service])}"
                )
        for _ in range(_MOST_FILES):
            missing = min({name for file in files.values() for name in file.dependency} - files.keys(), default=None)
            if missing is None or not learn(ServerReflectionRequest(file_by_filename=missing)):
                break
    except DecodeError:
        raise Refusal("its reflection gave an answer that cannot be read; name its .proto file as proto") from None
    return _checked(files.values())
