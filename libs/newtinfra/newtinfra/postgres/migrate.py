"""At start, newt updates the database: first numbered migrations for its tables, then the SQL functions."""

from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable

import asyncpg

from newtinfra.postgres import functions
from newtinfra.settings import SettingsError

# We wait without limit for another process's migration, but only 2 s for a table's lock, because every write
# of the running services would queue up behind that wait.
_PREAMBLE = f"""
SET LOCAL lock_timeout = 0;
SELECT pg_advisory_xact_lock({int.from_bytes(b"newt")});
SET LOCAL lock_timeout = '2s';
CREATE TABLE IF NOT EXISTS newt_migrations (
    version integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE IF NOT EXISTS newt_functions (
    version integer NOT NULL,
    names text[] NOT NULL,
    types text NOT NULL,
    installed boolean PRIMARY KEY DEFAULT true CHECK (installed)  -- there is one row at most
)
"""
# The script was planned before we had the lock, so it fails if another process has migrated since.
_UNCHANGED = """
DO $$ BEGIN
    IF (SELECT count(*) FROM newt_migrations) <> {}
        OR coalesce((SELECT version FROM newt_functions), 0) <> {}
    THEN
        RAISE serialization_failure;
    END IF;
END $$
"""


def known_migrations() -> dict[int, Traversable]:
    folder = files("newtinfra.postgres") / "migrations"
    return {int(file.name[:4]): file for file in folder.iterdir() if file.name.endswith(".sql")}


async def migrate(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    known = known_migrations()
    while True:
        applied: set[int] = set()
        installed, names, types = 0, list[str](), ""
        with suppress(asyncpg.UndefinedTableError):
            applied = {row[0] for row in await connection.fetch("SELECT version FROM newt_migrations")}
            if row := await connection.fetchrow("SELECT version, names, types FROM newt_functions"):
                installed, names, types = row
        if newer := applied - known.keys():
            raise SettingsError(f"database: it has migration {max(newer)}, from a newer newt than this one")
        if installed > functions.version():
            raise SettingsError("database: its SQL functions are from a newer newt than this one")
        if applied == known.keys() and installed == functions.version():
            return
        script = [_PREAMBLE, _UNCHANGED.format(len(applied), installed)]
        for version in sorted(known.keys() - applied):
            script += [f"INSERT INTO newt_migrations VALUES ({version})", known[version].read_text("utf-8")]
        script.append(functions.replacing(names, types))
        with suppress(asyncpg.SerializationError):  # Another process migrated first.
            # The script goes as one message, which Postgres runs as one transaction. So the transaction does
            # not stay open if this process is paused or slow.
            await connection.execute("\n;\n".join(script))
