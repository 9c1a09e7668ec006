"""What an operator runs beside newt: an OTLP receiver, and a scraper."""

import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import ClientSession, web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families


@dataclass
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str
    failed: bool
    attributes: dict
    links: list
    start: int
    end: int


@dataclass
class Receiver:
    url: str = ""
    spans: list = field(default_factory=list)
    raw: bytes = b""

    def of(self, turn_id):
        """The spans of that turn's trace, by id."""
        return {span.id: span for span in self.spans if span.trace == turn_id.replace("-", "")}

    async def _receive(self, request):
        self.raw += (data := await request.read())
        for batch in ExportTraceServiceRequest.FromString(data).resource_spans:
            service = _plain(batch.resource.attributes)["service.name"]
            self.spans += [
                Span(
                    *(service, span.name, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()),
                    span.status.code == span.status.STATUS_CODE_ERROR,
                    _plain(span.attributes),
                    [(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
                    *(span.start_time_unix_nano, span.end_time_unix_nano),
                )
                for scope in batch.scope_spans
                for span in scope.spans
            ]
        return web.Response(content_type="application/x-protobuf")


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


@asynccontextmanager
async def otlp_receiver():
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/v1/traces", receiver._receive)
    server = web.AppRunner(app, access_log=None)
    await server.setup()
    try:
        await web.TCPSite(server, "127.0.0.1", 0).start()
        receiver.url = f"http://127.0.0.1:{server.addresses[0][1]}"
        yield receiver
    finally:
        await server.cleanup()


class Scrape:
    """The metrics of every process that has announced its address in a log."""

    def __init__(self, pages):
        self.text = "".join(pages)
        self.families = [family for page in pages for family in text_string_to_metric_families(page)]
        self.samples = [sample for family in self.families for sample in family.samples]

    @staticmethod
    def addresses(log):
        return dict(re.findall(r"the metrics of (\S+) are at (\S+/metrics)", log))

    @classmethod
    async def take(cls, log):
        async with ClientSession(raise_for_status=True) as http:
            return cls([await (await http.get(url)).text() for url in cls.addresses(log).values()])

    def __call__(self, name, **labels):
        """The sum of the samples with these labels, or None if there is none."""
        found = [s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(found) if found else None
