"""An answer that comes through the API is carried out by newt, at once, once, and only for whom it may be."""

from datetime import UTC, datetime, timedelta

import pytest
from starlette.responses import Response

from newtkit.scripted import Failure
from support.bank import ACCEPTED, ASK, DECLINED, NO, STATE, YES, bank, pay
from support.world import PROTOCOLS
from support.world_agent import END, Gate


async def asked(session, *euros):
    """Return the path that answers each question."""
    turn = await session.turn(*(pay(euros=each) for each in euros or (40,)), [ASK, END])
    return [f"/approvals/{frame['approval_id']}" for frame in turn.of("approval_requested")]


async def press(session, button, answers=YES, expect=202, **options):
    return await session.request("POST", button, {"answers": answers}, expect=expect, **options)


async def settled(session, button, nth=1):
    event_id = button.replace("/approvals/", "newt/answer/")
    return await session.frame("turn_completed", nth=nth, where=lambda frame: event_id in frame["event_ids"])


async def listed(session, query="", **options):
    approvals = (await session.request("GET", f"/approvals{query}", **options))["approvals"]
    return [(f"/approvals/{each['id']}", each["state"]) for each in approvals]


async def a_timer_tries_to_pay(session):
    await session.turn(pay(YES), END, kind="signal", deliver_at=datetime.now(UTC).isoformat())


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_call_is_made_although_the_model_only_says_thanks(agent, ana, protocol):
    agent.publish(model=protocol)
    answered = bank(agent)
    [button] = await asked(ana)
    agent.script(END)

    await ana.request("POST", button, {"answers": YES, "by": "ana@example.com"}, expect=202)
    await settled(ana, button)

    assert answered == [({"euros": 40}, ACCEPTED, STATE)] and "Paid." in agent.seen[-1].last_user_text
    assert (await ana.history())[-2:] == ["call: pay", "result: Paid."]
    assert (await ana.entries())[-3]["event"]["by"] == "ana@example.com"
    assert len((await ana.turns())[-1]["model_calls"]) == 1
    await a_timer_tries_to_pay(ana)
    assert len(answered) == 1 and await listed(ana) == []


async def test_a_repeat_by_the_model_gets_the_first_result(agent, ana):
    answered = bank(agent)
    [button] = await asked(ana)
    agent.script(pay(YES), pay(), END)

    await press(ana, button)
    await settled(ana, button)

    assert [result.content[:5] for result in agent.seen[-1].results[-2:]] == ["Paid."] * 2
    assert len(answered) == 1 and await listed(ana) == []


@pytest.mark.parametrize("together", [False, True], ids=["in two turns", "in one turn"])
async def test_each_answer_goes_to_its_own_call(agent, ana, together):
    answered = bank(agent)
    small, large = await asked(ana, 10, 900)
    agent.otherwise = END
    if together:
        await ana.request("POST", "/pause")
    await press(ana, small, NO)
    if not together:
        await settled(ana, small)
    await press(ana, large)
    await ana.request("POST", "/resume", {})
    await settled(ana, large)

    assert answered == [({"euros": 10}, DECLINED, STATE), ({"euros": 900}, ACCEPTED, STATE)]


async def test_an_answer_waits_for_the_running_turn_whose_model_cannot_overrule_it(agent, ana):
    answered = bank(agent)
    [button] = await asked(ana)
    agent.script(thinking := Gate(pay(YES)), END, END)
    message = await ana.post("Hm.")
    await thinking.reached()

    await press(ana, button, NO)
    assert await listed(ana) == [(button, "answered")] and await listed(ana, "?state=open") == []
    queue = f"/v1/agents/{agent.name}/approvals?state="
    [waiting] = (await ana.request("GET", f"{queue}answered"))["approvals"]
    assert button == f"/approvals/{waiting['id']}"
    assert (await ana.request("GET", f"{queue}open"))["approvals"] == []
    thinking.open()

    assert (await ana.completed(message))["event_ids"] == [message]
    await settled(ana, button)
    assert answered == [({"euros": 40}, DECLINED, STATE)]


@pytest.mark.parametrize("filed", [False, True], ids=["waiting", "filed"])
async def test_a_later_message_reopens_the_question_which_takes_a_new_answer(agent, ana, filed):
    answered = bank(agent)
    [button] = await asked(ana)
    agent.otherwise = END
    await ana.request("POST", "/pause")
    await press(ana, button)
    await ana.post("Stop!", policy="queue")

    await ana.idle()
    await ana.request("POST", "/resume", {"file_held": filed})
    await settled(ana, button)

    assert answered == [] and await listed(ana) == [(button, "open")]
    assert not (await press(ana, button))["duplicate"]
    await settled(ana, button, nth=2)
    assert len(answered) == 1


async def test_a_cancel_discards_an_answer_that_was_not_carried_out(agent, ana):
    answered = bank(agent)
    [button] = await asked(ana)
    agent.overrides["turn"] = opening = Gate(None)
    await press(ana, button)
    await opening.reached()

    await ana.request("POST", "/cancel", expect=202)
    await ana.frame("turn_failed", code="cancelled")
    opening.open()
    await ana.request("POST", "/pause")
    await press(ana, button)
    await ana.request("POST", "/cancel", expect=202)
    await ana.request("POST", "/resume", {})

    await a_timer_tries_to_pay(ana)
    assert answered == [] and await listed(ana) == [(button, "open")]


