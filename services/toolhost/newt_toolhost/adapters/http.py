"""This transport speaks MCP's Streamable HTTP, in both protocol versions.

No error here quotes a URL, a header or a body: any of them can hold a credential.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from mcp.shared.dispatcher import CallOptions
from mcp.shared.inbound import MCP_METHOD_HEADER
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER as VERSION_HEADER
from mcp_types.jsonrpc import HEADER_MISMATCH, INVALID_PARAMS, METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from newt_toolhost.adapters.jsonrpc import Error, JsonRpcTransport, Message, RequestId, frame, parse, without
from newt_toolhost.transport import (
    BadRequest,
    Broken,
    Down,
    Outdated,
    ProxyFailed,
    Refused,
    Throttled,
    Unauthorized,
    Unreached,
    too_large,
)
from newtcore.errors import Unavailable
from newtinfra.proxies import app_middlewares
from newtinfra.settings import Settings
from newtinfra.settings.tables import Limits
from newtinfra.sse import EventStream, EventTooLarge
from newtinfra.tasks import Tasks

SESSION_HEADER = "mcp-session-id"
_BEST_EFFORT_SECONDS = 2  # This bounds a message that nobody waits for.
_MAX_REPLIES = 16  # This many replies to the server's own requests may be on their way at once.
_RESUMES = 3  # newt gives up on a stream after this many tries in a row that bring no new event.
_NOT_RUN = {301, 307, 308, 404, 405, 407}
_REDIRECTS = range(300, 400)
# Servers built on the TypeScript SDK answer 400, not 404, for a session that they have forgotten.
_OUTDATED = re.compile(r"session.?id|protocol.?version|not initialized", re.IGNORECASE)


def http_client(settings: Settings) -> aiohttp.ClientSession:
    tools = settings.tools
    return aiohttp.ClientSession(
        # Connections are unlimited, or open subscriptions and one slow server would hold up every other call.
        # A request on a connection that the server is just closing has an unknown outcome, so idle
        # connections are dropped sooner than the 5 s after which uvicorn and Node drop them.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3),
        middlewares=app_middlewares(settings),
        cookie_jar=aiohttp.DummyCookieJar(),
        # This must expire before `quiet_seconds`, or a call that was never sent would count as unknown.
        timeout=aiohttp.ClientTimeout(connect=min(tools.connect_seconds, tools.quiet_seconds / 2)),
    )


@dataclass(frozen=True)
class Target:
    url: str
    headers: Mapping[str, str]
    token: str = field(default="", repr=False)
    # This returns an access token. Given one that the server rejected, it gets a new one.
    oauth: Callable[[str | None], Awaitable[str]] | None = None
    # The app's token is redacted only from the server's errors. Any other token is redacted from all its
    # messages.
    app_token: str = field(default="", repr=False)


def open_http(client: aiohttp.ClientSession, target: Target, limits: Limits) -> aclosing["HttpTransport"]:
    return aclosing(HttpTransport(client, target, limits))


class HttpTransport(JsonRpcTransport):
    def __init__(self, client: aiohttp.ClientSession, target: Target, limits: Limits) -> None:
        super().__init__([target.token, target.app_token], limits)
        self._client, self._target, self._token = client, target, target.token
        self._headers = {name.lower(): value for name, value in target.headers.items()}
        self._headers |= {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        self._shook_hands = False
        self._unawaited = Tasks()

    @property
    def stateful(self) -> bool:
        return SESSION_HEADER in self._headers

    async def aclose(self) -> None:
        await asyncio.gather(*self._unawaited)
        if self.stateful:
            await self._send_best_effort("DELETE", None)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        # The SDK's session sends only one notification, which ends the handshake and names the agreed
        # version.
        self._headers |= (opts or {}).get("headers", {})
        self._shook_hands = True
        async with await self._request("POST", frame(method=method, params=params), {}) as response:
            if response.status >= 300:
                raise Unreached(_status(response))

    def _cancel(self, request_id: RequestId) -> None:
        if self._shook_hands:  # Since 2026-07-28, closing the response cancels the request.
            super()._cancel(request_id)

    def _can_reply(self) -> bool:
        return len(self._unawaited) < _MAX_REPLIES

    def _send_soon(self, message: bytes) -> None:
        self._unawaited.spawn(self._send_best_effort("POST", message))

    async def _send_best_effort(self, method: str, body: bytes | None) -> None:
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_BEST_EFFORT_SECONDS):
                (await self._request(method, body, {})).release()

    async def _request(
        self, method: str, body: bytes | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        if (oauth := self._target.oauth) is None:
            return await self._send(method, body, headers)
        self._token = token = await oauth(None)
        response = await self._send(method, body, headers)
        if response.status != 401:
            return response
        response.release()
        self._token = await oauth(token)
        return await self._send(method, body, headers)

    async def _send(
        self, method: str, body: bytes | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        if self._token:
            self._headers["authorization"] = f"Bearer {self._token}"
        try:
            return await self._client.request(
                method,
                self._target.url,
                data=body,
                headers={**self._headers, **headers},
                allow_redirects=False,
            )
        except aiohttp.ClientConnectorError as error:
            raise Down(f"cannot connect: {_reason(error)}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise Down(f"cannot connect: the proxy answered {error.status}") from None
        except aiohttp.ConnectionTimeoutError:
            raise Down("cannot connect: timed out") from None
        except ValueError:
            raise Unreached("its URL or one of its headers is not valid") from None
        except (aiohttp.ClientError, OSError) as error:
            raise _lost(error) from None

    async def _exchange(self, request_id: RequestId, request: bytes, headers: Mapping[str, str]) -> Message:
        response = await self._request("POST", request, headers)
        handshake = VERSION_HEADER not in headers  # Only `initialize` lacks this header.
        try:
            if response.status >= 300:
                return await self._refusal(response, request_id, headers)
            if handshake and (session := response.headers.get(SESSION_HEADER)):
                self._headers[SESSION_HEADER] = session
            if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                return self._parse(await self._read(response))
        except BaseException:
            response.close()
            raise
        return await self._follow(
            response, resumable=headers.get(VERSION_HEADER) not in MODERN_PROTOCOL_VERSIONS
        )

    def _parse(self, data: bytes) -> Message:
        """Parse a message, and redact the token, which a server may echo in text that newt will store."""
        message = parse(data, self.limits)
        return message if self._token in ("", self._target.app_token) else without(message, self._token)

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        chunks, size = [], 0
        while chunk := await _next_chunk(response):
            size += len(chunk)
            if size > self.limits.answer_bytes:
                raise too_large(self.limits)
            chunks.append(chunk)
        return b"".join(chunks)

    async def _refusal(
        self, response: aiohttp.ClientResponse, request_id: RequestId, headers: Mapping[str, str]
    ) -> Message:
        """Raise what the HTTP status means for the request, or else return the JSON-RPC error in the body."""
        status, cause = response.status, _status(response)
        try:
            message = self._parse(await self._read(response))
        except Unavailable:
            message = Message()
        error = message.error or Error(message=cause)
        answered = message.error is not None and message.id == request_id
        if status == 404 and self.stateful:
            raise Outdated("the server has forgotten the MCP session")
        if status == 429:
            raise Throttled(cause)
        if status == 401 and error.code != METHOD_NOT_FOUND:
            raise Unauthorized(cause)
        if status in _NOT_RUN and error.code != METHOD_NOT_FOUND:
            raise Unreached(cause)
        if status == 403 and error.code != METHOD_NOT_FOUND:
            raise Refused(cause)
        negotiating = VERSION_HEADER not in headers or headers.get(MCP_METHOD_HEADER) == "server/discover"
        if status == 400 and error.code not in (INVALID_PARAMS, METHOD_NOT_FOUND) and not negotiating:
            said = f"{cause}: {self.redact(error.message)}" if message.error else cause
            # Since MCP 2026-07-28 a tool's own error can come as a 400, so its wording does not prove that
            # the connection is outdated.
            handled = answered and headers[VERSION_HEADER] in MODERN_PROTOCOL_VERSIONS
            if error.code in (HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION) or (
                not handled and _OUTDATED.search(error.message)
            ):
                raise BadRequest(said)
            if not answered:
                raise Refused(said)
        if status in _REDIRECTS or (status >= 500 and not answered):
            raise ProxyFailed(cause) if status in (502, 503, 504) else Broken(cause)
        return Message(error=error)

    async def _follow(self, first: aiohttp.ClientResponse, *, resumable: bool) -> Message:
        """Read events until the response comes.

        Before MCP 2026-07-28, a server may end the stream early and expect newt to resume it.
        """
        events = EventStream(self.limits.answer_bytes)
        response: aiohttp.ClientResponse | None = first
        fruitless = 0
        while True:
            before = events.last_id
            try:
                if response is None:
                    response = await self._resume(events)
                return await self._read_events(response, events)
            except EventTooLarge:
                raise too_large(self.limits) from None
            except Broken:
                fruitless = fruitless + 1 if events.last_id == before else 0
                if not (resumable and events.last_id) or fruitless == _RESUMES:
                    raise
            response = None

    async def _resume(self, events: EventStream) -> aiohttp.ClientResponse:
        await asyncio.sleep(events.retry_seconds)
        events.restart()
        try:
            response = await self._request("GET", None, {"last-event-id": events.last_id or ""})
        except Unreached as error:
            raise Broken(f"the answer cannot be resumed: {error}") from None
        if response.status != 200:
            response.close()
            raise Broken(f"the answer cannot be resumed: {_status(response)}")
        return response

    async def _read_events(self, response: aiohttp.ClientResponse, events: EventStream) -> Message:
        try:
            while chunk := await _next_chunk(response):
                for data in events.feed(chunk):
                    message = self._parse(data)
                    if message.method is not None:
                        await self._handle_incoming(message)
                        continue
                    if response.connection is not None:
                        # The stream usually ends right after the answer, which lets the connection be reused.
                        asyncio.get_running_loop().call_later(1, response.close)
                    return message
            raise Broken("the connection ended before the answer")
        except BaseException:
            response.close()
            raise


async def _next_chunk(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readany()
    except (aiohttp.ClientError, OSError) as error:
        raise _lost(error) from None


def _lost(error: Exception) -> Broken:
    return Broken(f"the connection was lost ({type(error).__name__})")


def _reason(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name is unknown"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    return os.strerror(error.errno).lower() if error.errno else type(error.os_error).__name__


def _status(response: aiohttp.ClientResponse) -> str:
    hint = " (newt follows no redirects)" if response.status in _REDIRECTS else ""
    return f"HTTP {response.status}{hint}"
