"""The two stores behind one face, with a clock that a test can move."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from msgspec.structs import replace

from newt_gateway.adapters.postgres.inbox import PostgresInbox
from newt_gateway.adapters.postgres.sessions import PostgresSessions
from newt_gateway.errors import Conflict
from newt_gateway.names import SessionName
from newt_gateway.store import Posting
from newt_runner.adapters.postgres import PostgresStore
from newt_runner.adapters.webhook_queue import PostgresWebhookQueue
from newtapi.records import TurnRecord, Usage
from newtcore.ports.store import ClaimLimits, Commit, Release, Write
from newtcore.session.events import Event
from newtcore.session.state import SessionState
from newtcore.turn.journal import Opened
from newtinfra.postgres.batch import GroupCommit
from newtinfra.postgres.database import open_database
from newtinfra.settings import Settings
from newtinfra.settings.tables import Database, Runner
from support.memory_store import MemoryStore
from support.turns import NOW, TURN

LEASE = 600  # so long that only `advance` ends one
ANA = SessionName("assistant", "ana")
# Postgres ends a wait for a lock, or a pause in a transaction, after a quarter of the lease.
PATIENT = Settings(database=Database(), routes={}, models={}, agents={}, runner=Runner(lease_seconds=LEASE))

_ADVANCE = """
UPDATE sessions SET due_at = due_at - {0}, retry_at = retry_at - {0}, compact_at = compact_at - {0};
UPDATE events SET received_at = received_at - {0}, deliver_at = deliver_at - {0};
UPDATE webhooks SET due_at = due_at - {0}
"""


def claim_limits(total=9, background=9, suspects=1, agents=None):
    return ClaimLimits(total, background, suspects, agents or {"assistant": (0, 9)})


def opening(claim):
    return Opened(TURN, NOW, b"digest", claim.arrivals, SessionState())


def commit(claim, **changes):
    record = TurnRecord(TURN, "completed", False, NOW, 0, (), Usage(), (), ())
    consumed = tuple(arrival.inbox_id for arrival in claim.arrivals)
    return replace(Commit(record, SessionState(), b"block", 1, consumed=consumed), **changes)


async def put_off(work):
    """Start it, and return its task once group commit has found its session locked."""
    with patch.object(GroupCommit, "_put_off", autospec=True, side_effect=GroupCommit._put_off) as spy:
        task = asyncio.create_task(work)
        while not spy.called:
            assert not task.done()
            await asyncio.sleep(0.005)
    return task


class Bench:
    async def post(self, *ids, agent="assistant", key="ana", text="Hello", **fields):
        for event_id in ids:
            await self.accept(SessionName(agent, key), Event(event_id, text, **fields))

    async def claim(self):
        return next(iter(await self.store.claim(claim_limits(1))), None)

    async def release(self, claim, ending=None, **fields):
        """As the lease's first write."""
        await self.store.write(Write(claim.lease, 1, release=Release(ending, **fields)))


class _Awaited:
    def __init__(self, plain):
        self._plain = plain

    def __getattr__(self, name):
        async def method(*arguments):
            return getattr(self._plain, name)(*arguments)

        return method


class MemoryBench(Bench):
    def __init__(self):
        self._ahead = timedelta()
        self._memory = MemoryStore(lambda: datetime.now(UTC) + self._ahead, LEASE)
        self.store = self.webhooks = _Awaited(self._memory)

    async def advance(self, seconds):
        self._ahead += timedelta(seconds=seconds)

    async def accept(self, session, event):
        self._memory.accept(*session, event)

    async def cancel(self):
        return self._memory.cancel(*ANA)

    async def delete(self, force):
        return self._memory.delete(*ANA, force)

    async def pause(self, paused):
        self._memory.pause(*ANA, paused)

    async def withdraw(self, event_id):
        return self._memory.withdraw(*ANA, event_id)

    async def retry(self, event_id):
        return self._memory.retry(*ANA, event_id)


class PostgresBench(Bench):
    @classmethod
    @asynccontextmanager
    async def open(cls, postgres, lease_seconds=LEASE):
        """`lease_seconds` sets only how long a statement waits for a lock."""
        url = await postgres.create_database()
        settings = replace(PATIENT, runner=Runner(lease_seconds=lease_seconds))
        async with open_database(url, settings) as database:
            yield cls(database)
        await postgres.drop_database(url)

    def __init__(self, database):
        self.database = database
        self.store = PostgresStore(database, database.url, "runner", LEASE)
        self.webhooks = PostgresWebhookQueue(database)
        self._inbox = PostgresInbox(database, 1000)
        self._sessions = PostgresSessions(database)

    async def advance(self, seconds):
        """Moving every stored time back is the same as moving the clock on."""
        await self.database.execute(_ADVANCE.format(f"interval '{seconds} seconds'"))

    async def accept(self, session, event):
        await self._inbox.accept(
            Posting(
                session,
                event,
                event.policy == "steer" and not (event.deliver_at or event.needs_own_turn),
                None,
            )
        )

    async def cancel(self):
        return await _allowed(self._sessions.cancel(ANA))

    async def delete(self, force):
        return await _allowed(self._sessions.delete(ANA, force))

    async def pause(self, paused):
        await self._sessions.set_paused(ANA, paused)

    async def withdraw(self, event_id):
        return await _allowed(self._inbox.withdraw(ANA, event_id))

    async def retry(self, event_id):
        return await _allowed(self._inbox.retry(ANA, event_id))


async def _allowed(change):
    try:
        await change
    except Conflict:
        return False
    return True
