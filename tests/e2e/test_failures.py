"""A turn that cannot go on either waits, with its events, or fails for good without repeating an effect."""

import asyncio
from datetime import datetime

import pytest
from aiohttp import web

from newtkit.scripted import Call, Failure
from support.world import MODEL_KEY
from support.world_agent import END, OUTWARD, Gate, page, read

NOW = {"Retry-After": "0"}
OUTAGES = {
    "down": Failure(503, headers=NOW),
    "rate-limited": Failure(429, headers={"Retry-After": "3600"}),
    "out of quota": Failure(429, code="insufficient_quota", type="insufficient_quota"),
    "a wrong key": Failure(401, f"Incorrect API key provided: {MODEL_KEY}"),
    "forbidden": Failure(403),
    "no such model": Failure(404),
}


def seconds(start, end):
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


@pytest.mark.parametrize("outage", OUTAGES.values(), ids=OUTAGES)
async def test_a_model_outage_leaves_the_events_pending_and_names_no_credential(agent, ana, outage):
    agent.otherwise = outage
    failed = await ana.turn(text="First.", fails="unavailable")
    status = await ana.idle()
    assert failed.end["will_retry"] and str(outage.status) in failed.end["error"]
    assert (status["pending_events"], status["dead_events"], status["history_entries"]) == (1, 0, 0)
    assert MODEL_KEY not in f"{failed.frames} {status} {agent.world.newt.log}"

    agent.otherwise = "Back."
    await ana.completed(await ana.post("Second."))
    assert (await ana.history())[0] == "user: First."


async def test_a_started_turn_resumes_by_itself_with_the_same_bytes_whatever_the_app_says_now(agent, ana):
    agent.pages, agent.context = [page("a.md", "Old.")], {"pinned": "Old.", "instructions": "It is Monday."}
    agent.mcp.tool("send", **OUTWARD)

    def go_down(seen):
        agent.pages, agent.context = [page("a.md", "New.")], {"pinned": "New.", "instructions": "Tuesday."}
        agent.publish(instructions=agent.instructions + " New.")
        agent.requests.clear()
        return Failure(401)

    agent.script([read("a.md"), Call("send")], go_down, read("a.md"), END)
    event = await ana.post()
    failed = await ana.ended(event, fails="unavailable")
    end = await ana.completed(event)

    assert end["turn"] == failed["turn"] and seconds(failed["at"], end["at"]) >= 1.5
    assert agent.seen[2].body == agent.seen[1].body
    assert agent.seen[3].last_results[0].content == "New."
    assert len(agent.mcp.calls) == 1 and {request.endpoint for request in agent.requests} == {"pages"}


async def test_the_wait_doubles_to_five_minutes_and_a_persons_event_ends_it(agent, ana):
    agent.overrides["turn"] = lambda body: web.Response(status=502)
    waits = []
    while len(waits) < 10:
        event = await ana.post()
        await ana.ended(event, fails="unavailable")
        status = await ana.idle()
        last = await ana.frame(id=status["live_seq"])
        waits.append(seconds(last["at"], status["retry_at"]))

    failures = sum(frame["type"] == "turn_failed" for frame in ana.frames)
    if failures == len(waits):  # on a slow machine, one of the short waits may have run out by itself
        for wait, due in zip(waits, (2, 4, 8, 16, 32, 64, 128, 256, 300, 300), strict=True):
            assert due * 0.8 <= wait <= due * 1.2 + 2
    assert 240 <= waits[-1] <= 362

    agent.overrides.clear()
    turn = await ana.turn("Sorry for the wait.")
    assert len(turn.end["event_ids"]) == 11


async def test_a_rejected_turn_without_effects_leaves_dead_events_that_can_be_retried(agent, ana):
    agent.mcp.tool("look", retention="ephemeral")
    failed = await ana.turn(Call("look"), Failure(400, "Flagged."), text="Poison.", fails="model_rejected")
    await ana.turn("Fine.", text="Ordinary.")

    assert not failed.end["will_retry"] and "Flagged." in failed.end["error"]
    [dead] = await ana.events("dead")
    assert (dead["id"], dead["text"]) == ("m1", "Poison.") and "Flagged." in dead["error"]
    assert await ana.history() == ["user: Ordinary.", "assistant: Fine."]
    failing = await ana.request("GET", f"/v1/agents/{agent.name}/sessions?state=failing")
    assert [session["key"] for session in failing["sessions"]] == ["ana"]

    agent.script("Fine now.")
    await ana.request("POST", "/events/m1/retry", expect=202)
    await ana.completed("m1")
    assert (await ana.history())[2:] == ["user: Poison.", "assistant: Fine now."]
    assert await ana.events("dead") == []


async def test_all_of_an_agents_dead_events_can_be_retried_at_once(agent, ana):
    sessions = [ana, agent.session("bo")]
    for session in sessions:
        await session.turn(Failure(400), fails="model_rejected")
    agent.otherwise = "Fine now."

    assert await ana.request("POST", f"/v1/agents/{agent.name}/events/retry", expect=202) == {"retried": 2}

    await asyncio.gather(*(session.completed("m1") for session in sessions))


@pytest.mark.parametrize(
    ("last_step", "code"),
    [(Failure(400), "model_rejected"), (read("a.md"), "max_model_calls")],
    ids=["rejected", "spent"],
)
async def test_a_failed_turn_with_effects_commits_them_and_is_never_run_again(agent, ana, last_step, code):
    agent.publish(max_model_calls=2)
    agent.mcp.tool("pay", lambda call: "Paid.", **OUTWARD)

    failed = await ana.turn(Call("pay"), last_step, text="Pay it.", fails=code)

    status = await ana.idle()
    assert not failed.end["will_retry"] and status["last_error"] == failed.end["error"]
    assert (status["pending_events"], status["dead_events"], status["retry_at"]) == (0, 0, None)
    assert await ana.history() == ["user: Pay it.", "call: pay", "result: Paid."]
    await ana.turn(END)
    assert len(agent.mcp.calls) == 1
    assert [(turn["outcome"], turn.get("code")) for turn in await ana.turns()] == [
        ("failed", code),
        ("completed", None),
    ]


async def test_an_agent_whose_app_is_down_is_probed_by_a_few_sessions_and_then_catches_up(world, agent):
    agent.overrides["turn"] = lambda body: web.Response(status=502)
    for n in range(5):
        await agent.session(f"early-{n}").turn(fails="unavailable")
    agent.overrides["turn"] = probes = Gate(None)
    backlog = [agent.session(f"s{n}") for n in range(40)]
    await asyncio.gather(*(session.post() for session in backlog))
    await probes.reached()

    await (await world.agent()).session().turn("Another agent is well.")
    assert len(probes.visitors) <= 5

    agent.otherwise = "Back."
    probes.open()
    await asyncio.gather(*(session.completed("m1") for session in backlog))
