"""This store is for applications that use SQLAlchemy. It works as those in `once.py` do."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from newtkit.app.once import NO_RESULT, TABLE, Effect, SessionKeys

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncSession


class SQLAlchemy:
    """This store keeps keys in Postgres through SQLAlchemy. A handler's `ctx.db` is an `AsyncSession`."""

    def __init__(self, sessions: Callable[[], "AsyncSession"]) -> None:
        """Pass an `async_sessionmaker`."""
        self._sessions = sessions
        self._has_table = False

    async def once(self, key: str, effect: Effect) -> str:
        await self._ensure_table()
        try:
            async with self._sessions() as db, db.begin():
                insert = "INSERT INTO newt_calls (key, result) VALUES (:key, :result)"
                await _run(db, insert, key=key, result=NO_RESULT)
                result = await effect(db)
                await _run(
                    db, "UPDATE newt_calls SET result = :result WHERE key = :key", key=key, result=result
                )
                return result
        except Exception:
            async with self._sessions() as db:
                first = (await _run(db, "SELECT result FROM newt_calls WHERE key = :key", key=key)).scalar()
            if first is None:
                raise
            return str(first)

    async def erase(self, agent: str, session: str) -> int:
        await self._ensure_table()
        keys = SessionKeys(agent, session)
        async with self._sessions() as db, db.begin():
            select = "SELECT key FROM newt_calls WHERE substr(key, 1, :length) = :start"
            own = keys.among(await _run(db, select, length=len(keys.start), start=keys.start))
            for key in own:
                await _run(db, "DELETE FROM newt_calls WHERE key = :key", key=key)
        return len(own)

    async def _ensure_table(self) -> None:
        from sqlalchemy import inspect

        if self._has_table:
            return
        async with self._sessions() as db, db.begin():
            connection = await db.connection()
            # Postgres refuses even CREATE TABLE IF NOT EXISTS to a role that may not create tables, so look
            # first.
            if not await connection.run_sync(lambda plain: inspect(plain).has_table("newt_calls")):
                if connection.dialect.name == "postgresql":
                    await _run(db, "SELECT pg_advisory_xact_lock(hashtext('newt_calls'))")
                await _run(db, TABLE)
        self._has_table = True


async def _run(db: "AsyncSession", sql: str, **parameters: object) -> Any:
    from sqlalchemy import text  # The import is late because the kit does not depend on SQLAlchemy.

    return await db.execute(text(sql), parameters)
