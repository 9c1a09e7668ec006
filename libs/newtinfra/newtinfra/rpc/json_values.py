"""The public API carries JSON as google.protobuf.Value and Struct, because every client knows those types."""

import math
from typing import Any

from google.protobuf.message import Message
from google.protobuf.struct_pb2 import ListValue

from newtcore.codec import JsonObject, encode
from newtcore.errors import Invalid

_EXACT = 2**53  # A Value's numbers are doubles, which are exact up to here.
# A level of JSON is three of protobuf, and parsers refuse a message with more than 100.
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


def representable(value: Any, depth: int = 0) -> Any:
    """Replace what a Value cannot hold with a string of its JSON."""
    match value:
        case dict() if depth < _DEEPEST:
            return {name: representable(item, depth + 1) for name, item in value.items()}
        case list() | tuple() if depth < _DEEPEST:
            return [representable(item, depth + 1) for item in value]
        case dict() | list() | tuple():
            return encode(value).decode()
        case int() if abs(value) > _EXACT:
            return str(value)
    return value


def write_value(value: Any) -> Message | None:
    if value is None:
        return None
    holder = ListValue()
    holder.append(representable(value))
    return holder.values[0]
