"""Check newt's token in front of an agent, and serve the agent with uvicorn."""

import asyncio
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from hashlib import sha256
from hmac import compare_digest
from threading import current_thread, main_thread
from types import FrameType

import anyio
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from newtkit.app.handlers import listed

_SERVER = "newtkit.server"
# This is longer than newt keeps an idle connection, so newt never sends a call on one that is closing.
_KEEP_ALIVE_SECONDS = 120


def refusal(status: int, error: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": error}, status, headers)


class RequireToken:
    """This middleware lets through to `app` only the requests that bear the token."""

    def __init__(self, app: ASGIApp, token: str | Sequence[str] | None) -> None:
        # The default is not NEWT_TOKEN, whose holders could then call any session's tools directly.
        given = os.environ.get("NEWT_APP_TOKEN", "") if token is None else token
        tokens = [each.strip() for each in listed(given)]
        if not tokens or not all(tokens):
            raise ValueError("the agent has no token: pass token=..., or set NEWT_APP_TOKEN")
        self._app = app
        # Digests all have one length, so the time that a comparison takes does not reveal the token's length.
        self._digests = [sha256(each.encode()).digest() for each in tokens]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._admits(Headers(scope=scope).get("authorization", "")):
            await self._app(scope, receive, send)
        else:
            await refusal(401, "missing or wrong token", {"www-authenticate": "Bearer"})(scope, receive, send)

    def _admits(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        given = sha256(token.strip().encode("latin-1")).digest()
        matches = [compare_digest(given, digest) for digest in self._digests]
        return scheme.lower() == "bearer" and any(matches)


class _NotingHandler:
    """This signal handler remembers that it was called, and then calls the one that it replaced."""

    def __init__(self, replaced: Callable[[int, FrameType | None], object]) -> None:
        self._replaced = replaced
        self.called = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.called = True
        self._replaced(number, frame)


def _note_stop_signals() -> list[_NotingHandler]:
    """Wrap the handlers that the server has installed. uvicorn puts back the earlier ones when it ends."""
    handlers = []
    for number in (signal.SIGTERM, signal.SIGINT) if current_thread() is main_thread() else ():
        handler = signal.getsignal(number)
        if callable(handler) and handler is not signal.default_int_handler:
            if not isinstance(handler, _NotingHandler):
                signal.signal(number, handler := _NotingHandler(handler))
            handlers.append(handler)
    return handlers


async def until_stopping(scope: Scope) -> None:
    """Return once the server that serves this request wants to stop.

    ASGI tells an app so only after its requests have ended. A server that someone else started is
    therefore taken to be stopping once the process gets SIGTERM or Ctrl-C.
    """
    server = scope.get(_SERVER)
    handlers = [] if server else _note_stop_signals()
    while True:
        await anyio.sleep(0.5)
        if server.should_exit if server else any(handler.called for handler in handlers):
            return


def run(app: ASGIApp, host: str, port: int) -> None:
    """Serve an app until the process is told to stop."""
    uvicorn.run(app, host=host, port=port, access_log=False, timeout_keep_alive=_KEEP_ALIVE_SECONDS)


class _EmbeddedServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals belong to the program that embeds this server.


@asynccontextmanager
async def serve(app: ASGIApp, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Serve an app in this event loop, by default on a free loopback port, and yield its URL."""

    async def hosted(scope: Scope, receive: Receive, send: Send) -> None:
        await app({**scope, _SERVER: server}, receive, send)

    server = _EmbeddedServer(
        uvicorn.Config(
            hosted,
            log_config=None,
            access_log=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=10,
        )
    )
    # The socket listens already, so a request that comes before uvicorn is ready waits for it.
    with socket.create_server((host, port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{host}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving
