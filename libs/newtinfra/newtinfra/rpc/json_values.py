"""The public API carries JSON as google.protobuf.Value and Struct, because every client knows those types."""

import math
from typing import Any

from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value

from newtcore.codec import JsonObject, encode
from newtcore.errors import Invalid

_EXACT = 2**53  # A Value's numbers are doubles, which are exact up to here.
# Each level of JSON takes three levels of protobuf, and parsers refuse more than 100 of those.
_DEEPEST = 24


def read_object(struct: Any) -> JsonObject:
    """Read a Struct as JSON. The keys are sorted, since a map's order changes from one parse to the next."""
    return {name: read_value(struct.fields[name]) for name in sorted(struct.fields)}


def read_value(value: Any) -> Any:
    match value.WhichOneof("kind"):
        case "struct_value":
            return read_object(value.struct_value)
        case "list_value":
            return [read_value(item) for item in value.list_value.values]
        case "number_value":
            number = value.number_value
            if not math.isfinite(number):
                raise Invalid("JSON cannot hold NaN or an infinite number")
            return int(number) if number.is_integer() and abs(number) <= _EXACT else number
        case "null_value" | None:
            return None
        case kind:
            return getattr(value, kind)


def write_object(values: JsonObject) -> Struct:
    return write_value(values).struct_value


def write_value(value: Any) -> Value:
    _fill(written := Value(), value, 0)
    return written


def _fill(target: Value, value: Any, depth: int) -> None:
    """Fill the Value, twice as fast as protobuf does. Huge integers and deep nesting become JSON text."""
    if isinstance(value, str):
        target.string_value = value
    elif value is None:
        target.null_value = NULL_VALUE
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, float) or (isinstance(value, int) and abs(value) <= _EXACT):
        target.number_value = value
    elif isinstance(value, int) or depth == _DEEPEST:
        target.string_value = encode(value).decode()
    elif isinstance(value, dict):
        (struct := target.struct_value).SetInParent()  # An empty one would otherwise not be set.
        fields = struct.fields
        for name, item in value.items():
            _fill(fields[name], item, depth + 1)
    else:
        (items := target.list_value).SetInParent()
        add = items.values.add
        for item in value:
            _fill(add(), item, depth + 1)
