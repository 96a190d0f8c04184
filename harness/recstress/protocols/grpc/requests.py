"""A call's `json` table as a protobuf message. It is compiled once, since parsing JSON for each would be slow."""

from collections.abc import Callable
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from recstress.errors import suggest
from recstress.plan.rows import Row
from recstress.protocols.codec import Peer
from recstress.protocols.grpc.tensors import TF_LAYOUTS, TF_TENSOR, with_packed_content
from recstress.protocols.http.templates import (
    as_text,
    entries_of,
    json_pieces,
    renderer,
    text_pieces,
    texts_of,
    value_of,
)
from recstress.scenario.placeholders import LISTS, Placeholder, alone, as_loop, placeholders_in

MISFIT = (ValueError, TypeError, OverflowError, json_format.Error)
Field = Any  # each of protobuf's implementations has a class of its own
_Make = Callable[[Row], Any]
_NUMBERS: dict[int, Callable[[Any], Any]] = {
    **dict.fromkeys((FieldDescriptor.CPPTYPE_INT32, FieldDescriptor.CPPTYPE_INT64), int),
    **dict.fromkeys((FieldDescriptor.CPPTYPE_UINT32, FieldDescriptor.CPPTYPE_UINT64), int),
    **dict.fromkeys((FieldDescriptor.CPPTYPE_FLOAT, FieldDescriptor.CPPTYPE_DOUBLE), float),
}
_WRAPPERS = {
    f"google.protobuf.{name}Value"
    for name in ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
}


def is_map(field: Field) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def has_own_json(descriptor: Descriptor) -> bool:
    """As a Struct or a Timestamp has."""
    return bool(descriptor.full_name.startswith("google.protobuf."))


def field_named(descriptor: Descriptor, name: str) -> Field | None:
    return next((field for field in descriptor.fields if name in (field.name, field.json_name)), None)


def _unwrapped(field: Field) -> Field:
    """The field that holds the value: the one inside a wrapper such as StringValue, or else the field itself."""
    if field.message_type and field.message_type.full_name in _WRAPPERS:
        return field.message_type.fields[0]
    return field


def _unless_missing(template: str, make: _Make) -> _Make:
    """For a text that must be a number, a time or the like, as it cannot be with a gap in it."""
    values = list(map(value_of, placeholders_in(template)))
    return lambda row: None if any(value(row) is None for value in values) else make(row)


def _key_to_pack(tensor: dict[str, Any]) -> str | None:
    """That of its content, if this is given as values. A fixed text is Base64, as in any field of bytes."""
    for key in ("tensor_content", "tensorContent"):
        if isinstance(tensor.get(key), list) or any(placeholders_in(tensor.get(key))):
            return key
    return None


def _has_values_to_pack(template: object) -> bool:
    if isinstance(template, dict):
        return bool(_key_to_pack(template)) or any(map(_has_values_to_pack, template.values()))
    return False


def _is_plain_json(template: object) -> bool:
    """Whether protobuf can parse it once and for all."""
    return not any(placeholders_in(template)) and not _has_values_to_pack(template)


