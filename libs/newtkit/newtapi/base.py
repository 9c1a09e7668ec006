"""This module has the base class of newt's types, and the functions that turn them into JSON and back."""

from functools import cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
JsonObject = dict[str, Any]

encode = msgspec.json.Encoder().encode


class Value(msgspec.Struct, frozen=True, omit_defaults=True):
    """Every domain type derives from this class. A value's JSON is also its stored form."""


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def restore(data: bytes, kind: type[T]) -> T:
    """Decode JSON that newt itself encoded."""
    value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    return value


def estimate_tokens(size: int) -> int:
    """Estimate the tokens in that many bytes. Budgets rely on this, since some hosts report no usage."""
    return (size + 3) // 4
