"""What only a real server can show: the runner's statements against transactions that are still open."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest

from newt_runner.adapters.postgres import PostgresStore
from newt_runner.unreadable import only_readable
from newtcore.errors import LeaseLost, Unavailable
from newtcore.ports.store import Release, Write
from newtcore.turn.journal import Intended
from newtinfra.postgres import batch
from support.stores import LEASE, PostgresBench, claim_limits, commit, opening, put_off
from support.turns import prefix


@pytest.fixture
async def bench(postgres):
    async with PostgresBench.open(postgres) as opened:
        yield opened


@asynccontextmanager
async def uncommitted(bench):
    """A second bench, whose statements commit when the block ends."""
    connection = await asyncpg.connect(bench.database.url)

    class OneConnection:
        url, fetch, fetchrow, fetchval = "", connection.fetch, connection.fetchrow, connection.fetchval
        check_room = bench.database.check_room

        @classmethod
        def for_running_turns(cls):
            return cls

    try:
        async with connection.transaction():
            yield PostgresBench(OneConnection)
    finally:
        await connection.close()


async def test_no_claim_reads_past_an_old_owners_intent_that_is_still_committing(bench):
    await bench.post("a")
    old = await bench.claim()
    await bench.advance(LEASE + 1)
    entries = (opening(old), Intended(("call",)))
    async with uncommitted(bench) as slow:
        await slow.store.write(Write(old.lease, 1, entries))
        assert await bench.claim() is None
    assert (await bench.claim()).journal == entries


async def test_an_intent_that_waited_for_a_claim_is_refused(bench):
    await bench.post("a")
    old = await bench.claim()
    await bench.advance(LEASE + 1)
    async with uncommitted(bench) as slow:
        assert await slow.claim()
        write = await put_off(bench.store.write(Write(old.lease, 1, (opening(old),))))
    with pytest.raises(LeaseLost):
        await write
    assert await bench.database.fetchval("SELECT count(*) FROM journal") == 0


async def test_a_release_that_waited_for_an_accept_sees_its_event(bench):
    await bench.post("a")
    claim = await bench.claim()
    async with uncommitted(bench) as slow:
        await slow.post("b")
        release = await put_off(bench.release(claim, commit(claim)))
    await release
    assert [arrival.event.id for arrival in (await bench.claim()).arrivals] == ["b"]


async def test_a_retry_that_overtakes_its_own_commit_writes_nothing(bench):
    await bench.post("a")
    claim = await bench.claim()
    write = Write(claim.lease, 1, release=Release(commit(claim)))
    async with uncommitted(bench) as slow:
        await slow.store.write(write)
        retry = await put_off(bench.store.write(write))
    assert (await retry).repeat
    assert await bench.database.fetchval("SELECT count(*) FROM history") == 1


async def test_one_locked_session_fails_alone_and_holds_up_nobody(bench, monkeypatch):
    await bench.post("a", key="locked")
    await bench.post("a", key="free")
    locked, free = await bench.store.claim(claim_limits())
    async with uncommitted(bench) as paused:
        await paused.post("b", key="locked")
        write = await put_off(bench.store.write(Write(locked.lease, 1)))
        await bench.post("b", key="free")
        assert (await bench.store.write(Write(free.lease, 1, frames=(b"{}",)))).live_seq == 3
        assert not write.done()
        monkeypatch.setattr(batch, "_LOCK_TIMEOUT_SECONDS", 0)
        with pytest.raises(Unavailable, match="locked"):
            await write


async def test_a_process_that_is_paused_in_a_transaction_loses_its_locks(postgres):
    async with PostgresBench.open(postgres, lease_seconds=1) as bench:
        await bench.post("a")
        with pytest.raises(Unavailable):
            async with bench.database.transaction() as connection:
                await connection.execute("SELECT FROM sessions FOR UPDATE")
                while not await bench.claim():
                    await asyncio.sleep(0.02)
                await connection.execute("SELECT 1")


async def test_runners_and_gateways_in_opposite_orders_neither_deadlock_nor_share_a_session(bench):
    keys = [str(n) for n in range(40)]
    await asyncio.gather(*(bench.post("a", key=key) for key in keys))
    rival = PostgresStore(bench.database, "", "rival", LEASE)
    hungry = claim_limits(30, agents={"assistant": (0, 60)})
    ours, theirs = await asyncio.gather(bench.store.claim(hungry), rival.claim(hungry))
    claims = [*ours, *theirs, *await rival.claim(hungry)]
    assert sorted(claim.key for claim in claims) == sorted(keys)
    for number in range(1, 11):
        writes = [Write(claim.lease, number, frames=(b"{}",)) for claim in claims]
        await asyncio.gather(
            *map(bench.store.write, writes),
            *map(rival.write, writes[::-1]),
            *(bench.post(f"e{number}", key=key) for key in reversed(keys)),
        )
    assert await bench.database.fetchval("SELECT array_agg(DISTINCT live_seq) FROM sessions") == [21]


async def test_wakeups_name_owned_sessions_and_outlive_a_lost_connection(bench):
    wakeups = bench.store.wakeups()
    assert await anext(wakeups) == []
    await bench.database.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE query LIKE 'LISTEN%' AND datname = current_database()"
    )
    assert await anext(wakeups) == []
    await bench.post("a")  # Nobody owns the session, so Postgres notifies nobody.
    claim = await bench.claim()
    await bench.post("b")
    assert await anext(wakeups) == [claim.lease.session_id]
    await wakeups.aclose()


async def test_a_journal_that_cannot_be_read_holds_up_no_other_session(bench):
    await bench.post("a", key="odd")
    claim = await bench.claim()
    await bench.store.write(Write(claim.lease, 1, (opening(claim),), release=Release()))
    await bench.database.execute("""UPDATE journal SET entries = '[{"type": "from_the_future"}]'""")
    await bench.post("a", key="plain")
    claims = await only_readable(bench.store, await bench.store.claim(claim_limits()))
    assert [claim.key for claim in claims] == ["plain"]


async def test_a_claim_whose_answer_was_lost_is_no_death(bench, monkeypatch):
    await bench.post("a", key="held")
    await bench.claim()
    await bench.post("a", key="unheard")
    fetch = bench.database.fetch

    async def unanswered(*statement):
        await fetch(*statement)
        raise Unavailable

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(bench.database, "fetch", unanswered)
        await bench.claim()
    assert [(claim.key, claim.deaths) for claim in await bench.store.claim(claim_limits())] == [
        ("unheard", 0)
    ]


async def test_no_session_is_claimed_from_a_full_disk_until_there_is_room(bench):
    await bench.post("a")
    await bench.database.execute(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;"
        "CREATE TRIGGER full_disk BEFORE INSERT ON prefixes EXECUTE FUNCTION no_room()"
    )
    for attempt in (bench.store.save_prefix(prefix()), bench.claim(), bench.claim()):
        with pytest.raises(Unavailable, match="disk_full"):
            await attempt
    await bench.database.execute("DROP TRIGGER full_disk ON prefixes")
    assert await bench.claim()
    assert await bench.database.fetchval("SELECT count(*) FROM prefixes") == 0


async def test_a_lease_from_before_postgres_restarted_is_no_death(bench):
    await bench.post("a")
    await bench.claim()
    await bench.database.execute(
        "UPDATE sessions SET leased_at = pg_postmaster_start_time() - interval '1 s'"
    )
    for deaths in (0, 1):
        await bench.advance(LEASE + 1)
        assert (await bench.claim()).deaths == deaths


async def test_changes_to_a_locked_session_leave_the_pool_to_the_others(bench):
    await bench.post("a")
    async with uncommitted(bench) as slow:
        await slow.pause(False)
        pauses = asyncio.gather(*(bench.pause(True) for _ in range(30)))
        await asyncio.sleep(0)  # Each has now asked for a connection, unless it waits in line.
        await bench.post("b", key="bo")
        assert not pauses.done()
    await pauses
