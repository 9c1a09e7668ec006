"""The ways in which the obvious SQL is wrong, each forced on a real server."""

import asyncio
import json
import random

import asyncpg

from newt_gateway.adapters.postgres.inbox import PostgresInbox
from newt_gateway.names import SessionName
from newt_gateway.store import Duplicate, Posting
from newtcore.session.events import Event
from support.gateway import PATIENCE
from support.stores import put_off

ACCEPT = """
SELECT * FROM accept_events(
    array_fill('assistant'::text, ARRAY[cardinality($1::text[])]), $1, '{}', $2,
    array_fill(true, ARRAY[cardinality($1)]), array_fill(false, ARRAY[cardinality($1)]),
    array_fill(true, ARRAY[cardinality($1)]), '{}', '{}',
    array_fill('{"id":"","text":""}'::bytea, ARRAY[cardinality($1)]),
    array_fill('{"type":"received","inbox_id":'::bytea, ARRAY[cardinality($1)]),
    array_fill('}'::bytea, ARRAY[cardinality($1)]), '{}', 1000, 5
)
"""


def accept(connection, keys, event_id):
    """One batch, without the group commit whose retries would hide a failure."""
    return connection.fetch(ACCEPT, keys, [event_id] * len(keys))


async def test_one_batch_numbers_a_sessions_events_in_order_and_a_duplicate_takes_no_number(api):
    store = PostgresInbox(api.database, 1000)
    items = [("ana", "a"), ("bo", "a"), ("ana", "b"), ("ana", "a"), ("ana", "c")]
    postings = [Posting(SessionName("assistant", key), Event(name, "hi"), True, None) for key, name in items]

    a, other, b, repeat, c = await asyncio.gather(*map(store.accept, postings))

    assert await api.database.fetchval("SELECT count(DISTINCT xmin::text) FROM events") == 1
    assert [each.received.last_seq for each in (a, b, c, other)] == [1, 2, 3, 1]
    assert (b.inbox_id, c.inbox_id) == (a.inbox_id + 1, a.inbox_id + 2)
    assert repeat == Duplicate(a.inbox_id, Event("a", "hi"))
    assert json.loads(c.received.lines[0]) == {"type": "received", "event_id": "c", "inbox_id": c.inbox_id}
    assert (await api.get("ana"))["live_seq"] == 3


async def test_an_accept_that_loses_to_a_delete_goes_to_a_new_session(api):
    await api.post("ana", "old")
    old = await api.row("ana")
    async with api.transaction() as deleting:
        await deleting.execute("SELECT delete_session('assistant', 'ana', false)")
        posting = await put_off(api.post("ana", "new"))

    assert (await posting).status_code == 202
    new = await api.row("ana")
    assert (new["id"] > old["id"], new["live_seq"]) == (True, 2)
    assert await api.event_ids("ana") == ["new"]


async def test_a_delete_that_waited_for_an_accept_erases_its_event_too(api):
    await api.post("ana")
    async with api.transaction() as accepting:
        await accept(accepting, ["ana"], "late")
        deleting = asyncio.create_task(api.http.delete("ana"))
        await api.until_blocked()

    assert (await deleting).status_code == 204
    assert await api.database.fetchval("SELECT count(*) FROM events") == 0


async def test_a_delete_that_waited_for_a_claim_sees_the_lease(api):
    await api.post("ana")
    async with api.transaction() as claiming:
        await claiming.execute("UPDATE sessions SET owner = 'r', due_at = now() + interval '1m'")
        deleting = asyncio.create_task(api.http.delete("ana"))
        await api.until_blocked()

    assert (await deleting).status_code == 409


async def test_a_withdrawal_that_waited_for_a_claim_is_too_late(api):
    inbox_id = (await api.post("ana")).json()["inbox_id"]
    async with api.transaction() as claiming:
        await claiming.execute("UPDATE sessions SET taken = $1", [inbox_id])
        withdrawing = asyncio.create_task(api.http.delete("ana/events/m1"))
        await api.until_blocked()

    assert (await withdrawing).status_code == 409


async def test_an_accept_that_waited_for_a_release_leaves_the_session_due(api):
    await api.post("ana")
    await api.lease("ana")
    await api.settle("m1", "consumed")
    async with api.transaction() as releasing:
        await releasing.execute("UPDATE sessions SET owner = NULL, due_at = NULL")
        posting = await put_off(api.post("ana", "m2"))

    await posting
    row = await api.row("ana")
    assert row["due_at"] <= row["now"]