class Builder:
    """Raises one of MISFIT where a template, or later a value, does not fit its field.

    A value that is missing is None. It leaves its field unset, and its entry out of a list or a map.
    """

    def __init__(self, peer: Peer) -> None:
        self._secrets, self._text_ids = peer.secrets, peer.text_ids

    def message(self, descriptor: Descriptor, template: object, in_loop: bool = False) -> Callable[[Row], Any]:
        """One `in_loop` may come as a dict of its fields, which spares its parent a copy."""
        if descriptor.full_name == TF_TENSOR and isinstance(template, dict) and (key := _key_to_pack(template)):
            return self._tensor(descriptor, template, key)
        new = GetMessageClass(descriptor)
        is_constant = _is_plain_json(template)
        if not is_constant and descriptor.full_name == "google.protobuf.Any" and isinstance(template, dict):
            return self._packed(descriptor, template)
        if is_constant or has_own_json(descriptor):
            render = renderer(json_pieces(template, self._secrets, self._text_ids))

            def parsed(row: Row) -> Message:
                return json_format.Parse(render(row), new(), descriptor_pool=descriptor.file.pool)

            if not is_constant:
                return parsed
            constant = parsed(())
            return lambda _: constant
        if not isinstance(template, dict):
            raise ValueError(f"{descriptor.full_name} is a message; give a table of its fields")
        fields = [self._field(descriptor, key, each) for key, each in template.items()]

        def filled(row: Row) -> Any:
            values = {}
            for name, make in fields:
                values[name] = make(row)
            return values if in_loop else new(**values)

        return filled

    def _tensor(self, descriptor: Descriptor, template: dict[str, Any], key: str) -> Callable[[Row], Message]:
        """TensorFlow's, whose values under `key` go as packed bytes."""
        typed: Any = self.message(descriptor, {"dtype": template.get("dtype")})(())
        if typed.dtype not in TF_LAYOUTS:
            raise ValueError(f'{key} needs a dtype of numbers or strings beside it, such as "DT_INT64"')
        fields = dict(template)
        fields[TF_LAYOUTS[typed.dtype].field] = fields.pop(key)
        make = self.message(descriptor, fields)
        if _is_plain_json(fields):
            constant = with_packed_content(make(()))
            return lambda _: constant
        return lambda row: with_packed_content(make(row))

    def _packed(self, descriptor: Descriptor, template: dict[str, Any]) -> Callable[[Row], Message]:
        fields = dict(template)
        new: Callable[..., Message] = GetMessageClass(descriptor)
        url = str(fields.pop("@type", ""))
        try:
            inner = descriptor.file.pool.FindMessageTypeByName(url.rpartition("/")[2])
        except KeyError:
            raise ValueError(f"an Any needs the @type of a message that is known, and {url!r:.100} is none") from None
        content = self.whole(inner, fields.get("value") if has_own_json(inner) else fields)
        return lambda row: new(type_url=url, value=content(row).SerializePartialToString())

    def whole(self, descriptor: Descriptor, template: object) -> Callable[[Row], Message]:
        """A message that cannot be left out. It is empty if its one value is missing."""
        if not isinstance(template, str):
            return self.message(descriptor, template)
        make = self._from_text(descriptor, template)
        empty = GetMessageClass(descriptor)()

        def made_or_empty(row: Row) -> Message:
            message: Message | None = make(row)
            return empty if message is None else message

        return made_or_empty

    def _from_text(self, descriptor: Descriptor, template: str) -> _Make:
        make = self.message(descriptor, template)
        if descriptor.full_name == "google.protobuf.Value":  # which can be null
            return make
        return _unless_missing(template, make)

    def _field(self, descriptor: Descriptor, key: str, template: object) -> tuple[str, _Make]:
        field = field_named(descriptor, key)
        if not field:
            names = [each.name for each in descriptor.fields]
            raise ValueError(f"{descriptor.full_name} has no field {key!r:.60}; {suggest(key, names)}")
        if _is_plain_json(template):
            constant = getattr(self.message(descriptor, {key: template})(()), field.name)
            return field.name, lambda _: constant
        if is_map(field):
            return field.name, self._map(field, template)
        if field.is_repeated:
            return field.name, self._several(field, template)
        return field.name, self._one(field, template)

    def _map(self, field: Field, template: object) -> _Make:
        if not isinstance(template, dict):
            raise ValueError(f"{field.full_name} is a map; give a table")
        key_field, value_field = field.message_type.fields
        makers = [(self._converter(key_field)(key), self._one(value_field, entry)) for key, entry in template.items()]

        def entries(row: Row) -> dict[Any, Any]:
            made = {}
            for key, make in makers:
                value = make(row)
                if value is not None:
                    made[key] = value
            return made

        return entries

    def _listed(self, field: Field, templates: list[object]) -> _Make:
        makers = [self._one(field, template) for template in templates]

        def entries(row: Row) -> list[Any]:
            made = []
            for make in makers:
                value = make(row)
                if value is not None:
                    made.append(value)
            return made

        return entries

    def _several(self, field: Field, template: object) -> _Make:
        if loop := as_loop(template):
            entries_in = entries_of(loop, self._text_ids)
            make = self._one(field, loop.template, in_loop=True)
            return lambda row: [made for entry in entries_in(row) if (made := make((*row, entry))) is not None]
        found = alone(template)
        if not found or _unwrapped(field).message_type:
            return self._listed(field, template if isinstance(template, list) else [template])
        value = self._value(field, found)
        convert = self._converter(field)

        def entries(row: Row) -> list[Any]:
            given = value(row)
            if not isinstance(given, list):
                given = [given]
            if None in given:
                given = [each for each in given if each is not None]
            return texts_of(given) if convert is as_text else list(map(convert, given))

        return entries

    def _one(self, field: Field, template: object, in_loop: bool = False) -> _Make:
        inner = _unwrapped(field)
        if field.message_type and not isinstance(template, str):
            return self.message(field.message_type, template, in_loop)
        if inner.message_type or (field.message_type and not any(placeholders_in(template))):
            return self._from_text(field.message_type, str(template))
        convert = self._converter(field)
        if found := alone(template):
            value = self._value(field, found)
        elif isinstance(template, str):
            value = renderer(text_pieces(template, self._secrets.expand, str))
            if inner.cpp_type != FieldDescriptor.CPPTYPE_STRING:
                value = _unless_missing(template, value)
        else:
            constant = convert(template)
            return lambda _: constant

        def converted(row: Row) -> Any:
            given = value(row)
            return None if given is None else convert(given)

        return converted

    def _value(self, field: Field, found: Placeholder) -> _Make:
        name = "item" if found.name in LISTS else found.name
        if _unwrapped(field).cpp_type in _NUMBERS and name in self._text_ids and found.form != "length":
            raise ValueError(f"{field.full_name} takes numbers, but the ids for {{{found.name}}} are not all numbers")
        return value_of(found)

    def _converter(self, field: Field) -> Callable[[Any], Any]:
        if field.message_type:
            wrapper: Callable[..., Message] = GetMessageClass(field.message_type)
            convert = self._converter(_unwrapped(field))
            return lambda value: wrapper(value=convert(value))
        if field.type == FieldDescriptor.TYPE_BYTES:
            return lambda value: as_text(value).encode()
        if field.type == FieldDescriptor.TYPE_BOOL:
            return lambda value: as_text(value).lower() not in ("", "0", "false")
        if field.type == FieldDescriptor.TYPE_STRING:
            return as_text
        return _NUMBERS.get(field.cpp_type, lambda name: name)  # an enum takes its name as it is
