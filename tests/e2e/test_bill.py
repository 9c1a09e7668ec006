"""What keeps the model's bill low: a cache lifetime that suits the session, and no needless built-ins."""

import dataclasses
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from newt_cli.replay.comparison import cost_of
from newt_cli.report.costs import Report, from_ledger
from newtapi.records import TurnRecord
from newtapi.responses import AgentUsage
from newtcore.codec import encode, restore
from newtcore.prompt.prefix import Options
from newtcore.session.state import SessionState
from newtinfra.settings.routes import Price, Route
from newtkit.scripted import Call, Reply
from support.mcp_servers import text
from support.turns import prefix
from support.world_agent import END, compacting, page, read

NOTE = {"uri": "file:///a.bin", "mimeType": "application/octet-stream", "blob": "aGk="}


async def pause(world, session, minutes):
    state = restore(await session.sql("SELECT memory FROM sessions WHERE id = $1"), SessionState)
    last_call = replace(state.last_call, at=state.last_call.at - timedelta(minutes=minutes))
    await session.sql(
        "UPDATE sessions SET memory = $2 WHERE id = $1", encode(replace(state, last_call=last_call))
    )
    world.model_ahead += 60 * minutes


async def test_history_is_cached_for_an_hour_while_a_session_pauses_for_minutes(world):
    agent = await world.agent(model="anthropic-messages")
    agent.publish(instructions=agent.instructions + " Be kind." * 300)
    agent.context = {"instructions": "History does not keep this."}
    ana = agent.session()
    await ana.turn(END)

    lifetimes, cached = [], []
    for minutes in (1, 10, 1, 50, 90):
        await pause(world, ana, minutes)
        [seen] = (await ana.turn(END)).seen
        *history, scratch = (block.ttl for block in seen.blocks if block.ttl)
        assert scratch == 300
        lifetimes.append(set(history))
        cached.append(seen.usage.cached_tokens > 0)
    assert lifetimes == [{300}, {3600}, {3600}, {3600}, {300}]
    assert cached == [True, False, True, True, False]


async def test_a_report_and_a_replay_price_writes_for_an_hour_at_their_own_rate(world):
    agent = await world.agent(model="anthropic-messages")
    agent.publish(instructions=agent.instructions + " Be kind." * 300)
    ana = agent.session()
    await ana.turn("Hello.")
    await pause(world, ana, 10)
    await ana.turn("Hello again.")
    short, long = (seen.usage.cache_write_tokens for seen in agent.seen)
    price = Price(input=1e6, output=0, cached=0, cache_write=1.25e6)
    by_turn = Report()

    records = msgspec.convert(await ana.turns(), list[TurnRecord])
    for record in records:
        by_turn.add(record, lambda *_: price)
    ledger = msgspec.convert(await ana.request("GET", f"/v1/agents/{agent.name}/usage?by=route"), AgentUsage)
    by_ledger = from_ledger(ledger, lambda *_: price, reprice=True)
    call = records[0].model_calls[0]
    routes = {
        call.route: Route(protocol="anthropic-messages", model=call.model, base_url="http://h", price=price)
    }
    replayed = sum(cost_of(record, routes) for record in records)

    assert short and long
    assert [by_turn.total.cost, by_ledger.total.cost, replayed] == [
        pytest.approx(1.25 * short + 2 * long)
    ] * 3


async def test_the_start_of_a_turn_that_history_keeps_is_written_to_the_cache_once(world):
    agent = await world.agent(model="anthropic-messages")
    agent.publish(instructions=agent.instructions + " Be kind." * 300)
    agent.mcp.tool("save", lambda call: "A long receipt. " * 100)
    ana = agent.session()
    await ana.turn("Hello.")
    await pause(world, ana, 10)

    saving = await ana.turn(Call("save", {"note": "abc " * 500}), "Saved.", text="def " * 500)
    await pause(world, ana, 10)
    [later] = (await ana.turn("OK.")).seen

    assert [block.ttl for block in saving.seen[1].blocks[-2:]] == [3600, 300]  # the call and its result
    assert later.usage.cached_tokens > saving.seen[0].input_tokens + 500
    assert later.usage.cache_write_tokens < 250


