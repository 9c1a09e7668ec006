"""Replace the names and ids that hosts would refuse with stand-ins that they take.

A stand-in depends on the real name alone, so it is the same in every turn and on every replica.
"""

import re
from collections.abc import Callable, Iterable
from hashlib import sha256
from string import ascii_letters, digits
from typing import Any

from newtapi.content import ToolCall
from newtcore.codec import JsonObject

_NAME = re.compile("[a-zA-Z0-9_-]{1,64}")
_PROPERTY = re.compile("[a-zA-Z0-9_.-]{1,64}")
_UNSAFE = re.compile("[^a-zA-Z0-9_-]")
_ALPHANUMERIC = ascii_letters + digits


def _stand_in(real: str, length: int, hashed: int) -> str:
    return f"{_UNSAFE.sub('_', real[: length - hashed - 1])}_{sha256(real.encode()).hexdigest()[:hashed]}"


def tool_name(real: str) -> str:
    return real if _NAME.fullmatch(real) else _stand_in(real, 64, 8)


def identifier(real: str) -> str:
    """Return a tool name that also begins with a letter or an underscore."""
    name = tool_name(real)
    return name if name[0] not in f"{digits}-" else _stand_in(f"_{real}", 64, 8)


def property_name(real: str) -> str:
    return real if _PROPERTY.fullmatch(real) else _stand_in(real, 64, 8)


def call_id(real: str, length: int) -> str:
    return real if len(real) <= length and _NAME.fullmatch(real) else _stand_in(real, length, 16)


def short_call_id(real: str) -> str:
    if len(real) == 9 and real.isascii() and real.isalnum():
        return real
    return "".join(_ALPHANUMERIC[byte % 62] for byte in sha256(real.encode()).digest()[:9])


class Names:
    """This translates the names in calls to their stand-ins and back, for one list of tools."""

    def __init__(
        self,
        tools: Iterable[str] = (),
        properties: Iterable[str] = (),
        wire_name: Callable[[str], str] = tool_name,
    ) -> None:
        self._wire_name = wire_name
        self._real_tools = {wire: real for real in tools if (wire := wire_name(real)) != real}
        self._real_keys = {wire: real for real in properties if (wire := property_name(real)) != real}
        self._wire_keys = {real: wire for wire, real in self._real_keys.items()}
        # Only keys that a schema declares are renamed: the others are the user's data.
        self.renamed_keys = frozenset(self._wire_keys)

    def to_wire(self, call: ToolCall) -> tuple[str, JsonObject]:
        return self._wire_name(call.name), _rename(call, self._wire_name, self._wire_keys)

    def restore(self, call: ToolCall) -> ToolCall:
        if not self._real_tools and not self._real_keys:
            return call
        return ToolCall(call.id, self._real_tool(call.name), _rename(call, self._real_tool, self._real_keys))

    def _real_tool(self, wire: str) -> str:
        return self._real_tools.get(wire, wire)


def _rename(call: ToolCall, tool: Callable[[str], str], keys: dict[str, str]) -> JsonObject:
    arguments: JsonObject = _rename_keys(call.arguments, keys) if keys else call.arguments
    # The built-in `batch` names other tools in its arguments, and the model knows only their stand-ins.
    if call.name != "batch" or not isinstance(calls := arguments.get("calls"), list):
        return arguments
    return arguments | {
        "calls": [
            inner | {"name": tool(inner["name"])}
            if isinstance(inner, dict) and isinstance(inner.get("name"), str)
            else inner
            for inner in calls
        ]
    }


def _rename_keys(value: Any, keys: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {keys.get(key, key): _rename_keys(item, keys) for key, item in value.items()}
    return [_rename_keys(item, keys) for item in value] if isinstance(value, list) else value
