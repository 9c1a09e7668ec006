"""The client gives each frame of the live feed as this one class, whatever its type."""

from typing import Any, get_args

import msgspec

from newtapi import frames
from newtapi.base import JsonObject, Value, restore
from newtapi.records import Usage

# A field has this value on a frame that does not carry it.
_ABSENT = {
    field.name: field.default if isinstance(field.default, bool | tuple) else None
    for kind in get_args(frames.KnownFrame)
    for field in msgspec.structs.fields(kind)
}


class Frame(Value, frozen=True):
    """This is one frame of the live feed.

    Any field of any frame type is an attribute, which is None, False or () if this frame lacks it.
    """

    type: str
    seq: int | None  # This is None on a frame that is not stored, such as `text_delta`.
    data: JsonObject  # This is the whole frame, as it came.
    # This is the frame as its class in `newtapi.frames`, for `match` and for type checkers.
    typed: frames.Frame

    @classmethod
    def read(cls, seq: int | None, line: bytes) -> "Frame":
        data = restore(line, dict)
        return cls(data["type"], seq, data, frames.read_frame(line))

    @property
    def usage(self) -> Usage | None:
        return msgspec.convert(self.data["usage"], Usage) if "usage" in self.data else None

    def __getattr__(self, name: str) -> Any:
        if name not in _ABSENT:
            raise AttributeError(f"no frame has the field {name!r}")
        return getattr(self.typed, name, self.data[name]) if name in self.data else _ABSENT[name]