async def test_a_session_that_was_idle_reads_the_shared_prefix_whatever_follows_its_event(world):
    agent = await world.agent(model="anthropic-messages")
    agent.publish(instructions=agent.instructions + " Be kind." * 300)
    ana = agent.session()
    for _ in range(12):  # A host looks only 20 blocks back from a marker.
        await ana.turn("OK.")
    await pause(world, ana, 90)
    await agent.session("bo").turn("Hello.")

    [typed] = (await ana.turn("{}", output_schema={"type": "object"})).seen
    [later] = (await ana.turn("OK.")).seen

    assert typed.usage.cached_tokens > 600
    assert later.usage.cache_write_tokens < 60


@pytest.mark.parametrize(
    ("model", "advice", "listed"),
    [
        ("anthropic-messages", "", False),
        ("anthropic-messages", " Save with `batch`.", True),
        ("openai-chat", "", True),
        ("fallback", "", True),
    ],
)
async def test_batch_is_listed_if_a_route_or_the_app_needs_it_and_always_runs(world, model, advice, listed):
    agent = await world.agent(model=model)
    agent.publish(instructions=agent.instructions + advice)
    agent.mcp.tool("save", lambda call: "Saved.")

    turn = await agent.session().turn(Call("batch", {"calls": [{"name": "save", "arguments": {}}]}), "OK.")

    assert ["batch" in seen.tools for seen in turn.seen] == [listed] * 2
    assert "Saved." in turn.seen[1].last_results[0].content


async def test_page_tools_are_listed_from_the_first_page_on(world):
    agent = await world.agent(model="anthropic-messages")
    agent.mcp.tool("save", lambda call: text("Saved.", _meta={"newt/pages": [page("a.md", "new")]}))
    ana = agent.session()

    turn = await ana.turn(Reply(calls=[Call("save")], reasoning="Hm."), read("a.md"), END)
    later, other = await ana.turn(END), await agent.session("bo").turn(END)

    listed = [
        {"read_file", "glob", "grep"} & seen.tools.keys() for seen in turn.seen + later.seen + other.seen
    ]
    assert list(map(len, listed)) == [0, 3, 3, 3, 0]
    assert turn.results[-1] == "new"


async def test_page_tools_are_listed_from_the_first_file_on_and_in_a_fork(world):
    agent = await world.agent()
    agent.mcp.tool("draw", lambda call: {"content": [{"type": "resource", "resource": NOTE}]})
    ana = agent.session()

    turn = await ana.turn(Call("draw"), END)
    await ana.request("POST", "/fork", {"into": "copy"}, expect=201)
    forked = await agent.session("copy").turn(END)

    assert ["read_file" in seen.tools for seen in turn.seen + forked.seen] == [False, True, True]


async def test_the_tools_of_compaction_are_listed_once_history_is_long_and_then_stay(world):
    agent = await world.agent(model="anthropic-messages", history_budget=20_000)
    agent.checkpoints.append(Call("checkpoint", {"memory": ["We talked."]}))
    ana = agent.session()

    for tokens in (10, 9000, 12_000, 10):
        await ana.turn("OK.", text="abc " * tokens, priority="background")

    listed = [len({"checkpoint", "search_history"} & seen.tools.keys()) for seen in agent.seen]
    assert listed == [0, 0, 2, 2, 2]
    *_, before, compaction, after = agent.seen
    assert compacting(compaction) and compaction.usage.cached_tokens > 9000
    assert compaction.tools == before.tools == after.tools
    assert after.input_tokens < 8000


async def test_a_short_history_that_overflows_the_model_is_compacted_with_the_tool_listed(world):
    agent = await world.agent()
    agent.checkpoints += [Call("checkpoint", {"memory": ["We talked."]})] * 3  # one for each pass
    ana = agent.session()
    for _ in range(3):
        await ana.turn("OK.", text="abc " * 2000)
    world.model.rules = dataclasses.replace(world.model.rules, context_window=5000)
    agent.script("It fits now.")

    await ana.completed(await ana.post("And now?"))

    assert {"checkpoint" in seen.tools for seen in agent.seen if compacting(seen)} == {True}
    world.model.refusals.clear()


def test_an_agent_chooses_its_built_ins():
    chosen = prefix(options=Options(builtin_tools=("remember",)))
    assert chosen.builtin_names == {"remember", "end_turn", "checkpoint"}
    assert prefix(options=Options(builtin_tools=("batch",))).names_batch and not prefix().names_batch
