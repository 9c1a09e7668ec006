"""Stored documents have a format version, and reading one fails if it holds anything unknown to this newt.

A process that ignored an unknown field would erase it at its next write, or act without it.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import msgspec

from newtcore.codec import encode, restore
from newtcore.errors import Unavailable

T = TypeVar("T")

FORMAT = 2  # CONTRIBUTING.md says when to raise it.


class Unstorable(Unavailable):
    """The store works, but refuses the data in this one statement. This is not an outage."""


class Unreadable(Unavailable):
    """Stored data is from a newer newt, or damaged. Change nothing, and leave it to another process."""


def read_stored(data: bytes, kind: type[T], what: str) -> T:
    """Decode a document of this format or an earlier one. `what` names it in the `Unreadable` error."""
    try:
        value = restore(data, kind)
    except (msgspec.DecodeError, UnicodeDecodeError):  # The error's message may quote a person's text.
        raise _refusal(what, "has a type or a value that this newt does not know") from None
    # A write to the journal is a list of entries.
    for part in value if isinstance(value, list) else (value,):
        if (found := getattr(part, "format", FORMAT)) > FORMAT:
            raise _refusal(what, f"has storage format {found}, and this newt reads up to {FORMAT}")
    # Nearly always the value encodes to the same bytes, which proves cheaply that nothing was skipped.
    if encode(value) != data and (name := next(iter(_unknown_fields(restore(data, object), value)), None)):
        raise _refusal(what, f"has the field {name[:40]!r}, which this newt does not know")
    return value


def _refusal(what: str, why: str) -> Unreadable:
    return Unreadable(f"{what} {why}, so it is left untouched for a newer newt")


def _unknown_fields(stored: Any, value: object) -> Iterable[str]:
    if isinstance(value, msgspec.Struct):
        known = _attributes(type(value))
        if isinstance(stored, list):  # The fields are stored by position.
            stored = dict(zip([*known, "(unnamed)"], stored, strict=False))
        for name, inner in stored.items():
            if name in known:
                yield from _unknown_fields(inner, getattr(value, known[name]))
            elif name != value.__struct_config__.tag_field:
                yield name
    elif isinstance(value, list | tuple):
        for inner, item in zip(stored, value, strict=False):
            yield from _unknown_fields(inner, item)
    elif isinstance(value, dict):
        for inner, item in zip(stored.values(), value.values(), strict=False):
            yield from _unknown_fields(inner, item)


@cache
def _attributes(kind: type[msgspec.Struct]) -> dict[str, str]:
    """Map each stored name to its attribute."""
    return {field.encode_name: field.name for field in msgspec.structs.fields(kind)}
