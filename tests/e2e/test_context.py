"""What newt asks a context provider, and what it does with each field of the answers."""

import asyncio

import pytest
from aiohttp import web

from newtkit.scripted import Call, Reply
from support.world_agent import END, Gate, page, read

WRITING = {"name": "writing", "description": "How to word a message.", "content": "Short sentences."}
LOOK = Call("glob", {"pattern": "*"})


async def test_each_turn_asks_for_its_context_and_the_bootstrap_only_once_a_version(agent, ana):
    await ana.turn("One.")
    await agent.session("bo").turn("Two.")
    agent.publish(instructions=agent.instructions + " Be brief.")
    turn = await ana.turn("Three.")

    assert [(request.verb, request.endpoint, request.body) for request in agent.requests] == [
        ("POST", "turn", {"session": "ana"}),
        ("GET", "bootstrap", None),
        ("POST", "turn", {"session": "bo"}),
        ("POST", "turn", {"session": "ana"}),
        ("GET", "bootstrap", None),
    ]
    assert {request.headers["authorization"] for request in agent.requests} == {f"Bearer {agent.token}"}
    assert agent.requests[0].headers["content-type"] == "application/json"
    assert turn.seen[0].system.endswith("Be brief.")


async def test_turns_that_start_together_share_one_bootstrap(agent):
    agent.overrides["bootstrap"] = gate = Gate(agent.bootstrap)
    agent.overrides["turn"] = asked = Gate(None)
    agent.otherwise = "OK."
    asked.open()

    turns = asyncio.gather(*(agent.session(f"s{n}").turn() for n in range(10)))
    await asked.reached(10)
    gate.open()
    await turns

    assert len(agent.asked("bootstrap")) == 1


async def test_two_agents_at_the_same_version_keep_their_own_bootstraps(world, agent, ana):
    other = await world.agent(version=agent.bootstrap["version"])
    await ana.turn("OK.")
    turn = await other.session("ana").turn("OK.")
    assert turn.seen[0].system == other.instructions
    assert len(await ana.history()) == 2


async def test_a_rolling_deploy_of_the_app_stalls_nobody(agent, ana):
    old = agent.bootstrap["version"]
    agent.publish()
    new = agent.bootstrap["version"]
    versions = iter([old, new, new + "+", new, new + "+"])  # as the app's replicas take turns to answer
    agent.overrides["turn"] = lambda body: {"version": next(versions), "pages": []}

    await ana.turn("The first answer did not match the bootstrap, and the second did.")
    agent.publish()
    for _ in range(3):
        await ana.turn("OK.")

    assert len(agent.asked("bootstrap")) == 2


async def test_the_prompt_is_instructions_pinned_skills_history_turn_context_and_events(agent, ana):
    agent.publish(skills=[WRITING])
    agent.context = {"pinned": "  No markdown.\n"}
    await ana.turn("Hi.", text="First.")
    agent.context |= {"instructions": "It is Monday.", "constraints": [" Be quiet. ", " ", "Be kind."]}

    [seen] = (await ana.turn("Hi again.", text="Second.")).seen

    assert seen.system == (
        f"{agent.instructions}\n\n<pinned>\nNo markdown.\n</pinned>\n\n<skills>\n"
        "Load a skill with load_skill before doing what it covers.\n"
        "- writing: How to word a message.\n</skills>"
    )
    first, answer, second = seen.messages
    assert first.text.endswith("First.") and answer.text == "Hi."
    assert second.text.startswith(
        "<turn_context>\n<instructions>\nIt is Monday.\n</instructions>\n"
        "<active_constraints>\n- Be quiet.\n- Be kind.\n</active_constraints>\n</turn_context>"
    )
    assert second.text.endswith("Second.")

    agent.context = {"pinned": " ", "instructions": "", "constraints": [""]}
    [seen] = (await ana.turn("OK.")).seen
    assert "<pinned>" not in seen.system
    assert "turn_context" not in seen.text
    assert "Monday" not in str(await ana.history())


async def test_a_skill_is_loaded_on_demand_and_lasts_one_turn(agent, ana):
    [plain] = (await ana.turn("OK.")).seen
    assert list(plain.tools) == ["end_turn", "remember", "batch"]

    agent.publish(skills=[WRITING])
    turn = await ana.turn(Call("load_skill", {"name": "writing"}), Call("load_skill", {"name": "x"}), "OK.")
    [later] = (await ana.turn("OK.")).seen

    arguments = turn.seen[0].tools["load_skill"].schema["properties"]
    assert arguments.keys() == {"name"} and arguments["name"]["enum"] == ["writing"]
    assert turn.results[0] == "Short sentences." and "no such skill" in turn.results[1]
    assert "Short sentences." not in turn.seen[0].system + later.text


async def test_efforts_and_the_output_cap_come_from_the_bootstrap(agent, ana):
    unset = await ana.turn(LOOK, "OK.")
    agent.publish(first_call_effort="low", effort="high", max_output_tokens=777)
    given = await ana.turn(LOOK, LOOK, "OK.")

    assert [(seen.effort, seen.max_tokens) for seen in unset.seen] == [(None, 4096)] * 2
    assert [(seen.effort, seen.max_tokens) for seen in given.seen] == [("low", 777)] + [("high", 777)] * 2


