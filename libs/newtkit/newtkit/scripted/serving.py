"""This small HTTP server carries the scripted model, and the load test's fake model and mock app."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def open_server(
    routes: Iterable[web.RouteDef], host: str, port: int, max_body: int = 64 << 20
) -> AsyncIterator[str]:
    """Serve the routes, and yield the server's URL. Port 0 picks a free port."""
    app = web.Application(client_max_size=max_body)
    app.add_routes([*routes, web.get("/healthz", _healthy)])
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=8192).start()
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _healthy(_: web.Request) -> web.Response:
    return web.Response(text="ok")
