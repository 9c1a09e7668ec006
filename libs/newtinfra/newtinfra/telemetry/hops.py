"""Carry a turn's scope over gRPC, with a span at each end of the call."""

from collections.abc import Iterable
from typing import Any

from newtcore.codec import encode, restore
from newtinfra.telemetry.scope import Scope, current_scope
from newtinfra.telemetry.spans import Kind, Span, tracer

_HEADER = "newt-scope-bin"  # sent with tracing off too: the other service's log names the turn


def _span(scope: Scope, path: str, kind: Kind) -> Span | None:
    if not tracer.export:
        return None
    method = path.removeprefix("/")
    return Span(method, scope.trace, scope.span, kind, {"rpc.system.name": "grpc", "rpc.method": method})


class Calling:
    """`with Calling(path) as headers:` around a call. It changes no context, so a generator may use it."""

    def __init__(self, path: str, watch: bool = False) -> None:
        """A watch is left out: it lasts as long as nothing happens, perhaps for many turns."""
        self._scope = None if watch else current_scope()
        self._span = self._scope and _span(self._scope, path, "CLIENT")

    def __enter__(self) -> tuple[tuple[str, bytes], ...]:
        if (scope := self._scope) is None:
            return ()
        span = self._span.id if self._span else scope.span
        return ((_HEADER, encode((scope.agent, scope.session, scope.turn, span))),)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._span:
            self._span.end(error)


class Answering:
    """`with Answering(path, headers):` around the work for a call."""

    def __init__(self, path: str, headers: Iterable[Any] | None) -> None:
        self._scope = self._span = None
        if sent := dict(headers or ()).get(_HEADER):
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