async def test_batches_that_create_sessions_in_opposite_orders_do_not_deadlock(api):
    # The middle session stops both batches, by when each would hold its own first session if it went in
    # the order given.
    async with api.transaction() as obstacle:
        await accept(obstacle, ["b"], "obstacle")
        batches = asyncio.gather(
            accept(api.database, ["a", "b", "c"], "up"), accept(api.database, ["c", "b", "a"], "down")
        )
        await api.until_blocked(2)
    assert [row["outcome"] for rows in await batches for row in rows] == ["stored"] * 6


async def test_a_batch_skips_a_locked_session_and_stores_the_rest(api):
    await api.post("b")
    async with api.transaction() as obstacle:
        await accept(obstacle, ["b"], "obstacle")
        rows = await accept(api.database, ["a", "b", "c"], "up")
    assert sorted(row[:2] for row in rows) == [(1, "stored"), (2, "locked"), (3, "stored")]


async def test_rival_batches_leave_no_gap_and_commit_inbox_ids_in_order(api):
    keys = [f"k{n}" for n in range(12)]

    async def writer(seed):
        chance = random.Random(seed)
        for n in range(10):
            left = chance.sample(keys, len(keys))
            while left:
                rows = await accept(api.database, left, f"{seed}.{n}")
                left = [left[row["item"] - 1] for row in rows if row["outcome"] == "locked"]

    await asyncio.gather(*map(writer, range(4)))
    rows = await api.database.fetch(
        "SELECT array_agg(last_seq ORDER BY last_seq), array_agg(lines ORDER BY last_seq)"
        " FROM frames GROUP BY session_id"
    )
    assert len(rows) == len(keys)
    for numbers, lines in rows:
        inbox_ids = [json.loads(line)["inbox_id"] for line in lines]
        assert (numbers, inbox_ids) == (list(range(1, 41)), sorted(inbox_ids))


async def test_a_batch_of_any_size_notifies_once_and_keeps_the_leases(api):
    await api.database.execute(
        """
        INSERT INTO sessions (id, agent, key, owner, due_at) OVERRIDING SYSTEM VALUE
        SELECT 9000000000000000000 + n, 'assistant', n, 'r', '2999-01-01Z' FROM generate_series(1, 500) n
        """
    )
    heard = asyncio.Queue()
    listener = await asyncpg.connect(api.database.url)
    await listener.add_listener("newt_wake", lambda *call: heard.put_nowait(call[-1]))

    assert len(await accept(api.database, [str(n) for n in range(1, 501)], "m1")) == 500
    await api.post("unowned")
    await api.database.execute("NOTIFY newt_wake, 'the end'")

    async with asyncio.timeout(PATIENCE):
        assert (await heard.get()).startswith("9000000000000000001,9000000000000000002,")
        assert await heard.get() == "the end"
    await listener.close()
    assert await api.database.fetchval("SELECT count(*) FROM sessions WHERE due_at = '2999-01-01Z'") == 500


async def stalled_fork(api, meanwhile):
    """A fork that has found its source, and waits to create its target while `meanwhile` runs."""
    async with api.transaction() as rival:
        await rival.execute("SAVEPOINT s; INSERT INTO sessions (agent, key) VALUES ('assistant', 'copy')")
        forking = asyncio.create_task(api.http.post("ana/fork", json={"into": "copy"}))
        await api.until_blocked()
        await meanwhile
        await rival.execute("ROLLBACK TO s")
    return await forking


async def test_a_fork_that_races_a_commit_counts_exactly_what_it_copied(api):
    await api.post("ana")
    await api.commit("ana", "one")

    response = await stalled_fork(api, api.commit("ana", "two", "three", checkpoint=b"{}", live_from=1))

    assert (response.json()["history_entries"], await api.texts("copy")) == (3, ["one", "two", "three"])
    row = await api.row("copy")
    assert (row["blocks"], row["live_from"]) == (2, 1)


async def test_a_fork_that_races_a_delete_makes_no_empty_copy(api):
    await api.post("ana")
    await api.commit("ana", "one")

    assert (await stalled_fork(api, api.http.delete("ana"))).status_code == 404
    assert await api.row("copy") is None


async def test_an_id_that_looks_like_json_stays_text_in_its_frame(api):
    event = Event('"inbox_id":0 é', "hi")
    stored = await PostgresInbox(api.database, 1).accept(Posting(SessionName("a", "k"), event, True, None))
    line = rf'{{"type":"received","event_id":"\"inbox_id\":0 é","inbox_id":{stored.inbox_id}}}'
    assert stored.received.lines == (line.encode(),)
