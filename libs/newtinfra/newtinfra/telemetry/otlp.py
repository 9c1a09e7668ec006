"""Spans are exported by OTLP over HTTP. A slow or dead collector loses spans, but never delays a turn."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from os import getpid
from random import getrandbits
from threading import Thread
from typing import cast
from urllib.parse import urlsplit

from opentelemetry import trace as otel
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Span, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from newtinfra.settings.telemetry import Tracing
from newtinfra.telemetry.spans import Attributes, Kind, tracer

_BATCH_MS = 1000  # A process that is killed loses the spans of about this many milliseconds.
_FLUSH_SECONDS = 2  # Shutdown waits at most this long for the collector.


class SpanStarter(IdGenerator):
    """This starts spans with ids that the caller chooses. It is an `IdGenerator` since the SDK needs one."""

    def __init__(self, resource: Resource) -> None:
        self.provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self)
        self._tracer = self.provider.get_tracer("newt")

    def generate_span_id(self) -> int:
        return self._span_id or getrandbits(63) + 1

    def generate_trace_id(self) -> int:
        return self._trace

    def __call__(
        self,
        name: str,
        trace: int,
        parent: int | None,
        kind: Kind = "INTERNAL",
        attributes: Attributes | None = None,
        *,
        span_id: int | None = None,
        start_ns: int | None = None,
        links: Sequence[tuple[int, int]] = (),
    ) -> Span:
        """Start a span in a trace that the caller knows to be sampled. A link is a trace id and a span id."""
        self._trace, self._span_id, context = trace, span_id, Context()
        if parent:
            context = otel.set_span_in_context(otel.NonRecordingSpan(_ids(trace, parent)), context)
        linked = [otel.Link(_ids(*link)) for link in links]
        span = self._tracer.start_span(name, context, otel.SpanKind[kind], attributes, linked, start_ns)
        return cast(Span, span)


def _ids(trace_id: int, span_id: int) -> otel.SpanContext:
    return otel.SpanContext(trace_id, span_id, False, otel.TraceFlags(otel.TraceFlags.SAMPLED))


@asynccontextmanager
async def export_spans(settings: Tracing, service: str) -> AsyncIterator[None]:
    url = urlsplit(settings.endpoint or "")
    if not url.path.endswith("/traces"):
        url = url._replace(path=f"{url.path.rstrip('/')}/v1/traces")
    ours = {
        "service.name": service,
        "service.version": version("newt-runtime"),
        "service.instance.id": f"{socket.gethostname()}-{getpid()}",
    }
    starter = SpanStarter(Resource.create(ours).merge(OTELResourceDetector().detect()))
    batches = BatchSpanProcessor(OTLPSpanExporter(url.geturl()), schedule_delay_millis=_BATCH_MS)
    starter.provider.add_span_processor(batches)
    tracer.on, tracer.start, tracer.settings = True, starter, settings
    try:
        yield
    finally:
        tracer.on, tracer.settings = False, Tracing()
        # The SDK would keep trying a dead collector for longer than a container may take to stop.
        flush = Thread(target=starter.provider.shutdown, daemon=True)
        flush.start()
        await asyncio.to_thread(flush.join, _FLUSH_SECONDS)
