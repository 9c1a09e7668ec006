"""A tenant's cap holds, loses nothing, and shows in the ledger."""

from datetime import UTC, datetime, timedelta

import pytest

from newt_runner.adapters.ledger import roll_up
from newtkit.scripted import Call, Failure, Reply
from support.newt import until
from support.world_agent import Gate
from support.world_session import eventually

ROOMY = {"tokens": 10**7, "per": "month"}


@pytest.fixture
async def agent(world):
    agent = await world.agent("capped", max_output_tokens=500)
    agent.otherwise = "Hi."
    return agent


async def put(session, expect=200, **settings):
    return await session.request(
        "PUT", f"/v1/agents/{session.agent.name}/tenants/north", settings, expect=expect
    )


async def usage(session, query=""):
    return await session.request("GET", f"/v1/agents/{session.agent.name}/usage?{query}")


def tokens(sums):
    return sums["usage"]["input_tokens"] + sums["usage"]["output_tokens"]


async def worst_case(session):
    """Read it off the ledger while a call of the tenant's is held."""
    await put(session, budget=ROOMY)
    session.agent.script(gate := Gate("Hi."))
    event = await session.post(tenant="north")
    await gate.reached()
    worst = tokens(await usage(session))
    gate.open()
    await session.ended(event)
    return worst


async def test_a_call_without_a_budget_reserves_nothing(agent, ana):
    agent.script(gate := Gate("Hi."))
    event = await ana.post(tenant="north")
    await gate.reached()
    assert tokens(await usage(ana)) == 0
    gate.open()
    await ana.ended(event)
    assert tokens(await usage(ana)) > 0


async def test_a_turn_waits_at_the_cap_and_goes_on_when_it_is_raised(agent, ana):
    worst = await worst_case(ana)
    spent = tokens(await usage(ana))
    assert 0 < spent < worst
    cap = {"tokens": worst + spent - 1, "per": "day"}
    await put(ana, budget=cap)
    people = [agent.session(key) for key in ("bea", "cal", "dan", "eva")]
    events = [await each.post(tenant="north") for each in people]
    for each, event in zip(people, events, strict=True):
        end = await each.ended(event, fails="budget")
        assert end["will_retry"] and "has no room" in end["error"]
    assert len(agent.seen) == 1
    await agent.session("elsewhere").turn("Hi.", tenant="south")
    await until(lambda: agent.asked("budget"))
    today = datetime.now(UTC).date().isoformat()
    alert = {
        "agent": agent.name,
        "tenant": "north",
        "percent": 100,
        "budget": cap,
        "spent": spent,
        "since": today,
    }
    assert agent.asked("budget") == [alert]

    for each in people:
        await each.idle()
        await each.sql(
            "UPDATE sessions SET retry_at = 'tomorrow', due_at = 'tomorrow' WHERE id = $1 AND owner IS NULL"
        )
    # There is room for one call at a time, so the others wait for reservations, and fail no more.
    await put(ana, budget={"tokens": worst + 5 * spent, "per": "day"})
    for each, event in zip(people, events, strict=True):
        await each.completed(event)
    assert tokens(await usage(ana, "tenant=north")) == 5 * spent


async def test_a_call_larger_than_a_sessions_whole_cap_says_so(agent, ana):
    await put(ana, session_budget={"tokens": 100, "per": "day"})
    end = await ana.ended(event := await ana.post(tenant="north"), fails="budget")
    assert "exceeds the whole cap: the session's budget of 100 tokens a day" in end["error"]
    await ana.request("DELETE", f"/v1/agents/{agent.name}/tenants/north", expect=204)
    await ana.completed(event)


async def test_the_agents_default_binds_every_tenant_without_a_budget_of_its_own(world):
    agent = await world.agent("broke")
    await put(ana := agent.session(), budget=ROOMY)
    await ana.turn("Hi.", tenant="north")
    await agent.session("bea").turn(tenant="south", fails="budget")
    await agent.session("cal").turn(fails="budget")
    assert len(agent.seen) == 1


