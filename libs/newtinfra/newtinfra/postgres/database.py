"""A pool of connections whose failures are newtcore's."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import TracebackType
from typing import Any, TypeAlias

import asyncpg

from newtcore.errors import Unavailable
from newtinfra.postgres.migrate import migrate
from newtinfra.settings import Settings, SettingsError

Connection: TypeAlias = "asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"

_CONNECT_SECONDS = 5
_COMMAND_SECONDS = 30
_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


class _Translated:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, _FAILURES):
            # Not str(error) and no chain: a server's DETAIL line quotes the row, and so users' text.
            reason = error.args[0] if isinstance(error, asyncpg.PostgresError) else error
            raise Unavailable(f"Postgres: {str(reason) or type(error).__name__}") from None


translated = _Translated()


class Database:
    """Each method but `transaction` is one autocommit statement. All raise `Unavailable`."""

    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", url: str) -> None:
        self._pool = pool
        self.url = url

    async def fetch(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        with translated:
            return await self._pool.fetch(query, *arguments)

    async def fetchrow(self, query: str, *arguments: object) -> asyncpg.Record | None:
        with translated:
            return await self._pool.fetchrow(query, *arguments)

    async def fetchval(self, query: str, *arguments: object) -> Any:
        with translated:
            return await self._pool.fetchval(query, *arguments)

    async def execute(self, query: str, *arguments: object) -> str:
        with translated:
            return await self._pool.execute(query, *arguments)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        with translated:
            async with self._pool.acquire() as connection, connection.transaction():
                yield connection


async def _keep(connection: object) -> None:
    """newt leaves no state on a connection, so resetting one would only cost a round trip."""


@asynccontextmanager
async def open_database(url: str, settings: Settings) -> AsyncIterator[Database]:
    # Below the lease: a process that is paused with a lock must not cost other sessions theirs.
    patience = str(int(settings.runner.lease_seconds * 1000 / 4))
    options: dict[str, Any] = {
        "timeout": _CONNECT_SECONDS,
        "server_settings": {
            "application_name": "newt",
            "lock_timeout": patience,
            "idle_in_transaction_session_timeout": patience,
            "jit": "off",
        },
    }
    with translated:
        try:
            connection = await asyncpg.connect(url, **options)
        except ValueError:
            raise SettingsError("database.url_env: the variable does not hold a valid Postgres URL") from None
        try:
            await migrate(connection)
        finally:
            await connection.close()
        pool = await asyncpg.create_pool(
            url,
            min_size=1,
            max_size=settings.database.max_connections,
            command_timeout=_COMMAND_SECONDS,
            reset=_keep,
            **options,
        )
    try:
        yield Database(pool, url)
    finally:
        pool.terminate()
