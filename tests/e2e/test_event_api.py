"""The event API around real turns: the feed, status, history, fork and delete."""

import asyncio
import json
from contextlib import aclosing
from datetime import datetime
from itertools import pairwise
from unittest.mock import ANY

from newtkit.scripted import Call, Failure, Reply
from support.world_agent import END, Gate


async def first_ids(session, count, query="", headers=None):
    async with aclosing(session.live(query, headers)) as feed:
        return [(await anext(feed))["id"] for _ in range(count)]


async def test_a_turns_frames_are_numbered_resumable_and_hold_no_text(agent):
    ana = agent.session("numbered")
    agent.mcp.tool("save", lambda call: "A secret result.")
    ana.follow()  # before the session exists

    turn = await ana.turn(
        Reply("A secret reply.", [Call("save", {"a": "secret"}, "c1")]), "Secret.", text="A secret."
    )

    received, started, *_, completed = ana.frames
    assert [(frame["id"], frame["type"]) for frame in ana.frames] == list(
        enumerate(["received", "turn_started", "tool_started", "tool_finished", "turn_completed"], 1)
    )
    assert received == {"id": 1, "type": "received", "event_id": "m1", "inbox_id": ANY}
    assert (started["events"], started["history_messages"], started["compaction"]) == (1, 0, False)
    assert (completed["event_ids"], completed["model_calls"], completed["tool_calls"]) == (["m1"], 2, 1)
    assert completed["duration_ms"] >= 0 and turn.frames == ana.frames[1:]
    assert all(
        frame["session"] == f"{agent.name}/numbered" and datetime.fromisoformat(frame["at"]).tzinfo
        for frame in turn.frames
    )
    assert "secret" not in f"{ana.frames} {agent.world.newt.log}".lower()

    assert await first_ids(ana, 5) == [1, 2, 3, 4, 5]
    assert await first_ids(ana, 2, "?cursor=3") == [4, 5]
    assert await first_ids(ana, 1, "?cursor=1", {"Last-Event-ID": "4"}) == [5]
    assert (await ana.turn("OK.")).frames[0]["history_messages"] == 4


async def test_history_has_each_turn_by_the_time_its_frame_is_seen(ana):
    for n in range(1, 11):
        await ana.turn("OK.")
        assert len(await ana.entries()) == 2 * n
    part = await ana.request("GET", "/history?after=3&limit=2")
    assert part["entries"] == (await ana.entries())[4:6]


async def test_status_shows_the_lease_while_a_turn_runs(agent, ana):
    await ana.request("GET", expect=404)
    agent.script(thinking := Gate())
    await ana.post()
    await thinking.reached()
    during = await ana.status()
    await ana.request("DELETE", expect=409)
    await ana.request("DELETE", "/events/m1", expect=409)
    thinking.open()
    end = await ana.ended("m1")
    after = await ana.idle()

    assert during["lease_owner"] and during["running"] and not after["running"]
    assert (during["pending_events"], during["history_entries"]) == (1, 0)
    assert (after["pending_events"], after["history_entries"], after["live_seq"]) == (0, 2, end["id"])
    assert after["lease_epoch"] == during["lease_epoch"] >= 1


async def test_an_event_that_is_posted_many_times_is_answered_once(agent, ana):
    event = {"id": "once", "text": "Pay the bill."}
    agent.script("Paid.")
    answers = await asyncio.gather(*(ana.request("POST", "/events", event, expect=202) for _ in range(10)))
    await ana.ended("once")
    late = await ana.request("POST", "/events", event | {"text": "Other."}, expect=202)
    await ana.turn("OK.")

    assert sorted(answer["duplicate"] for answer in answers) == [False] + [True] * 9
    assert late == {"inbox_id": answers[0]["inbox_id"], "duplicate": True, "conflict": True}
    assert await ana.history() == [
        "user: Pay the bill.",
        "assistant: Paid.",
        "user: Hello.",
        "assistant: OK.",
    ]


async def test_events_that_race_with_turns_are_each_taken_once_and_in_order(agent, ana):
    agent.otherwise = Reply("OK.", delay=0.005)

    async def post(sender):
        return [await ana.post(f"{sender} {n}", policy=("steer", "queue")[sender % 2]) for n in range(15)]

    sent = await asyncio.gather(*map(post, range(4)))
    await asyncio.gather(*(ana.ended(events[-1]) for events in sent))

    history = await ana.history()
    for sender in range(4):
        assert [line for line in history if line.startswith(f"user: {sender}")] == [
            f"user: {sender} {n}" for n in range(15)
        ]
    assert all(b["id"] == a["id"] + 1 for a, b in pairwise(ana.frames))


