"""This module pairs each internal method in proto/ with the Python types of its request and response.

A request is the tuple of the port's arguments. The streams of `MultiplexService` carry all of these methods.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.descriptor import MethodDescriptor
from msgspec.structs import replace

from newt.v1 import context_pb2, model_pb2, toolhost_pb2
from newtapi.content import Parent
from newtapi.context import Bootstrap, Key, Page, TurnContext
from newtapi.records import Attempt
from newtcore.codec import Value
from newtcore.ports.model import ModelReply, ModelRequest
from newtcore.ports.tools import CallGroup, Resources, Servers, ToolOutcome, ToolSet
from newtinfra.rpc.convert import Converter

Request = TypeVar("Request")
Response = TypeVar("Response")
A = TypeVar("A")

CALLS = "/newt.v1.MultiplexService/Calls"
WATCHES = "/newt.v1.MultiplexService/Watches"


def _only(argument: type[A]) -> type[tuple[A]]:
    """Return `tuple[A]`. Written out as a value, mypy would read it as `tuple[A, ...]`."""
    return tuple[argument]  # type: ignore[valid-type, return-value]


def _union(union: object) -> Any:
    """Hide a union from mypy, which refuses it as a `type`. Its `Method` then needs an annotation."""
    return union


@dataclass(frozen=True)
class Kept(Generic[Request]):
    """These two functions read and replace the part of a request that many requests repeat.

    A stream sends that part only once, and the server keeps it for the later requests.
    """

    get: Callable[[Request], bytes]
    put: Callable[[Request, bytes], Request]


class Method(Generic[Request, Response]):
    def __init__(
        self,
        method: MethodDescriptor,
        request: type[Request],
        response: type[Response],
        kept: Kept[Request] | None = None,
    ) -> None:
        self.service = method.containing_service.full_name
        self.path = f"/{self.service}/{method.name}"
        self.request = Converter(request, method.input_type)
        self.response = Converter(response, method.output_type)
        self.kept = kept


class Started(Value, frozen=True, tag=True):
    pass


class Delta(Value, frozen=True, tag=True):
    text: str


class Reset(Value, frozen=True, tag=True):
    pass


class Attempted(Value, frozen=True, tag=True):
    attempt: Attempt


class Replied(Value, frozen=True, tag=True):
    reply: ModelReply


class Progress(Value, frozen=True, tag=True):
    index: int
    message: str


class BecameTask(Value, frozen=True, tag=True):
    index: int
    task: str


class Finished(Value, frozen=True, tag=True):
    index: int
    outcome: ToolOutcome


ModelUpdate = Started | Delta | Reset | Replied | Attempted
CallUpdate = Progress | Finished | BecameTask


def _shared_of(arguments: tuple[ModelRequest]) -> bytes:
    return arguments[0].prompt.shared


def _with_shared(arguments: tuple[ModelRequest], shared: bytes) -> tuple[ModelRequest]:
    [request] = arguments
    return (replace(request, prompt=replace(request.prompt, shared=shared)),)


_models = model_pb2.DESCRIPTOR.services_by_name["ModelService"].methods_by_name
COMPLETE: Method[tuple[ModelRequest], ModelUpdate] = Method(
    _models["Complete"], _only(ModelRequest), _union(ModelUpdate), Kept(_shared_of, _with_shared)
)

_context = context_pb2.DESCRIPTOR.services_by_name["ContextService"].methods_by_name
GET_BOOTSTRAP = Method(_context["GetBootstrap"], _only(str), Bootstrap)
GET_TURN = Method(_context["GetTurn"], tuple[str, str, str | None, Parent | None], TurnContext)
GET_PAGES = Method(_context["GetPages"], tuple[str, str, tuple[Key, ...], str | None], tuple[Page, ...])

_toolhost = toolhost_pb2.DESCRIPTOR.services_by_name["ToolhostService"].methods_by_name
LOAD = Method(_toolhost["Load"], tuple[Servers, dict[str, str]], ToolSet)
UNTIL_STALE = Method(_toolhost["UntilStale"], tuple[Servers, str], tuple[()])
CALL: Method[tuple[CallGroup], CallUpdate] = Method(_toolhost["Call"], _only(CallGroup), _union(CallUpdate))
CANCEL_TASK = Method(_toolhost["CancelTask"], tuple[Servers, str, str, str], tuple[()])
READ_SKILL = Method(_toolhost["ReadSkill"], tuple[Servers, str, str | None], str)
READ_RESOURCES = Method(
    _toolhost["ReadResources"], tuple[Servers, str, tuple[Key, ...], str | None], Resources
)
WATCH_RESOURCES: Method[tuple[Servers, str, tuple[str, ...], str | None], str | None] = Method(
    _toolhost["WatchResources"], tuple[Servers, str, tuple[str, ...], str | None], _union(str | None)
)
