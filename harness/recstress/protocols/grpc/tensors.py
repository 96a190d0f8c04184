"""Tensors that travel as packed bytes, in KServe's V2 protocol and in TF Serving's. Numbers are little-endian."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

TF_TENSOR = "tensorflow.TensorProto"
_TEXT = ""  # in place of numpy's type


class Layout(NamedTuple):
    dtype: str  # numpy's
    field: str  # which holds the values when they are not packed


_KSERVE = {
    **{f"INT{bits}": Layout(f"<i{bits // 8}", "int_contents") for bits in (8, 16, 32)},
    **{f"UINT{bits}": Layout(f"<u{bits // 8}", "uint_contents") for bits in (8, 16, 32)},
    "INT64": Layout("<i8", "int64_contents"),
    "UINT64": Layout("<u8", "uint64_contents"),
    "BOOL": Layout("?", "bool_contents"),
    "FP16": Layout("<f2", "fp32_contents"),
    "FP32": Layout("<f4", "fp32_contents"),
    "FP64": Layout("<f8", "fp64_contents"),
}
TF_LAYOUTS = {  # by the number of the DataType
    1: Layout("<f4", "float_val"),
    2: Layout("<f8", "double_val"),
    3: Layout("<i4", "int_val"),
    4: Layout("u1", "int_val"),
    5: Layout("<i2", "int_val"),
    6: Layout("i1", "int_val"),
    7: Layout(_TEXT, "string_val"),
    9: Layout("<i8", "int64_val"),
    10: Layout("?", "bool_val"),
    17: Layout("<u2", "int_val"),
    19: Layout("<f2", "float_val"),  # half_val would hold bits, and not numbers
    22: Layout("<u4", "uint32_val"),
    23: Layout("<u8", "uint64_val"),
}


def _kserve_texts(raw: bytes) -> Iterator[bytes]:
    """Each has its length before it."""
    at = 0
    while at < len(raw):
        (length,) = struct.unpack_from("<I", raw, at)
        start = at + 4
        at = start + length
        yield raw[start:at]


def _unpack_kserve(reply: Any) -> None:
    """A server may pack its tensors apart from their names. Triton always does."""
    for output, raw in zip(reply.outputs, getattr(reply, "raw_output_contents", ()), strict=False):
        if output.datatype == "BYTES":
            output.contents.bytes_contents.extend(_kserve_texts(raw))
        elif layout := _KSERVE.get(output.datatype):
            getattr(output.contents, layout.field).extend(np.frombuffer(raw, layout.dtype).tolist())


def _tf_texts(raw: bytes) -> Iterator[bytes]:
    """All the lengths come first, as varints. They end where the texts would fill the rest."""
    lengths = []
    at = length = shift = total = 0
    while shift or at + total < len(raw):
        byte = raw[at]
        at += 1
        length |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            lengths.append(length)
            total += length
            length = shift = 0
        elif shift > 32:
            raise ValueError("a length does not end")
    if at + total > len(raw):
        raise ValueError("the texts are cut short")
    for length in lengths:
        yield raw[at : at + length]
        at += length


def _unpack_tf(reply: Any) -> None:
    for tensor in reply.outputs.values():
        raw = getattr(tensor, "tensor_content", b"")
        layout = TF_LAYOUTS.get(tensor.dtype) if raw else None
        if layout and hasattr(tensor, layout.field):  # a user's own .proto may have only the fields that it needs
            values = _tf_texts(raw) if layout.dtype == _TEXT else np.frombuffer(raw, layout.dtype).tolist()
            getattr(tensor, layout.field).extend(values)


# By the type of a reply. Each puts packed values into the fields that would otherwise hold them.
UNPACKERS: dict[str, Callable[[Any], None]] = {
    "inference.ModelInferResponse": _unpack_kserve,
    "tensorflow.serving.PredictResponse": _unpack_tf,
}


def _varint(number: int) -> bytes:
    found = bytearray()
    while number >= 128:
        found.append(number & 127 | 128)
        number >>= 7
    found.append(number)
    return bytes(found)


def with_packed_content(tensor: Any) -> Any:
    """Moves a TensorProto's values into its `tensor_content`."""
    layout = TF_LAYOUTS[tensor.dtype]
    values = list(getattr(tensor, layout.field))
    tensor.ClearField(layout.field)
    if layout.dtype == _TEXT:
        tensor.tensor_content = b"".join([*(_varint(len(text)) for text in values), *values])
    else:
        tensor.tensor_content = np.array(values, layout.dtype).tobytes()
    return tensor