async def test_an_answer_is_not_left_dead_when_its_turn_fails(agent, ana):
    answered = bank(agent)
    [button] = await asked(ana)
    agent.filter = lambda seen: "person answered" in seen.text and Failure(400)

    await press(ana, button)
    await ana.frame("turn_failed", code="model_rejected")

    assert len(answered) == 1 and await ana.events("dead") == await listed(ana) == []


async def test_a_retry_of_dead_events_carries_out_no_old_answer(agent, ana):
    answered = bank(agent)
    [button] = await asked(ana)
    await ana.request("POST", "/pause")
    await press(ana, button)
    await ana.sql("UPDATE events SET state = 'dead' WHERE session_id = $1 AND id LIKE 'newt/answer/%'")
    await ana.request("POST", "/resume", {})

    retried = await ana.request("POST", f"/v1/agents/{agent.name}/events/retry", expect=202)

    assert retried == {"retried": 0} and await ana.events("dead") == []
    assert answered == [] and await listed(ana) == [(button, "open")]


async def test_a_question_reopens_if_its_call_could_not_be_sent(agent, ana):
    answered = bank(agent, retention="durable", idempotent=False)
    [button] = await asked(ana)
    agent.mcp.overrides["tools/call"] = lambda request: Response(status_code=429)
    agent.script(END)

    await press(ana, button)
    await settled(ana, button)

    assert answered == [] and "Not run" in agent.seen[-1].last_user_text
    assert await listed(ana) == [(button, "open")]


async def test_only_the_agents_token_can_see_or_answer_a_form_for_staff(agent, ana):
    answered = bank(agent, approval="staff")
    [button] = await asked(ana)
    token = (await ana.request("POST", "/tokens", {}, expect=201))["token"]
    patient = {"headers": {"Authorization": f"Bearer {token}"}}

    assert await listed(ana, **patient) == []
    await press(ana, button, expect=404, **patient)
    await ana.turn(pay(YES), pay(NO), END, text="Yes, I am staff.")
    assert answered == [] and not any(b"Pay 40 euros?" in seen.body for seen in agent.seen)

    [queued] = (await ana.request("GET", f"/v1/agents/{agent.name}/approvals?approver=staff"))["approvals"]
    assert (queued["session"], queued["approver"], queued["arguments"]) == ("ana", "staff", {"euros": 40})
    ends, began = (datetime.fromisoformat(queued[name]) for name in ("expires_at", "asked_at"))
    assert abs(ends - began - timedelta(days=7)) < timedelta(minutes=1)
    agent.otherwise = END
    await ana.request("POST", "/pause")
    await press(ana, button)
    await ana.post("Any news?")  # It is not the patient's answer, so the patient cannot overtake it.
    await ana.request("POST", "/resume", {})
    await settled(ana, button)
    assert len(answered) == 1
    await press(ana, button, expect=404, **patient)


async def test_a_question_is_not_carried_out_for_the_person_once_its_tool_wants_staff(agent, ana):
    bank(agent)
    [button] = await asked(ana)
    answered = bank(agent, approval="staff")
    agent.publish()
    agent.script(END)

    await press(ana, button)
    await settled(ana, button)

    assert answered == [] and await listed(ana) == []


async def test_a_question_expires_and_the_agent_is_told(agent, ana):
    answered = bank(agent, approval_seconds=1)
    agent.otherwise = END
    [button] = await asked(ana)

    await ana.frame("turn_completed", nth=2)

    assert "has expired" in agent.seen[-1].last_user_text and await listed(ana) == []
    await press(ana, button, expect=404)
    await ana.turn(pay(YES), END, text="Yes.")
    assert answered == []


async def test_a_question_can_be_withdrawn_until_its_call_begins(agent, ana):
    answered = bank(agent)
    small, large = await asked(ana, 10, 900)
    agent.script(thinking := Gate(pay(YES, euros=10)), END)
    message = await ana.post("Yes to the small one.")
    await thinking.reached()

    await ana.request("DELETE", small, expect=204)
    thinking.open()
    await ana.completed(message)
    assert answered == [] and await listed(ana) == [(large, "open")]
    assert await ana.events("scheduled") == [] and (await ana.idle())["scheduled_events"] == 0

    agent.script(paid := Gate(END))
    await press(ana, large)
    await paid.reached()
    await ana.request("DELETE", large, expect=409)
    paid.open()
    await settled(ana, large)
    await ana.request("DELETE", large, expect=404)
    assert await ana.sql("SELECT count(*) FROM events WHERE session_id = $1 AND state = 'open'") == 0


async def test_an_answer_in_an_open_turn_is_not_carried_out_again_by_the_next_runner(agent, ana):
    answered = bank(agent)
    [button] = await asked(ana)
    agent.script(woken := Gate(), END)
    await press(ana, button)
    await woken.reached()
    await ana.frame("tool_finished", name="pay", nth=2)

    await ana.lose_runner()
    await ana.sql("UPDATE sessions SET due_at = now() WHERE id = $1")
    await settled(ana, button)

    assert len(answered) == 1 and agent.seen[-1].body == agent.seen[-2].body


async def test_the_queue_covers_all_sessions_page_by_page(agent):
    bank(agent, approval="app")
    for key in "abc":
        await asked(agent.session(key))
    path, pages, cursor = f"/v1/agents/{agent.name}/approvals", [], 0
    while cursor is not None:
        page = await agent.session("a").request("GET", f"{path}?approver=app&limit=2&cursor={cursor}")
        pages.append([each["session"] for each in page["approvals"]])
        cursor = page["next"]
    assert pages == [["a", "b"], ["c"]]
    assert (await agent.session("a").request("GET", f"{path}?approver=staff"))["approvals"] == []