async def test_a_turn_stopped_after_a_call_keeps_its_work_and_the_messages_that_follow(agent, ana):
    async def save(call):
        await put(ana, budget={"tokens": 1, "per": "day"})
        return "Saved."

    agent.mcp.tool("save", save)
    await put(ana, budget=ROOMY)
    agent.script(Call("save"))
    await ana.ended(first := await ana.post("First.", tenant="north"), fails="budget")
    second = await ana.post("Second.")
    await ana.frame("turn_failed", event_ids=[first, second])
    await ana.idle()
    await put(ana, budget=ROOMY)
    await ana.completed(second)
    assert len(agent.mcp.calls) == 1
    assert [line.split()[-1] for line in await ana.history()] == [
        "First.",
        "save",
        "Saved.",
        "Second.",
        "Hi.",
    ]


async def test_a_compaction_that_the_cap_stopped_runs_when_the_cap_is_raised(agent, ana):
    agent.publish(history_budget=1000)
    agent.checkpoints.append(Call("checkpoint", {"memory": ["We talked."]}))
    await put(ana, budget=ROOMY)
    agent.script(gate := Gate("Long."))
    await ana.post("x" * 4400, tenant="north")
    await gate.reached()
    await ana.sql("UPDATE sessions SET compaction_failures = 10 WHERE id = $1")  # The next pause is a week.
    await put(ana, budget={"tokens": 1, "per": "day"})
    gate.open()
    await ana.frame("turn_failed", code="budget", compaction=True)
    await ana.idle()
    waits = "SELECT compact_at - now() FROM sessions WHERE tenant = 'north'"
    assert await agent.world.database.fetchval(waits) <= timedelta(days=1, seconds=1)
    await put(ana, budget=ROOMY)
    await ana.frame("turn_completed", compaction=True)


async def test_refused_attempts_are_free_and_each_without_usage_costs_a_reservation(agent, ana):
    agent.publish(model="fallback")
    worst = await worst_case(ana)
    before = tokens(await usage(ana))
    broken = Failure(after=Reply("Hal"), ending="disconnect")
    busy = Failure(503, headers={"retry-after": "0"})
    turn = await agent.session("bea").turn(broken, broken, busy, Reply("Hi.", usage=False), tenant="north")
    assert [seen.model for seen in turn.seen] == ["anthropic-messages"] * 2 + ["openai-responses"] * 2
    after = await usage(ana, "by=route")
    assert tokens(after) - before == 3 * worst
    assert [(row["route"], row["attempts"]) for row in after["rows"]] == [
        ("anthropic-messages", 3),
        ("openai-responses", 2),
    ]

    await put(ana, budget={"tokens": tokens(after) + worst + 10, "per": "month"})
    agent.publish(model="openai-chat")
    asked = len(agent.seen)
    await agent.session("cal").turn(broken, tenant="north", fails="budget")
    assert len(agent.seen) == asked + 1
    await until(lambda: len(agent.asked("budget")) == 2)
    assert [alert["percent"] for alert in agent.asked("budget")] == [80, 100]


async def test_a_long_session_goes_on_under_a_cap_that_is_smaller_than_its_prompt_in_bytes(agent, ana):
    agent.publish(model="fallback")
    agent.mcp.tool("look", lambda call: "A result. " * 3000, retention="ephemeral")
    await put(ana, session_budget=ROOMY)
    await ana.turn("Hi.", text="Some words. " * 5000, tenant="north")
    await ana.turn("Hi.")
    await ana.turn(Call("look"), "Hi.")

    async def leave_room(room):
        cap = {"tokens": tokens(await usage(ana)) + room, "per": "month"}
        await put(ana, session_budget=cap)

    await leave_room(30_000)  # History has 60,000 bytes, and about 15,000 tokens.
    await ana.turn("Hi.")

    # The fallback has counted none of it, so it is asked only once there is room for all the bytes.
    await leave_room(30_000)
    agent.filter = lambda seen: seen.model == "anthropic-messages" and Failure(402)
    asked = len(agent.seen)
    await ana.ended(event := await ana.post(), fails="budget")
    assert len(agent.seen) == asked
    await leave_room(80_000)
    await ana.completed(event)
    assert agent.seen[-1].model == "openai-responses"


