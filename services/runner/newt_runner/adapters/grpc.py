"""These adapters call the provider-client and the toolhost over gRPC, when those run as other processes."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import assert_never

from newt_runner.reach import Ping
from newtapi.content import Parent
from newtapi.context import Bootstrap, Key, Page, TurnContext
from newtapi.records import Attempt
from newtcore.errors import CutOff, NewtError, Unavailable
from newtcore.ports.context import ContextProviders
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest, Models
from newtcore.ports.tools import CallGroup, CallListener, Resources, Servers, Toolhost, ToolSet
from newtinfra.rpc import methods
from newtinfra.rpc.client import OpenCall, Peer
from newtinfra.rpc.methods import (
    Attempted,
    BecameTask,
    Delta,
    Finished,
    ModelUpdate,
    Progress,
    Replied,
    Reset,
    Started,
)
from newtinfra.settings import Settings

_HEAR_OUT_SECONDS = 1
# An attempt with no route tells the listener that the provider-client may have sent a request to a host
# without reporting it to us.
_MAY_HAVE_BEGUN = Attempt(0, 0, "", "", "interrupted")


@dataclass(frozen=True)
class Remote:
    models: Models
    providers: ContextProviders
    toolhost: Toolhost
    pings: tuple[Ping, ...]


@asynccontextmanager
async def open_remote(settings: Settings) -> AsyncIterator[Remote]:
    """Open clients of the toolhost and the provider-client, whether or not those are up."""
    async with (
        Peer(settings, "provider-client", settings.cluster.provider_client) as provider_client,
        Peer(settings, "toolhost", settings.cluster.toolhost) as toolhost,
    ):
        ports = _Models(provider_client), _Providers(provider_client), _Toolhost(toolhost)
        yield Remote(*ports, pings=(provider_client.ping, toolhost.ping))


@dataclass(frozen=True)
class _Models:
    peer: Peer

    async def complete(self, request: ModelRequest, listener: ModelListener) -> ModelReply:
        async with self.peer.call(methods.COMPLETE, (request,)) as call:
            try:
                reply = await _hear(call, listener)
            except asyncio.CancelledError:
                if request.reserved:
                    await _hear_out(call, listener)
                raise
        if reply is None:
            raise Unavailable("provider-client ended a model call without a reply")
        return reply


async def _hear(call: OpenCall[ModelUpdate], listener: ModelListener) -> ModelReply | None:
    reply = None
    async for update in call:
        match update:
            case Started():
                listener.started()
            case Delta(text):
                listener.text(text)
            case Reset():
                listener.reset()
            case Attempted(attempt):
                listener.attempt(attempt)
            case Replied():
                reply = update.reply
            case _:
                assert_never(update)
    return reply


async def _hear_out(call: OpenCall[ModelUpdate], listener: ModelListener) -> None:
    """Cancel a call that a budget pays for, and learn whether its request had been sent to a host."""
    call.cancel()
    all_told = False
    try:
        async with asyncio.timeout(_HEAR_OUT_SECONDS):
            async for update in call:
                if isinstance(update, Attempted):
                    listener.attempt(update.attempt)
        all_told = True
    except (NewtError, TimeoutError) as error:
        all_told = not isinstance(error, CutOff | TimeoutError)
    finally:
        if not all_told:
            listener.attempt(_MAY_HAVE_BEGUN)


@dataclass(frozen=True)
class _Providers:
    peer: Peer

    async def bootstrap(self, agent: str) -> Bootstrap:
        return await self.peer.ask(methods.GET_BOOTSTRAP, (agent,))

    async def turn(
        self, agent: str, session: str, tenant: str | None = None, parent: Parent | None = None
    ) -> TurnContext:
        return await self.peer.ask(methods.GET_TURN, (agent, session, tenant, parent))

    async def pages(
        self, agent: str, session: str, keys: tuple[Key, ...], tenant: str | None = None
    ) -> tuple[Page, ...]:
        return await self.peer.ask(methods.GET_PAGES, (agent, session, keys, tenant))


@dataclass(frozen=True)
class _Toolhost:
    peer: Peer

    async def load(self, servers: Servers, credentials: dict[str, str]) -> ToolSet:
        return await self.peer.ask(methods.LOAD, (servers, credentials))

    async def until_stale(self, servers: Servers, digest: str) -> None:
        async with self.peer.call(methods.UNTIL_STALE, (servers, digest), watch=True) as call:
            await anext(call, None)

    async def call(self, group: CallGroup, listener: CallListener) -> None:
        async with self.peer.call(methods.CALL, (group,)) as call:
            async for update in call:
                match update:
                    case Progress(index, message):
                        listener.progress(index, message)
                    case BecameTask(index, task):
                        listener.became_task(index, task)
                    case Finished(index, outcome):
                        listener.finished(index, outcome)
                    case _:
                        assert_never(update)

    async def cancel_task(self, servers: Servers, server: str, task: str, token: str) -> None:
        await self.peer.ask(methods.CANCEL_TASK, (servers, server, task, token))

    async def read_skill(self, servers: Servers, name: str, file: str | None) -> str:
        return await self.peer.ask(methods.READ_SKILL, (servers, name, file))

    async def read_resources(
        self, servers: Servers, session: str, keys: tuple[Key, ...], tenant: str | None = None
    ) -> Resources:
        return await self.peer.ask(methods.READ_RESOURCES, (servers, session, keys, tenant))

    async def watch_resources(
        self, servers: Servers, session: str, uris: tuple[str, ...], tenant: str | None = None
    ) -> AsyncGenerator[str | None, None]:
        request = servers, session, uris, tenant
        async with self.peer.call(methods.WATCH_RESOURCES, request, watch=True) as call:
            async for uri in call:
                yield uri
