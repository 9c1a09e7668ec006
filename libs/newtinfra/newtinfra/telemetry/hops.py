"""These classes tell the other end of a gRPC call which turn it works for, and make a span at each end."""

from typing import TYPE_CHECKING

from newtcore.codec import encode, restore
from newtinfra.telemetry.scope import Scope, current_scope
from newtinfra.telemetry.spans import Kind, end_span, tracer

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import Span


def _span(scope: Scope, path: str, kind: Kind) -> "Span | None":
    if not (tracer.on and tracer.samples(scope.trace)):
        return None
    method = path.removeprefix("/")
    return tracer.start(
        method, scope.trace, scope.span, kind, {"rpc.system.name": "grpc", "rpc.method": method}
    )


def _id(span: "Span") -> int:
    return span.get_span_context().span_id


class Calling:
    """The client wraps a call in `with Calling(path) as scope:`, and sends the scope, which names the turn.

    The scope is sent even with tracing off, because the other service names the turn in its logs. No context
    variable is set, so a generator may yield inside the block.
    """

    def __init__(self, path: str) -> None:
        self._scope = current_scope()
        self._span = self._scope and _span(self._scope, path, "CLIENT")

    def __enter__(self) -> bytes:
        if (scope := self._scope) is None:
            return b""
        span = _id(self._span) if self._span else scope.span
        return encode((scope.agent, scope.session, scope.turn, span))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._span:
            end_span(self._span, error)


class Answering:
    """The server wraps its work for a call in `with Answering(path, scope):`."""

    def __init__(self, path: str, sent: bytes) -> None:
        self._scope = self._span = None
        if sent:
            self._scope = Scope(*restore(sent, tuple[str, str, str, int]))
            if span := _span(self._scope, path, "SERVER"):
                self._span, self._scope.span = span, _id(span)

    def __enter__(self) -> None:
        if self._scope:
            self._scope.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._scope:
            self._scope.__exit__()
        if self._span:
            end_span(self._span, error)
