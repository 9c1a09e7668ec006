"""This job deletes what `[retention]` no longer keeps. It never deletes history, or open or dead events."""

import asyncio
from datetime import timedelta

from newtinfra.postgres.database import Database
from newtinfra.settings.tables import Retention

BATCH = 1000
_FILES_BATCH = 10  # Each file may have a hundred chunks.
_PREFIX_DAYS = 7  # A runner stores a prefix again on each day that it uses it.
_BUDGET_DAYS = 40  # No budget's period is longer.
_PAUSE_SECONDS = 0.05  # A pause between batches keeps this job from slowing the turns.


_EXPIRED = {
    "events": """
        SELECT ctid FROM events WHERE state = 'consumed' AND consumed_at < now() - $1::interval
        ORDER BY consumed_at LIMIT $2
    """,
    # A session's frames with lower numbers are deleted too, so that a reader finds no gap. They may have a
    # later `at`, because `at` is the time when a write began.
    "frames": """
        SELECT f.ctid FROM (
            SELECT session_id, max(last_seq) AS through
            FROM (SELECT * FROM frames WHERE at < now() - $1::interval ORDER BY at LIMIT $2) old
            GROUP BY session_id
        ) s JOIN frames f ON f.session_id = s.session_id AND f.last_seq <= s.through
    """,
    "tombstones": """
        SELECT ctid FROM tombstones WHERE deleted_at < now() - $1::interval ORDER BY deleted_at LIMIT $2
    """,
    "files": "SELECT ctid FROM files WHERE NOT used AND stored_at < now() - $1::interval LIMIT $2",
    "session_spending": "SELECT ctid FROM session_spending WHERE day < now() - $1::interval LIMIT $2",
    "budget_alerts": """
        SELECT ctid FROM budget_alerts WHERE due_at IS NULL AND since < now() - $1::interval LIMIT $2
    """,
    "prefixes": """
        SELECT ctid FROM prefixes
        WHERE stored_at < now() - $1::interval
          AND digest NOT IN (SELECT prefix FROM sessions WHERE prefix IS NOT NULL)
        LIMIT $2
    """,
}


async def prune(database: Database, retention: Retention) -> None:
    days_kept = {
        "events": retention.inbox_days,
        "frames": retention.live_days,
        "tombstones": retention.live_days,  # They last as long as a feed's cursor is valid.
        "prefixes": _PREFIX_DAYS,
        "files": retention.unused_file_days,
        "session_spending": _BUDGET_DAYS,
        "budget_alerts": _BUDGET_DAYS,
    }
    backlog = [kind for kind, days in days_kept.items() if days]
    while backlog:  # The kinds take turns, so that one kind's backlog delays no other.
        kind = backlog.pop(0)
        batch = _FILES_BATCH if kind == "files" else BATCH
        if await delete_expired(database, kind, timedelta(days=days_kept[kind]), batch) >= batch:
            backlog.append(kind)
            await asyncio.sleep(_PAUSE_SECONDS)


async def delete_expired(database: Database, kind: str, age: timedelta, limit: int) -> int:
    """Delete about `limit` unused rows older than `age`, and return how many. It skips locked rows."""
    # A row that changes meanwhile gets a new ctid, and so is not deleted.
    status = await database.execute(
        f"""
        DELETE FROM {kind} WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM {kind} WHERE ctid = ANY (ARRAY({_EXPIRED[kind]})) FOR UPDATE SKIP LOCKED
        ))
        """,
        age,
        limit,
    )
    return int(status.removeprefix("DELETE "))
