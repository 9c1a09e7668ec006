"""This module serves the process's metrics at /metrics."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import prometheus_client
from aiohttp import web
from prometheus_client.aiohttp.exposition import make_aiohttp_handler

from newtinfra.settings.base import SettingsError, split_address
from newtinfra.telemetry.metrics import Gauge, Histogram, Metric, meter

log = logging.getLogger(__name__)

_INFO = Gauge("newt_info", "1, with what this process runs.", "service", "version")
_MAX_SERIES = 2000  # This limits one metric, since an app may rename its tools with every deploy.


class _Registry(prometheus_client.CollectorRegistry):
    def __init__(self) -> None:
        super().__init__()
        self._metrics: dict[Metric, tuple[Any, dict[tuple[str, ...], Any]]] = {}

    def series(self, metric: Metric, labels: tuple[str, ...]) -> Any:
        if metric not in self._metrics:
            self._metrics[metric] = self._family(metric), {}
        family, known = self._metrics[metric]
        if labels not in known and len(known) >= _MAX_SERIES:
            labels = ("other",) * len(labels)
        if labels not in known:
            known[labels] = family.labels(*labels) if labels else family
        return known[labels]

    def _family(self, metric: Metric) -> Any:
        declared = metric.name, metric.meaning, metric.labels
        if isinstance(metric, Histogram):
            return prometheus_client.Histogram(*declared, registry=self, buckets=metric.buckets)
        kind = prometheus_client.Gauge if isinstance(metric, Gauge) else prometheus_client.Counter
        return kind(*declared, registry=self)


@asynccontextmanager
async def serve_metrics(listen: str, service: str) -> AsyncIterator[None]:
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = _Registry()
    prometheus_client.ProcessCollector(registry=registry)
    render, one_at_a_time = make_aiohttp_handler(registry), asyncio.Lock()

    async def scrape(request: web.Request) -> web.StreamResponse:
        async with one_at_a_time:  # Scrapers then never use more than one connection to Postgres.
            for reading in tuple(meter.readings):
                await reading()
            return await render(request)

    app = web.Application()
    app.router.add_get("/metrics", scrape)
    server = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.5)
    await server.setup()
    try:
        try:
            await web.TCPSite(server, *split_address(listen, "metrics.listen")).start()
        except OSError as error:
            raise SettingsError(f"metrics.listen: cannot listen on {listen}: {error.strerror}") from None
        meter.series = registry.series
        _INFO.set(1, service, version("newt-runtime"))
        host, port = listen.rpartition(":")[0], server.addresses[0][1]
        log.info("the metrics of %s are at http://%s:%d/metrics", service, host, port)
        yield
    finally:
        meter.series = None
        await server.cleanup()
