"""A tool asks the person before it acts, and the model cannot answer in their place."""

import asyncio
from datetime import UTC, datetime

import pytest

from newtkit.scripted import Call
from support.bank import ACCEPTED, ASK, NO, STATE, YES, bank, pay
from support.mcp_servers import approval, text
from support.world_agent import END, OUTWARD, Gate


@pytest.fixture
def answered(agent):
    return bank(agent)


async def test_the_persons_answer_is_sent_once_with_the_exact_state_and_arguments(ana, answered):
    asking = await ana.turn(pay(), [ASK, END])
    question = asking.results[0]
    assert all(word in question for word in ("Nothing was done", "Pay 40 euros?", "approved", "_input"))
    assert (await ana.history())[2] == f"error: {question}"

    turn = await ana.turn(pay(YES, euros=4000), pay(YES), pay(YES), END, text="Yes.")

    assert answered == [({"euros": 40}, ACCEPTED, STATE)]
    assert [result[:8] for result in turn.results] == ["Not run:", "Paid.", "Not run:"]
    assert (await ana.request("GET", "/approvals"))["approvals"] == []


async def test_the_model_cannot_approve_before_the_person_has_spoken(ana, answered):
    in_a_batch = Call("batch", {"calls": [{"name": "pay", "arguments": pay(YES).arguments}]})

    turn = await ana.turn(pay(YES), pay(), pay(YES), ASK, pay(YES), in_a_batch, END)

    assert answered == []
    assert "Ask them" in turn.results[2]


@pytest.mark.parametrize(
    "not_the_person",
    [{"priority": "background"}, {"deliver_at": datetime.now(UTC).isoformat()}, {"kind": "signal"}],
    ids=["background", "timer", "signal"],
)
async def test_only_a_message_from_the_person_counts_as_an_answer(ana, answered, not_the_person):
    await ana.turn(pay(), [ASK, END])
    await ana.turn(pay(YES), END, text="Yes.", **not_the_person)
    assert answered == []
    await ana.turn(pay(YES), END, text="Yes.")
    assert len(answered) == 1


async def test_a_message_from_before_the_person_was_asked_is_no_answer(agent, ana, answered):
    agent.script(pay(), before_asking := Gate([ASK, END]), pay(YES), END)

    await ana.post("Pay the bill.")
    await before_asking.reached()
    early = await ana.post("Thanks!", policy="queue")
    before_asking.open()
    await ana.ended(early)

    assert answered == []


async def test_an_answer_can_steer_into_the_turn_that_asked(agent, ana, answered):
    agent.script(pay(), ASK, waiting := Gate(), [pay(YES), END])

    first = await ana.post("Pay the bill.")
    await waiting.reached()
    second = await ana.post("Yes.")

    assert (await ana.ended(first))["event_ids"] == [first, second]
    assert len(answered) == 1


async def test_the_model_may_always_decline(ana, answered):
    turn = await ana.turn(pay(), pay({"confirm": "decline"}), END)
    assert answered == [({"euros": 40}, {"confirm": {"action": "decline"}}, STATE)]
    assert turn.results[1] == "Declined."


async def test_a_question_outlives_compaction_but_is_not_forked(agent, ana, answered):
    agent.publish(history_budget=1000)
    agent.checkpoints.append(Call("checkpoint", {"memory": ["We talked."]}))
    await ana.turn(pay(), [ASK, END], text="Pay this. " + "x" * 4000)
    await ana.frame("turn_completed", compaction=True)
    await ana.request("POST", "/fork", {"into": "copy"}, expect=201)

    await agent.session("copy").turn(pay(YES), END, text="Yes.")
    assert answered == []
    turn = await ana.turn(pay(YES), END, text="Yes.")

    assert not turn.seen[0].calls and "Pay 40 euros?" in turn.seen[0].text
    assert answered == [({"euros": 40}, ACCEPTED, STATE)]


async def test_a_link_is_a_question_sampling_is_refused_and_bare_state_is_retried_a_few_times(agent, ana):
    def needs(request=None, **fields):
        return {
            "resultType": "input_required",
            **({"inputRequests": {"r": request}} if request else {}),
            **fields,
        }

    link = {"mode": "url", "message": "Sign in.", "url": "https://bank.example/sign-in"}
    sample = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}
    agent.mcp.tool("link", lambda call: needs({"method": "elicitation/create", "params": link}))
    agent.mcp.tool("sample", lambda call: needs(sample))
    agent.mcp.tool("warm", lambda call: call.params.get("requestState") or needs(requestState="Warm now."))
    agent.mcp.tool("never", lambda call: needs(requestState="later"))

    turn = await ana.turn([Call(name) for name in agent.mcp.tools], END)

    assert link["url"] in turn.results[0] and turn.results[2] == "Warm now."
    assert all(result.startswith("Nothing was done") for result in turn.results[1::2])
    assert [frame["name"] for frame in turn.of("approval_requested")] == ["link"]


