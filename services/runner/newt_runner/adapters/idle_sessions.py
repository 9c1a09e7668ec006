"""This job erases the sessions that have been idle for `retention.idle_days`."""

import asyncio
import logging
from datetime import timedelta

from newtinfra.postgres.database import Database

log = logging.getLogger(__name__)

# The table is read 5,000 rows at a time, so that no statement runs for long. Child sessions are erased with
# their parent.
_PAGE = """
SELECT max(id),
       coalesce(array_agg(id) FILTER (WHERE parent_id IS NULL AND active_at < now() - $2::interval), '{}')
FROM (SELECT id, parent_id, active_at FROM sessions WHERE id > $1 ORDER BY id LIMIT 5000) page
"""
_IDLE = "SELECT id FROM sessions s WHERE id = ANY ($1) AND is_idle(s, $2)"
_PAUSE_SECONDS = 0.05  # A pause between statements keeps this job from slowing the turns.


async def erase_idle(database: Database, age: timedelta) -> int:
    """Go through all sessions once, erase the idle ones, and return their number."""
    erased, after = 0, 0
    while after is not None:
        [(after, old)] = await database.fetch(_PAGE, after, age)
        for (session_id,) in await database.fetch(_IDLE, old, age) if old else ():
            erased += await database.fetchval("SELECT erase_if_idle($1, $2)", session_id, age)
        await asyncio.sleep(_PAUSE_SECONDS)
    if erased:
        log.info("erased %d idle sessions (retention.idle_days)", erased)
    return erased
