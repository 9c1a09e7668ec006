"""The lasting tie to one server: a connection, replaced when need be, and what it last listed.

Everyone who needs a new connection or listing waits for the same attempt, which none of them owns,
so a caller that gives up fails no other. A replaced connection closes once its last user has left.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from time import monotonic
from types import TracebackType
from typing import Any, NamedTuple, Self, TypeVar

from mcp import MCPError

from newt_toolhost.catalog import Catalog, list_catalog
from newt_toolhost.channel import (
    BadRequest,
    Broken,
    Endpoint,
    Outdated,
    Refused,
    Throttled,
    Unreached,
    unquoted,
)
from newt_toolhost.connection import Connection, connect, until_modern
from newtcore.errors import Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
Spawn = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]

_ACKNOWLEDGE_SECONDS = 2  # a proxy that buffers streams never passes the acknowledgement on
_LISTINGS = 3  # of a server that announces a change during each


class Line:
    """An open connection, kept by a task of its own. `with line:` holds it open."""

    connection: Connection

    def __init__(self, changed: Callable[["Line"], None]) -> None:
        self.lost = False
        self.changes = 0
        self.opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._changed = changed
        self._users = 0
        self._retired = False
        self._unused = asyncio.Event()

    def __enter__(self) -> Connection:
        self._users += 1
        return self.connection

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, Broken | Unreached) and not isinstance(error, Throttled | Refused):
            self.lose()
        self._release()

    def hold_until(self, task: asyncio.Task[None]) -> None:
        self._users += 1
        task.add_done_callback(lambda _: self._release())

    def _release(self) -> None:
        self._users -= 1
        if self._retired:
            self.retire()

    def retire(self) -> None:
        self._retired = True
        if not self._users:
            self._unused.set()

    def lose(self) -> None:
        self.lost = True
        self.outdate()

    def outdate(self) -> None:
        """What was listed over this connection can no longer be trusted."""
        self.changes += 1
        self._changed(self)

    async def keep(self, endpoint: Endpoint, seconds: float) -> None:
        try:
            async with connect(endpoint, seconds / 2) as self.connection:
                subscribed = asyncio.Event()
                watchers = [
                    asyncio.create_task(self._listen(subscribed)),
                    asyncio.create_task(self._outlive()),
                ]
                if self.connection.provisional:
                    watchers.append(asyncio.create_task(self._reconsider(endpoint, seconds / 2)))
                try:
                    # Subscribe before anything is listed, so that no change falls between the two.
                    with suppress(TimeoutError):
                        await asyncio.wait_for(subscribed.wait(), min(_ACKNOWLEDGE_SECONDS, seconds / 4))
                    self.opened.set_result(None)
                    await self._unused.wait()
                finally:
                    for watcher in watchers:
                        watcher.cancel()
                    await asyncio.wait(watchers)
        except Exception as error:
            if self.opened.done():
                log.exception("closing MCP server %r failed", endpoint.name)
            else:
                self.opened.set_exception(error)

    async def _outlive(self) -> None:
        await self.connection.channel.lost.wait()
        self.lose()

    async def _reconsider(self, endpoint: Endpoint, probe_seconds: float) -> None:
        if await until_modern(endpoint, probe_seconds):
            self.lose()

    async def _listen(self, subscribed: asyncio.Event) -> None:
        with suppress(Unavailable):
            async with self.connection.subscribe(tools=True) as changes:
                subscribed.set()
                if changes is None:
                    return
                async for _ in changes:
                    self.outdate()
        self.lose()


class Listing(NamedTuple):
    line: Line
    catalog: Catalog


class Link:
    """`with link:` keeps it from being closed as idle."""

    def __init__(self, endpoint: Endpoint, seconds: float, spawn: Spawn) -> None:
        self.name = endpoint.name
        self.watchers: set[asyncio.Event] = set()  # each is set when the listing goes stale or changes
        self._endpoint, self._seconds, self._spawn = endpoint, seconds, spawn
        self._listing: Listing | None = None
        self._line: Line | None = None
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
        if self._line:
            self._line.retire()

    @property
    def catalog(self) -> Catalog | None:
        """What the server offers, unless that is unknown or stale."""
        return self._listing and self._listing.catalog

    async def use(
        self, work: Callable[[Listing], Awaitable[T]], fits: Callable[[Catalog], bool] | None = None
    ) -> T:
        """Do the work, and once more on a new connection if the server has forgotten this one.

        Another toolhost may have given the caller a newer listing, so one that does not fit is renewed.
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
            with listing.line as old:
                return await work(listing)
        except Refused as refusal:
            new = (await self._renewed()).line.connection
            if new is not old and (old.channel.stateful or old.modern != new.modern):
                raise BadRequest(str(refusal)) from None  # the connection was at fault
            raise

    def doubt(self) -> None:
        """After a silence. A process or a session that has hung must list again, or be replaced."""
        if self._line and self._line.connection.channel.stateful:
            self._line.outdate()

    async def listing(self, fits: Callable[[Catalog], bool] | None = None) -> Listing:
        if self._listing is None or (fits and not fits(self._listing.catalog)):
            return await self._renewed()
        return self._listing

    async def relist(self) -> Catalog:
        """List afresh. Raises `Unreached`."""
        return (await self._renewed()).catalog

    async def _renewed(self) -> Listing:
        renewal = self._renewal = self._renewal or self._spawn(self._renew())
        await asyncio.wait([renewal])
        outcome = Unreached("the toolhost is stopping") if renewal.cancelled() else renewal.result()
        if isinstance(outcome, Unreached):
            raise Unreached(str(outcome), outcome.unquoted)
        return outcome

    async def _renew(self) -> Listing | Unreached:
        try:
            async with asyncio.timeout(self._seconds):
                return await self._list()
        except TimeoutError:
            return Unreached(f"no answer within {self._seconds:g} s (tools.connect_seconds)")
        except (Unavailable, MCPError) as error:
            return Unreached(str(error), unquoted(error))
        except Exception as error:
            log.exception("listing MCP server %r failed", self.name)
            return Unreached(type(error).__name__)
        finally:
            self._renewal = None

    async def _list(self) -> Listing:
        # A new connection also renews the server's instructions and capabilities, so it is
        # preferred wherever it costs the server nothing.
        if (old := self._line) and not old.lost and old.connection.channel.stateful:
            try:
                async with asyncio.timeout(self._seconds / 2):
                    return await self._list_over(old)
            except Throttled:
                raise
            except TimeoutError:
                old.lose()
            except (Unavailable, MCPError):
                pass  # servers say in many ways that they have forgotten a session
        line = Line(self._outdated)
        keeper = self._spawn(line.keep(self._endpoint, self._seconds))
        try:
            await asyncio.shield(line.opened)
        except asyncio.CancelledError:
            keeper.cancel()
            raise
        try:
            return await self._list_over(line)
        except BaseException:
            line.retire()
            raise

    async def _list_over(self, line: Line) -> Listing:
        for _ in range(_LISTINGS):
            changes = line.changes
            with line as connection:
                listing = Listing(line, await list_catalog(self.name, connection))
            if line.changes == changes or line.lost:
                break
        if self._line is not line:
            if self._line:
                self._line.retire()
            self._line = line
        if self._listing and self._listing.catalog.digest != listing.catalog.digest:
            self._outdated(line)
        self._listing = listing
        if line.lost or line.changes != changes:
            self._listing = None  # it serves only those who wait now: no listing would be better
        return listing

    def _outdated(self, line: Line) -> None:
        if line is self._line:
            self._listing = None
            if line.lost:
                line.retire()
            for watcher in self.watchers:
                watcher.set()
