"""A Delta table's column mapping. Columns are renamed and dropped in its log, and its files keep the old names."""

import json
from typing import Any, NamedTuple

import pyarrow as pa

DROPPED = "\x7f"  # starts the name of a column that the table no longer has
_FIELD_ID = b"PARQUET:field_id"


class ColumnMapping(NamedTuple):
    by_id: bool  # or else by physical name
    fields: list[dict[str, Any]]  # of the table's schema

    def name_of(self, physical_name: str) -> str:
        """Of a column that is no file's, as a partition's is."""
        names = {_physical_name(field): field["name"] for field in self.fields}
        return str(names.get(physical_name, physical_name))

    def renamed(self, schema: pa.Schema) -> pa.Schema:
        """A file's schema with the table's names."""
        return pa.schema(self._renamed_fields(list(schema), self.fields))

    def _renamed_fields(self, stored: list[pa.Field], fields: list[dict[str, Any]]) -> list[pa.Field]:
        known: dict[object, Any] = {_id(field) if self.by_id else _physical_name(field): field for field in fields}
        renamed = []
        for each in stored:
            field = known.get((each.metadata or {}).get(_FIELD_ID) if self.by_id else each.name)
            if field:
                renamed.append(pa.field(field["name"], self._type(each.type, field["type"]), each.nullable))
            else:
                renamed.append(each.with_name(f"{DROPPED}{each.name}"))
        return renamed

    def _type(self, stored: pa.DataType, described: Any) -> pa.DataType:
        if pa.types.is_struct(stored):
            return pa.struct(self._renamed_fields(list(stored), described["fields"]))
        if pa.types.is_map(stored):
            return pa.map_(stored.key_type, self._type(stored.item_type, described["valueType"]))
        if pa.types.is_list(stored) or pa.types.is_large_list(stored):
            list_of = pa.list_ if pa.types.is_list(stored) else pa.large_list
            return list_of(self._type(stored.value_type, described["elementType"]))
        return stored


def _physical_name(field: dict[str, Any]) -> str:
    return str(field["metadata"]["delta.columnMapping.physicalName"])


def _id(field: dict[str, Any]) -> bytes:
    return str(field["metadata"]["delta.columnMapping.id"]).encode()


def mapping_in(metadata: dict[str, Any]) -> ColumnMapping | None:
    """From a table's `metaData` action."""
    mode = dict(metadata.get("configuration") or {}).get("delta.columnMapping.mode", "none").lower()
    if mode == "none":
        return None
    if mode not in ("name", "id"):
        raise ValueError(mode)
    return ColumnMapping(mode == "id", json.loads(metadata["schemaString"])["fields"])
