"""Today's newt opens all that the released commit de9e82e stored. make_dump.py shows what that is."""

import json
import subprocess
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import asyncpg
import pytest

from newtinfra.postgres.migrate import migrate
from newtkit.scripted import Call
from newtlocal.programs import find_postgres
from support.newt import until
from support.world import World
from support.world_agent import OUTWARD
from support.world_session import eventually

DUMP = Path(__file__).with_name("de9e82e.sql").read_text()
FACTS = json.loads(Path(__file__).with_name("de9e82e.json").read_text())
THIRD_PARTYS_CUSTOMER = "+351900000000"
UNFINISHED = ("sending", THIRD_PARTYS_CUSTOMER, "thinking", "timers")

_TIMES = """
SELECT table_name, column_name FROM information_schema.columns
WHERE table_schema = 'public' AND data_type = 'timestamp with time zone'
"""
_MOVE_SERVER = """
UPDATE prefixes SET body = convert_to(replace(convert_from(body, 'UTF8'), $1, $2), 'UTF8')
"""
_COLLECTED = """
INSERT INTO events (session_id, id, inbox_id, steers, interactive, received_at, hold, body)
SELECT 1, 'c' || n, 1000 + n, false, true, now() + n * interval '50 seconds', interval '1 minute', '{}'
FROM generate_series(0, 6) n RETURNING session_id, received_at
"""


async def restore(url, servers):
    """Load the dump as if it were two minutes old, with its MCP servers at the addresses in `servers`."""
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(f"{DUMP}; RESET ALL")
        made_at = datetime.fromisoformat(FACTS["made_at"])
        shift = await connection.fetchval("SELECT now() - interval '2 minutes' - $1::timestamptz", made_at)
        for table, column in await connection.fetch(_TIMES):
            await connection.execute(f"UPDATE {table} SET {column} = {column} + $1", shift)
        # In two steps, since one server's new port may be another's old one.
        await connection.executemany(
            _MOVE_SERVER, [(FACTS["servers"][name], f"<{name}>") for name in servers]
        )
        await connection.executemany(_MOVE_SERVER, [(f"<{name}>", url) for name, url in servers.items()])
    finally:
        await connection.close()


class Upgraded(World):
    """The application is up before newt starts, because newt resumes the open turns at once."""

    @asynccontextmanager
    async def _newt(self, config, env):
        async with self._borrowed:
            self.shop = await self.agent("live", history_budget=1000)
            self.timers, self.hooked = await self.agent("timers"), await self.agent("webhook")
            self.carrier = await self.mcp()
            self.carrier.tool("ship", lambda call: "Shipped.", **OUTWARD)
            self.shop.bootstrap["mcp_servers"].append({"name": "carrier", "url": self.carrier.url})
            self.shop.mcp.tool("save", lambda call: "Saved.")
            for name in ("send", "pay"):
                self.shop.mcp.tool(name, lambda call: "Done.", **OUTWARD)
            self.shop.otherwise = self.timers.otherwise = "After the upgrade."
            servers = {name: agent.mcp.url for name, agent in self.agents.items()}
            await restore(self.database_url, servers | {"carrier": self.carrier.url})
            async with super()._newt(config, env) as newt:
                try:
                    yield newt
                finally:
                    for agent in self.agents.values():
                        for session in agent._sessions.values():
                            session.follow().cancel()


async def answered(session, entries):
    """Its history as lines, once that has more than this many entries and ends with the agent's new reply."""

    async def look():
        return len(await session.entries()) > entries and (await session.history())[-1].endswith("upgrade.")

    await eventually(look)
    await session.idle()
    return await session.history()


@pytest.fixture(scope="module")
async def world(postgres):
    """Once the open turns and the timer have ended."""
    async with Upgraded(await postgres.create_database()) as world:
        for key in UNFINISHED:
            await answered((world.timers if key == "timers" else world.shop).session(key), 0)
        world.history = {
            path: await world.shop.session("long").request("GET", f"{path}/history")
            for path in FACTS["history"]
        }
        world.first_calls = [*world.shop.mcp.calls, *world.carrier.calls]
        yield world
        assert not world.errors and not world.model.refusals and "Traceback" not in world.newt.log


async def test_history_is_the_same(world):
    for path, before in FACTS["history"].items():
        now = world.history[path]
        if path.rpartition("/")[2].replace("%2B", "+") in UNFINISHED:
            assert now["entries"][: len(before["entries"])] == before["entries"]
        else:
            assert now == before


async def test_a_session_token_still_sees_the_assistants_text(world):
    def said(history):
        messages = [entry["entry"] for entry in history["entries"] if entry["entry"]["role"] == "assistant"]
        return [part["text"] for message in messages for part in message["parts"] if part["type"] == "text"]

    assert any(map(said, FACTS["history"].values()))
    for path, before in FACTS["history"].items():
        ask = world.shop.session("long").request
        token = (await ask("POST", f"{path}/tokens", expect=201))["token"]
        shown = await ask("GET", f"{path}/history", headers={"Authorization": f"Bearer {token}"})
        assert said(shown)[: len(said(before))] == said(before)


