"""Making whole the descriptors that a server's reflection gives, where they do not fit together as they are.

Node's server lists no imports, names types relative to their scope, and has a faulty copy of protobuf's own types. Go's
leaves out an import that was registered under another path. So the imports are worked out from the types in use.
"""

import re
from collections.abc import Callable, Iterator
from importlib import import_module

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto

from recstress.errors import Refusal

Files = dict[str, FileDescriptorProto]  # by name
_OWN_PACKAGE = "google.protobuf"
_OWN_FILES = (
    *("any", "api", "descriptor", "duration", "empty", "field_mask"),
    *("source_context", "struct", "timestamp", "type", "wrappers"),
)
_CAMEL_CASE = re.compile(r"[a-z][a-z0-9]*([A-Z][a-z0-9]*)+")
_MOST_QUESTIONS = 1000


def _joined(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def _nested(scope: str, message: DescriptorProto) -> Iterator[tuple[str, DescriptorProto]]:
    name = _joined(scope, message.name)
    yield name, message
    for inner in message.nested_type:
        yield from _nested(name, inner)


def _messages(file: FileDescriptorProto) -> list[tuple[str, DescriptorProto]]:
    """Each with its full name."""
    return [found for message in file.message_type for found in _nested(file.package, message)]


def _types(file: FileDescriptorProto) -> Iterator[str]:
    yield from (_joined(file.package, enum.name) for enum in file.enum_type)
    for name, message in _messages(file):
        yield name
        yield from (_joined(name, enum.name) for enum in message.enum_type)


def _meanings(name: str, scope: str) -> list[str]:
    """The full names for which a name may stand, from the nearest scope outwards."""
    if name.startswith("."):
        return [name[1:]]
    steps = scope.split(".")
    return [_joined(".".join(steps[:depth]), name) for depth in range(len(steps), -1, -1)]


def restore_names(file: FileDescriptorProto) -> None:
    """Undoes what Node's server does to names. Descriptors from protoc stay as good as they were."""
    for _, message in _messages(file):
        _add_snake_case(message)
        _rename_map_entries(message)


def _add_snake_case(message: DescriptorProto) -> None:
    """Node's server turns `item_id` into `itemId`. The name in the .proto file takes the place of the name in JSON."""
    taken = {field.name for field in message.field}
    for field in message.field:
        snake = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field.name)
        if _CAMEL_CASE.fullmatch(field.name) and not field.json_name and snake not in taken:
            field.json_name = snake


def _rename_map_entries(message: DescriptorProto) -> None:
    """Node's server names the entries of the map `item` just `Item`, which hides the type of that name."""
    for entry in message.nested_type:
        if entry.options.map_entry and not entry.name.endswith("Entry"):
            for field in message.field:
                if field.type_name == entry.name and field.name.lower() == entry.name.lower():
                    field.type_name += "Entry"
            entry.name += "Entry"


def _simplify(file: FileDescriptorProto) -> None:
    """Takes out what no call needs, and may rest on a file that cannot be had."""
    file.ClearField("extension")
    file.ClearField("public_dependency")
    file.ClearField("weak_dependency")
    for _, message in _messages(file):
        message.ClearField("extension")
        message.ClearField("extension_range")
        message.ClearField("reserved_range")
        for field in list(message.field):
            if field.extendee or "." in field.name:  # Node's server lists extensions among the fields
                message.field.remove(field)


class Linker:
    def __init__(self, files: Files, with_symbol: Callable[[str], Files]) -> None:
        """`with_symbol` asks the server for the file that defines a name."""
        self._with_symbol = with_symbol
        self._files: Files = {}
        self._homes: dict[str, str] = {}  # the file of each type
        self._unlinked: list[FileDescriptorProto] = []
        self._asked: set[str] = set()
        for name in _OWN_FILES:
            own = import_module(f"{_OWN_PACKAGE}.{name}_pb2").DESCRIPTOR
            self._keep(FileDescriptorProto.FromString(own.serialized_pb))
        self._take(files)

    def _keep(self, file: FileDescriptorProto) -> None:
        self._files[file.name] = file
        self._homes |= dict.fromkeys(_types(file), file.name)

    def _take(self, files: Files) -> None:
        for file in files.values():
            if file.package != _OWN_PACKAGE and file.name not in self._files:
                _simplify(file)
                self._keep(file)
                self._unlinked.append(file)

    def _resolve(self, name: str, scope: str) -> str:
        meanings = _meanings(name, scope)
        for meaning in meanings:
            if meaning in self._homes:
                return meaning
        for meaning in meanings:
            if meaning not in self._asked and len(self._asked) < _MOST_QUESTIONS:
                self._asked.add(meaning)
                self._take(self._with_symbol(meaning))
            if meaning in self._homes:
                return meaning
        raise Refusal(f"its reflection does not describe the type {name.lstrip('.'):.200}")

    def _link(self, file: FileDescriptorProto) -> None:
        imports = set()

        def full(name: str, scope: str) -> str:
            found = self._resolve(name, scope)
            imports.add(self._homes[found])
            return f".{found}"

        for scope, message in _messages(file):
            for field in message.field:
                if field.type_name:
                    field.type_name = full(field.type_name, scope)
        for service in file.service:
            for method in service.method:
                method.input_type = full(method.input_type, file.package)
                method.output_type = full(method.output_type, file.package)
        file.dependency[:] = sorted(imports - {file.name})

    def linked(self) -> Files:
        while self._unlinked:
            self._link(self._unlinked.pop())
        return self._files
