"""Carry a turn's scope over gRPC, with a span at each end of the call."""

from newtcore.codec import encode, restore
from newtinfra.telemetry.scope import Scope, current_scope
from newtinfra.telemetry.spans import Kind, Span, tracer


def _span(scope: Scope, path: str, kind: Kind) -> Span | None:
    if not tracer.export:
        return None
    method = path.removeprefix("/")
    return Span(method, scope.trace, scope.span, kind, {"rpc.system.name": "grpc", "rpc.method": method})


class Calling:
    """`with Calling(path) as scope:` around a call. It changes no context, so a generator may use it.

    The scope is sent with tracing off too: the other service's log names the turn.
    """

    def __init__(self, path: str) -> None:
        self._scope = current_scope()
        self._span = self._scope and _span(self._scope, path, "CLIENT")

    def __enter__(self) -> bytes:
        if (scope := self._scope) is None:
            return b""
        span = self._span.id if self._span else scope.span
        return encode((scope.agent, scope.session, scope.turn, span))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._span:
            self._span.end(error)


class Answering:
    """`with Answering(path, scope):` around the work for a call."""

    def __init__(self, path: str, sent: bytes) -> None:
        self._scope = self._span = None
        if sent:
            self._scope = Scope(*restore(sent, tuple[str, str, str, int]))
            if span := _span(self._scope, path, "SERVER"):
                self._span, self._scope.span = span, span.id

    def __enter__(self) -> None:
        if self._scope:
            self._scope.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._scope:
            self._scope.__exit__()
        if self._span:
            self._span.end(error)
