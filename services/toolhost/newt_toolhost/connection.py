"""Open a connection to an MCP server, agree on a protocol version, and send requests over it.

The SDK's session negotiates the version and subscribes to changes. Other requests go straight to the
transport, with the SDK's envelope and headers, because the SDK's session rejects some results that newt can
read, and by then the tool has already run.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any, Generic, Literal, TypeVar

import mcp_types as types
import msgspec
from mcp import ClientSession, MCPError
from mcp.client import MCPMessage, SendNext
from mcp.client.subscriptions import Subscription, SubscriptionLost, listen
from mcp.extensions.skills.types import EXTENSION_ID as SKILLS
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions, ProgressFnT
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION, MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from newt_toolhost.transport import (
    Broken,
    Down,
    OpenTransport,
    ProxyFailed,
    Throttled,
    Transport,
    Unreadable,
    too_large,
)
from newtcore.codec import JsonObject, encode
from newtcore.errors import Unavailable

T = TypeVar("T")

TASKS = "io.modelcontextprotocol/tasks"
_NEWT = types.Implementation(name="newt", version=version("newt-runtime"))
_NAMED_BY = {**inbound.NAME_BEARING_METHODS, "tasks/get": "taskId", "tasks/cancel": "taskId"}
# While probes get no clear answer, the pause between them doubles from the first value to the second.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 300
_listen_meta: ContextVar[JsonObject] = ContextVar("listen_meta")


class Answer(msgspec.Struct, rename="camel", kw_only=True):
    """This is the base of all that newt reads from a server. Fields that newt does not use are ignored."""


class Paged(Answer, Generic[T], kw_only=True):
    entries: list[T]
    next_cursor: str | None = None
    ttl_ms: float | None = None


def convert(answer: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(answer, kind)
    except msgspec.ValidationError as error:
        raise Unreadable(f"the answer is malformed: {error}") from None


async def _refuse_elicitation(context: object, params: object) -> types.ErrorData:
    """The SDK declares elicitation only if it has this callback. newt gets questions as results instead."""
    return types.ErrorData(code=types.INVALID_REQUEST, message="newt takes no requests in mid-call")


async def _add_listen_meta(message: MCPMessage[ClientSession], call_next: SendNext) -> dict[str, Any]:
    meta = _listen_meta.get(None)
    return await call_next(message.with_meta(meta) if meta else message)


@asynccontextmanager
async def connect(open_transport: OpenTransport, probe_seconds: float) -> AsyncIterator["Connection"]:
    """One task must both enter and leave this context. Any task may use the connection."""
    async with open_transport() as transport, _session(transport) as session:
        # A child process is probed only once, since its version is fixed, and a later probe would start
        # another process.
        process = transport.stateful
        answer = await _probe(session, probe_seconds)
        if answer == "broken" and not process:
            answer = await _probe(session, probe_seconds)
        if answer == "modern" or not transport.lost.is_set():
            if session.protocol_version is None:
                await _fall_back(session)
            yield Connection(transport, session, unsure=answer != "older" and not process)
            return
    # The probe ended the process, as an unknown request does with some older servers. Start it again.
    async with open_transport() as transport, _session(transport) as session:
        await _shake_hands(session)
        yield Connection(transport, session)


@asynccontextmanager
async def _session(transport: Transport) -> AsyncIterator[ClientSession]:
    session = ClientSession(
        dispatcher=transport,
        client_info=_NEWT,
        elicitation_callback=_refuse_elicitation,
        extensions={TASKS: {}, SKILLS: {}},
        middleware=[_add_listen_meta],
    )
    await session.__aenter__()
    try:
        yield session
    finally:
        await session.__aexit__(None, None, None)  # The SDK would wrap an error in a group.


async def until_modern(open_transport: OpenTransport, probe_seconds: float) -> bool:
    """Probe, less and less often, until the server says clearly whether it speaks 2026-07-28."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        with suppress(Unavailable):
            async with open_transport() as transport, _session(transport) as session:
                answer = await _probe(session, probe_seconds)
            if answer in ("modern", "older"):
                return answer == "modern"


async def _probe(session: ClientSession, seconds: float) -> Literal["modern", "older", "broken", "unclear"]:
    """Ask whether the server speaks MCP 2026-07-28. An older server's refusal can look like a brief fault."""
    try:
        async with asyncio.timeout(seconds):
            await session.discover()
    except (Down, Throttled, ProxyFailed):
        # An outage must not make us fall back to the old protocol, which has no approvals or subscriptions.
        raise
    except Broken:
        return "broken"
    except (Unavailable, TimeoutError):
        return "unclear"
    except MCPError as error:
        return "broken" if error.code == types.INTERNAL_ERROR else "older"
    except (ValidationError, RuntimeError):
        return "older"
    return "modern"


async def _fall_back(session: ClientSession) -> None:
    try:
        await _shake_hands(session)
    except MCPError as refusal:
        if refusal.code != types.UNSUPPORTED_PROTOCOL_VERSION:
            raise
        await session.discover()  # The process was only slow to start, and did accept the probe.


