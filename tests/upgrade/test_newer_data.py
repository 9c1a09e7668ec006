"""newt leaves alone what a newer newt has stored, and goes on with the other sessions."""

import pytest

from newtcore.storage import FORMAT
from newtinfra.postgres.compression import decompress
from newtkit.scripted import Call
from support.mcp_servers import approval
from support.world import World
from support.world_agent import OUTWARD, Gate
from support.world_session import eventually

NEWER = (f'"format":{FORMAT}', '"format":99')
# Where a document is, and how a newer newt might have written it.
HISTORY = {
    "a block's format": ("history", "body", *NEWER),
    "a field deep in a block": ("history", "body", '"type":"text"', '"type":"text","mood":1'),
    "a part's tag": ("history", "body", '"type":"text"', '"type":"image"'),
    "the checkpoint": ("history", "checkpoint", '{"memory"', '{"mood":1,"memory"'),
    "the state": ("sessions", "memory", '"last_call"', '"mood":1,"last_call"'),
}
OPEN_TURN = {
    "the journal's format": ("journal", "entries", *NEWER),
    "an entry's tag": ("journal", "entries", '"type":"intended"', '"type":"wished"'),
    "an entry's field": ("journal", "entries", '"call_ids"', '"mood":1,"call_ids"'),
}
EVENT = ("events", "body", '"text"', '"mood":1,"text"')

_STORED = """
SELECT ROW(
    memory, turn, turns, ARRAY(SELECT (body, checkpoint) FROM history WHERE session_id = $1 ORDER BY block),
    ARRAY(SELECT entries FROM journal WHERE session_id = $1 ORDER BY epoch, write),
    ARRAY(SELECT (state, body) FROM events WHERE session_id = $1 ORDER BY inbox_id)
)::text FROM sessions WHERE id = $1
"""


@pytest.fixture(scope="module")
async def running(postgres):
    async with World(await postgres.create_database()) as world:
        yield world


@pytest.fixture
async def ana(running):
    async with running.one_test() as world:
        yield (await world.agent("live", history_budget=1000)).session("ana")


async def rewrite(session, table, column, old, new):
    key = {"sessions": "id = $1", "prefixes": "digest = (SELECT prefix FROM sessions WHERE id = $1)"}
    if table == "journal":  # SQL can edit only plain rows, which newt reads as well.
        for stored in await session.sql("SELECT array_agg(entries) FROM journal WHERE session_id = $1"):
            plain = "UPDATE journal SET entries = $3 WHERE session_id = $1 AND entries = $2"
            await session.sql(plain, stored, decompress(stored))
    changed = await session.sql(
        f"UPDATE {table} SET {column} = convert_to(replace(convert_from({column}, 'UTF8'), $2, $3), 'UTF8')"
        f" WHERE {key.get(table, 'session_id = $1')} AND convert_from({column}, 'UTF8') LIKE '%' || $2 || '%'"
        " RETURNING true",
        old,
        new,
    )
    assert changed


async def waits(session):
    """Its status, once a runner has left it alone."""

    async def look():
        status = await session.status()
        return "newer newt" in (status["last_error"] or "") and status["retry_at"] and status

    return await eventually(look)


async def stays_untouched_until_it_is_understood(session, table, column, old, new):
    """The session has work to do. Writing the document back stands for the start of a newer runner."""
    stored, logged = await session.sql(_STORED), len(session.agent.world.newt.log)
    await session.sql("UPDATE sessions SET paused = false, due_at = now() WHERE id = $1")

    status = await waits(session)
    await session.agent.session("bo").turn("Others go on.")

    assert await session.sql(_STORED) == stored
    assert await session.sql("SELECT deaths FROM sessions WHERE id = $1") == 0
    assert status["last_error"] in session.agent.world.newt.log[logged:]
    await rewrite(session, table, column, new, old)
    session.agent.script("Understood.")
    await session.sql("UPDATE sessions SET due_at = now() WHERE id = $1")
    await session.frame("reply", text="Understood.")
    assert (await session.idle())["last_error"] is None


