"""Limit the time and memory that a caller can use by not finishing a request, or not reading a response.

uvicorn has no such limits: it waits for ever for headers and bodies, buffers headers of any size, and shows
an ASGI app nothing until the headers are complete. So `HttpConnection` extends its protocol class, which is
not a public API, and pyproject.toml pins its version.
"""

import asyncio
import resource
import sys
from collections import Counter
from contextlib import suppress
from http import HTTPStatus
from time import monotonic
from urllib.parse import unquote_to_bytes

import uvicorn
from starlette.types import Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from newtapi.responses import Error
from newtcore.codec import encode
from newtcore.ports.files import CHUNK_BYTES
from newtinfra.settings.tables import Limits

# This is longer than clients and load balancers keep an idle connection, so we never close one that they are
# about to use.
IDLE_SECONDS = 620
_HEAD_BYTES = 64 << 10
_SLOWEST_BYTES_A_SECOND = 1000
_PIPELINED = 16
_SKIP_SECONDS = 10


class Connections:
    """This tracks all the connections of one listener, to enforce the limits that they share."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.open: set[HttpConnection] = set()
        # These connections are idle. The one that has been idle longest comes first.
        self.between_requests: dict[HttpConnection, None] = {}
        # This counts the bytes received so far of each unfinished body.
        self._bodies: dict[HttpConnection, int] = {}
        self._body_bytes = 0
        # A quarter of the file descriptors is left for Postgres and, in one process, for models and tools.
        self._most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4

    def add(self, connection: "HttpConnection") -> None:
        if len(self.open) >= self._most and self.between_requests:
            longest = next(iter(self.between_requests))
            self.remove(longest)
            longest.transport.abort()
        self.open.add(connection)
        self.between_requests[connection] = None

    def remove(self, connection: "HttpConnection") -> None:
        self.open.discard(connection)
        self.between_requests.pop(connection, None)
        self.release_body(connection)

    def hold_body(self, connection: "HttpConnection", size: int, most: int) -> None:
        """Count more bytes of an unfinished body, up to `most`.

        If all bodies together pass the limit, refuse a request of the session whose bodies hold the most
        bytes, so that one session cannot shut out the others.
        """
        size = min(size, most - self._bodies.get(connection, 0))
        self._bodies[connection] = self._bodies.get(connection, 0) + size
        self._body_bytes += size
        while self._body_bytes > self.limits.unfinished_bytes and len(self._bodies) > 1:
            held = Counter[bytes]()
            for each, count in self._bodies.items():
                held[each.session] += count
            greediest = max(held, key=held.__getitem__)
            newest = next(each for each in reversed(self._bodies) if each.session == greediest)
            newest.refuse(429, "too many bodies are arriving at once (limits.unfinished_bytes)")

    def release_body(self, connection: "HttpConnection") -> None:
        self._body_bytes -= self._bodies.pop(connection, 0)

    async def enforce_deadlines(self) -> None:
        """Check every connection at intervals, which is cheaper than a timer for each request."""
        while True:
            await asyncio.sleep(self.limits.request_seconds / 10)
            now = monotonic()
            for connection in list(self.open):
                connection.check(now)


class HttpConnection(HttpToolsProtocol):
    def __init__(self, config: uvicorn.Config, state: ServerState, shared: Connections) -> None:
        super().__init__(config, state, {})
        # A path holds a customer's key, and a query may hold a session token, so neither may be logged.
        # uvicorn's own option only removes its logger's handlers, and it logs again if someone adds one.
        self.access_log = False
        self.app = self._serve
        self._shared = shared
        self._timeout = shared.limits.request_seconds
        # The caller must send more by this time. It is None while the caller is waiting for us.
        self._deadline: float | None = None
        self._arriving = False  # This is true while a request has begun and is not complete.
        self._refused = False  # Once a request is refused, whatever else arrives is thrown away.
        # This is true while we discard the rest of a request's body before sending an error.
        self._skipping = False
        # This counts the bytes since the end of the last headers, or the last piece of a body.
        self._head_bytes = 0
        self._unsent = 0  # This was the size of the write buffer at the last check.
        self._last_read = 0.0  # This is when the caller was last seen to read what we send.
        self._session: bytes | None = None

    @property
    def session(self) -> bytes:
        """Return the part of the request's path that names the agent and the session."""
        if self._session is None:
            self._session = unquote_to_bytes(b"/".join(self.cycle.scope["raw_path"].split(b"/", 6)[:6]))
        return self._session

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Run the app. Behind a proxy, hold back an error response until the request's body has ended.

        Envoy stops reading once it has an answer, and then resets the connection. A caller that is still
        sending a file would see the reset, and never the 401, 413 or 429.
        """

        async def send_after_body(message: Message) -> None:
            if message.get("status", 0) >= 400 and self._in_body() and self.scope is scope:
                await self._skip_body(receive)
            await send(message)

        waits = self._arriving and any(name == b"x-forwarded-proto" for name, _ in scope["headers"])
        await self.config.loaded_app(scope, receive, send_after_body if waits else send)

    async def _skip_body(self, receive: Receive) -> None:
        if self.cycle.waiting_for_100_continue:  # The caller sends no body until it is asked to.
            return
        self._shared.release_body(self)
        self._skipping, self._deadline = True, None
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_SKIP_SECONDS, self._timeout)):
                while (await receive()).get("more_body"):
                    pass
        self._skipping, self._deadline = False, monotonic() + self._timeout

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._last_read = monotonic()
        self._deadline = self._last_read + self._timeout
        self._shared.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.remove(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _HEAD_BYTES:  # The trailers of a chunked body count too.
            self.refuse(400, f"the request's headers are larger than {_HEAD_BYTES} bytes")

    def on_message_begin(self) -> None:
        if self._refused or len(self.pipeline) >= _PIPELINED:
            raise OverflowError  # This stops the parser, and uvicorn then calls `send_400_response`.
        self._arriving, self._deadline = True, monotonic() + self._timeout
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes, self._session, self._deadline = 0, None, monotonic() + self._timeout
        self._shared.between_requests.pop(self, None)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if self.cycle.response_complete or self._refused or self._skipping:
            return  # The rest of a refused request is thrown away, and does not extend the deadline.
        # Each byte extends the deadline, so a large body may take long. The deadline is never more than one
        # timeout away, so a caller cannot send a burst and then stall.
        earned = (self._deadline or 0) + len(body) / _SLOWEST_BYTES_A_SECOND
        self._deadline = min(earned, monotonic() + self._timeout)
        super().on_body(body)
        # An upload is written to Postgres as it arrives, and reading pauses meanwhile, so it uses little
        # memory.
        is_upload = self.cycle.scope["raw_path"].split(b"/", 6)[6:] == [b"files"]
        self._shared.hold_body(self, len(body), 2 * CHUNK_BYTES if is_upload else sys.maxsize)

    def on_message_complete(self) -> None:
        if self._refused:  # A refused request must not reach the app.
            return
        self._arriving = False
        self._deadline = monotonic() + IDLE_SECONDS if self.cycle.response_complete else None
        self._shared.release_body(self)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self.cycle.response_complete:  # No pipelined request waits behind this one.
            self.cycle.body = bytearray()  # Free what the app did not read.
            self._shared.release_body(self)
            self._shared.between_requests[self] = None
            if not self._arriving:
                # Set our own idle deadline, since any byte cancels uvicorn's, even a blank line that starts
                # no request.
                self._deadline = monotonic() + IDLE_SECONDS
        super().on_response_complete()

    def shutdown(self) -> None:
        if self._refused:
            self.transport.close()
        super().shutdown()

    def resume_writing(self) -> None:
        self._last_read = monotonic()
        super().resume_writing()

    def check(self, now: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        if not unsent or unsent < self._unsent:
            self._last_read = now
        self._unsent = unsent
        if now > self._last_read + 2 * self._timeout:
            self.transport.abort()  # `close` would wait for the buffer to drain.
        # We paused reading, so the delay is not the caller's fault.
        elif self._arriving and self.flow.read_paused:
            self._deadline = now + self._timeout
        elif self._deadline is not None and now > self._deadline:
            if self._in_body():
                self.refuse(408, "the body stopped or came too slowly (limits.request_seconds)")
            else:
                self.transport.close()

    def send_400_response(self, msg: str) -> None:
        self.refuse(400, msg)

    def refuse(self, status: int, reason: str) -> None:
        """Answer with an error and end the connection.

        The error is left out if the caller could mistake it for the response to another request.
        """
        self._shared.release_body(self)
        if self._refused or self.transport.is_closing():
            return
        self._refused, cycle = True, self.cycle
        if cycle is None:
            may_answer = True
        elif self._in_body():
            may_answer = not (cycle.response_started or self.pipeline)
        else:
            may_answer = cycle.response_complete
        if cycle is not None and not cycle.response_complete:
            cycle.disconnected, cycle.waiting_for_100_continue = True, False
            cycle.message_event.set()
        if not may_answer:
            self.transport.close()
            return
        body = encode(Error(reason))
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-length: {len(body)}\r\n"
        head += "retry-after: 2\r\n" if status == 429 else ""
        head += "content-type: application/json\r\nconnection: close\r\n\r\n"
        self.transport.write(head.encode() + body)
        # Closing now would break a caller that is still sending, before it has read the answer.
        if self.transport.can_write_eof():
            self.transport.write_eof()
        self._arriving, self._deadline = False, monotonic() + self._timeout
        self._shared.between_requests[self] = None
        self.flow.resume_reading()

    def _in_body(self) -> bool:
        return self._arriving and self.cycle is not None and self.cycle.scope is self.scope
