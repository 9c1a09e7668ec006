"""An agent that is only an MCP server."""

import asyncio
import hashlib
import re
from collections import Counter

import pytest
from starlette.responses import Response

from newtkit.scripted import Call
from support.mcp_servers import LEGACY, MODERN, text
from support.newt import until
from support.world import World, both_versions
from support.world_agent import END, Gate, read
from support.world_session import eventually

GLOB = Call("glob", {"pattern": "**"})


def resource(name, content, session="ana", **fields):
    return {"uri": f"app://{session}/{name}", "name": name, "text": content, **fields}


def watched(agent):
    """The URIs of each open subscription to resources."""
    wanted = [params["notifications"] for params in agent.mcp.subscriptions]
    return [sorted(kinds["resourceSubscriptions"]) for kinds in wanted if "resourceSubscriptions" in kinds]


def until_result(call, expected, then):
    """A model's step. A notification has a stream of its own, so a read that comes just then may miss it."""

    async def step(seen):
        if seen.last_results[0].content == expected:
            return then
        await asyncio.sleep(0.025 * 3 ** (seen.step - 1))
        return call

    return step


@pytest.fixture
async def agent(world, version):
    return await world.agent("mcp", mcp=version)


@both_versions
async def test_the_server_gives_the_instructions_tools_skills_and_each_sessions_pages(agent, ana):
    agent.mcp.page_size = 2
    agent.mcp.tool("save")
    agent.mcp.skill("refunds")
    agent.mcp.resources = lambda session: [
        resource("tasks.md", f"Tasks of {session}.", session),
        {"uri": "app://logo", "name": "logo.png", "blob": "AAAA"},
        {"uri": "skill://refunds/SKILL.md", "name": "SKILL.md"},
        resource("notes.md", "Notes.", session),
    ]

    turn = await ana.turn([GLOB, read("tasks.md")], [Call("save"), END])
    other = await agent.session("bo").turn(read("tasks.md"), END)

    seen = turn.seen[0]
    assert seen.system.startswith(agent.instructions) and f"- {agent.name}/refunds: " in seen.system
    assert (seen.model, seen.max_tokens, seen.effort) == ("openai-chat", 4096, None)
    assert turn.results == ["notes.md\ntasks.md", "Tasks of ana."] and other.results == ["Tasks of bo."]
    digest = f"sha256:{hashlib.sha256(b'Tasks of ana.').hexdigest()}"
    assert agent.mcp.calls[0].meta["newt/pages_read"] == [{"path": "tasks.md", "version": digest}]
    assert {request.headers["authorization"] for request in agent.mcp.requests} == {f"Bearer {agent.token}"}
    assert agent.requests == []


@both_versions
async def test_a_tool_invalidates_resources_by_their_key_or_uri_and_the_listing_follows(agent, ana):
    keyed = {"_meta": {"newt/key": ["customer", "profile"]}}
    agent.mcp.resources = lambda _: [resource("a.md", "old", **keyed), resource("b.md", "old")]

    def save(call):
        agent.mcp.resources = lambda _: [resource("c.md", "new", **keyed), resource("b.md", "new")]
        return text("Saved.", _meta={"newt/invalidate": [["app://ana/b.md"]]})

    agent.mcp.tool("save", save, invalidates=[["customer"]])
    turn = await ana.turn(GLOB, Call("save"), Call("grep", {"pattern": "."}), END)

    assert turn.results[1:] == ["Saved.\n(workspace pages changed: a.md, b.md)", "b.md:1:new\nc.md:1:new"]


async def test_an_update_makes_its_page_stale_and_the_subscription_ends_with_the_turn(agent, ana):
    agent.mcp.resources = lambda _: [resource("a.md", "old"), resource("b.md", "old")]

    async def change(seen):
        await until(lambda: watched(agent) == [["app://ana/a.md", "app://ana/b.md"]])
        agent.mcp.resources = lambda _: [resource("a.md", "new"), resource("b.md", "new")]
        await agent.mcp.resource_changed("app://ana/a.md")
        return search

    search = Call("grep", {"pattern": "."})
    agent.otherwise = until_result(search, "a.md:1:new\nb.md:1:old", END)
    await ana.turn(GLOB, change)  # the first step waits for the pages to load

    await until(lambda: watched(agent) == [])


async def test_a_changed_list_makes_every_page_stale_and_the_subscription_follows_it(agent, ana):
    agent.mcp.resources = lambda _: [resource("a.md", "old")]

    async def change(seen):
        await until(lambda: watched(agent))
        agent.mcp.resources = lambda _: [resource("b.md", "new")]
        await agent.mcp.resource_changed()
        return GLOB

    async def end(seen):
        await until(lambda: watched(agent) == [["app://ana/b.md"]])
        return END

    agent.otherwise = until_result(GLOB, "b.md", end)
    await ana.turn(GLOB, change)


async def test_an_update_just_before_a_subscription_begins_is_not_lost(agent, ana):
    """Neither before the turn's first, nor before the one that follows a new listing."""
    pages = {"a.md": 0}
    agent.mcp.resources = lambda _: [resource(name, str(count)) for name, count in pages.items()]

    def update_unheard(seen):
        if "resourceSubscriptions" in seen.body["params"]["notifications"]:
            pages.update({name: count + 1 for name, count in pages.items()})

    agent.mcp.overrides["subscriptions/listen"] = update_unheard
    agent.mcp.tool("add", lambda call: pages.update({"b.md": 0}) or "Added.", invalidates=[[]])
    search = Call("grep", {"pattern": "."})

    turn = await ana.turn(search, Call("add"), search, END)

    assert (turn.results[0], turn.results[2]) == ("a.md:1:1", "a.md:1:2\nb.md:1:1")
    assert len(agent.mcp.seen("resources/read")) == 1 + 2 + 2


