"""Write the OpenAPI document's JSON Schemas in a form that code generators read correctly."""

from typing import Any

from msgspec.json import schema_components

from newt_gateway.browsers import FRAME_FIELDS
from newtapi.frames import KnownFrame
from newtcore.codec import JsonObject, encode


def describe_type(kind: Any, schemas: JsonObject) -> JsonObject:
    """Return the type's schema. The schemas that it refers to are added to `schemas`."""
    (described,), components = schema_components([kind], ref_template="#/components/schemas/{name}")
    for name, component in components.items():
        for field in component.get("properties", {}).values():
            _mend(field)
        schemas[name] = component
    return described


def describe_frames(schemas: JsonObject) -> None:
    """Add `Frame`, the union of the live feed's frames.

    Only fields that a browser's feed also has are marked as required.
    """
    union = describe_type(KnownFrame, schemas)
    for tag, reference in union["discriminator"]["mapping"].items():
        shared = () if tag == "received" else ("at", "turn")
        schemas[reference.rpartition("/")[2]]["required"] += (*shared, *FRAME_FIELDS.get(tag, ()))
    schemas["Frame"] = {"description": "Ignore a frame whose `type` you do not know.", **union}


def _mend(schema: JsonObject) -> None:
    # Generators assume that a field with a `default` is always present, so describe the default in words.
    if default := schema.pop("default", None):
        said = f"The default is `{encode(default).decode()}`."
        schema["description"] = f"{schema.get('description', '')} {said}".lstrip()
    # They also assume that an object which names no properties can have none.
    if schema.get("type") == "object":
        schema.setdefault("additionalProperties", True)
    for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            _mend(inner)
