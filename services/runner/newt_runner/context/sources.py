"""An agent's context comes from one of two sources: a context provider, or its one MCP server."""

import asyncio
from contextlib import aclosing
from typing import Protocol

from newt_runner.context.pages import Fetch, Pages
from newtapi.content import Parent
from newtapi.context import EVERY_PAGE, Bootstrap, Key, McpServer, Page, TurnContext
from newtcore.errors import Invalid, Unavailable
from newtcore.ports.context import ContextProviders
from newtcore.ports.tools import Servers, Toolhost, ToolSet

_MCP_VERSION = "mcp"
_MAX_CUTS = 2  # After this many of its subscriptions have broken, a turn stops subscribing.
_MAX_READS = 3  # One fetch reads a listing that keeps changing at most this often.
# We wait at most this long for a subscription to begin, since a proxy that buffers streams never passes on
# the confirmation.
_BEGIN_SECONDS = 2


class Source(Protocol):
    async def turn(self, session: str, tenant: str | None, parent: Parent | None) -> TurnContext: ...

    async def load(self, credentials: dict[str, str]) -> tuple[Servers, Bootstrap, ToolSet]: ...

    def fetcher(self, session: str, tenant: str | None) -> Fetch:
        """Return a function that fetches the session's pages during one turn."""


class ProviderSource:
    def __init__(self, agent: str, providers: ContextProviders, toolhost: Toolhost) -> None:
        self._agent = agent
        self._providers = providers
        self._toolhost = toolhost

    async def turn(self, session: str, tenant: str | None, parent: Parent | None) -> TurnContext:
        return await self._providers.turn(self._agent, session, tenant, parent)

    async def load(self, credentials: dict[str, str]) -> tuple[Servers, Bootstrap, ToolSet]:
        bootstrap = await self._providers.bootstrap(self._agent)
        servers = Servers(self._agent, bootstrap.version, bootstrap.mcp_servers)
        return servers, bootstrap, await self._toolhost.load(servers, credentials)

    def fetcher(self, session: str, tenant: str | None) -> Fetch:
        return lambda _, keys: self._providers.pages(self._agent, session, keys, tenant)


class McpSource:
    def __init__(self, agent: str, url: str, model: str, toolhost: Toolhost) -> None:
        self.servers = Servers(agent, "", (McpServer(agent, url, auth="agent_token"),))
        self.toolhost = toolhost
        # This is true while the server confirms subscriptions promptly, so it pays to subscribe first.
        self.subscribes = True
        self._model = model

    async def turn(self, session: str, tenant: str | None, parent: Parent | None) -> TurnContext:
        return TurnContext(_MCP_VERSION)

    async def load(self, credentials: dict[str, str]) -> tuple[Servers, Bootstrap, ToolSet]:
        toolset = await self.toolhost.load(self.servers, credentials)
        if not toolset.instructions.strip():
            raise Invalid("its MCP server gives no instructions")
        return self.servers, Bootstrap(_MCP_VERSION, toolset.instructions, self._model), toolset

    def fetcher(self, session: str, tenant: str | None) -> Fetch:
        return _Resources(self, session, tenant).fetch


class _Resources:
    """This reads a session's MCP resources as pages, and subscribes to changes of the listed ones.

    A page that was read before the subscription began may have changed, so it is read again or marked stale.
    """

    def __init__(self, source: McpSource, session: str, tenant: str | None) -> None:
        self._source = source
        self._session = session
        self._tenant = tenant
        self._keys: dict[str, Key] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._cuts = 0

    async def fetch(self, pages: Pages, keys: tuple[Key, ...]) -> tuple[Page, ...]:
        if self._keys is None and self._source.subscribes and self._cuts < _MAX_CUTS:
            await self._read(pages, ())  # With no keys, this only lists and subscribes.
        for _ in range(_MAX_READS):
            found, too_early = await self._read(pages, keys)
            if not too_early:
                break
            if keys != EVERY_PAGE:
                pages.workspace.invalidate(EVERY_PAGE)
                break
        return found

    async def _read(self, pages: Pages, keys: tuple[Key, ...]) -> tuple[tuple[Page, ...], bool]:
        """Return the pages, and whether a new subscription has begun since they were read."""
        source = self._source
        resources = await source.toolhost.read_resources(source.servers, self._session, keys, self._tenant)
        listed = {resource.uri: resource.key for resource in resources.listed}
        if listed == self._keys or self._cuts >= _MAX_CUTS:
            return resources.pages, False
        if self._watching:
            self._watching.cancel()
        self._keys = listed
        begun: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._watching = pages.tasks.spawn(self._watch(pages, listed, begun))
        if source.subscribes:
            await asyncio.wait([begun, self._watching], timeout=_BEGIN_SECONDS, return_when="FIRST_COMPLETED")
            source.subscribes = begun.done()
        if begun.cancel():
            return resources.pages, False
        workspace = pages.workspace
        workspace.invalidate(tuple(p.key for p in workspace.pages.values() if p.path not in workspace.stale))
        return resources.pages, True

    async def _watch(self, pages: Pages, keys: dict[str, Key], begun: asyncio.Future[None]) -> None:
        source = self._source
        try:
            changes = source.toolhost.watch_resources(
                source.servers, self._session, tuple(keys), self._tenant
            )
            async with aclosing(changes):
                async for uri in changes:
                    source.subscribes = True
                    if not begun.done():
                        begun.set_result(None)
                    # None means that the list has changed, or that the subscription began late.
                    elif uri is None or uri in keys:
                        pages.workspace.invalidate(EVERY_PAGE if uri is None else (keys[uri],))
        except Unavailable:
            self._cuts += 1
            self._keys = None
            pages.workspace.invalidate(EVERY_PAGE)  # We may have missed a change.
