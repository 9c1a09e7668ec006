"""The API's JSON documents to protobuf messages and back, by the names of their fields.

Going through JSON is what gives both protocols one set of checks. An enum's value is its name without
the prefix, in lower case. A document with a `type` fills the member of the `oneof type` with that name.
"""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import ListValue

from newtcore.codec import JsonObject, encode
from newtcore.errors import Invalid

_EXACT = 2**53  # a Value's numbers are doubles
# A level of JSON is three of protobuf, and parsers refuse a message with more than 100.
_DEEPEST = 24


def to_document(message: Message) -> JsonObject:
    """A request's fields, without those that it leaves to their defaults."""
    return {field.name: _read(field, value) for field, value in message.ListFields()}


def to_fields(document: Mapping[str, Any], message: Descriptor) -> JsonObject:
    """The arguments of the message's constructor. What it has no field for is left out."""
    fields = {}
    for field in message.fields:
        if field.containing_oneof and field.containing_oneof.name == "type":
            if field.name == document["type"]:
                fields[field.name] = _write(field, document if field.message_type else document[field.name])
        elif (value := document.get(field.name)) is not None:
            fields[field.name] = (
                [_write(field, v) for v in value] if field.is_repeated else _write(field, value)
            )
    return fields


def _prefix(enum: EnumDescriptor) -> str:
    return enum.values_by_number[0].name.removesuffix("UNSPECIFIED")


def _read(field: FieldDescriptor, value: Any) -> Any:
    if enum := field.enum_type:
        if value not in enum.values_by_number:
            raise Invalid(f"`{field.name}` cannot be {value}")
        return enum.values_by_number[value].name.removeprefix(_prefix(enum)).lower()
    match field.message_type and field.message_type.full_name:
        case "google.protobuf.Timestamp":
            try:
                return value.ToDatetime(UTC)
            except ValueError:
                raise Invalid(f"`{field.name}` is not a valid timestamp") from None
        case "google.protobuf.Struct":
            return _read_object(value)
        case "google.protobuf.Value":
            return _read_json(value)
    return value


def _read_object(struct: Any) -> JsonObject:
    """Sorted, since a map's order changes from one parse to the next."""
    return {name: _read_json(struct.fields[name]) for name in sorted(struct.fields)}


def _read_json(value: Any) -> Any:
    match value.WhichOneof("kind"):
        case "struct_value":
            return _read_object(value.struct_value)
        case "list_value":
            return [_read_json(item) for item in value.list_value.values]
        case "number_value":
            number = value.number_value
            if not math.isfinite(number):
                raise Invalid("JSON cannot hold NaN or an infinite number")
            return int(number) if number.is_integer() and abs(number) <= _EXACT else number
        case "null_value" | None:
            return None
        case kind:
            return getattr(value, kind)


def _write(field: FieldDescriptor, value: Any) -> Any:
    if enum := field.enum_type:
        return _prefix(enum) + value.upper()
    if field.message_type is None:
        return value
    match field.message_type.full_name:
        case "google.protobuf.Timestamp":
            return datetime.fromisoformat(value)
        case "google.protobuf.Struct":
            return _holdable(value)
        case "google.protobuf.Value":
            return _as_value(_holdable(value))
    return to_fields(value, field.message_type)


def _holdable(value: Any, depth: int = 0) -> Any:
    match value:
        case dict() if depth < _DEEPEST:
            return {name: _holdable(item, depth + 1) for name, item in value.items()}
        case list() | tuple() if depth < _DEEPEST:
            return [_holdable(item, depth + 1) for item in value]
        case dict() | list() | tuple():
            return encode(value).decode()
        case int() if abs(value) > _EXACT:
            return str(value)
    return value


def _as_value(value: Any) -> Message:
    holder = ListValue()
    holder.append(value)
    return holder.values[0]
