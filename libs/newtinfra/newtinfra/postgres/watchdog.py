"""The watchdog notices when Postgres is silent, read-only or migrated by a newer newt.

A connection whose packets vanish looks like a slow statement, and TCP takes minutes to give it up. So each
second, one extra connection runs a trivial query that does not wait behind other statements. If that query
finds the server silent or read-only, all connections are dropped.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeAlias
from weakref import WeakSet

import asyncpg

from newtcore.errors import Unavailable
from newtinfra.postgres.migrate import known_migrations

log = logging.getLogger(__name__)

Direct: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
READ_ONLY = "Postgres: the server is read-only"
SILENT = "Postgres: the server has stopped answering"

_PAUSE_SECONDS = 1.0
# Silence is counted in ticks, so that a stall of this process counts as one tick however long it lasts.
_TICK_SECONDS = 0.5
_SILENT_TICKS = 5
_ANSWER_SECONDS = 10
_STATE = "SELECT current_setting('transaction_read_only') = 'on', max(version) FROM newt_migrations"


class Watchdog:
    def __init__(self, connect: Callable[[], Awaitable[Direct]]) -> None:
        self.outage: str | None = None  # While this is set, statements fail at once.
        self.newer_migration: int | None = None
        self.disk_full_at = float("-inf")
        self._answered = False  # A statement has succeeded since the last tick.
        self._statements: set[asyncio.Timeout] = set()  # These are running, or waiting for a connection.
        self._ended_at = float("-inf")
        self._connect = connect
        self._known = max(known_migrations())
        self._connections: WeakSet[Direct] = WeakSet()
        self._own: Direct | None = None

    async def admit(self, connection: Direct) -> None:
        """Track a new connection, so that an outage drops it. Raise `Unavailable` if it is read-only."""
        self._connections.add(connection)
        if await self._is_read_only(connection):
            connection.terminate()
            raise Unavailable(READ_ONLY)

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        """Wrap a statement. Record a full disk, and drop all connections if the server is read-only.

        If the watchdog finds an outage meanwhile, the statement raises `TimeoutError`.
        """
        async with asyncio.timeout(None) as statement:
            self._statements.add(statement)
            try:
                yield
                self._answered = True
            except asyncpg.ReadOnlySQLTransactionError:
                self._drop_connections()
                raise
            except asyncpg.DiskFullError:
                self.disk_full_at = time.monotonic()
                raise
            finally:
                self._statements.discard(statement)
                self._ended_at = asyncio.get_running_loop().time()

    def last_used(self) -> float:
        return asyncio.get_running_loop().time() if self._statements else self._ended_at

    def _drop_connections(self) -> None:
        for connection in list(self._connections):
            connection.terminate()
        self._connections.clear()

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(_TICK_SECONDS if self.outage else _PAUSE_SECONDS)
                outage = await self._check()
                if outage and outage != self.outage:
                    log.warning("%s; its connections are dropped", outage)
                    for statement in self._statements:
                        if not statement.expired():
                            statement.reschedule(0)
                    self._drop_connections()
                self.outage = outage
        finally:
            self._disconnect()

    async def _check(self) -> str | None:
        asking, ticks = asyncio.create_task(self._ask()), 0
        try:
            while ticks < _SILENT_TICKS:
                self._answered = False
                if (await asyncio.wait([asking], timeout=_TICK_SECONDS))[0]:
                    return asking.result()
                ticks = 0 if self._answered else ticks + 1
            self._disconnect()
            return SILENT
        finally:
            asking.cancel()

    async def _ask(self) -> str | None:
        try:
            self._own = self._own or await self._connect()
            if not await self._is_read_only(self._own):
                return None
        except TimeoutError:  # This connection is slow or lost, but those of the pool may be fine.
            self._disconnect()
            return self.outage
        except FAILURES:  # Statements get such an error at once by themselves, so no outage is declared.
            self._disconnect()
            return None
        self._disconnect()  # The host's name may lead to a writable server next time.
        return READ_ONLY

    async def _is_read_only(self, connection: Direct) -> bool:
        [(read_only, migration)] = await connection.fetch(_STATE, timeout=_ANSWER_SECONDS)
        newer = migration if migration > self._known else None
        if newer and not self.newer_migration:
            log.error("the database has migration %d, from a newer newt; no new work is taken", newer)
        self.newer_migration = newer
        return bool(read_only)

    def _disconnect(self) -> None:
        if self._own:
            self._own.terminate()
        self._own = None
