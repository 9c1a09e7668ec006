"""Serve pages as MCP resources. A URI names its session, so a change reaches only that session's turn."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

import anyio
import mcp_types as types
from mcp.server import Server
from mcp.server.subscriptions import (
    ListenHandler,
    ResourcesListChanged,
    ResourceUpdated,
    ServerEvent,
    SubscriptionBus,
)
from mcp.shared.exceptions import MCPError

from newtapi.context import Key
from newtkit.app.handlers import Customer
from newtkit.app.pages import PageSources
from newtkit.app.serving import until_stopping
from newtkit.app.tools import Request


def uri_of(session: str, key: Key) -> str:
    return "page:///" + "/".join(quote(part, safe="") for part in (session, *key))


def _parse(uri: str) -> tuple[str, Key]:
    session, *key = map(unquote, uri.removeprefix("page:///").split("/"))
    return session, tuple(key)


def _meta(request: Request, name: str) -> str | None:
    value = dict(request.meta or {}).get(f"newt/{name}")
    return value if isinstance(value, str) else None


class PageResources:
    def __init__(self, pages: PageSources, changes: SubscriptionBus) -> None:
        self._pages = pages
        self._changes = changes

    def add_to(self, server: Server[Any]) -> None:
        server.add_request_handler("resources/list", types.PaginatedRequestParams, self._list)
        server.add_request_handler("resources/read", types.ReadResourceRequestParams, self._read)
        server.add_request_handler(
            "subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen
        )

    async def _list(self, request: Request, _: object) -> types.ListResourcesResult:
        if (session := _meta(request, "session")) is None:
            return types.ListResourcesResult(resources=[])
        resources = [
            types.Resource(uri=uri_of(session, key), name="/".join(key), _meta={"newt/key": list(key)})
            for key in await self._pages.keys(Customer(session, _meta(request, "tenant")))
        ]
        return types.ListResourcesResult(resources=resources)

    async def _read(
        self, request: Request, read: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        session, key = _parse(read.uri)
        if session != _meta(request, "session"):
            raise MCPError(types.INVALID_PARAMS, "This session has no such resource")
        page = await self._pages.read(Customer(session, _meta(request, "tenant")), key)
        # A page may be deleted after it was listed. An error here would fail the load of all pages.
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=read.uri, text=page.content)] if page else []
        )

    async def _listen(
        self, request: Request, listen: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        uris = set(listen.notifications.resource_subscriptions or ())
        stream = ListenHandler(_SessionChanges(self._changes, uris, _meta(request, "session")))

        async def close_on_shutdown() -> None:
            # newt listens for as long as it runs, and a server waits for open requests before it stops.
            await until_stopping(request.request.scope if request.request else {})
            stream.close()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(close_on_shutdown)
            result = await stream(request, listen)
            tasks.cancel_scope.cancel()
        return result


class _SessionChanges:
    """This passes to one subscriber only the changes to its own sessions' pages.

    If it has not subscribed to the page that changed, it is told that the list of pages has changed.
    """

    def __init__(self, changes: SubscriptionBus, uris: set[str], session: str | None) -> None:
        self._changes = changes
        self._uris = uris
        self._sessions = {_parse(uri)[0] for uri in uris} if session is None else {session}

    async def publish(self, event: ServerEvent) -> None:
        await self._changes.publish(event)

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        def deliver(event: ServerEvent) -> None:
            if not isinstance(event, ResourceUpdated) or event.uri in self._uris:
                listener(event)
            elif _parse(event.uri)[0] in self._sessions:
                listener(ResourcesListChanged())

        return self._changes.subscribe(deliver)
