"""Loosen tool schemas to what hosts accept. The tool's server still checks the real one."""

from collections.abc import Callable, Collection
from hashlib import sha256
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from newtcore.codec import JsonObject

_NOT_AT_ROOT = ("oneOf", "anyOf", "allOf", "enum", "not", "const", "$ref")
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"),
    *("oneOf", "anyOf", "allOf", "not", "if", "then", "else"),
}


def acceptable(schema: JsonObject, drop: Collection[str], rename: Callable[[str], str] = str) -> JsonObject:
    """Return a schema that hosts accept, without the keywords in `drop`. `rename` maps property names."""
    properties, required = _fields(schema, schema, {})
    root = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    root |= {"type": "object", "properties": properties}
    if required or "required" in root:
        root["required"] = required
    mender = _Mender(schema, drop, rename)
    mended: JsonObject = mender.mend(root)
    if copies := mender.copies():
        own = mended.get("$defs")
        mended["$defs"] = (own if isinstance(own, dict) else {}) | copies
    return mended


Fields = tuple[JsonObject, list[str]]


def _fields(schema: Any, root: JsonObject, followed: dict[str, Fields]) -> Fields:
    """Return the properties that any branch of the schema has, and those that every branch requires."""
    if not isinstance(schema, dict):
        return {}, []
    own = schema.get("properties")
    properties = dict(own) if isinstance(own, dict) else {}
    required = [name for name in _listed(schema, "required") if isinstance(name, str)]
    every = [_fields(branch, root, followed) for branch in _listed(schema, "allOf")]
    if isinstance(reference := schema.get("$ref"), str):
        if reference not in followed:
            followed[reference] = {}, []  # This placeholder ends a cycle of references.
            followed[reference] = _fields(_resolve(reference, root), root, followed)
        every.append(followed[reference])
    for keyword in ("oneOf", "anyOf"):
        if branches := [_fields(branch, root, followed) for branch in _listed(schema, keyword)]:
            every.append(_either(branches))
    for more, names in every:
        for name, value in more.items():
            properties.setdefault(name, value)
        required += names
    return properties, list(dict.fromkeys(required))


def _either(branches: list[Fields]) -> Fields:
    choices: dict[str, list[Any]] = {}
    for properties, _ in branches:
        for name, value in properties.items():
            if value not in choices.setdefault(name, []):
                choices[name].append(value)
    return (
        {name: values[0] if len(values) == 1 else {"anyOf": values} for name, values in choices.items()},
        [name for name in branches[0][1] if all(name in required for _, required in branches)],
    )


def _listed(schema: JsonObject, keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


def _steps(reference: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in unquote(reference).split("/")[1:]]


def _resolve(reference: str, root: JsonObject) -> Any:
    target: Any = root if reference.startswith("#/") else None
    for step in _steps(reference):
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = target.get(step) if isinstance(target, dict) else None
    return target


class _Mender:
    def __init__(self, original: JsonObject, drop: Collection[str], rename: Callable[[str], str]) -> None:
        self._original = original
        self._drop = drop
        self._rename = rename
        self._moved: list[str] = []  # These references led to a place that is gone or renamed.

    def mend(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return [self.mend(item) for item in schema]
        if not isinstance(schema, dict):
            return schema
        mended = {}
        for keyword, value in schema.items():
            if keyword in self._drop:
                continue
            if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                named = self._rename if keyword == "properties" else str
                value = {named(name): self.mend(item) for name, item in value.items()}
            elif keyword == "required" and isinstance(value, list):
                value = [self._rename(name) for name in value if isinstance(name, str)]
            elif keyword == "$ref" and isinstance(value, str):
                value = self._redirect(value)
            elif keyword in _SCHEMAS:
                value = self.mend(value)
            mended[keyword] = value
        if schema.get("type") == "array" or "array" in _listed(schema, "type"):
            mended.setdefault("items", {})
        return mended

    def copies(self) -> JsonObject:
        """Return the definitions that redirected references lead to. Mending one may add more to the list."""
        return {_copy_name(each): self.mend(_resolve(each, self._original) or {}) for each in self._moved}

    def _redirect(self, reference: str) -> str:
        if not reference.startswith("#/"):
            return reference
        steps = _steps(reference)
        renamed = any(kind == "properties" and self._rename(name) != name for kind, name in pairwise(steps))
        if steps[0] not in _NOT_AT_ROOT and not renamed:
            return reference
        if reference not in self._moved:
            self._moved.append(reference)
        return f"#/$defs/{_copy_name(reference)}"


def _copy_name(reference: str) -> str:
    return f"part_{sha256(reference.encode()).hexdigest()[:8]}"
