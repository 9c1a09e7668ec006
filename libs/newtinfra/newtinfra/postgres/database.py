"""A pool of connections whose failures are newtcore's."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from types import TracebackType
from typing import Any, TypeAlias

import asyncpg

from newtcore.errors import Unavailable
from newtinfra.postgres.migrate import migrate
from newtinfra.settings import Settings, SettingsError

Connection: TypeAlias = "asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"

_CONNECT_SECONDS = 5
_COMMAND_SECONDS = 30
_PREPARED = 100
_NAME = {"application_name": "newt"}
_TIMEOUTS = ("lock_timeout", "idle_in_transaction_session_timeout")
_TIMEOUTS_HOLD = """
SELECT bool_and(setting::integer BETWEEN 1 AND $2 - 1) FROM pg_settings WHERE name = ANY ($1::text[])
"""
_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


class _Translated:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, _FAILURES):
            # Not str(error) and no chain: a server's DETAIL line quotes the row, and so users' text.
            reason = error.args[0] if isinstance(error, asyncpg.PostgresError) else error
            quotes = isinstance(error, asyncpg.DataError | ValueError)  # the value that it could not take
            unquoted = f"Postgres: {type(error).__name__}" if quotes else None
            raise Unavailable(f"Postgres: {str(reason) or type(error).__name__}", unquoted) from None


translated = _Translated()


class Database:
    """Each method but `transaction` is one autocommit statement. All raise `Unavailable`."""

    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", url: str, pooled: bool) -> None:
        self._pool = pool
        self.url = url
        self.pooled = pooled  # behind PgBouncer or the like

    async def fetch(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        with translated:
            async with _Borrowed(self._pool) as connection:
                return await connection.fetch(query, *arguments)

    async def fetchrow(self, query: str, *arguments: object) -> asyncpg.Record | None:
        with translated:
            async with _Borrowed(self._pool) as connection:
                return await connection.fetchrow(query, *arguments)

    async def fetchval(self, query: str, *arguments: object) -> Any:
        with translated:
            async with _Borrowed(self._pool) as connection:
                return await connection.fetchval(query, *arguments)

    async def execute(self, query: str, *arguments: object) -> str:
        with translated:
            async with _Borrowed(self._pool) as connection:
                return await connection.execute(query, *arguments)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        with translated:
            async with _Borrowed(self._pool) as connection, connection.transaction():
                yield connection

    async def check_listening(self, url: str) -> None:
        """Raises `SettingsError` unless a connection to `url` hears what the pool's connections notify."""
        channel, heard = f"newt_probe_{secrets.token_hex(8)}", asyncio.Event()
        with translated:
            listener = await _connect(url, "listen_url_env", _NAME)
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


class _Borrowed:
    """`pool.acquire()`, but a server that vanished without a word cannot keep the connection for ever."""

    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool

    async def __aenter__(self) -> Connection:
        self._connection = await self._pool.acquire()
        return self._connection

    async def __aexit__(self, *_: object) -> None:
        # After a statement that was given up, this waits for the server to confirm. If it fails, the
        # connection is closed, and the statement's own outcome stands.
        with suppress(*_FAILURES):
            await self._pool.release(self._connection, timeout=_CONNECT_SECONDS)


async def _keep(connection: object) -> None:
    """newt leaves no state on a connection, so resetting one would only cost a round trip."""


async def _connect(url: str, key: str, parameters: dict[str, str]) -> "asyncpg.Connection[asyncpg.Record]":
    try:
        return await asyncpg.connect(
            url, timeout=_CONNECT_SECONDS, server_settings=parameters, statement_cache_size=0
        )
    except ValueError:
        raise SettingsError(f"database.{key}: the variable does not hold a valid Postgres URL") from None


async def _check_patience(connection: "asyncpg.Connection[asyncpg.Record]", lease_ms: int) -> None:
    """A pooler refuses our startup parameters, or drops them in silence. The role can have them instead."""
    if await connection.fetchval(_TIMEOUTS_HOLD, _TIMEOUTS, lease_ms):
        return
    role = await connection.fetchval("SELECT format('%I IN DATABASE %I', session_user, current_database())")
    statements = (f"ALTER ROLE {role} SET {name} = {value};" for name, value in _parameters(lease_ms).items())
    raise SettingsError(
        "database.url_env: a pooler does not pass on newt's settings. Run this, then have the pooler "
        f"reconnect (RECONNECT in PgBouncer): {' '.join(statements)}"
    )


def _parameters(lease_ms: int) -> dict[str, str]:
    # Below the lease: a process that is paused with a lock must not cost other sessions theirs.
    return dict.fromkeys(_TIMEOUTS, str(lease_ms // 4)) | {"jit": "off"}


@asynccontextmanager
async def open_database(url: str, settings: Settings) -> AsyncIterator[Database]:
    lease_ms = int(settings.runner.lease_seconds * 1000)
    parameters = _NAME | _parameters(lease_ms)
    with translated:
        try:
            connection = await _connect(url, "url_env", parameters)
        except asyncpg.ProtocolViolationError:  # PgBouncer's word for a parameter that it does not know
            parameters = _NAME
            connection = await _connect(url, "url_env", parameters)
        try:
            # A pooler greets its client with a process id of its own making.
            pooled = await connection.fetchval("SELECT pg_backend_pid()") != connection.get_server_pid()
            await _check_patience(connection, lease_ms)
            await migrate(connection)
        finally:
            connection.terminate()
        pool = await asyncpg.create_pool(
            url,
            min_size=0,  # with a floor, the pool logs a traceback for each second of an outage
            max_size=settings.database.max_connections,
            timeout=_CONNECT_SECONDS,
            command_timeout=_COMMAND_SECONDS,
            server_settings=parameters,
            # A pooler may run each statement on another connection, where a prepared one is unknown.
            statement_cache_size=0 if pooled else _PREPARED,
            reset=_keep,
        )
    try:
        yield Database(pool, url, pooled)
    finally:
        pool.terminate()
