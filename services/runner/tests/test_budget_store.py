"""Reservations on Postgres, with several leases spending at once."""

import asyncio
from datetime import UTC, datetime, time, timedelta
from random import Random

import asyncpg
import pytest

from newt_runner.adapters.ledger import PostgresReservations, price_old_rows, roll_up
from newt_runner.adapters.postgres import PostgresStore
from newtapi.records import Usage
from newtapi.tenants import Budget
from newtcore.ports.budgets import Charge, Defaults, Refusal
from newtcore.ports.store import Lease, Release, Write
from newtinfra.postgres.database import open_database
from newtinfra.settings.routes import Price, Route
from support.stores import LEASE, PATIENT
from support.world_session import eventually

CAP = 3000
LEDGER = """
SELECT coalesce(sum(tokens), 0) FROM (
    SELECT input_tokens + output_tokens FROM ledger UNION ALL SELECT input_tokens + output_tokens FROM charges
) entries (tokens)
"""
LEASED = """
INSERT INTO sessions (agent, key, tenant, owner, leased_at, due_at)
VALUES ('assistant', gen_random_uuid(), 'north', 'runner', clock_timestamp(), now() + interval '1 hour')
RETURNING id, epoch, leased_at
"""
WAITS_FOR_A_TENANT = """
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'
"""


@pytest.fixture
async def database(database_url):
    async with open_database(database_url, PATIENT) as database:
        yield database


def tokens(count, reservation):
    return Charge("main", "m", Usage(count), None, reservation)


async def new_lease(database):
    return Lease(*await database.fetchrow(LEASED))


async def test_no_order_of_spending_crashes_and_roll_ups_passes_the_cap_or_hides_a_bill(database):
    # One store sends one batch at a time, so it takes several to compete for the tenant's lock.
    stores = [PostgresStore(database, "", "runner", LEASE) for _ in range(4)]
    defaults = Defaults(Budget(tokens=CAP, per="month"))

    async def spend(store, random, billed):
        lease, number = await new_lease(database), 0
        while True:
            worst = random.randint(50, 300)
            answer = await store.reserve(lease, defaults, tokens(worst, number + 1))
            if isinstance(answer, Refusal):
                assert answer.spent + worst > CAP
                return
            if answer == "busy":
                continue
            billed.append(cost := random.randint(0, worst))
            at_least = sum(billed)
            assert at_least <= await database.fetchval(LEDGER) <= CAP
            number += 1
            if random.random() < 0.2:  # The runner dies, or its session is erased, before it can settle.
                lose = random.choice(("UPDATE sessions SET leased_at = now()", "DELETE FROM sessions"))
                await database.execute(f"{lose} WHERE id = $1", lease.session_id)
                lease, number = await new_lease(database), 0
            else:
                write = Write(lease, number, charges=(tokens(cost, number),), settled=(number,))
                for _ in range(random.randint(1, 2)):  # An answer may be lost.
                    await store.write(write)
            if random.random() < 0.3:
                await roll_up(database, random.randint(1, 5))

    for seed in range(5):
        await database.execute("DELETE FROM ledger; DELETE FROM charges")
        billed = []
        await asyncio.gather(*(spend(stores[n % 4], Random(seed * 100 + n), billed) for n in range(12)))
        assert CAP - 300 < await database.fetchval(LEDGER) <= CAP
        assert sum(billed) <= await database.fetchval(LEDGER)


async def test_a_reservation_sees_one_that_it_waited_for_whatever_the_databases_isolation(database_url):
    async with asyncpg.create_pool(database_url, min_size=1) as admin:
        name = await admin.fetchval("SELECT quote_ident(current_database())")
        await admin.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
        async with open_database(database_url, PATIENT) as database:
            defaults = Defaults(Budget(tokens=100, per="day"))
            first, second = await new_lease(database), await new_lease(database)
            async with database.transaction() as open_batch:
                await PostgresReservations(open_batch).reserve(first, defaults, tokens(60, 1))
                waiting = asyncio.create_task(
                    PostgresReservations(database).reserve(second, defaults, tokens(60, 1))
                )
                await eventually(lambda: admin.fetchval(WAITS_FOR_A_TENANT))
            assert await waiting == "busy"


@pytest.mark.parametrize("whose", ["budget", "session_budget"])
async def test_a_reservation_blocks_until_it_is_settled_and_a_new_period_has_room(database, whose):
    store, lease = PostgresStore(database, "", "runner", LEASE), await new_lease(database)
    defaults = Defaults(**{whose: Budget(tokens=100, per="day")})

    async def reserve(count, number):
        answer = await store.reserve(lease, defaults, tokens(count, number))
        return getattr(answer, "reason", answer)

    assert [await reserve(101, 1), await reserve(90, 2), await reserve(60, 3)] == [
        "too_large",
        "reserved",
        "busy",
    ]
    await store.write(Write(lease, 1, charges=(tokens(40, 2),), settled=(2,)))
    await roll_up(database, 10)
    assert [await reserve(61, 4), await reserve(60, 5)] == ["spent", "reserved"]
    for table in ("ledger", "charges", "session_spending"):
        await database.execute(f"UPDATE {table} SET day = day - 1")
    assert await reserve(100, 6) == "reserved"
    await store.write(Write(lease, 2, release=Release()))
    assert await database.fetchval(LEDGER) == 200


