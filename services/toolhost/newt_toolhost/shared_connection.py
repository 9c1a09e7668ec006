"""Many calls share one connection. Once it is retired, it closes when the last of them has ended."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from newt_toolhost.connection import Connection, connect, until_modern
from newt_toolhost.servers import Server
from newt_toolhost.transport import Broken, OpenTransport, Refused, Throttled, Unreached
from newtcore.errors import Unavailable

log = logging.getLogger(__name__)

# Wait only this long for a subscription's acknowledgement, which a proxy that buffers streams never passes
# on.
_ACKNOWLEDGE_SECONDS = 2


class SharedConnection:
    """This is one connection to an MCP server, with a count of the calls that are using it.

    A task of its own calls `run`, which opens the connection and later closes it. Each user enters `with
    shared:`, and the connection is not closed as retired until all of them have left.
    """

    connection: Connection

    def __init__(self, changed: Callable[["SharedConnection"], None]) -> None:
        self.lost = False
        self.subscribed = False  # This is true once the server has agreed to announce changes to its tools.
        self.changes = 0
        self.opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._changed = changed
        self._users = 0
        self._retired = False
        self._unused = asyncio.Event()

    def __enter__(self) -> Connection:
        self._users += 1
        return self.connection

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Broken | Unreached) and not isinstance(error, Throttled | Refused):
            self.mark_lost()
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

    def mark_lost(self) -> None:
        self.lost = True
        self.mark_stale()

    def mark_stale(self) -> None:
        """Tell the client that the listing made over this connection may be out of date."""
        self.changes += 1
        self._changed(self)

    async def run(self, server: Server, open_transport: OpenTransport, seconds: float) -> None:
        try:
            async with connect(open_transport, seconds / 2) as self.connection:
                subscribed = asyncio.Event()
                watchers = [
                    asyncio.create_task(self._notice_changes(server, subscribed)),
                    asyncio.create_task(self._notice_loss()),
                ]
                if self.connection.provisional:
                    watchers.append(
                        asyncio.create_task(self._notice_newer_version(open_transport, seconds / 2))
                    )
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
                log.exception("closing MCP server %r failed", server.name)
            else:
                self.opened.set_exception(error)

    async def _notice_loss(self) -> None:
        await self.connection.transport.lost.wait()
        self.mark_lost()

    async def _notice_newer_version(self, open_transport: OpenTransport, probe_seconds: float) -> None:
        if await until_modern(open_transport, probe_seconds):
            self.mark_lost()

    async def _notice_changes(self, server: Server, subscribed: asyncio.Event) -> None:
        if server.per_session:  # Do not subscribe, since one open stream for each session would be too many.
            subscribed.set()
            return
        with suppress(Unavailable):
            async with self.connection.subscribe(tools=True) as changes:
                subscribed.set()
                if changes is None:
                    return
                self.subscribed = True
                async for _ in changes:
                    self.mark_stale()
        self.mark_lost()
