"""A replay shows what a change does to real conversations, and leaves the app as it was."""

import sqlite3
from contextlib import closing
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest

from newt_cli.replay.again import run_again
from newt_cli.replay.comparison import Side, cost_of, past_turns
from newtapi.content import ToolCall, ToolResult
from newtapi.records import Attempt, ToolCallRecord, Usage
from newtinfra.settings.routes import Price, Route
from newtkit.app import Agent, Context, serve
from newtkit.client import Client, Message
from newtkit.scripted import Call, Reply, ScriptedModel
from newtkit.testing import run_newt
from support.cli import newt

TOKEN = "token-of-the-replays"
NASTY = "</span><script>alert(1)</script><img src=x>"
ROWS = [("ana", 9), ("bo", None)]  # what the real conversations leave in the app


def rows(world):
    return world.database.execute("SELECT * FROM visits").fetchall()


def clinic(instructions, database):
    agent = Agent("clinic", instructions)

    @agent.tool
    async def book(ctx: Context, hour: int) -> str:
        """Book a visit."""
        if database.execute("SELECT 1 FROM visits WHERE hour = ?", [hour]).fetchone():
            return "That hour is taken."
        database.execute("INSERT INTO visits VALUES (?, ?)", [ctx.session, hour])
        return f"Booked at {hour}."

    @agent.tool(approval="Pay?")
    async def pay(ctx: Context) -> str:
        """Pay."""
        database.execute("INSERT INTO visits VALUES (?, NULL)", [ctx.session])
        return "Paid."

    return agent.provider_app(TOKEN)


def model(seen):
    """It obeys a broken prompt, and says "Booked" whatever the result is."""
    if "<output>" in seen.last_user_text:
        return Reply('{"urgent": false}')
    word = seen.last_user_text.split()[-1]
    if seen.model == "quiet" or seen.step or not (word.isdigit() or word == "pay"):
        return Reply("Booked." if seen.step else "Hello.")
    if word == "pay":
        return Reply(calls=[Call("pay")])
    return Reply(calls=[Call("book", {"hour": int(word) + ("an hour later" in seen.system)})])


@pytest.fixture(scope="module")
async def world(tmp_path_factory):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE visits (who, hour)")
        async with (
            ScriptedModel(model) as host,
            serve(clinic("Book visits.", database)) as good,
            serve(clinic("Book visits an hour later.", database)) as broken,
        ):
            route = {"protocol": "openai-chat", "base_url": host.base_url("openai-chat")}
            tables = {
                "routes": {name: route | {"model": name} for name in ("default", "quiet")},
                "models": {name: {"chain": [name]} for name in ("default", "quiet")},
                "agents": {
                    name: {"context_provider": url, "token_env": "TOKEN"}
                    for name, url in (("clinic", good), ("broken", broken))
                },
            }
            async with (
                run_newt(tables, {"TOKEN": TOKEN}) as server,
                Client(server.url, "clinic", TOKEN) as client,
            ):
                note = await client.session("old").upload(b"Knee pain.", name="my (old) note.txt")
                await client.session("old").send(id="note", files=[note.id])
                await client.session("old").wait("note")
                for key, *texts in [("ana", NASTY, "Come at 9"), ("bo", "I want to pay")]:
                    for number, text in enumerate(texts):
                        await client.session(key).send(text, id=str(number))
                        await client.session(key).wait(str(number))
                bo = client.session("bo")
                [approval] = await bo.approvals()
                await bo.answer(approval.id, {"approval": {"approve": True}})
                await bo.wait(f"newt/answer/{approval.id}")
                folder = tmp_path_factory.mktemp("reports")

                def replay(*words):
                    return newt("replay", *words, "--url", server.url, cwd=folder, NEWT_TOKEN=TOKEN)

                yield SimpleNamespace(
                    replay=replay, client=client, folder=folder, host=host, database=database
                )


async def test_a_broken_prompt_fails_the_replay_and_books_nothing(world):
    ran = await world.replay("clinic/ana", "broken", "--fail-on-diff")
    assert ran.status == 1 and "Turn 2  different: calls, results" in ran.out
    assert '{"hour": 9}' in ran.out and '{"hour": 10}' in ran.out
    assert rows(world) == ROWS


async def test_a_live_booking_that_fails_differs_although_the_agent_says_the_same(world):
    ran = await world.replay("clinic/ana", "clinic/live", "--live", "--json")
    assert (ran.status, [turn["differences"] for turn in ran.objects]) == (0, [[], ["results"]])
    await world.client.session("live").delete(force=True)


