"""This module gives a running database a name that no copy of it shares."""

from newtinfra.postgres.database import Database

# A copy made from a disk snapshot has all the same stored values, even the server's system identifier. So we
# identify the server by the microsecond at which it started.
_IDENTITY = """
SELECT left(encode(sha256(
    timestamptz_send(pg_postmaster_start_time()) || oidsend(oid) || oidsend('sessions'::regclass)
), 'hex'), 16)
FROM pg_database WHERE datname = current_database()
"""


async def database_identity(database: Database) -> str:
    """Return a name for the database. A restart or a failover changes it, so callers must ask again."""
    return str(await database.fetchval(_IDENTITY))