async def test_a_turn_has_eight_model_calls_unless_the_bootstrap_says_otherwise(agent, ana):
    await ana.turn(*[LOOK] * 7, END)
    assert "<goal>" not in agent.seen[-1].text
    await ana.turn(*[LOOK] * 8, fails="max_model_calls")
    agent.publish(max_model_calls=2)
    await ana.turn(LOOK, LOOK, fails="max_model_calls")


async def test_past_its_tokens_a_turn_is_told_to_end_and_gets_one_call_to_do_it(agent, ana):
    agent.publish(max_turn_tokens=100)
    turn = await ana.turn(LOOK, END)
    assert "end_turn" in turn.seen[1].last_user_text and "end_turn" not in turn.seen[0].text
    await ana.turn(LOOK, LOOK, fails="max_turn_tokens")


async def test_a_long_turn_recites_its_goal_at_the_fifth_call_and_every_fourth_after(agent, ana):
    agent.publish(recite=True, max_model_calls=10)
    turn = await ana.turn(*[LOOK] * 9, "Found it.", text="Find my passport.")

    assert [seen.text.count("<goal>") for seen in turn.seen] == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2]
    assert "Find my passport." in turn.seen[4].last_user_text
    assert await ana.history() == ["user: Find my passport.", "assistant: Found it."]


def bootstrap_with(**fields):
    return "bootstrap", lambda agent: agent.bootstrap | fields


def turn_with(**fields):
    return "turn", lambda agent: agent.usual("turn", None) | fields


BAD_ANSWERS = {
    "an unknown field": (*bootstrap_with(colour="red"), "colour"),
    "blank instructions": (*bootstrap_with(instructions=" "), "instructions"),
    "an unknown model": (*bootstrap_with(model="gpt-0"), "gpt-0"),
    "another version": (*bootstrap_with(version="other"), "version"),
    "a tiny budget": (*bootstrap_with(history_budget=999), "history_budget"),
    "a server to start": (*bootstrap_with(mcp_servers=[{"name": "x", "command": ["true"]}]), "command"),
    "an unknown turn field": (*turn_with(mood="good"), "mood"),
    "a repeated path": (*turn_with(pages=[page("a.md", "1"), page("a.md", "2")]), "a.md"),
    "an empty key": (*turn_with(pages=[page("a.md", "1") | {"key": []}]), "key"),
    "an error": (
        "turn",
        lambda agent: web.Response(status=503, text="Deploying. " + "x" * 999),
        "Deploying.",
    ),
}


@pytest.mark.parametrize(("endpoint", "answer", "named"), BAD_ANSWERS.values(), ids=BAD_ANSWERS)
async def test_a_bad_answer_keeps_the_turn_from_starting_and_loses_nothing(
    agent, ana, endpoint, answer, named
):
    agent.overrides[endpoint] = lambda body: answer(agent)

    failed = await ana.turn(text="First.", fails="unavailable")

    error = failed.end["error"]
    assert error.startswith(f"context provider for `{agent.name}`: ") and named in error
    assert "x" * 300 not in error
    assert f"context provider for `{agent.name}`: " in agent.world.newt.log
    assert failed.end["will_retry"] and not failed.of("turn_started")
    status = await ana.idle()
    assert (status["pending_events"], status["last_error"]) == (1, error) and status["retry_at"]

    agent.overrides.clear()
    agent.otherwise = "Sorry for the wait."
    await ana.completed(await ana.post("Second."))
    assert {"user: First.", "user: Second."} <= set(await ana.history())
    assert (await ana.idle())["last_error"] is None


async def test_a_page_may_have_fields_that_newt_does_not_know(agent, ana):
    agent.pages = [page("a.md", "Text.") | {"owner": "ana"}]
    assert (await ana.turn(read("a.md"), "OK.")).results == ["Text."]


async def test_a_provider_that_does_not_answer_is_given_up_on_and_not_asked_twice(tight_world):
    agent = await tight_world.agent()
    agent.overrides["turn"] = Gate()
    turn = await agent.session().turn(fails="unavailable")
    assert turn.end["will_retry"] and "2 s" in turn.end["error"]
    assert len(agent.requests) == 1


async def test_text_from_any_side_loses_only_its_nul_and_lone_surrogates(agent, ana):
    agent.pages = [page("a.md", "page\0\ud800")]
    agent.mcp.tool("echo", lambda call: "tool\0")

    turn = await ana.turn([read("a.md"), Call("echo")], Reply("model\0"), text="event\0\ud800 🦎")

    assert turn.results == ["page\ufffd\ufffd", "tool\ufffd"]
    assert await ana.history() == [
        "user: event\ufffd\ufffd 🦎",
        *("call: echo", "result: tool\ufffd"),
        "assistant: model\ufffd",
    ]
