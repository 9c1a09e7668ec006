"""Tool schemas, loosened to what hosts accept. The tool's server still checks the real one."""

from collections.abc import Callable, Collection
from typing import Any

from newtcore.codec import JsonObject

_NOT_AT_ROOT = ("oneOf", "anyOf", "allOf", "enum", "not", "const", "$ref")
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"),
    *("oneOf", "anyOf", "allOf", "not", "if", "then", "else"),
}


def acceptable(schema: JsonObject, drop: Collection[str], rename: Callable[[str], str] = str) -> JsonObject:
    """`rename` is given the name of each property, at any depth."""
    properties, required = _fields(schema, schema, {})
    root = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    root |= {"type": "object", "properties": properties}
    if required or "required" in root:
        root["required"] = required
    mended: JsonObject = _mend(root, drop, rename)
    return mended


Fields = tuple[JsonObject, list[str]]


def _fields(schema: Any, root: JsonObject, followed: dict[str, Fields]) -> Fields:
    """The properties that any branch of the schema has, and those that every branch requires."""
    if not isinstance(schema, dict):
        return {}, []
    own = schema.get("properties")
    properties = dict(own) if isinstance(own, dict) else {}
    required = [name for name in _listed(schema, "required") if isinstance(name, str)]
    every = [_fields(branch, root, followed) for branch in _listed(schema, "allOf")]
    if isinstance(reference := schema.get("$ref"), str):
        if reference not in followed:
            followed[reference] = {}, []  # ends a cycle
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


def _resolve(reference: str, root: JsonObject) -> Any:
    target: Any = root if reference.startswith("#/") else None
    for step in reference.split("/")[1:]:
        target = target.get(step) if isinstance(target, dict) else None
    return target


def _mend(schema: Any, drop: Collection[str], rename: Callable[[str], str]) -> Any:
    if isinstance(schema, list):
        return [_mend(item, drop, rename) for item in schema]
    if not isinstance(schema, dict):
        return schema
    mended = {}
    for keyword, value in schema.items():
        if keyword in drop:
            continue
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            named = rename if keyword == "properties" else str
            value = {named(name): _mend(item, drop, rename) for name, item in value.items()}
        elif keyword == "required" and isinstance(value, list):
            value = [rename(name) for name in value if isinstance(name, str)]
        elif keyword in _SCHEMAS:
            value = _mend(value, drop, rename)
        mended[keyword] = value
    if schema.get("type") == "array" or "array" in _listed(schema, "type"):
        mended.setdefault("items", {})
    return mended
