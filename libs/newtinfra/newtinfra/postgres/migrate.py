"""Numbered SQL files, applied once each at start."""

from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable

import asyncpg

from newtinfra.settings import SettingsError

# Waiting for another process's migration is fine. Waiting for a table is not: every write of the running
# services would queue up behind us.
_PREAMBLE = f"""
SET LOCAL lock_timeout = 0;
SELECT pg_advisory_xact_lock({int.from_bytes(b"newt")});
SET LOCAL lock_timeout = '2s';
CREATE TABLE IF NOT EXISTS newt_migrations (
    version integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
)
"""


def known_migrations() -> dict[int, Traversable]:
    folder = files("newtinfra.postgres") / "migrations"
    return {int(file.name[:4]): file for file in folder.iterdir() if file.name.endswith(".sql")}


async def migrate(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    known = known_migrations()
    while True:
        applied: set[int] = set()
        with suppress(asyncpg.UndefinedTableError):
            applied = {row[0] for row in await connection.fetch("SELECT version FROM newt_migrations")}
        if newer := applied - known.keys():
            raise SettingsError(f"database: it has migration {max(newer)}, from a newer newt than this one")
        if applied == known.keys():
            return
        script = [_PREAMBLE]
        for version in sorted(known.keys() - applied):
            script += [f"INSERT INTO newt_migrations VALUES ({version})", known[version].read_text("utf-8")]
        try:
            # One message is one transaction, which a process that is paused or slow cannot leave open.
            await connection.execute("\n;\n".join(script))
        except asyncpg.UniqueViolationError as error:
            if error.as_dict().get("table_name") != "newt_migrations":  # else another process was first
                raise
