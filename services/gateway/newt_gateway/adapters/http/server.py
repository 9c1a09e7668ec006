"""uvicorn, on the caller's event loop and without its signal handlers."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from newt_gateway.adapters.http.responses import Error
from newt_gateway.adapters.tls import read_pair
from newtcore.codec import encode
from newtinfra.settings.base import SettingsError, split_address
from newtinfra.settings.tables import Server

log = logging.getLogger(__name__)

_GRACE_SECONDS = 3
# Longer than clients and balancers keep an idle connection, so that it is never closed under a request.
_IDLE_SECONDS = 620
_HEAD_BYTES = 64 << 10


class _Protocol(HttpToolsProtocol):
    """httptools would buffer endless headers, before any token is checked."""

    _head_bytes: int | None = None  # None outside a request's head

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        # A path holds a customer's key, and a query may hold a session token. uvicorn's own option only
        # takes away its logger's handlers, and logs again for whoever adds one.
        self.access_log = False
        super().connection_made(transport)

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > _HEAD_BYTES:
                self.send_400_response(f"the request's headers are larger than {_HEAD_BYTES} bytes")

    def send_400_response(self, msg: str) -> None:
        body = encode(Error(msg))
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n"
            b"content-length: %d\r\n\r\n%b" % (len(body), body)
        )
        self.transport.close()


@asynccontextmanager
async def serve_http(app: ASGIApp, settings: Server) -> AsyncIterator[str]:
    listen, tls = settings.listen, settings.tls
    if tls:
        read_pair(tls)
    config = uvicorn.Config(
        app,
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with _bind(listen) as listener:
        url = f"{'https' if tls else 'http'}://{listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
        await server.startup([listener])
        ticking = asyncio.create_task(server.main_loop())  # keeps the Date header current
        log.info("the event API is at %s", url)
        try:
            yield url
        finally:
            ticking.cancel()
            # A reader that has stopped reading would keep its response open for ever.
            cutting = asyncio.get_running_loop().call_later(_GRACE_SECONDS, _cut_off, server)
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
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