async def test_open_turns_finish_under_their_first_keys_and_repeat_nothing_that_had_a_result(world):
    calls = [(call.params["name"], call.meta["newt/idempotency_key"]) for call in world.first_calls]

    assert calls == list(FACTS["keys"].items())
    assert "result: Done." in await world.shop.session("sending").history()
    assert "result: Shipped." in await world.shop.session(THIRD_PARTYS_CUSTOMER).history()
    assert await world.shop.session("thinking").history() == [
        "user: Save this.",
        "call: save",
        "result: Saved.",
        "user: And be brief.",
        "assistant: After the upgrade.",
    ]


async def test_the_webhook_is_delivered(world):
    [body] = await until(lambda: world.hooked.asked("webhook"))

    assert FACTS["webhook"].items() <= body.items()


async def test_the_due_timer_fires_and_the_other_waits(world):
    session = world.timers.session("timers")

    assert "Call the bank." in (await session.history())[-2]
    assert [event["text"] for event in await session.events("scheduled")] == ["Next month."]


@pytest.mark.parametrize("key", ["long", "fork"])
async def test_a_prompt_holds_the_checkpoint_and_the_turns_after_it(world, key):
    [seen] = (await world.shop.session(key).turn("Fine.", id="new")).seen

    assert all(words in seen.text for words in ("Lisbon, a cat", "The order shipped.", "Staff here."))
    assert "Long ago." not in seen.text


async def test_a_dead_event_can_be_retried_and_a_held_one_resumed(world):
    dead, paused = world.shop.session("dead"), world.shop.session("paused")
    assert [event["text"] for event in await dead.events("dead")] == ["Refused."]
    assert (await paused.status())["paused"]

    await dead.request("POST", "/events/m1/retry", expect=202)
    await paused.request("POST", "/resume", {})

    assert (await answered(dead, 0))[-2] == "user: Refused."
    assert (await answered(paused, 2))[-2] == "user: Held for staff."


async def test_an_open_approval_can_be_answered(world):
    session = world.shop.session("asked")
    [question] = (await session.request("GET", "/approvals"))["approvals"]
    assert datetime.fromisoformat(question["expires_at"]) > datetime.now(UTC) + timedelta(days=6)

    answers = {"answers": {"confirm": {"approved": True}}}
    await session.request("POST", f"/approvals/{question['id']}", answers, expect=202)

    await answered(session, 0)
    [paid] = [call.params for call in world.shop.mcp.calls if call.arguments == {"euros": 40}]
    assert paid["requestState"] == "signed state"
    assert paid["inputResponses"] == {"confirm": {"action": "accept", "content": {"approved": True}}}


async def test_an_answer_that_was_never_used_is_dropped_and_its_question_takes_a_new_one(world):
    session = world.shop.session("answered")
    await session.turn(Call("pay", {"euros": 50, "_input": {}}), "Fine.", id="new", kind="signal")
    assert not [call for call in world.shop.mcp.calls if call.arguments == {"euros": 50}]

    [question] = (await session.request("GET", "/approvals?state=open"))["approvals"]
    answers = {"answers": {"confirm": "decline"}}
    await session.request("POST", f"/approvals/{question['id']}", answers, expect=202)

    async def calls():
        return [call.params for call in world.shop.mcp.calls if call.arguments == {"euros": 50}]

    assert [call["inputResponses"] for call in await eventually(calls)] == [
        {"confirm": {"action": "decline"}}
    ]


async def test_a_collected_event_keeps_its_longest_wait(database_url):
    await restore(database_url, {})
    connection = await asyncpg.connect(database_url)
    try:
        session, first = await connection.fetchrow(_COLLECTED)
        await migrate(connection)
        due = await connection.fetchval("SELECT posted FROM inbox_due($1)", session)
    finally:
        await connection.close()

    assert due == first + timedelta(minutes=5)


async def schema(url):
    """Comments and psql's commands are left out: they hold a version and a random key."""
    dump = subprocess.check_output([await find_postgres(None) / "pg_dump", "--schema-only", url], text=True)
    return [line for line in dump.splitlines() if not line.startswith(("--", "\\"))]


async def test_an_upgraded_database_has_the_schema_of_a_fresh_one(world, database_url):
    connection = await asyncpg.connect(database_url)
    await migrate(connection)
    await connection.close()

    assert await schema(world.database_url) == await schema(database_url)


async def test_the_ledger_starts_with_all_that_the_sessions_had_used(world):
    sums = "SELECT agent, sum(turns) turns, sum(input_tokens) i, sum(output_tokens) o FROM {} GROUP BY agent"
    columns = "agent, turns, input_tokens, output_tokens"
    ledger = f"(SELECT {columns} FROM ledger UNION ALL SELECT {columns} FROM charges) entries"

    async def agree():  # Other tests' turns may be under way, and a session counts a turn only at its end.
        query = f"{sums.format('sessions')} EXCEPT {sums.format(ledger)}"
        return not await world.database.fetch(query)

    await eventually(agree)
