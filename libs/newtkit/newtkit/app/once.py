"""These stores make a tool's effect happen once for each idempotency key.

The key is written before the handler runs and in the same transaction, so the two commit together or
not at all. A repeat that arrives meanwhile waits on the database's own lock, whichever process it is in.
"""

import re
import sqlite3
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, closing
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import anyio
from anyio.to_thread import run_sync

Effect = Callable[[Any], Awaitable[str]]

# A repeated call gets this text only if the handler committed by itself and its result is not stored.
NO_RESULT = '{"text": "This call was made before. Its result is not known: check before going on."}'

TABLE = """
CREATE TABLE IF NOT EXISTS newt_calls (
    key TEXT PRIMARY KEY,
    result TEXT NOT NULL,
    called_at TIMESTAMPTZ NOT NULL DEFAULT CURRENT_TIMESTAMP
)"""

# This maps each SQLite file to the transaction that the current tool call has open on it.
_transactions: ContextVar[dict[Path, sqlite3.Connection]] = ContextVar("transactions")


class Store(Protocol):
    async def once(self, key: str, effect: Effect) -> str:
        """Return the text stored under the key. Otherwise run `effect`, and store its text with its writes.

        If the effect raises, nothing is kept.
        """


class SessionKeys:
    """This finds a session's idempotency keys, which newt makes as `agent/session:turn:call`."""

    def __init__(self, agent: str, session: str) -> None:
        self.start = f"{agent}/{session}:"
        turn = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
        # The keys of session `a:b` also start like those of session `a`, so the turn must be the last UUID.
        self._pattern = re.compile(f"{re.escape(self.start)}(?!.*:{turn}:){turn}:", re.DOTALL)

    def among(self, rows: Iterable[Any]) -> list[str]:
        return [key for (key,) in rows if self._pattern.match(key)]


class Sqlite:
    """This store keeps keys in a SQLite file. A handler's `ctx.db` is a `sqlite3.Connection`."""

    def __init__(self, path: str | PathLike[str], schema: str = "") -> None:
        """Open the file and run `schema`. That happens at each start, so it should say `IF NOT EXISTS`."""
        if str(path) in ("", ":memory:"):
            raise ValueError("Sqlite needs a file: keys that are kept in memory do not outlive a crash")
        self._path = Path(path).resolve()
        with closing(self._connect()) as db:
            db.executescript(f"{TABLE};{schema}")
        # Writers wait for this lock in the event loop. Waiting on threads could leave none for the lock's
        # holder.
        self._writing = anyio.Lock()

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        """Run one statement and return its rows. Inside a `once=` call, it joins that call's transaction."""
        # A second connection would wait for the lock that this call holds.
        if joined := _transactions.get({}).get(self._path):
            return joined.execute(sql, parameters).fetchall()
        with closing(self._connect()) as db, db:
            return db.execute(sql, parameters).fetchall()

    async def once(self, key: str, effect: Effect) -> str:
        async with self._writing:
            # Closing the connection rolls back whatever is not committed.
            with closing(await run_sync(self._connect)) as db:
                if (first := await run_sync(self._claim, db, key)) is not None:
                    return first
                result = await self._within(db, effect)
                await run_sync(self._commit, db, key, result)
                return result

    async def erase(self, agent: str, session: str) -> int:
        """Delete the session's keys and results, and return how many there were."""
        async with self._writing:
            return await run_sync(self._erase, SessionKeys(agent, session))

    def _erase(self, keys: SessionKeys) -> int:
        with closing(self._connect()) as db, db:
            # Without this, the results would stay in the file's free pages.
            db.execute("PRAGMA secure_delete = ON")
            # The turn's id starts with a hex digit, so every key of the session sorts before `start` and "g".
            select = "SELECT key FROM newt_calls WHERE key >= ?1 AND key < ?1 || 'g'"
            own = keys.among(db.execute(select, (keys.start,)))
            db.executemany("DELETE FROM newt_calls WHERE key = ?", [(key,) for key in own])
        return len(own)

    async def _within(self, db: sqlite3.Connection, effect: Effect) -> str:
        transactions = {**_transactions.get({}), self._path: db}
        before = _transactions.set(transactions)
        try:
            return await effect(db)
        finally:
            _transactions.reset(before)
            # A task that the handler started still sees this dict, and must not use the transaction any more.
            transactions.clear()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        db.execute("PRAGMA foreign_keys = ON")
        return db

    @staticmethod
    def _claim(db: sqlite3.Connection, key: str) -> str | None:
        db.execute("BEGIN IMMEDIATE")
        if row := db.execute("SELECT result FROM newt_calls WHERE key = ?", (key,)).fetchone():
            return str(row[0])
        db.execute("INSERT INTO newt_calls (key, result) VALUES (?, ?)", (key, NO_RESULT))
        return None

    @staticmethod
    def _commit(db: sqlite3.Connection, key: str, result: str) -> None:
        db.execute("REPLACE INTO newt_calls (key, result) VALUES (?, ?)", (key, result))
        db.commit()


class Postgres:
    """This store keeps keys in Postgres, through an asyncpg pool. A handler's `ctx.db` is a connection."""

    def __init__(self, acquire: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        """Pass `pool.acquire`, or `lambda: pool.acquire()` for a pool that a lifespan opens later."""
        self._acquire = acquire
        self._has_table = False

    async def once(self, key: str, effect: Effect) -> str:
        async with self._acquire() as db:
            if not self._has_table:
                await self._create_table(db)
            try:
                async with db.transaction():
                    # Unlike ON CONFLICT, a plain insert waits for a concurrent one and then fails, at any
                    # isolation level.
                    await db.execute("INSERT INTO newt_calls (key, result) VALUES ($1, $2)", key, NO_RESULT)
                    result = await effect(db)
                    await db.execute("UPDATE newt_calls SET result = $2 WHERE key = $1", key, result)
                    return result
            except Exception:
                first: str | None = await db.fetchval("SELECT result FROM newt_calls WHERE key = $1", key)
                if first is None:
                    raise
                return first

    async def erase(self, agent: str, session: str) -> int:
        """Delete the session's keys and results, and return how many there were."""
        keys = SessionKeys(agent, session)
        async with self._acquire() as db:
            await self._create_table(db)
            own = keys.among(
                await db.fetch("SELECT key FROM newt_calls WHERE starts_with(key, $1)", keys.start)
            )
            await db.execute("DELETE FROM newt_calls WHERE key = ANY ($1)", own)
        return len(own)

    async def _create_table(self, db: Any) -> None:
        # Postgres refuses even CREATE TABLE IF NOT EXISTS to a role that may not create tables, so look
        # first.
        if not await db.fetchval("SELECT to_regclass('newt_calls') IS NOT NULL"):
            async with db.transaction():
                await db.execute("SELECT pg_advisory_xact_lock(hashtext('newt_calls'))")
                await db.execute(TABLE)
        self._has_table = True
