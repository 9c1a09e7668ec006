"""`Database` is a pool of Postgres connections that raises newtcore's errors in place of asyncpg's."""

import asyncio
import secrets
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from copy import copy
from functools import partial
from types import TracebackType
from typing import Any, TypeAlias

import asyncpg

from newtcore.errors import Unavailable
from newtcore.storage import Unreadable, Unstorable
from newtinfra.postgres.migrate import migrate
from newtinfra.postgres.urls import connect_arguments
from newtinfra.postgres.watchdog import FAILURES, SILENT, Direct, Watchdog
from newtinfra.settings import Settings, SettingsError

Connection: TypeAlias = "asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"

_CONNECT_SECONDS = 5
_COMMAND_SECONDS = 30
_PREPARED = 100
_NAME = {"application_name": "newt"}
_TIMEOUTS = ("lock_timeout", "idle_in_transaction_session_timeout")
# A statement that follows a lock must see what the last holder wrote, which stricter levels would hide.
_ISOLATION = {"default_transaction_isolation": "read committed"}
_PARAMETERS_HOLD = """
SELECT bool_and(setting::integer BETWEEN 1 AND $2 - 1)
       AND current_setting('default_transaction_isolation') = 'read committed'
FROM pg_settings WHERE name = ANY ($1::text[])
"""
_BAD_STATEMENT = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    ValueError,
)
# This statement changes no row, but a read-only server refuses it as it would a real write.
_EMPTY_WRITE = "UPDATE newt_migrations SET version = version WHERE false"
# This statement stores 256 KiB that cannot be compressed, and removes them again.
_NEEDS_ROOM = """
DO $$ BEGIN
    INSERT INTO prefixes (digest, body)
    SELECT '', string_agg(uuid_send(gen_random_uuid()), '') FROM generate_series(1, 16384);
    DELETE FROM prefixes WHERE digest = '';
END $$
"""
# After a write has found the disk full, health checks fail for this long without testing for free space.
_DISK_FULL_SECONDS = 5


class _Translated:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, ssl.SSLCertVerificationError):  # It is a ValueError, but no value is at fault.
            advice = "If its authority is private, name that one's certificate as `sslrootcert` in the URL"
            raise Unavailable(
                f"Postgres: its certificate is refused ({error.verify_message}). {advice}"
            ) from None
        if isinstance(error, FAILURES):
            # The error's full text and its chain are dropped, since a DETAIL line quotes the row and so
            # users' text.
            reason = error.args[0] if isinstance(error, asyncpg.PostgresError) else error
            # These errors quote the refused value, so logs get only their type.
            quotes = isinstance(error, asyncpg.DataError | ValueError)
            unquoted = f"Postgres: {type(error).__name__}" if quotes else None
            failure = Unstorable if isinstance(error, _BAD_STATEMENT) else Unavailable
            raise failure(f"Postgres: {str(reason) or type(error).__name__}", unquoted) from None


translated = _Translated()


