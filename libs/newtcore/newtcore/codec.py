"""All JSON and text from outside is decoded here, so that text inside newt can always be stored."""

import re
from datetime import UTC, datetime, tzinfo
from itertools import accumulate
from typing import TypeVar

import msgspec

from newtapi.base import JsonObject as JsonObject
from newtapi.base import Value as Value
from newtapi.base import encode as encode
from newtapi.base import estimate_tokens as estimate_tokens
from newtapi.base import restore as restore
from newtcore.errors import Invalid

T = TypeVar("T")

_MAY_NEED_REPAIR = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")
# Valid surrogate pairs and escaped backslashes match too, so that the scan never starts inside one.
_ESCAPE = re.compile(
    rb"\\(?:\\|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|(u0000|u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ESCAPED = re.compile(rb"\\.", re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def repair(data: bytes) -> bytes:
    """Return the JSON with each escaped NUL or lone surrogate replaced by U+FFFD."""
    if not _MAY_NEED_REPAIR.search(data):
        return data
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data)


def decode(data: bytes, kind: type[T]) -> T:
    """Decode JSON from outside newt. Raises `Invalid` with the name of the faulty field."""
    try:
        return restore(repair(data), kind)
    except UnicodeDecodeError as error:
        raise Invalid("the JSON is not valid UTF-8") from error
    except RecursionError as error:
        raise Invalid("the JSON is nested too deeply") from error
    except msgspec.DecodeError as error:
        raise Invalid(str(error)) from error


def nested_deeper(data: bytes, limit: int) -> bool:
    if data.count(b"[") + data.count(b"{") <= limit:
        return False
    outside_strings = b"".join(_ESCAPED.sub(b"", data).split(b'"')[::2])
    brackets = outside_strings.translate(None, _NOT_BRACKETS)
    return any(depth > limit for depth in accumulate(1 if b in b"[{" else -1 for b in brackets))


def clean(text: str) -> str:
    """Replace NULs and lone surrogates, as `repair` does, in text that another library decoded."""
    return _UNSTORABLE.sub("\ufffd", text)


def excerpt(text: str, limit: int) -> str:
    """Return at most `limit` characters of the text, followed by a mark if any were cut."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[cut: {len(text) - limit} more characters]"


def stamp(at: datetime, zone: tzinfo = UTC) -> str:
    """Format a time for the model. All times have this one form, so that the model can compare them."""
    return at.astimezone(zone).isoformat(timespec="seconds").replace("+00:00", "Z")