@pytest.mark.parametrize(("per", "days"), [("day", 1), ("month", 31)])
async def test_a_refusal_says_when_the_period_ends(database, per, days):
    store, lease = PostgresStore(database, "", "runner", LEASE), await new_lease(database)
    before = datetime.now(UTC)
    refusal = await store.reserve(lease, Defaults(Budget(tokens=0, per=per)), tokens(1, 1))
    left = timedelta(seconds=refusal.seconds_left)
    end = datetime.combine(datetime.now(UTC) + left, time(), UTC)
    assert before + left <= end and timedelta() < left <= timedelta(days)
    assert per == "day" or end.day == 1


async def test_nobody_waits_for_a_reservation_whose_lease_has_run_out(database):
    store, defaults = PostgresStore(database, "", "runner", LEASE), Defaults(Budget(tokens=100, per="day"))
    dead, living = await new_lease(database), await new_lease(database)
    for _ in range(2):  # The first answer may be lost.
        assert await store.reserve(dead, defaults, tokens(40, 1)) == "reserved"
    assert await store.reserve(living, defaults, tokens(70, 1)) == "busy"
    await database.execute("UPDATE sessions SET due_at = now() WHERE id = $1", dead.session_id)
    assert (await store.reserve(living, defaults, tokens(70, 1))).spent == 40


async def test_a_parent_and_its_children_share_one_session_budget(database):
    store, defaults = (
        PostgresStore(database, "", "runner", LEASE),
        Defaults(session_budget=Budget(tokens=100, per="day")),
    )
    parent, child, sibling, stranger = [await new_lease(database) for _ in range(4)]
    adopt = "UPDATE sessions SET parent_id = $1, agent = 'researcher' WHERE id IN ($2, $3)"
    await database.execute(adopt, parent.session_id, child.session_id, sibling.session_id)
    await store.reserve(child, defaults, tokens(80, 1))
    await store.write(Write(child, 1, charges=(tokens(80, 1),), settled=(1,)))

    for _ in range(2):  # before and after the roll-up
        for lease in (parent, sibling):
            assert (await store.reserve(lease, defaults, tokens(30, 1))).spent == 80
        await roll_up(database, 100)
    assert await store.reserve(stranger, defaults, tokens(30, 1)) == "reserved"

    assert await store.reserve(child, defaults, tokens(10, 2)) == "reserved"
    erase = "SELECT delete_session(agent, key, true) FROM sessions WHERE id = $1"
    assert await database.fetchval(erase, child.session_id) == "done"
    for _ in range(2):
        assert (await store.reserve(parent, defaults, tokens(30, 1))).spent == 90
        await roll_up(database, 100)


async def test_old_rows_get_a_price_even_if_their_route_has_changed_or_gone(database):
    rows = [("main", "new"), ("main", "gpt-4o-mini"), ("gone", "gpt-4o-mini"), ("gone", "homemade")]
    for row in rows:
        await database.execute(
            "INSERT INTO ledger (agent, tenant, day, route, model, input_tokens, usd)"
            "VALUES ('a', '', now(), $1, $2, 1e6, NULL)",
            *row,
        )
    main = Route(protocol="openai-chat", model="new", base_url="http://host", price=Price(input=7, output=9))
    await price_old_rows(database, {"main": main})
    await roll_up(database, 10)
    usd = {row[:2]: row[2] for row in await database.fetch("SELECT route, model, usd::float8 FROM ledger")}
    assert [usd[row] for row in rows] == [7, 0.15, 0.15, None]


@pytest.mark.parametrize(
    ("cache_ttl", "for_an_hour", "usd"), [(None, 0, 5), (None, 1, 5.75), ("1h", 1, 5.75), ("1h", 0, 8)]
)
async def test_a_late_price_charges_writes_for_an_hour_at_their_own_rate(
    database, cache_ttl, for_an_hour, usd
):
    await database.execute(
        "INSERT INTO ledger (agent, tenant, day, route, model, input_tokens, cache_write_tokens,"
        "hour_write_tokens, usd) VALUES ('a', '', now(), 'main', 'm', 4e6, 4e6, $1, NULL)",
        for_an_hour * 10**6,
    )
    price = Price(input=1, output=0, cache_write=1.25)
    main = Route(
        protocol="anthropic-messages", model="m", base_url="http://host", price=price, cache_ttl=cache_ttl
    )
    await price_old_rows(database, {"main": main})
    await roll_up(database, 10)
    assert [row[0] for row in await database.fetch("SELECT usd::float8 FROM ledger")] == [usd]