async def test_another_model_can_be_tried(world):
    ran = await world.replay("clinic/ana", "clinic/kept", "--model=quiet", "--from-turn=1", "--json")
    assert [turn["differences"] for turn in ran.objects] == [["calls", "results", "replies"]]
    assert (await world.client.session("kept").status()).rehearsal


async def test_an_events_files_are_sent_again(world):
    assert (await world.replay("clinic/old")).status == 0
    assert "Knee pain." in world.host.seen[-1].text and "my (old) note.txt" in world.host.seen[-1].text


async def test_an_events_output_schema_is_sent_again(world):
    typed = world.client.session("typed")
    assert await typed.ask("Is it urgent?", dict[str, bool]) == {"urgent": False}

    ran = await world.replay("clinic/typed", "--fail-on-diff", "--json")

    await typed.delete(force=True)
    assert (ran.status, [turn["now"]["record"]["output"] for turn in ran.objects]) == (0, [{"urgent": False}])


async def test_a_sample_is_the_recent_live_sessions_and_leaves_only_a_report(world):
    await world.client.session("newest").record("Hello.", rehearsal=True)
    before = [each.key async for each in world.client.sessions(order="recent", page_size=2)]
    assert before[0] == "newest" and before[-3:] == ["bo", "ana", "old"]

    ran = await world.replay("clinic", "--sample=2", "--fail-on-diff")

    assert ran.status == 0 and "4 turns: 4 the same" in ran.out, ran
    assert rows(world) == ROWS
    assert [each.key async for each in world.client.sessions(order="recent")] == before
    tags, texts, parser = set(), set(), HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.add
    parser.feed((world.folder / "replay.html").read_text())
    assert {NASTY, "clinic/ana", "clinic/bo", "Paid."} <= texts and not tags & {"script", "img"}


async def test_a_rehearsal_that_is_deleted_during_its_replay_does_not_come_back_live(world):
    source, deleted = world.client.session("bo"), world.client.session("deleted")
    records = {record.turn: record async for record in source.turns()}
    turn = past_turns(await source.history(), records)[0]

    await run_again(source, deleted, turn, 1, 30, rehearsal=True)

    assert (await deleted.status()).rehearsal
    await deleted.delete(force=True)


def side(*calls, reads=()):
    """Each call is a name, its arguments and its result. Each read is a name and a status."""
    asked = [ToolCall(str(n), name, arguments) for n, (name, arguments, _) in enumerate(calls)]
    results = [ToolResult(str(n), result, False) for n, (_, _, result) in enumerate(calls)]
    record = SimpleNamespace(outcome="completed", tool_calls=[ToolCallRecord(0, 0, *read) for read in reads])
    return Side([Message("assistant", tuple(asked)), Message("user", tuple(results))], [], [], record)


def test_a_read_that_now_fails_differs_although_the_agent_says_the_same():
    then = side(reads=[("slots", "ok")])
    assert then.differences(side(reads=[("slots", "error")]), {}) == ["reads"]
    assert then.differences(side(reads=[("slots", "ok")] * 2), {}) == []


def test_timers_get_new_ids_and_removing_the_wrong_one_still_differs():
    def sets(turn, day):
        results = (f"Timer timer-{turn * 12}-{number} is set, first for {day}." for number in (1, 2))
        return side(*(("schedule", {}, result) for result in results))

    def removes(turn, number):
        timer = f"timer-{turn * 12}-{number}"
        return side(("unschedule", {"id": timer}, f"Timer {timer} is removed."))

    old_ids = {}
    assert sets("a", "Monday").differences(sets("b", "Friday"), old_ids) == []
    assert removes("a", 1).differences(removes("b", 1), old_ids) == []
    assert removes("a", 1).differences(removes("b", 2), old_ids) == ["calls", "results"]


@pytest.mark.parametrize("name", ["schedule", "delegate"])
def test_an_apps_tool_with_a_built_ins_name_is_compared_like_any_other(name):
    assert side((name, {}, "Booked.")).differences(side((name, {}, "It is taken.")), {}) == ["results"]


def test_a_turn_costs_all_its_attempts_unless_one_has_no_price():
    routes = {
        "main": Route(
            protocol="openai-chat", model="m", base_url="http://host", price=Price(input=2, output=10)
        )
    }

    def cost(*models):
        attempts = [Attempt(0, 0, "main", name, "ok", Usage(10**6, output_tokens=10**5)) for name in models]
        return cost_of(SimpleNamespace(attempts=attempts), routes)

    assert (cost("m", "m"), cost("m", "the route's earlier model")) == (6, None)
