"""Serve the process's health endpoints at `health.listen`.

/livez answers whenever the event loop runs, so an outage elsewhere never gets this process restarted. /readyz
succeeds only while the process has started, is not stopping, and can reach the services that it needs.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from newtcore.errors import Unavailable
from newtinfra.settings.base import SettingsError, split_address

Check = Callable[[], Awaitable[object]]  # A check fails by raising `Unavailable`.

_CHECK_SECONDS = 2


class Readiness:
    def __init__(self) -> None:
        self._checks: tuple[Check, ...] = ()
        self._phase: str | None = "it is starting"

    @asynccontextmanager
    async def depends_on(self, *checks: Check) -> AsyncIterator[None]:
        """Report the process as ready while this is open and the checks pass. Open it last."""
        self._checks, self._phase = checks, None
        try:
            yield
        finally:
            self._phase = "it is stopping"

    async def obstacle(self) -> str | None:
        if self._phase:
            return self._phase
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                for check in self._checks:
                    await check()
        except Unavailable as error:
            return error.unquoted or str(error)
        except TimeoutError:
            return f"what it depends on did not answer within {_CHECK_SECONDS} s"
        return None


@asynccontextmanager
async def open_probes(listen: str | None) -> AsyncIterator[Readiness]:
    readiness = Readiness()
    if listen is None:
        yield readiness
        return

    from aiohttp import web

    async def alive(request: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def ready(request: web.Request) -> web.Response:
        obstacle = await readiness.obstacle()
        return web.Response(status=503 if obstacle else 200, text=f"{obstacle or 'ready'}\n")

    app = web.Application()
    app.add_routes([web.get("/livez", alive), web.get("/readyz", ready)])
    server = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await server.setup()
    try:
        try:
            await web.TCPSite(server, *split_address(listen, "health.listen")).start()
        except OSError as error:
            raise SettingsError(f"health.listen: cannot listen on {listen}: {error.strerror}") from None
        yield readiness
    finally:
        await server.cleanup()
