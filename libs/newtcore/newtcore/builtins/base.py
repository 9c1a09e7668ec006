"""Every built-in tool derives from `Builtin`, and does its I/O through a `Scope`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeVar

from msgspec import inspect

from newtapi.context import Page
from newtapi.files import File
from newtcore.codec import JsonObject, Value
from newtcore.prompt.layers import ToolDefinition
from newtcore.recall.found import Results
from newtcore.turn.journal import Returned

if TYPE_CHECKING:  # Both of these modules import the built-ins.
    from newtcore.prompt.prefix import Prefix
    from newtcore.turn.machine import Turn

T = TypeVar("T")


class Compute(Protocol):
    async def __call__(self, work: Callable[[], T], in_thread: bool = False) -> T:
        """Run CPU-bound work without blocking other sessions, as `Scope.compute` describes."""


class Files(Protocol):
    """A built-in reads the session's uploaded files through this interface."""

    async def find(self, file_id: str) -> File | None: ...

    async def listed(self) -> Sequence[File]: ...

    async def text(self, file: File) -> str | None:
        """Return the file's whole text, or None if it has none. Raise `Invalid` if it cannot be read."""


class Scope(Protocol):
    """A scope gives a built-in the running turn, and the I/O that the runner does for it."""

    turn: "Turn"
    now: datetime
    files: Files

    async def pages(self, fresh: Collection[str] | None) -> Mapping[str, Page]:
        """Return all pages. Stale pages whose paths are in `fresh` are fetched again first.

        If `fresh` is None, every stale page is fetched again.
        """

    async def read_skill(self, name: str, file: str | None) -> str:
        """Fetch a skill, or one of its files, from its MCP server."""

    async def search_history(self, queries: Sequence[str], limit: int, around: int) -> Results:
        """Return the best hits in stored history, and `around` messages on either side of each."""

    async def running_children(self) -> int:
        """Count the child sessions that earlier turns started and that have not reported yet."""

    async def compute(self, work: Callable[[], T], in_thread: bool = False) -> T:
        """Run about a millisecond of work, and let other sessions run before the next call.

        Work that may take longer must set `in_thread`, and must release the GIL. Raises `Invalid` once the
        step has used up its CPU time.
        """


class Builtin(Value, frozen=True):
    """An instance is one call of a built-in. Its fields are the arguments, and give the tool's schema."""

    tool: ClassVar[str]
    description: ClassVar[str]
    durable: ClassVar[bool] = False  # If it is true, history keeps the call.
    needs_timers: ClassVar[bool] = False  # If it is true, only an agent that may set timers gets the tool.

    @classmethod
    def definition(cls, prefix: "Prefix") -> ToolDefinition | None:
        """Describe the tool to the model, or return None if this agent does not get it."""
        if cls.needs_timers and not prefix.options.timers:
            return None
        return ToolDefinition(cls.tool, cls.description, _schema(_type_info(cls)))

    async def run(self, call_id: str, scope: Scope) -> Returned:
        """Run the call. Raises `Invalid` or `Unavailable` with a message for the model.

        A recovered turn may run the call again, so the call must change nothing itself. It describes its
        effect in the result, and the turn's commit applies that.
        """
        raise NotImplementedError(f"the turn settles {self.tool} by itself")


_type_info = cache(inspect.type_info)


def _schema(kind: inspect.Type) -> JsonObject:
    """Build a JSON Schema without msgspec's titles, defaults and bounds, which cost tokens in each prompt."""
    match kind:
        case inspect.Metadata():
            return _schema(kind.type) | (kind.extra_json_schema or {})
        case inspect.UnionType():  # The argument is optional.
            return _schema(kind.types[0])
        case inspect.VarTupleType():
            return {"type": "array", "items": _schema(kind.item_type)}
        case inspect.StructType():
            schema = {"type": "object", "properties": {f.name: _schema(f.type) for f in kind.fields}}
            required = [field.name for field in kind.fields if field.required]
            return schema | {"required": required} if required else schema
    names = {inspect.StrType: "string", inspect.IntType: "integer", inspect.DictType: "object"}
    return {"type": names[type(kind)]}