@pytest.mark.parametrize("change", [*HISTORY.values(), EVENT], ids=[*HISTORY, "an event"])
async def test_a_session_with_newer_data_waits(ana, change):
    ana.agent.checkpoints.append(Call("checkpoint", {"memory": ["Lisbon"]}))
    await ana.turn("Long.", text="x" * 4400)
    await ana.frame("turn_completed", compaction=True)
    await ana.turn("Short.")
    await ana.request("POST", "/pause")
    await ana.post()
    await rewrite(ana, *change)

    if change is not EVENT:
        staff = {"id": "s", "role": "assistant", "text": "Staff."}
        for path, body in (
            ("/fork", {"into": "copy"}),
            ("/history", staff),
            ("/resume", {"file_held": True}),
        ):
            assert "newer newt" in (await ana.request("POST", path, body, expect=503))["error"]
    await stays_untouched_until_it_is_understood(ana, *change)


async def in_a_call(session):
    """The first call never returns, and a repeat returns at once."""
    sending = Gate()
    session.agent.mcp.tool("send", lambda call: "Sent." if sending.visitors else sending(call), **OUTWARD)
    session.agent.script(Call("send"))
    await session.post()
    await sending.reached()


@pytest.mark.parametrize(
    "change", [*OPEN_TURN.values(), ("prefixes", "body", *NEWER)], ids=[*OPEN_TURN, "the prefix"]
)
async def test_an_open_turn_with_newer_data_waits_and_keeps_its_key(ana, change):
    await in_a_call(ana)
    await ana.frame("tool_started")
    await ana.lose_runner()
    await rewrite(ana, *change)

    await stays_untouched_until_it_is_understood(ana, *change)

    assert ana.agent.keys() == ana.agent.keys()[:1] * 2


async def test_a_cancel_does_not_make_a_runner_claim_it_over_and_over(ana):
    await in_a_call(ana)
    await ana.lose_runner()
    await rewrite(ana, "journal", "entries", *NEWER)

    await ana.request("POST", "/cancel", expect=202)
    await ana.sql("UPDATE sessions SET due_at = now(), failures = 9 WHERE id = $1")

    await waits(ana)
    assert await ana.sql("SELECT due_at > now() + '10 s' FROM sessions WHERE id = $1")


async def test_the_gateway_shows_and_answers_nothing_that_it_cannot_read(ana):
    ana.agent.mcp.tool("pay", lambda call: approval("Pay?"), **OUTWARD)
    [asked] = (await ana.turn(Call("pay"), "May I?")).of("approval_requested")
    await rewrite(ana, "history", "body", *NEWER)
    await rewrite(ana, "sessions", "memory", '"tool"', '"only_staff":true,"tool"')

    answers = {"answers": {"confirm": {"approved": True}}}
    refusals = [
        await ana.request("GET", "/history", expect=503),
        await ana.request("GET", "/approvals", expect=503),
        await ana.request("POST", f"/approvals/{asked['approval_id']}", answers, expect=503),
    ]

    assert "format 99" in refusals[0]["error"] and all("only_staff" in r["error"] for r in refusals[1:])


async def test_a_running_turn_stops_for_a_steer_that_it_cannot_read(ana):
    ana.agent.script(thinking := Gate())
    await ana.post()
    await thinking.reached()
    await ana.request("POST", "/pause")
    await ana.post("Stop!")
    await rewrite(ana, "events", "body", '"text":"Stop!"', '"mood":1,"text":"Stop!"')
    ana.agent.otherwise = thinking

    await ana.request("POST", "/resume", {})

    assert (await waits(ana))["pending_events"] == 2
    assert await ana.history() == []


async def test_a_turn_that_cannot_be_replayed_is_not_dead_once_it_may_have_had_an_effect(ana):
    ana.agent.world.expects_traceback = True
    await in_a_call(ana)
    await ana.lose_runner()
    await rewrite(ana, "journal", "entries", '"call_ids":["', '"call_ids":["never asked for","')

    await ana.sql("UPDATE sessions SET deaths = 4, due_at = now() WHERE id = $1")

    await ana.ended("m1", fails="crashed")
    assert await ana.events("dead") == await ana.events("pending") == []
    [seen] = (await ana.turn("Fine.", text="And now?")).seen
    assert "Hello." in seen.text and "send: outcome unknown" in seen.text and len(ana.agent.mcp.calls) == 1
