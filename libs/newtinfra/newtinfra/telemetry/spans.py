"""This module starts and ends OpenTelemetry's spans, and does not import the library while tracing is off.

No OpenTelemetry provider or span is ever made current. If one were, libraries would add spans of their own,
which hold URLs and error texts, and the MCP SDK would replace the `traceparent` that a tool is sent.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import TYPE_CHECKING, Literal

from newtcore.codec import encode
from newtinfra.settings.telemetry import Tracing
from newtinfra.telemetry.scope import Scope, current_scope

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import Span

    from newtinfra.telemetry.otlp import SpanStarter

Attributes = dict[str, str | int | float | bool | list[str]]
Kind = Literal["INTERNAL", "CLIENT", "SERVER", "PRODUCER"]

CONTENT_CHARS = 10_000  # With `[tracing] content`, a span holds this much of each text.
_RANDOM = 1 << 56  # A version 7 UUID ends with at least this much randomness.


class Tracer:
    on = False
    start: "SpanStarter"  # It is set only while tracing is on.
    settings = Tracing()

    def samples(self, trace: int) -> bool:
        """Decide by its id alone whether a trace is sampled, so that all services agree."""
        return trace % _RANDOM < self.settings.sample * _RANDOM

    def recording(self) -> Scope | None:
        """Return the current scope, if its spans are exported."""
        scope = current_scope() if self.on else None
        return scope if scope and self.samples(scope.trace) else None


tracer = Tracer()


def fail_span(span: "Span", kind: str) -> None:
    """Mark the span as failed. `kind` must be a fixed word, since an error's text may quote a person."""
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def end_span(span: "Span", error: BaseException | None) -> None:
    if isinstance(error, Exception):
        # A span that has failed already keeps its more exact cause.
        if span.is_recording() and span.status.is_ok:
            fail_span(span, type(error).__name__)
    elif error:
        span.set_attribute("newt.interrupted", True)
    span.end()


def traceparent(trace: int, span: int) -> str:
    return f"00-{trace:032x}-{span:016x}-{tracer.samples(trace):02x}"


def span_of(traceparent: str) -> int:
    return int(traceparent.split("-")[2], 16)


@contextmanager
def child_span(name: str, kind: Kind, attributes: Attributes) -> Iterator["Span | None"]:
    """Open a span around the block, or yield None if nothing would be exported."""
    if (scope := tracer.recording()) is None:
        yield None
        return
    span = tracer.start(name, scope.trace, scope.span, kind, attributes)
    try:
        yield span
    except BaseException as error:
        end_span(span, error)
        raise
    span.end()


def accept_span(agent: str, key: str, session_id: int, event_id: str) -> tuple[int, int]:
    """Return the trace and span ids for accepting an event. The runner derives them too, to link to it."""
    digest = sha256(encode((agent, key, session_id, event_id))).digest()
    return int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
