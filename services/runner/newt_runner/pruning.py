"""This job deletes what `[retention]` no longer keeps. It never deletes history, or open or dead events."""

import asyncio
import logging
from datetime import timedelta
from typing import Literal, Protocol

from newtcore.errors import Unavailable
from newtinfra.settings.tables import Retention

log = logging.getLogger(__name__)

Kind = Literal["events", "frames", "tombstones", "prefixes", "files", "session_spending", "budget_alerts"]

BATCH = 1000
_FILES_BATCH = 10  # Each file may have a hundred chunks.
_PREFIX_DAYS = 7  # A runner stores a prefix again on each day that it uses it.
_BUDGET_DAYS = 40  # No budget's period is longer.
_ROUND_SECONDS = 60
_BREATH_SECONDS = 0.05  # A pause between batches leaves Postgres to the turns.


class Prunable(Protocol):
    async def prune(self, kind: Kind, age: timedelta, limit: int) -> int:
        """Delete about `limit` unused rows older than `age`, and return how many. It waits for no lock."""


async def prune(store: Prunable, retention: Retention) -> None:
    days_kept: dict[Kind, float] = {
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
        if await store.prune(kind, timedelta(days=days_kept[kind]), batch) >= batch:
            backlog.append(kind)
            await asyncio.sleep(_BREATH_SECONDS)


async def keep_pruning(store: Prunable, retention: Retention) -> None:
    while True:
        try:
            await prune(store, retention)
        except Unavailable as error:
            log.warning("cannot prune: %s", error)
        await asyncio.sleep(_ROUND_SECONDS)
