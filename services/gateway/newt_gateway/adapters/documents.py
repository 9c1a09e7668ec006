"""Decode a request's JSON into the API's types. HTTP and gRPC both check their input here."""

import json
from typing import Any, TypeVar

import msgspec

from newt_gateway.errors import TooLarge
from newt_gateway.names import check_storable
from newtcore.codec import decode, nested_deeper
from newtcore.errors import Invalid
from newtinfra.settings.tables import Limits

T = TypeVar("T")

_NAME_FIELDS = ("id", "into", "tenant")


def check_size(size: int, limits: Limits) -> None:
    if size > limits.request_bytes:
        raise TooLarge(f"the body is larger than {limits.request_bytes} bytes (limits.request_bytes)")


def read_body(data: bytes, kind: type[T], limits: Limits) -> T:
    check_size(len(data), limits)
    if nested_deeper(data, limits.json_depth):
        raise Invalid(f"the body is nested more than {limits.json_depth} deep (limits.json_depth)")
    try:
        value = decode(data, kind)
    except Invalid as error:
        shaped = isinstance(error.__cause__, msgspec.ValidationError)
        raise Invalid(f"{'bad body' if shaped else 'the body must be JSON in UTF-8'}: {error}") from None
    for field in _NAME_FIELDS:
        # Decoding replaces invalid text with U+FFFD. A name must not be changed like that, so check the
        # original.
        if "\ufffd" in (getattr(value, field, None) or ""):
            check_storable(json.loads(data, parse_int=str)[field], f"`{field}`")
    return value


def read_query(fields: dict[str, Any], kind: type[T], complaint: str = "bad query") -> T:
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{complaint}: {error}") from None