async def test_a_cut_subscription_makes_every_page_stale_and_is_opened_again(agent, ana):
    agent.mcp.resources = lambda _: [resource("a.md", "old")]

    def cut(seen):
        agent.mcp.resources = lambda _: [resource("a.md", "new")]
        agent.mcp.cut()
        return read("a.md")

    async def end(seen):
        await until(lambda: watched(agent) == [["app://ana/a.md"]])
        return END

    agent.otherwise = until_result(read("a.md"), "new", end)
    assert (await ana.turn(read("a.md"), cut)).results[0] == "old"


async def test_a_refused_subscription_costs_later_turns_no_reconnect_and_no_second_listing(agent, ana):
    agent.mcp.resources = lambda _: [resource("a.md", "Text.")]
    agent.mcp.overrides["subscriptions/listen"] = lambda seen: Response("No.", 405)
    for _ in range(3):
        assert (await ana.turn(read("a.md"), END)).results == ["Text."]
    assert [len(agent.mcp.seen(method)) for method in ("tools/list", "resources/list")] == [1, 1 + 3]


@both_versions
async def test_no_instructions_fail_the_turn_and_two_resources_with_one_name_fail_the_reads(agent, ana):
    agent.mcp.instructions = " "
    agent.mcp.resources = lambda _: [resource("a.md", "1"), resource("a.md", "2", "other")]
    await agent.mcp.restart()
    assert "instructions" in (await ana.turn(fails="unavailable")).end["error"]

    agent.mcp.instructions = agent.instructions
    await agent.mcp.restart()
    agent.otherwise = lambda seen: END if seen.last_results else GLOB
    await ana.completed(await ana.post())

    [result] = agent.seen[-1].last_results
    assert "failed" in result.content and "a.md" in result.content


@both_versions
async def test_a_restarted_server_brings_its_new_instructions_and_tools(agent, ana):
    agent.mcp.resources = lambda _: [resource("a.md", "Text.")]
    await ana.turn(GLOB, END)
    agent.mcp.instructions += " Be brief."
    agent.mcp.tool("new")
    await agent.mcp.restart()

    async def renewed():
        seen = (await ana.turn(GLOB, END)).seen[0]
        return seen.system.endswith("Be brief.") and "new" in seen.tools

    await eventually(renewed)


async def run_a_crowd(agent, size):
    """That many turns, all open at the same moment."""
    agent.mcp.resources = lambda session: [
        {"uri": "app://me", "name": "me.md", "text": f"I am {session}."},  # one URI, and a text for each
        resource("tasks.md", f"Tasks of {session}.", session),
    ]
    all_open = Gate(lambda seen: " ".join(result.content for result in seen.last_results))
    agent.otherwise = lambda seen: all_open if seen.step else [read("me.md"), read("tasks.md")]
    sessions = [agent.session(f"s{n}") for n in range(size)]

    await asyncio.gather(*(session.post() for session in sessions))
    await all_open.reached(size)
    assert {seen.last_results[0].content for seen in all_open.visitors} == {
        f"I am {s.key}." for s in sessions
    }
    subscribes = agent.mcp.version == MODERN
    expected = sorted(sorted(["app://me", f"app://{s.key}/tasks.md"]) for s in sessions if subscribes)
    await until(lambda: len(watched(agent)) == len(expected))
    assert sorted(watched(agent)) == expected
    all_open.open()
    await asyncio.gather(*(session.ended("m1") for session in sessions))

    for session, history in zip(
        sessions, await asyncio.gather(*(s.history() for s in sessions)), strict=True
    ):
        assert history == ["user: Hello.", f"assistant: I am {session.key}. Tasks of {session.key}."]
    await until(lambda: len(agent.mcp.subscriptions) == subscribes)  # to the tool list
    running = await sessions[0].request("GET", f"/v1/agents/{agent.name}/sessions?state=running")
    assert running["sessions"] == []


@pytest.mark.parametrize(("shape", "version"), [("serve", MODERN), ("split", MODERN), ("serve", LEGACY)])
async def test_500_turns_at_once_each_read_their_own_resources_and_leave_no_subscription(agent):
    await run_a_crowd(agent, 500)


def newts_tasks():
    files = (task.get_coro().cr_code.co_filename for task in asyncio.all_tasks())
    return Counter(file for file in files if re.search("newt_(runner|toolhost|provider_client)", file))


async def test_turns_at_once_leave_no_task_behind(database_url):
    """A smaller crowd, since newt, the model, the server and the clients here share one event loop."""
    async with World(database_url, "inside") as world, world.one_test():
        agent = await world.agent("mcp")
        await agent.session("first").turn(GLOB, END)
        await until(lambda: len(agent.mcp.subscriptions) == 1 and watched(agent) == [])
        standing = newts_tasks()

        await run_a_crowd(agent, 100)

        await until(lambda: newts_tasks() <= standing)
        assert 0 < standing.total() < 20