async def test_a_turn_that_waited_at_its_cap_remembers_what_the_host_had_counted(agent, ana):
    async def leave_room(room):
        await put(ana, budget={"tokens": tokens(await usage(ana)) + room, "per": "month"})

    async def look(call):
        await put(ana, budget={"tokens": 1, "per": "month"})
        return "Found."

    agent.mcp.tool("look", look)
    await put(ana, budget=ROOMY)
    agent.script(Call("look"))
    await ana.ended(event := await ana.post("Some words. " * 5000, tenant="north"), fails="budget")
    await leave_room(30_000)
    await ana.completed(event)


async def test_a_call_that_is_stopped_costs_nothing_unless_it_was_sent(agent, ana):
    agent.publish(model="narrow")  # It has four slots.
    await put(ana, budget=ROOMY)
    agent.script(*[gate := Gate("Hi.")] * 4)
    holders = [agent.session(f"holder{n}") for n in range(4)]
    for each in holders:
        await each.post(tenant="north")
    await gate.reached(4)
    held = tokens(await usage(ana))

    async def reserved_more_than(count):
        return (now := tokens(await usage(ana))) > count and now

    await ana.post("First.", tenant="north")
    waiting = await eventually(lambda: reserved_more_than(held))
    await ana.post("Second.")
    await ana.frame("turn_steered")
    await eventually(lambda: reserved_more_than(waiting))
    for each in (ana, *holders):
        await each.request("POST", "/cancel", expect=202)
        await each.frame("turn_failed", code="cancelled")
        assert tokens(await usage(ana)) == held
    assert len(agent.seen) == 4


async def test_dollars_need_a_price(agent, ana):
    await put(ana, budget={"usd": 5, "per": "month"})
    end = await ana.ended(await ana.post(tenant="north"), fails="budget")
    assert "routes.openai-chat.price" in end["error"]
    unpriced = (await agent.world.agent("mcp")).session()
    assert "routes.openai-chat.price" in (await put(unpriced, 400, budget={"usd": 5, "per": "day"}))["error"]


async def test_the_ledger_prices_turns_and_compactions_and_outlives_their_sessions(agent, ana):
    agent.publish(model="narrow", history_budget=1000)
    agent.checkpoints.append(Call("checkpoint", {"memory": ["We talked."]}))
    await ana.turn("Long.", text="x" * 4400, tenant="north")
    await ana.frame("turn_completed", compaction=True)
    await agent.session("bea").turn("Hi.")
    await ana.idle()
    await ana.request("DELETE", expect=204)

    async def rolled_up():
        return not await agent.world.database.fetchval("SELECT count(*) FROM charges")

    total = await usage(ana, "by=tenant")
    await roll_up(agent.world.database, 1000)
    await eventually(rolled_up)
    assert await usage(ana, "by=tenant") == total
    billed = sum(seen.usage.input_tokens * 2 + seen.usage.output_tokens * 10 for seen in agent.seen)
    assert total["usd"] == pytest.approx(billed / 1e6)
    assert [(row["tenant"], row["sessions"], row["turns"], row["compactions"]) for row in total["rows"]] == [
        (None, 1, 1, 0),
        ("north", 1, 2, 1),
    ]
    today = datetime.now(UTC).date()
    [row] = (await usage(ana, f"by=day&since={today}&until={today}&tenant=north"))["rows"]
    assert (row["day"], row["attempts"]) == (str(today), 2)
    assert (await usage(ana, f"until={today - timedelta(1)}"))["turns"] == 0
