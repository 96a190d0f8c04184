"""A protobuf reply, as JMESPath searches it."""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from recstress.ids import Id
from recstress.protocols.codec import MAX_ITEMS
from recstress.protocols.grpc.requests import Field, field_named, has_own_json, is_map
from recstress.protocols.grpc.tensors import UNPACKERS
from recstress.protocols.http.replies import Reader
from recstress.protocols.http.typed_paths import Canonical, Step, chained
from recstress.scenario.calls import Call

UNREADABLE = (DecodeError, ValueError, LookupError, TypeError, RecursionError, struct.error, json_format.Error)
_LIKE_JSON = ("google.protobuf.Struct", "google.protobuf.ListValue", "google.protobuf.Value")
_SIGNED = (FieldDescriptor.CPPTYPE_INT32, FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT32)


def parser(descriptor: Descriptor) -> Callable[[bytes], Any]:
    parse = GetMessageClass(descriptor).FromString
    unpack = UNPACKERS.get(descriptor.full_name)
    if not unpack:
        return parse

    def with_unpacked_tensors(body: bytes) -> Any:
        reply = parse(body)
        unpack(reply)
        return reply

    return with_unpacked_tensors


def plain(message: Any, both_names: bool = False) -> Any:
    """Like protobuf's JSON mapping, but numbers stay numbers, bytes are text, and a 0 is not left out."""
    descriptor = message.DESCRIPTOR
    if descriptor.full_name == "google.protobuf.Any":
        return _unpacked(message, both_names)
    if descriptor.full_name in _LIKE_JSON:
        return _json_value(message)
    if has_own_json(descriptor):
        with suppress(*UNREADABLE):  # as for a Timestamp beyond the year 9999, which then shows its fields
            return json_format.MessageToDict(message)
    found = {}
    for field in descriptor.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if is_map(field):
            value = {str(key): _plain(field.message_type.fields[1], value[key], both_names) for key in value}
        elif field.is_repeated:
            value = [_plain(field, each, both_names) for each in value]
        else:
            value = _plain(field, value, both_names)
        found[field.name] = found[field.json_name if both_names else field.name] = value
    return found


def _unpacked(packed: Any, both_names: bool) -> dict[str, Any]:
    """Of an Any. One whose type is not known, or whose bytes do not fit that, shows its type alone."""
    found = {"@type": packed.type_url}
    try:
        descriptor = packed.DESCRIPTOR.file.pool.FindMessageTypeByName(packed.type_url.rpartition("/")[2])
        content = plain(GetMessageClass(descriptor).FromString(packed.value), both_names)
    except UNREADABLE:
        return found
    if has_own_json(descriptor):
        return found | {"value": content}
    return found | dict(content)


def _json_value(message: Any) -> Any:
    """Of a Struct, a ListValue or a Value. NaN and infinity are null, as they are in a reply in JSON."""
    name = message.DESCRIPTOR.name
    if name == "Struct":
        return {key: _json_value(value) for key, value in message.fields.items()}
    if name == "ListValue":
        return list(map(_json_value, message.values))
    kind = message.WhichOneof("kind")
    if kind is None or message.DESCRIPTOR.fields_by_name[kind].enum_type:
        return None
    value = getattr(message, kind)
    if isinstance(value, str | bool):
        return value
    if not isinstance(value, float):
        return _json_value(value)
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() else value


def _plain(field: Field, value: Any, both_names: bool) -> Any:
    if field.message_type:
        return plain(value, both_names)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class _Path(NamedTuple):
    getters: list[Any]
    field: Field  # to which they lead
    is_repeated: bool  # they lead to the whole of a list or a map


def _follow(steps: list[Step], field: Field, within: Descriptor | None) -> _Path:
    """From a single value of `field`, whose type is `within`. Raises ValueError for a step that leads nowhere."""
    getters: list[Any] = []
    is_repeated = False
    for step in steps:
        if is_repeated and is_map(field) and isinstance(step, str):
            getters.append(itemgetter(step))
            field = field.message_type.fields_by_name["value"]
            is_repeated = False
        elif is_repeated and not is_map(field) and isinstance(step, int):
            getters.append(itemgetter(step))
            is_repeated = False
        elif within and not is_repeated and not has_own_json(within):
            field = field_named(within, str(step))
            if not field:
                raise ValueError(step)
            getters.append(attrgetter(field.name))
            is_repeated = field.is_repeated
        else:
            raise ValueError(step)
        within = field.message_type
    return _Path(getters, field, is_repeated)


class MessageReader(Reader):
    def __init__(self, call: Call, keep_items: bool, descriptor: Descriptor) -> None:
        self._descriptor = descriptor
        self._parse = parser(descriptor)
        super().__init__(call, keep_items)

    def parse(self, body: bytes) -> tuple[Any, str | None]:
        try:
            return plain(self._parse(body), both_names=True), None
        except UNREADABLE:
            return None, "wrong_shape"

    def _ids(self, found: Any) -> list[Id] | str:
        """An id that was not set reads as 0. One such may be the item 0, but a second cannot be."""
        ids = super()._ids(found)
        return "wrong_shape" if isinstance(ids, list) and ids.count(0) > 1 else ids

    def _typed(self, before: list[Step], after: list[Step]) -> Callable[[bytes], list[Id] | None]:
        to_list, entry, is_list = _follow(before, None, self._descriptor)
        if not is_list or is_map(entry):
            raise ValueError("no list")
        to_id, field, several = _follow(after, entry, entry.message_type)
        texts = field.cpp_type == FieldDescriptor.CPPTYPE_STRING
        unsigned = field.cpp_type == FieldDescriptor.CPPTYPE_UINT64
        if several or field.has_default_value or not (texts or unsigned or field.cpp_type in _SIGNED):
            raise ValueError("no ids")
        entries = chained([self._parse, *to_list])
        id_of = chained(to_id) if to_id else None
        canonical = Canonical().__getitem__
        may_be_unset = field.has_presence or len(to_id) > 1

        def read(body: bytes) -> list[Id] | None:
            try:
                ids = list(map(id_of, entries(body)) if id_of else entries(body))
            except UNREADABLE:
                return None
            if not 0 < len(ids) <= MAX_ITEMS:
                return None
            if not all(ids) and (texts or may_be_unset or ids.count(0) > 1):
                return None
            if texts:
                return list(map(canonical, ids))
            return None if unsigned and max(ids) >> 63 else ids

        return read
