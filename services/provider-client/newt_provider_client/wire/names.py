"""Names and ids that hosts would refuse, and what stands for them on the wire.

A stand-in depends on the real name alone. History therefore renders to the same bytes whatever the
tools are today, and on whichever replica.
"""

import re
from collections.abc import Callable, Iterable
from hashlib import sha256
from string import ascii_letters, digits
from typing import Any

from newtcore.codec import JsonObject
from newtcore.messages import ToolCall

_NAME = re.compile("[a-zA-Z0-9_-]{1,64}")
_PROPERTY = re.compile("[a-zA-Z0-9_.-]{1,64}")
_UNSAFE = re.compile("[^a-zA-Z0-9_-]")
_ALPHANUMERIC = ascii_letters + digits

Rename = Callable[[str], str]


def _stand_in(real: str, length: int, digits: int) -> str:
    return f"{_UNSAFE.sub('_', real[: length - digits - 1])}_{sha256(real.encode()).hexdigest()[:digits]}"


def tool_name(real: str) -> str:
    return real if _NAME.fullmatch(real) else _stand_in(real, 64, 8)


def property_name(real: str) -> str:
    return real if _PROPERTY.fullmatch(real) else _stand_in(real, 64, 8)


def call_id(real: str, length: int) -> str:
    return real if len(real) <= length and _NAME.fullmatch(real) else _stand_in(real, length, 16)


def short_call_id(real: str) -> str:
    if len(real) == 9 and real.isascii() and real.isalnum():
        return real
    return "".join(_ALPHANUMERIC[byte % 62] for byte in sha256(real.encode()).digest()[:9])


def to_wire(call: ToolCall, rename_property: Rename | None = None) -> tuple[str, JsonObject]:
    return tool_name(call.name), _rename_inside(call.name, call.arguments, tool_name, rename_property)


class RealNames:
    """The way back, for one list of tools."""

    def __init__(self, tools: Iterable[str] = (), properties: Iterable[str] = ()) -> None:
        self._tools = {wire: real for real in tools if (wire := tool_name(real)) != real}
        self._properties = {wire: real for real in properties if (wire := property_name(real)) != real}

    def restore(self, call: ToolCall) -> ToolCall:
        if not self._tools and not self._properties:
            return call
        arguments = _rename_inside(call.name, call.arguments, self._tool, self._property)
        return ToolCall(call.id, self._tool(call.name), arguments)

    def _tool(self, wire: str) -> str:
        return self._tools.get(wire, wire)

    def _property(self, wire: str) -> str:
        return self._properties.get(wire, wire)


def _rename_inside(name: str, arguments: JsonObject, tool: Rename, prop: Rename | None) -> JsonObject:
    def keys(value: Any) -> Any:
        if prop is None or not isinstance(value, dict):
            return value
        return {prop(key): item for key, item in value.items()}

    def inner(call: Any) -> Any:
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            return call
        return {key: tool(value) if key == "name" else keys(value) for key, value in call.items()}

    # The built-in `batch` names other tools in its arguments, and the model knows only their stand-ins.
    if name == "batch" and isinstance(calls := arguments.get("calls"), list):
        return {**arguments, "calls": [inner(call) for call in calls]}
    renamed: JsonObject = keys(arguments)
    return renamed
