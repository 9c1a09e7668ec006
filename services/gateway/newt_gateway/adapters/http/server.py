"""Run uvicorn on the caller's event loop, without its signal handlers."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from newt_gateway.adapters.http.connections import IDLE_SECONDS, Connections, HttpConnection
from newt_gateway.adapters.tls import read_pair
from newtinfra.settings.base import SettingsError, split_address
from newtinfra.settings.tables import Limits, Server

log = logging.getLogger(__name__)

_GRACE_SECONDS = 3
# libuv accepts one connection from each listener in a pass of the event loop, and a busy process makes few
# passes. With one listener, a burst of clients would wait behind the turns that the first few started.
_LISTENERS = 32
_UNSENT_BYTES = 128 << 10
# A Python that was built for old systems, such as conda's, has no name for this option. Linux numbers it 25.
_TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)


@asynccontextmanager
async def serve_http(app: ASGIApp, settings: Server, limits: Limits) -> AsyncIterator[str]:
    listen, tls = settings.listen, settings.tls
    if tls:
        read_pair(tls)
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    config.load()
    server, connections = uvicorn.Server(config), Connections(limits)
    server.lifespan = config.lifespan_class(config)
    loop = asyncio.get_running_loop()
    with _bind(listen) as listener:
        url = f"{'https' if tls else 'http'}://{listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
        # uvicorn's own `startup` cannot set a deadline for the TLS handshake.
        server.servers = [
            await loop.create_server(
                lambda: HttpConnection(config, server.server_state, connections),
                sock=listener.dup(),
                backlog=config.backlog,
                ssl=config.ssl,
                ssl_handshake_timeout=limits.request_seconds if tls else None,
            )
            for _ in range(_LISTENERS)
        ]
        listener.close()  # Only the copies stay open, so that the port closes when they do.
        ticking = asyncio.create_task(server.main_loop())
        sweeping = asyncio.create_task(connections.enforce_deadlines())
        log.info("the event API is at %s", url)
        try:
            yield url
        finally:
            ticking.cancel()
            sweeping.cancel()
            # A reader that has stopped reading would keep its response open.
            cutting = loop.call_later(_GRACE_SECONDS, _cut_off, server)
            await server.shutdown()
            cutting.cancel()


def _cut_off(server: uvicorn.Server) -> None:
    server.force_exit = True
    for connection in list(server.server_state.connections):
        connection.transport.abort()


def _bind(listen: str) -> socket.socket:
    host, port = split_address(listen, "server.listen")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(f"server.listen: cannot listen on {listen}: {error.strerror}") from None
    # Connections inherit these options. Without TCP_NOTSENT_LOWAT, the kernel would buffer megabytes for a
    # stalled reader, and would hide a slow reader's progress for minutes.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):  # A sandbox's network stack may not have this option.
        listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener
