"""Spans, as plain values that are handed to an exporter when they end.

No OpenTelemetry provider or span is ever made current. Libraries would join in with spans of their own,
which hold URLs and error texts, and the MCP SDK would replace the `traceparent` that a tool is sent.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from random import getrandbits
from time import time_ns
from typing import Literal

from newtcore.codec import encode
from newtinfra.settings.telemetry import Tracing
from newtinfra.telemetry.scope import Scope, current_scope

Attributes = dict[str, str | int | float | bool | list[str]]
Kind = Literal["INTERNAL", "CLIENT", "SERVER", "PRODUCER"]

CONTENT_CHARS = 10_000  # of each text, with `[tracing] content`
_RANDOM = 1 << 56  # a version 7 UUID ends with at least this much randomness


@dataclass(slots=True)
class Span:
    name: str
    trace: int
    parent: int | None
    kind: Kind = "INTERNAL"
    attributes: Attributes = field(default_factory=dict)
    id: int = field(default_factory=lambda: getrandbits(63) + 1)
    start_ns: int = field(default_factory=time_ns)
    links: list[tuple[int, int]] = field(default_factory=list)  # each a trace and a span

    def fail(self, kind: str) -> None:
        """A word for the kind of failure, and never an error's text."""
        self.attributes["error.type"] = kind

    def end(self, error: BaseException | None = None) -> None:
        if isinstance(error, Exception):
            self.attributes.setdefault("error.type", type(error).__name__)
        elif error:
            self.attributes["newt.interrupted"] = True
        if tracer.export and tracer.samples(self.trace):
            tracer.export(self)


class Tracer:
    export: Callable[[Span], None] | None = None  # None while tracing is off
    settings = Tracing()

    def samples(self, trace: int) -> bool:
        """By the id alone, so that all services agree."""
        return trace % _RANDOM < self.settings.sample * _RANDOM

    def recording(self) -> Scope | None:
        """The current scope, if its spans are exported."""
        scope = current_scope() if self.export else None
        return scope if scope and self.samples(scope.trace) else None


tracer = Tracer()


def traceparent(trace: int, span: int) -> str:
    return f"00-{trace:032x}-{span:016x}-{tracer.samples(trace):02x}"


def span_of(traceparent: str) -> int:
    return int(traceparent.split("-")[2], 16)


@contextmanager
def child_span(name: str, kind: Kind, attributes: Attributes) -> Iterator[Span | None]:
    """A span around the block, or None if nothing would be exported."""
    if (scope := tracer.recording()) is None:
        yield None
        return
    span = Span(name, scope.trace, scope.span, kind, attributes)
    try:
        yield span
    except BaseException as error:
        span.end(error)
        raise
    span.end()


def accept_span(agent: str, key: str, session_id: int, event_id: str) -> tuple[int, int]:
    """The trace and span of an event's accept. The runner derives them too, and links its turn to them."""
    digest = sha256(encode((agent, key, session_id, event_id))).digest()
    return int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
