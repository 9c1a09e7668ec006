"""`ServerClient` keeps one connection to an MCP server and its latest listing, and renews both.

All callers that need a new connection or listing wait for the same task, which keeps running if one of them
gives up.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, NamedTuple, Self, TypeVar

from mcp import MCPError

from newt_toolhost.catalog import Catalog, list_catalog
from newt_toolhost.servers import Server
from newt_toolhost.shared_connection import SharedConnection
from newt_toolhost.transport import (
    BadRequest,
    OpenTransport,
    Outdated,
    Refused,
    Throttled,
    Unauthorized,
    Unreached,
    unquoted,
)
from newtcore.codec import excerpt
from newtcore.errors import Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
Spawn = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]

_DOWN_SECONDS = 0.25  # A turn waits this long for an optional server that was down a moment ago.
_ERROR_CHARS = 1000  # The runner stores the error in each session that waits.
_MAX_LISTINGS = 3  # newt lists again if the server announces a change during a listing.


class Listing(NamedTuple):
    shared: SharedConnection
    catalog: Catalog


class ServerClient:
    """This is the client of one MCP server. `with client:` keeps it from being closed as idle."""

    def __init__(self, server: Server, open_transport: OpenTransport, seconds: float, spawn: Spawn) -> None:
        self.server, self.name = server, server.name
        self.watchers: set[asyncio.Event] = set()  # Each is set when the listing goes stale or changes.
        self.down = False  # This is true if the server is optional, and the last attempt to list it failed.
        # A session's new connection starts with this catalog, so that it need not list the tools again.
        self.known_catalog: Catalog | None = None
        self._open_transport, self._seconds, self._spawn = open_transport, seconds, spawn
        self._listing: Listing | None = None
        self._shared: SharedConnection | None = None
        self._renewal: asyncio.Task[Listing | Unreached] | None = None
        self._users = 0
        self.used_at = monotonic()

    def __enter__(self) -> Self:
        self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        self.used_at = monotonic()

    def idle_for(self, seconds: float) -> bool:
        return not self._users and not self._renewal and monotonic() - self.used_at >= seconds

    def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()
        if self._shared:
            self._shared.retire()

    @property
    def catalog(self) -> Catalog | None:
        """This is what the server offers, or None if it has not been listed or the listing is stale."""
        return self._listing and self._listing.catalog

    @property
    def subscribed(self) -> bool:
        return self._shared is not None and self._shared.subscribed

    async def use(
        self, work: Callable[[Listing], Awaitable[T]], fits: Callable[[Catalog], bool] | None = None
    ) -> T:
        """Run `work`, and run it again on a new connection if the server has forgotten this one.

        If `fits` rejects the cached listing, list the tools again first, since another toolhost may have
        given the runner a newer listing.
        """
        with self:
            try:
                return await self._use(work, fits)
            except Outdated:
                return await self._use(work, fits)

    async def _use(
        self, work: Callable[[Listing], Awaitable[T]], fits: Callable[[Catalog], bool] | None
    ) -> T:
        listing = await self.listing(fits)
        try:
            with listing.shared as old:
                return await work(listing)
        except Refused as refusal:
            new = (await self._renewed()).shared.connection
            if new is not old and (old.transport.stateful or old.modern != new.modern):
                raise BadRequest(str(refusal)) from None  # The old connection was at fault.
            raise

    def timed_out(self) -> None:
        """Mark a stateful server's listing stale, so that the next use finds out whether it has hung."""
        if self._shared and self._shared.connection.transport.stateful:
            self._shared.mark_stale()

    async def listing(self, fits: Callable[[Catalog], bool] | None = None) -> Listing:
        if fits and self.known_catalog and not fits(self.known_catalog):
            self.known_catalog = None
        if self._listing is None or (fits and not fits(self._listing.catalog)):
            return await self._renewed()
        return self._listing

    async def relist(self) -> Catalog:
        """Ask the server for a new listing. Raise `Unreached` if that fails."""
        return (await self._renewed()).catalog

    async def relist_briefly(self) -> Catalog:
        """List an optional server, but wait only briefly. The attempt goes on in the background."""
        try:
            async with asyncio.timeout(_DOWN_SECONDS if self.down else self._seconds / 4):
                return await self.relist()
        except TimeoutError:
            if self.catalog and not self.down:
                return self.catalog  # The server is only slow.
            self._set_down(silence := Unreached("it does not answer"))
            raise silence from None

    def _set_down(self, error: Unreached | None) -> None:
        down = error is not None and not (self.server.per_session and isinstance(error, Unauthorized))
        if self.server.entry.optional and down != self.down:
            self.down = down
            if error:
                log.warning(
                    "optional MCP server %r is down: %s", self.name, excerpt(error.unquoted, _ERROR_CHARS)
                )
            for watcher in self.watchers:
                watcher.set()

    async def _renewed(self) -> Listing:
        renewal = self._renewal = self._renewal or self._spawn(self._renew())
        await asyncio.wait([renewal])
        outcome = Unreached("the toolhost is stopping") if renewal.cancelled() else renewal.result()
        if isinstance(outcome, Unreached):
            raise type(outcome)(str(outcome), outcome.unquoted)
        return outcome

    async def _renew(self) -> Listing | Unreached:
        try:
            outcome = await self._try_to_list()
        finally:
            self._renewal = None
        self._set_down(outcome if isinstance(outcome, Unreached) else None)
        return outcome

    async def _try_to_list(self) -> Listing | Unreached:
        try:
            async with asyncio.timeout(self._seconds):
                return await self._list()
        except TimeoutError:
            return Unreached(f"no answer within {self._seconds:g} s (tools.connect_seconds)")
        except (Unavailable, MCPError) as error:
            kind = Unauthorized if isinstance(error, Unauthorized | Refused) else Unreached
            return kind(str(error), unquoted(error))
        except Exception as error:
            log.exception("listing MCP server %r failed", self.name)
            return Unreached(type(error).__name__)

    async def _list(self) -> Listing:
        # Only a stateful connection is reused. Otherwise a new one costs the server nothing, and also renews
        # its instructions and capabilities.
        if (old := self._shared) and not old.lost and old.connection.transport.stateful:
            try:
                async with asyncio.timeout(self._seconds / 2):
                    return await self._list_over(old)
            except Throttled:
                raise
            except TimeoutError:
                old.mark_lost()
            except (Unavailable, MCPError):
                pass  # Any error may mean that the server has forgotten the session.
        shared = SharedConnection(self._went_stale)
        running = self._spawn(shared.run(self.server, self._open_transport, self._seconds))
        try:
            await asyncio.shield(shared.opened)
        except asyncio.CancelledError:
            running.cancel()
            raise
        try:
            return await self._list_over(shared)
        except BaseException:
            shared.retire()
            raise

    async def _list_over(self, shared: SharedConnection) -> Listing:
        for _ in range(_MAX_LISTINGS):
            changes = shared.changes
            with shared as connection:
                catalog, self.known_catalog = self.known_catalog, None
                listing = Listing(shared, catalog or await list_catalog(self.server, connection))
            if shared.changes == changes or shared.lost:
                break
        if self._shared is not shared:
            if self._shared:
                self._shared.retire()
            self._shared = shared
        if self._listing and self._listing.catalog.digest != listing.catalog.digest:
            self._went_stale(shared)
        self._listing = listing
        if shared.lost or shared.changes != changes:
            # The list changed while we read it, so give it to the current callers but do not cache it.
            self._listing = None
        return listing

    def _went_stale(self, shared: SharedConnection) -> None:
        if shared is self._shared:
            self._listing = None
            if shared.lost:
                shared.retire()
            for watcher in self.watchers:
                watcher.set()


@contextmanager
def errors_named_for(client: ServerClient) -> Iterator[None]:
    try:
        yield
    except (Unavailable, MCPError) as error:
        server = f"MCP server {client.name!r}"
        raise Unavailable(
            f"{server}: {excerpt(str(error), _ERROR_CHARS)}",
            f"{server}: {excerpt(unquoted(error), _ERROR_CHARS)}",
        ) from None
