"""Events for later: the application's, and those that an agent sets for itself."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from newtkit.scripted import Call, Failure
from support.world_agent import END, Gate

FAR = (datetime.now(UTC) + timedelta(days=30)).isoformat()


def soon(seconds=0.5):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def schedule(at, text="Remind her to call the bank."):
    return Call("schedule", {"at": at, "text": text})


@pytest.fixture
async def agent(world):
    return await world.agent("timers")


async def test_a_timer_fires_once_and_not_before_its_time(ana):
    await ana.post("Much later.", deliver_at=FAR)
    due = soon()

    turn = await ana.turn("It is time.", text="Renew the passport.", deliver_at=due)
    await ana.turn("OK.")

    assert datetime.fromisoformat(turn.frames[0]["at"]) >= datetime.fromisoformat(due)
    assert await ana.history() == [
        "user: Renew the passport.",
        "assistant: It is time.",
        "user: Hello.",
        "assistant: OK.",
    ]
    assert [event["id"] for event in await ana.events("scheduled")] == ["m1"]


async def test_a_due_timer_never_joins_a_running_turn_and_a_withdrawn_event_never_runs(agent, ana):
    agent.script(thinking := Gate(Call("remember", {"note": "n"})), END, END)
    first = await ana.post()
    await thinking.reached()
    timer = await ana.post("Due.", deliver_at=soon(-1))
    for withdrawn in (await ana.post("No.", deliver_at=soon(-1)), await ana.post("No.", policy="queue")):
        await ana.request("DELETE", f"/events/{withdrawn}", expect=204)
    thinking.open()

    assert (await ana.ended(first))["event_ids"] == [first]
    assert (await ana.ended(timer))["event_ids"] == [timer]


async def test_an_agent_reminds_itself_with_a_background_signal(agent, ana):
    agent.otherwise = firing = Gate("Call the bank!")
    await ana.turn([schedule(soon()), END], text="Remind me in a moment.")

    seen = await firing.reached()
    [event] = await ana.events("pending")
    firing.open()
    await ana.ended(event["id"])

    assert (event["kind"], event["priority"], event["by_agent"]) == ("signal", "background", True)
    assert "signal" in seen.last_user_text and seen.last_user_text.endswith("Remind her to call the bank.")
    assert "open_timers" not in seen.text
    assert await ana.events("scheduled") == await ana.events("pending") == []


async def test_an_agent_sees_its_open_timers_each_turn_and_removes_only_its_own(agent, ana):
    await ana.post("The app's own.", id="apps", deliver_at=FAR)
    await ana.turn([schedule(FAR, "Dentist."), schedule(FAR, "Taxes."), END])
    _, dentist, taxes = (event["id"] for event in await ana.events("scheduled"))

    turn = await ana.turn([Call("unschedule", {"id": timer}) for timer in (dentist, "apps")], END)
    [after] = (await ana.turn(END)).seen

    shown = turn.seen[0].last_user_text.partition("<open_timers>")[2]
    assert all(word in shown for word in (dentist, "Dentist.", taxes, "Taxes.")) and "app's" not in shown
    assert "removed" in turn.results[0] and "failed" in turn.results[1]
    assert dentist not in after.last_user_text.partition("<open_timers>")[2]
    assert [event["id"] for event in await ana.events("scheduled")] == ["apps", taxes]


async def test_a_time_without_an_offset_or_long_past_is_refused_with_the_reason(ana):
    turn = await ana.turn(
        [schedule("2040-01-01T09:00:00"), schedule("tomorrow"), schedule(soon(-86_400)), END], END
    )
    assert "offset" in turn.results[0] and "RFC 3339" in turn.results[1] and "It is now" in turn.results[2]
    assert await ana.events("scheduled") == await ana.events("pending") == []


async def test_an_agent_sets_at_most_100_timers_a_day_in_a_session(agent, ana):
    await ana.turn([*[schedule(FAR)] * 60, END])
    turn = await ana.turn([schedule(FAR)] * 41, END)
    await agent.session("bo").turn([schedule(FAR), END])

    assert ["at most 100" in result for result in turn.results] == [False] * 40 + [True]
    assert (await ana.status())["scheduled_events"] == 100


async def test_a_timer_is_set_if_history_says_so_even_when_its_turn_then_fails(ana):
    await ana.turn(schedule(FAR), Failure(400), fails="model_rejected")
    assert "call: schedule" in await ana.history()
    assert len(await ana.events("scheduled")) == 1


async def test_a_timer_that_fires_late_does_not_mislead_the_model_about_the_time(ana):
    before = datetime.now(UTC).replace(microsecond=0)
    [seen] = (await ana.turn(END, deliver_at=soon(-3 * 86_400))).seen
    times = re.findall(r"\d{4}-\d\d-\d\dT[\d:]+Z", seen.text)
    assert max(map(datetime.fromisoformat, times)) >= before