async def test_with_buttons_only_the_apps_answer_counts_and_it_wakes_the_agent(world):
    agent = await world.agent("buttons")
    ana, answered = agent.session(), bank(agent)
    asking = await ana.turn(pay(), [ASK, END])
    assert "Pay 40 euros?" in asking.results[0] and "in the application" in asking.results[0]
    assert "_input" not in asking.results[0] + "".join(await ana.history())
    [requested] = asking.of("approval_requested")
    [question] = (await ana.request("GET", "/approvals"))["approvals"]
    assert (question["id"], question["tool"], question["arguments"]) == (
        requested["approval_id"],
        "pay",
        {"euros": 40},
    )
    assert question["requests"]["confirm"]["message"] == "Pay 40 euros?" and "signed" not in str(question)

    await ana.turn(pay(YES), END, text="Yes, go ahead.")
    assert answered == []

    agent.script(pay(), END)
    await ana.request("POST", f"/approvals/{question['id']}", {"answers": YES}, expect=202)
    await ana.frame("turn_completed", nth=3)
    assert answered == [({"euros": 40}, ACCEPTED, STATE)]
    assert (await ana.request("GET", "/approvals"))["approvals"] == []


@pytest.mark.parametrize("kind", ["buttons", "plain"])
async def test_the_model_cannot_turn_a_pressed_no_into_a_yes(world, kind):
    agent = await world.agent(kind)
    ana, answered = agent.session(), bank(agent)
    [requested] = (await ana.turn(pay(), [ASK, END])).of("approval_requested")
    button = f"/approvals/{requested['approval_id']}"

    agent.script(woken := Gate(pay(YES)), pay(YES), END)
    await ana.request("POST", button, {"answers": {"confirm": "decline"}}, expect=202)
    await woken.reached()
    await ana.request("POST", button, {"answers": YES}, expect=409)
    woken.open()
    await ana.frame("turn_completed", nth=2)

    assert answered == [({"euros": 40}, {"confirm": {"action": "decline"}}, STATE)]


async def with_button(world, **tags):
    """A session whose `pay` has asked, the answers that `pay` is given, and the path that answers it."""
    agent = await world.agent("buttons")
    ana, answered = agent.session(), bank(agent, **tags)
    [requested] = (await ana.turn(pay(), [ASK, END])).of("approval_requested")
    return ana, answered, f"/approvals/{requested['approval_id']}"


async def listed(session):
    return [f"/approvals/{each['id']}" for each in (await session.request("GET", "/approvals"))["approvals"]]


async def test_a_reply_unlocks_a_question_only_in_its_own_turn(ana, answered):
    await ana.turn(pay(), [ASK, END])
    await ana.turn(END, text="No. Never.")

    turn = await ana.turn(pay(YES), END, text="The nightly job.", kind="signal", priority="background")

    assert answered == [] and "has not answered" in turn.results[0]


async def test_a_decline_is_never_replayed_as_the_accept_whose_outcome_is_unknown(agent, ana):
    sent = []

    async def handler(call):
        if not (responses := call.params.get("inputResponses")):
            return approval("Pay 40 euros?", STATE)
        sent.append(responses)
        if len(sent) == 1:
            agent.mcp.cut()
            await asyncio.Event().wait()
        return text("It is under way.", isError=True)

    agent.mcp.tool("pay", handler, **OUTWARD)
    await ana.turn(pay(), END)

    unknown, declined = (await ana.turn(pay(YES), pay(NO), END, text="Yes.")).results

    assert "outcome is unknown" in unknown and "already sent" in declined
    assert sent == [ACCEPTED] * 2  # the call, and newt's own repeat of it


async def test_a_question_from_an_ephemeral_tool_stops_the_steps_send_and_end_turn(agent, ana):
    bank(agent, retention="ephemeral")

    turn = await ana.turn([pay(), Call("send", {"text": "It is paid."}), END], [ASK, END])

    assert turn.results[1].startswith("Not run")
    assert [call.arguments for call in agent.mcp.calls] == [{"euros": 40}, ASK.arguments]


async def test_a_question_that_is_asked_again_keeps_its_button(world):
    ana, answered, button = await with_button(world)

    again = await ana.turn(pay(), END, text="Go on.")
    assert await listed(ana) == [button] and not again.of("approval_requested")

    ana.agent.script(pay(), END)
    await ana.request("POST", button, {"answers": YES}, expect=202)
    await ana.frame("turn_completed", nth=3)
    assert answered == [({"euros": 40}, ACCEPTED, STATE)]


async def test_a_question_and_an_answer_in_open_turns_are_handed_over_with_them(world):
    ana, answered, button = await with_button(world)
    agent, bo = ana.agent, ana.agent.session("bo")
    agent.script(woken := Gate(), pay(euros=7), asking := Gate())
    await ana.request("POST", button, {"answers": YES}, expect=202)
    await woken.reached()
    await bo.post("Pay the small one.")
    await asking.reached()

    assert await world.newt.stop() == 0
    await asyncio.wait([ana.follow(), bo.follow()])
    agent.otherwise = lambda seen: [pay(), END] if "person answered" in seen.last_user_text else END
    await world.newt.start()

    await ana.frame("turn_completed", nth=2)
    requested = await bo.frame("approval_requested")
    assert answered == [({"euros": 40}, ACCEPTED, STATE)]
    agent.otherwise = [pay(euros=7), END]
    await bo.request("POST", f"/approvals/{requested['approval_id']}", {"answers": YES}, expect=202)
    await bo.frame("turn_completed", nth=2)
    assert answered[1:] == [({"euros": 7}, ACCEPTED, STATE)]
