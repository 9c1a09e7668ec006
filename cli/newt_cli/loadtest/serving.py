"""The fake model and the mock app are both served by this small HTTP server."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

_MAX_BODY = 64 << 20


@asynccontextmanager
async def open_server(routes: Iterable[web.RouteDef], host: str, port: int) -> AsyncIterator[str]:
    """Serve the routes, and yield the server's URL. Port 0 picks a free port."""
    app = web.Application(client_max_size=_MAX_BODY)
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