async def test_refusals_are_json_and_store_nothing(world, agent, ana):
    stranger = await world.agent("stranger")
    event = {"id": "m1", "text": "Hello."}
    refusals = [
        await ana.request("POST", "/events", event, expect=401, headers={}),
        await ana.request(
            "POST", "/events", event, expect=401, headers={"Authorization": f"Bearer {stranger.token}"}
        ),
        await ana.request("POST", "/v1/agents/nobody/sessions/ana/events", event, expect=401),
        await ana.request("POST", "/events", event | {"colour": "red"}, expect=400),
        await ana.request("POST", "/events", event | {"text": " "}, expect=400),
        await ana.request("POST", "/events", event | {"id": "a\0"}, expect=400),
        await ana.request("POST", "/events", data="{", expect=400),
        await ana.request("GET", "/history", expect=404),
        await ana.request("POST", "/fork", {"into": "bo"}, expect=404),
        await ana.request("DELETE", expect=404),
    ]
    assert all(refusal.keys() == {"error"} for refusal in refusals)

    agent.script("OK.")
    await ana.request("POST", "/events", data=json.dumps(event), expect=202)  # as text/plain
    await ana.ended("m1")
    async with world.http.get("/healthz") as health:
        assert health.status == 200


async def test_live_stream_shows_text_as_it_is_written_and_stores_only_the_reply(world):
    agent = await world.agent("live")
    ana, rest, broken = agent.session("streamed"), asyncio.Event(), asyncio.Event()
    agent.script(
        thinking := Gate(Failure(503, after=Reply("A false start.", hold=broken))),
        Reply("Good morning, Ana.", chunk_size=5, hold=rest),
    )

    event = await ana.post()
    await ana.frame("turn_started")
    thinking.open()
    await ana.frame("text_delta")
    broken.set()
    reset = await ana.frame("text_reset")
    assert "id" not in await ana.frame("text_delta", text="Good ")
    rest.set()
    end = await ana.ended(event)

    *deltas, reply, _ = ana.frames[ana.frames.index(reset) + 1 :]
    assert "".join(frame["text"] for frame in deltas) == reply["text"] == "Good morning, Ana."
    assert (reply["type"], reply["id"], end["id"]) == ("reply", 3, 4)
    async with aclosing(ana.live("?cursor=2")) as again:
        assert await anext(again) == reply


async def test_a_fork_goes_on_from_the_cut_as_its_own_agent_and_takes_nothing_else(world, agent, ana):
    canary, stranger = await world.agent(model="anthropic-messages"), await world.agent("stranger")
    agent.mcp.tool("save")
    first = await ana.turn(Call("save"), "Saved.", text="One.")
    await ana.turn("Two it is.", text="Two.")
    await ana.post("Later.", deliver_at="2040-01-01T00:00:00Z")
    fork = {"into": "try", "agent": canary.name, "through_turn": first.end["turn"]}

    assert await ana.request("POST", "/fork", fork, expect=201) == {
        "agent": canary.name,
        "key": "try",
        "history_entries": 4,
    }
    await ana.request("POST", "/fork", fork, expect=409)
    await ana.request("POST", "/fork", fork | {"agent": stranger.name}, expect=401)
    await ana.request(
        "POST", "/fork", {"into": "x", "through_turn": "0198f2a4-6b1e-7c3d-9a10-5e7d2c8b4f01"}, expect=400
    )

    trial = canary.session("try")
    status = await trial.status()
    assert (status["pending_events"], status["scheduled_events"], status["live_seq"]) == (0, 0, 0)
    [seen] = (await trial.turn("As the canary.", text="Three.")).seen
    assert (seen.system, seen.protocol) == (canary.instructions, "anthropic-messages")
    assert "One." in seen.text and "Two." not in seen.text and "save" not in seen.tools
    assert len(await ana.entries()) == len(await trial.entries()) == 6


async def test_delete_ends_the_feed_and_the_key_starts_afresh_without_a_missed_frame(ana):
    await ana.turn(Call("remember", {"note": "Private."}), END, text="Private.")
    await ana.idle()
    feed, seen_before = ana.follow(), len(ana.frames)

    await ana.request("DELETE", expect=204)

    await feed
    await ana.request("GET", expect=404)
    [seen] = (await ana.turn("Who are you?")).seen
    assert "Private." not in seen.text
    assert [frame["type"] for frame in ana.frames[seen_before:]] == [
        "received",
        "turn_started",
        "turn_completed",
    ]
    assert await ana.history() == ["user: Hello.", "assistant: Who are you?"] and len(await ana.turns()) == 1