class Database:
    """Each method but `transaction` runs one autocommit statement. A failure raises `Unavailable`."""

    def __init__(
        self, pool: "asyncpg.Pool[asyncpg.Record]", watchdog: Watchdog, url: str, pooled: bool
    ) -> None:
        self._pool = pool
        self._watchdog = watchdog
        self._any_schema = False
        self._had_room_at = watchdog.disk_full_at
        self.url = url
        self.pooled = pooled  # The connections go through PgBouncer or the like.

    def for_running_turns(self) -> "Database":
        """Return a copy that still works after a newer newt has migrated, so that running turns finish."""
        view = copy(self)
        view._any_schema = True
        return view

    def last_used(self) -> float:
        """Return the loop's time at which this process last had a statement in flight."""
        return self._watchdog.last_used()

    async def check_writable(self) -> None:
        """Raise `Unavailable`, with the reason, unless this process can write."""
        await self.execute(_EMPTY_WRITE)
        if time.monotonic() < self._watchdog.disk_full_at + _DISK_FULL_SECONDS:
            raise Unavailable("Postgres: no space is left on its disk")
        await self.check_room()

    async def check_room(self) -> None:
        """Once a write has found the disk full, raise `Unavailable` until there is room again."""
        if (full_at := self._watchdog.disk_full_at) > self._had_room_at:
            await self.execute(_NEEDS_ROOM)
            self._had_room_at = full_at

    async def connect(self, url: str) -> Direct:
        """Open a connection outside the pool. The watchdog checks and drops it as it does the pool's."""
        with translated:
            connection: Direct = await asyncpg.connect(
                **connect_arguments(url, _CONNECT_SECONDS),
                command_timeout=_CONNECT_SECONDS,
                statement_cache_size=0,
            )
            try:
                await self._watchdog.admit(connection)
            except BaseException:
                connection.terminate()
                raise
            return connection

    async def fetch(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        async with self._borrow() as connection:
            return await connection.fetch(query, *arguments)

    async def fetchrow(self, query: str, *arguments: object) -> asyncpg.Record | None:
        async with self._borrow() as connection:
            return await connection.fetchrow(query, *arguments)

    async def fetchval(self, query: str, *arguments: object) -> Any:
        async with self._borrow() as connection:
            return await connection.fetchval(query, *arguments)

    async def execute(self, query: str, *arguments: object) -> str:
        async with self._borrow() as connection:
            return await connection.execute(query, *arguments)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self._borrow() as connection, connection.transaction():
            yield connection

    async def check_listening(self, url: str) -> None:
        """Raise `SettingsError` unless a connection to `url` receives what the pool's connections notify."""
        channel, heard = f"newt_probe_{secrets.token_hex(8)}", asyncio.Event()
        with translated:
            listener = await connect_directly(url, "listen_url_env")
            try:
                await listener.add_listener(channel, lambda *_: heard.set())
                await self.execute(f"NOTIFY {channel}")
                await asyncio.wait_for(heard.wait(), _CONNECT_SECONDS)
            except TimeoutError:
                raise SettingsError(
                    "database.listen_url_env: LISTEN hears nothing, as behind a transaction-mode pooler. "
                    "Name a variable here with a URL that leads straight to the same database"
                ) from None
            finally:
                listener.terminate()

    @asynccontextmanager
    async def _borrow(self) -> AsyncIterator[Connection]:
        """Lend a connection of the pool until the block ends, or until the watchdog finds an outage."""
        watchdog = self._watchdog
        if watchdog.outage:
            raise Unavailable(watchdog.outage)
        with translated:
            try:
                async with watchdog.guard():
                    connection = await self._pool.acquire()
                    try:
                        if (newer := watchdog.newer_migration) and not self._any_schema:
                            raise Unreadable(f"the database has migration {newer}, from a newer newt")
                        yield connection
                    finally:
                        # After a cancelled statement, this waits for the server to confirm. If it fails, the
                        # connection is closed, and the statement's own outcome stands.
                        with suppress(*FAILURES):
                            await self._pool.release(connection, timeout=_CONNECT_SECONDS)
            except TimeoutError:
                raise Unavailable(watchdog.outage or SILENT) from None


async def _skip_reset(connection: object) -> None:
    """Skip the pool's reset of a connection. newt leaves no state to reset, so this saves a round trip."""


async def connect_directly(
    url: str,
    key: str,
    parameters: dict[str, str] = _NAME,
    prepared: int = 0,
    seconds: float = _CONNECT_SECONDS,
) -> Direct:
    """Connect without the pool. An invalid URL raises `SettingsError`, which names `database.key`."""
    try:
        connection: Direct = await asyncpg.connect(
            **connect_arguments(url, seconds), server_settings=parameters, statement_cache_size=prepared
        )
        return connection
    except ssl.SSLCertVerificationError:
        raise
    except ValueError:
        raise SettingsError(f"database.{key}: the variable does not hold a valid Postgres URL") from None


async def _check_parameters(connection: Direct, lease_ms: int) -> None:
    """Raise `SettingsError` unless our settings apply. Behind a pooler they must be set on the role."""
    if await connection.fetchval(_PARAMETERS_HOLD, _TIMEOUTS, lease_ms):
        return
    role = await connection.fetchval("SELECT format('%I IN DATABASE %I', session_user, current_database())")
    wanted = _parameters(lease_ms).items()
    statements = (f"ALTER ROLE {role} SET {name} = '{value}';" for name, value in wanted)
    raise SettingsError(
        "database.url_env: a pooler does not pass on newt's settings. Run this, then have the pooler "
        f"reconnect (RECONNECT in PgBouncer): {' '.join(statements)}"
    )


def _parameters(lease_ms: int) -> dict[str, str]:
    # The timeouts are shorter than a lease. If a process is paused while it holds a lock, Postgres then frees
    # the lock before the leases of the sessions that wait for it run out.
    return dict.fromkeys(_TIMEOUTS, str(lease_ms // 4)) | _ISOLATION | {"jit": "off"}


@asynccontextmanager
async def open_database(url: str, settings: Settings) -> AsyncIterator[Database]:
    lease_ms = int(settings.runner.lease_seconds * 1000)
    parameters = _NAME | _parameters(lease_ms)
    with translated:
        try:
            connection = await connect_directly(url, "url_env", parameters)
        except asyncpg.ProtocolViolationError:  # PgBouncer reports an unknown parameter in this way.
            parameters = _NAME
            connection = await connect_directly(url, "url_env", parameters)
        try:
            # A pooler gives its client a made-up process id.
            pooled = await connection.fetchval("SELECT pg_backend_pid()") != connection.get_server_pid()
            await _check_parameters(connection, lease_ms)
            await migrate(connection)
        finally:
            connection.terminate()
        # A pooler may run each statement on another connection, where a prepared one is unknown.
        prepared = 0 if pooled else _PREPARED
        watchdog = Watchdog(partial(connect_directly, url, "url_env", parameters, prepared))
        pool = await asyncpg.create_pool(
            **connect_arguments(url, _CONNECT_SECONDS),
            min_size=0,  # With a minimum, the pool logs a traceback for each second of an outage.
            max_size=settings.database.max_connections,
            command_timeout=_COMMAND_SECONDS,
            server_settings=parameters,
            statement_cache_size=prepared,
            init=watchdog.admit,
            reset=_skip_reset,
        )
    watching = asyncio.create_task(watchdog.run())
    try:
        yield Database(pool, watchdog, url, pooled)
    finally:
        watching.cancel()
        pool.terminate()
        await asyncio.wait([watching])
