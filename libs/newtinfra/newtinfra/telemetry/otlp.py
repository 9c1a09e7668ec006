"""Export spans by OTLP over HTTP. A collector that is slow or down costs spans, and never a turn's time."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from os import getpid
from threading import Thread
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from newtinfra.settings.telemetry import Tracing
from newtinfra.telemetry.spans import Span, tracer

_BATCH_MS = 1000  # a process that is killed loses at most this much
_FLUSH_SECONDS = 2  # at shutdown


class _Recorder(IdGenerator):
    """Replays an ended span into the SDK, under the ids that it already has."""

    def __init__(self, resource: Resource) -> None:
        self.provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self)
        self._tracer = self.provider.get_tracer("newt")

    def generate_span_id(self) -> int:
        return self._span.id

    def generate_trace_id(self) -> int:
        return self._span.trace

    def record(self, span: Span) -> None:
        self._span, parent = span, Context()
        if span.parent:
            parent = trace.set_span_in_context(trace.NonRecordingSpan(_ids(span.trace, span.parent)), parent)
        links = [trace.Link(_ids(*link)) for link in span.links]
        recorded = self._tracer.start_span(
            span.name, parent, trace.SpanKind[span.kind], span.attributes, links, span.start_ns
        )
        if "error.type" in span.attributes:
            recorded.set_status(trace.StatusCode.ERROR)
        recorded.end()


def _ids(trace_id: int, span_id: int) -> trace.SpanContext:
    return trace.SpanContext(trace_id, span_id, False, trace.TraceFlags(trace.TraceFlags.SAMPLED))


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
    recorder = _Recorder(Resource.create(ours).merge(OTELResourceDetector().detect()))
    batches = BatchSpanProcessor(OTLPSpanExporter(url.geturl()), schedule_delay_millis=_BATCH_MS)
    recorder.provider.add_span_processor(batches)
    tracer.export, tracer.settings = recorder.record, settings
    try:
        yield
    finally:
        tracer.export, tracer.settings = None, Tracing()
        # The SDK would keep trying a dead collector for longer than a container may take to stop.
        flush = Thread(target=recorder.provider.shutdown, daemon=True)
        flush.start()
        await asyncio.to_thread(flush.join, _FLUSH_SECONDS)
