"""What a gRPC target's messages look like: from its `proto` file, or by asking the server."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from recstress.errors import Refusal, suggest
from recstress.protocols.grpc.linking import Files, Linker, restore_names
from recstress.scenario.small_files import small_file
from recstress.scenario.targets import Target
from recstress.taxonomy import status_key, status_name
from recstress.transport.single_request import Client, NotYet

_REFLECTION = "/grpc.reflection.{}.ServerReflection/ServerReflectionInfo"
_MOST_FILES = 1000
_COMPILING_SECONDS = 20


def _checked(files: Iterable[FileDescriptorProto]) -> bytes:
    """Each file comes after those that it imports."""
    named = {file.name: file for file in files}
    pool = DescriptorPool()
    try:
        imports = {name: file.dependency for name, file in named.items()}
        ordered = [named[name] for name in TopologicalSorter(imports).static_order()]
        for file in ordered:
            pool.Add(file)
    except KeyError as missing:
        raise Refusal(f"its descriptors lack the import {missing}; with protoc, add --include_imports") from None
    except (CycleError, TypeError) as error:
        raise Refusal(f"its descriptors do not fit together ({error!s:.200})") from None
    return FileDescriptorSet(file=ordered).SerializeToString()


def from_file(name: str) -> bytes:
    """A .proto file, whose imports are sought from its own folder and each above it; or protoc's descriptor set."""
    path = small_file("proto", name)
    try:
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
        try:
            done = subprocess.run(
                [*command, f"./{path.name}"],
                cwd=path.parent,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_COMPILING_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Refusal(
                f"proto: {path} did not compile within {_COMPILING_SECONDS} s; check that its imports are regular files"
            ) from None
        if done.returncode:
            raise Refusal(f"proto: {path} does not compile: {done.stderr.strip():.600}")
        return out.read_bytes()


class _Reflection:
    def __init__(self, client: Client, headers: dict[str, str]) -> None:
        self._client, self._headers = client, headers

    def _ask(self, question: ServerReflectionRequest) -> ServerReflectionResponse:
        for version in ("v1", "v1alpha"):
            reply = self._client.call(_REFLECTION.format(version), self._headers, question.SerializeToString())
            status = status_key(reply.status)
            if status not in ("UNIMPLEMENTED", "404"):
                break
        if status in ("200", "NOT_FOUND"):  # some servers say so by a status, and not in the answer
            return ServerReflectionResponse.FromString(reply.body)
        failure = NotYet if status in ("UNAVAILABLE", "502", "503") else Refusal
        raise failure(f"its reflection answered {status_name(reply.status)}")

    def _files(self, question: ServerReflectionRequest) -> Files:
        files = {}
        for data in self._ask(question).file_descriptor_response.file_descriptor_proto:
            file = FileDescriptorProto.FromString(data)
            restore_names(file)
            files[file.name] = file
        return files

    def _with_symbol(self, symbol: str) -> Files:
        return self._files(ServerReflectionRequest(file_containing_symbol=symbol))

    def _with_service(self, service: str) -> Files:
        for symbol in (service, f".{service}"):  # Node's server has a dot before the names of a file with no package
            if files := self._with_symbol(symbol):
                return files
        listed = self._ask(ServerReflectionRequest(list_services="*")).list_services_response.service
        names = [each.name for each in listed]
        if service in names or not names:
            raise Refusal(f"its reflection does not describe {service}")
        raise Refusal(f"it has no service {service}; {suggest(service, names)}")

    def descriptors(self, services: Iterable[str]) -> bytes:
        files: Files = {}
        for service in services:
            files |= self._with_service(service)
        asked: set[str] = set()
        while len(asked) < _MOST_FILES:
            imports = {name for file in files.values() for name in file.dependency}
            missing = imports - files.keys() - asked
            if not missing:
                break
            name = min(missing)
            asked.add(name)
            files |= self._files(ServerReflectionRequest(file_by_filename=name))
        with suppress(Refusal):
            return _checked(files.values())
        return _checked(Linker(files, self._with_symbol).linked().values())


def reflected(target: Target, client: Client, headers: dict[str, str]) -> bytes:
    calls = (*target.requests.values(), *target.notifications.values())
    way_out = 'To do without reflection, name its .proto file, as proto = "shop.proto"'
    try:
        return _Reflection(client, headers).descriptors(sorted({call.path.split("/")[1] for call in calls}))
    except DecodeError:
        raise Refusal(f"its reflection gave an answer that cannot be read. {way_out}") from None
    except Refusal as refusal:
        said = str(refusal)
        if not said.endswith("?"):
            said += "."
        raise type(refusal)(f"{said} {way_out}") from None
