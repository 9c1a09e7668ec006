"""Numbered SQL files, applied once each at start."""

from importlib.resources import files

import asyncpg

from newtinfra.settings import SettingsError

_LOCK = int.from_bytes(b"newt")


async def migrate(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    folder = files("newtinfra.postgres") / "migrations"
    known = {int(file.name[:4]): file for file in folder.iterdir() if file.name.endswith(".sql")}
    async with connection.transaction():
        # Waiting for another process's migration is fine. Waiting for a table is not: every write
        # of the running services would queue up behind us.
        await connection.execute(
            f"""
            SET LOCAL lock_timeout = 0;
            SELECT pg_advisory_xact_lock({_LOCK});
            SET LOCAL lock_timeout = '2s';
            CREATE TABLE IF NOT EXISTS newt_migrations (
                version integer PRIMARY KEY,
                applied_at timestamptz NOT NULL DEFAULT now()
            )
            """
        )
        applied = {row[0] for row in await connection.fetch("SELECT version FROM newt_migrations")}
        if newer := applied - known.keys():
            raise SettingsError(f"database: it has migration {max(newer)}, from a newer newt than this one")
        for version in sorted(known.keys() - applied):
            await connection.execute(known[version].read_text("utf-8"))
            await connection.execute("INSERT INTO newt_migrations (version) VALUES ($1)", version)
