"""This module implements the port `newtcore.ports.tools.Toolhost`."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from mcp import MCPError
from mcp.client.subscriptions import ResourceUpdated

from newt_toolhost import tasks, tool_sets
from newt_toolhost.calls import McpCall
from newt_toolhost.catalog import Catalog
from newt_toolhost.client import Listing, ServerClient, errors_named_for
from newt_toolhost.clients import ServerClients
from newt_toolhost.disclosure import resources_meta
from newt_toolhost.resources import read_pages
from newt_toolhost.skills import Tampered
from newt_toolhost.together import together
from newt_toolhost.transport import Broken
from newtapi.context import Key
from newtcore.errors import Invalid, Unavailable
from newtcore.ports.tools import CallGroup, CallListener, Resources, Servers, ToolRequest, ToolSet
from newtinfra.settings import Settings

T = TypeVar("T")


class McpToolhost:
    def __init__(self, clients: ServerClients, settings: Settings) -> None:
        self._clients, self._settings = clients, settings

    async def load(self, servers: Servers, credentials: dict[str, str]) -> ToolSet:
        return await tool_sets.load(self._clients, servers, credentials)

    async def until_stale(self, servers: Servers, digest: str) -> None:
        await tool_sets.until_stale(list(self._clients.of(servers).values()), digest)

    async def call(self, group: CallGroup, listener: CallListener) -> None:
        clients = self._clients.of(group.servers)

        async def make(index: int, request: ToolRequest) -> None:
            call = McpCall(group, index, listener, self._settings, self._clients.tasks.spawn)
            client = clients.get(request.server)
            if client and client.server.per_session and request.token:
                client = self._clients.for_session(client, group.session, request.token)
            listener.finished(index, await call.make(client))

        await together([make(index, request) for index, request in enumerate(group.calls)])

    async def cancel_task(self, servers: Servers, server: str, task: str, token: str) -> None:
        if (shared := self._clients.of(servers).get(server)) is None:
            return
        using = self._clients.temporary(shared, token) if shared.server.per_session else shared
        with using as client, suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(tasks.CANCEL_SECONDS):
                await client.use(lambda listed: tasks.cancel(listed.shared.connection, task))

    async def read_skill(self, servers: Servers, name: str, file: str | None) -> str:
        missing = Invalid(f"there is no skill {name!r}")

        async def read(listing: Listing) -> str:
            if name not in listing.catalog.skills:
                raise missing
            try:
                return await listing.catalog.skills.read(listing.shared.connection, name, file)
            except Tampered:
                listing.shared.mark_stale()
                raise
            except MCPError as error:
                listing.shared.mark_stale()
                raise Invalid(f"the server did not give the file: {error.message}") from None

        clients = [client for client in self._clients.of(servers).values() if not client.server.per_session]
        owners = [client for client in clients if name.startswith(f"{client.name}/")]
        if not owners:
            raise missing
        owner = max(owners, key=lambda client: len(client.name))
        return await self._read(owner, read, lambda catalog: name in catalog.skills)

    async def read_resources(
        self, servers: Servers, session: str, keys: tuple[Key, ...], tenant: str | None = None
    ) -> Resources:
        client, limit = self._first(servers), self._settings.limits.answer_bytes
        meta = resources_meta(client.server, session, tenant)
        return await self._read(
            client, lambda listing: read_pages(listing.shared.connection, meta, keys, limit)
        )

    async def watch_resources(
        self, servers: Servers, session: str, uris: tuple[str, ...], tenant: str | None = None
    ) -> AsyncGenerator[str | None, None]:
        with self._first(servers) as client, errors_named_for(client):
            with (await client.listing()).shared as connection:
                if connection.capabilities.resources is None:
                    return
                async with connection.subscribe(
                    resources=uris, meta=resources_meta(client.server, session, tenant)
                ) as changes:
                    if changes is None:
                        return
                    yield None  # This tells the caller that earlier changes may have been missed.
                    async for change in changes:
                        # A server may name a part of a resource, and we cannot tell which page holds that
                        # part. So an unknown URI is reported as a change of the whole list.
                        yield (
                            change.uri if isinstance(change, ResourceUpdated) and change.uri in uris else None
                        )
            raise Unavailable("the subscription ended")

    def _first(self, servers: Servers) -> ServerClient:
        for client in self._clients.of(servers).values():
            return client
        raise Unavailable(f"agent {servers.agent!r} has no MCP server")

    async def _read(
        self,
        client: ServerClient,
        read: Callable[[Listing], Awaitable[T]],
        fits: Callable[[Catalog], bool] | None = None,
    ) -> T:
        seconds = self._settings.tools.connect_seconds
        with errors_named_for(client):
            try:
                async with asyncio.timeout(seconds):
                    try:
                        return await client.use(read, fits)
                    except Broken:  # Unlike a call, a read is safe to repeat.
                        return await client.use(read, fits)
            except TimeoutError:
                client.timed_out()
                raise Unavailable(f"no answer within {seconds:g} s (tools.connect_seconds)") from None
