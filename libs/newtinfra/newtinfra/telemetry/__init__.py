"""This package has metrics and traces. Until `open_telemetry` turns them on, they cost nothing."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from newtinfra.settings import Settings


def observed(settings: Settings) -> bool:
    """Return True if metrics or traces are on, so that a service should wrap its ports to measure them."""
    return bool(settings.metrics.listen or settings.tracing.endpoint)


@asynccontextmanager
async def open_telemetry(settings: Settings, service: str) -> AsyncIterator[None]:
    """Start the process's telemetry. Open it first, so that it also reports how the services stop."""
    async with AsyncExitStack() as stack:
        if settings.tracing.endpoint:
            from newtinfra.telemetry.otlp import export_spans

            await stack.enter_async_context(export_spans(settings.tracing, service))
        if settings.metrics.listen:
            from newtinfra.telemetry.prometheus import serve_metrics

            await stack.enter_async_context(serve_metrics(settings.metrics.listen, service))
        yield