async def _shake_hands(session: ClientSession) -> None:
    # `session.initialize()` would declare elicitation, which newt cannot offer: in this version a server
    # asks in mid-call and waits, and a person cannot answer until the turn has ended.
    params = types.InitializeRequestParams(
        protocol_version=LATEST_HANDSHAKE_VERSION,
        capabilities=types.ClientCapabilities(extensions={SKILLS: {}}),
        client_info=_NEWT,
    )
    try:
        result = await session.send_request(types.InitializeRequest(params=params), types.InitializeResult)
    except ValidationError:
        raise Unreadable("its answer to `initialize` is malformed") from None
    if result.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS:
        raise Unreadable(f"it speaks MCP {result.protocol_version[:40]!r}, which newt does not")
    session.adopt(result)
    await session.send_notification(types.InitializedNotification())


class Connection:
    def __init__(self, transport: Transport, session: ClientSession, *, unsure: bool = False) -> None:
        assert session.protocol_version and session.server_capabilities
        self.transport = transport
        self.capabilities = session.server_capabilities
        self.instructions = session.instructions or ""
        self.modern = session.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.provisional = unsure and not self.modern  # The server may still speak the newer version.
        self._session = session
        self._version = session.protocol_version
        self._envelope = {
            types.PROTOCOL_VERSION_META_KEY: self._version,
            types.CLIENT_INFO_META_KEY: {"name": _NEWT.name, "version": _NEWT.version},
            types.CLIENT_CAPABILITIES_META_KEY: {
                "elicitation": {"form": {}, "url": {}},
                "extensions": {TASKS: {}, SKILLS: {}},
            },
        }

    async def request(
        self,
        method: str,
        params: JsonObject,
        kind: type[T],
        *,
        headers: Mapping[str, str] | None = None,
        on_progress: ProgressFnT | None = None,
    ) -> T:
        sent = {inbound.MCP_PROTOCOL_VERSION_HEADER: self._version, **(headers or {})}
        if self.modern:
            params = {**params, "_meta": {**params.get("_meta", {}), **self._envelope}}
            sent[inbound.MCP_METHOD_HEADER] = method
            if field := _NAMED_BY.get(method):
                sent[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[field])
        options: CallOptions = {"headers": sent}
        if on_progress:
            options["on_progress"] = on_progress
        return convert(await self.transport.send_raw_request(method, params, options), kind)

    async def list_all(self, method: str, params: JsonObject, kind: type[Paged[T]]) -> Paged[T]:
        """Read every page, and return them as one with the shortest `ttlMs`."""
        pages: list[Paged[T]] = []
        cursors: set[str] = set()
        size = 0
        while True:
            # An empty cursor is valid. But some servers send one to mark the last page, and if it is sent
            # back they refuse it or start again from the first page.
            maybe_ended = params.get("cursor") == ""
            try:
                answer = await self.request(method, params, dict)
            except MCPError as error:
                if maybe_ended and error.code == types.INVALID_PARAMS:
                    break
                raise
            size += len(encode(answer))
            if size > self.transport.limits.answer_bytes:
                raise too_large(self.transport.limits)
            page = convert(answer, kind)
            started_again = maybe_ended and (page.entries, page.next_cursor) == (
                pages[0].entries,
                pages[0].next_cursor,
            )
            if started_again or (maybe_ended and not page.entries and not page.next_cursor):
                break
            pages.append(page)
            if page.next_cursor is None:
                break
            if page.next_cursor in cursors:
                raise Unreadable(f"`{method}` repeats a cursor")
            cursors.add(page.next_cursor)
            params = {**params, "cursor": page.next_cursor}
        ttls = [page.ttl_ms for page in pages if page.ttl_ms is not None]
        return Paged(
            entries=[entry for page in pages for entry in page.entries], ttl_ms=min(ttls, default=None)
        )

    @asynccontextmanager
    async def subscribe(
        self, *, tools: bool = False, resources: Sequence[str] | None = None, meta: JsonObject | None = None
    ) -> AsyncIterator[Subscription | None]:
        """Yield None if the server grants no subscription. Raise `Unavailable` if a granted one is cut."""
        if not self.modern:
            yield None
            return
        subscribing = listen(
            self._session,
            tools_list_changed=tools,
            resources_list_changed=resources is not None,
            resource_subscriptions=resources or (),
        )
        token = _listen_meta.set(meta or {})
        try:
            subscription = await subscribing.__aenter__()
        except (MCPError, SubscriptionLost, Unavailable):
            subscription = None  # A proxy may have refused it, so other requests may still work.
        finally:
            _listen_meta.reset(token)
        if subscription is None:
            yield None
            return
        try:
            honored = subscription.honored
            accepted = (
                honored.tools_list_changed or honored.resources_list_changed or honored.resource_subscriptions
            )
            yield subscription if accepted else None
        except SubscriptionLost:
            raise Unavailable("the subscription was cut") from None
        finally:
            await subscribing.__aexit__(None, None, None)
