"""`batch` makes several calls in one step. The planner replaces it with those calls, so it has no `run`."""

from typing import Annotated

from msgspec import Meta

from newtcore.builtins.base import Builtin
from newtcore.codec import JsonObject, Value

_MAX_CALLS = 10


class BatchCall(Value, frozen=True):
    name: str
    arguments: JsonObject = {}


class Batch(Builtin, frozen=True):
    tool = "batch"
    description = f"Make up to {_MAX_CALLS} independent tool calls at once. Only one may send or act outside."

    calls: Annotated[
        tuple[Annotated[BatchCall, Meta(extra_json_schema={"required": ["name", "arguments"]})], ...],
        Meta(min_length=1, max_length=_MAX_CALLS),
    ]
