"""Webhook delivery, on real Postgres and HTTP."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random
from types import SimpleNamespace

import asyncpg
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from chaos.app import TOKEN, App
from chaos.cluster import CONFIG

from newt_cli.serve.shapes import open_newt
from newt_runner import webhooks
from newt_runner.adapters.endpoints import open_endpoints
from newt_runner.adapters.webhook_queue import PostgresWebhookQueue
from newt_runner.webhooks import AT_ONCE, Lane, Webhooks
from newtinfra.postgres.database import open_database
from newtinfra.settings.agents import Agent
from newtinfra.settings.load import parse_settings
from newtkit.client import Client
from newtlocal.processes import free_ports
from support.newt import until
from support.stores import PATIENT

ROOM = {("a", lane): 5 for lane in Lane}
COMMIT = """
SELECT commit_turn(jsonb_populate_record(s, jsonb_build_object('turns', $2::integer - 1)),
                   jsonb_populate_record(NULL::turn_commit, jsonb_build_object(
                       'record', '', 'timers', '[]'::jsonb, 'webhook', $3::text)), NULL)
FROM sessions s WHERE key = $1
"""


class World:
    def __init__(self, database, url):
        self.database = database
        self.queue = PostgresWebhookQueue(database)
        self.agents = {
            name: Agent(token_env="T", app_token_env="APP", webhook=f"{url}{name}") for name in "ab"
        }

    async def commit(self, key, number, agent="a", on=None):
        on = on or self.database
        await on.execute("SELECT create_sessions(ARRAY[$1], ARRAY[$2]), lock_session($1, $2)", agent, key)
        await on.execute(COMMIT, key, number, f"{key}:{number}")

    async def rows(self, condition):
        async with asyncio.timeout(60):
            query = "SELECT *, extract(epoch FROM due_at - now()) AS wait FROM webhooks ORDER BY number"
            while not condition(rows := await self.database.fetch(query)):
                await asyncio.sleep(0.02)
        return rows

    @asynccontextmanager
    async def delivering(self):
        async with open_endpoints(self.agents) as endpoints:
            sender = Webhooks(self.agents, self.queue, endpoints)
            running = asyncio.create_task(sender.run())
            try:
                yield sender
            finally:
                sender.stop()
                await running


@pytest.fixture
def app():
    async def accept(request):
        return web.Response()

    return SimpleNamespace(got=[], requests=[], answer=accept)


@pytest.fixture
async def world(database_url, app, monkeypatch):
    async def handle(request):
        app.got.append(await request.text())
        app.requests.append(request)
        return await app.answer(request)

    monkeypatch.setenv("APP", "app-secret")
    async with RawTestServer(handle) as server, open_database(database_url, PATIENT) as database:
        yield World(database, server.make_url("/"))


async def test_many_runners_deliver_each_webhook_once_and_in_order_without_a_sweep(world, app, monkeypatch):
    monkeypatch.setattr(webhooks, "_SWEEP_SECONDS", 3600)
    keys = [f"s{n}" for n in range(AT_ONCE * 4)]
    for key in keys:
        for number in (1, 2, 3):
            await world.commit(key, number)
    async with AsyncExitStack() as stack:
        for _ in range(3):
            await stack.enter_async_context(world.delivering())
        await world.rows(lambda rows: not rows)
    for key in keys:
        assert [got for got in app.got if got.startswith(f"{key}:")] == [f"{key}:{n}" for n in (1, 2, 3)]
    assert {request.headers["Authorization"] for request in app.requests} == {"Bearer app-secret"}


@pytest.mark.parametrize("status", [500, 307])
async def test_a_failure_stays_visible_holds_later_ones_back_and_waits_twice_as_long(world, app, status):
    async def refuse(request):
        return web.Response(status=status, text="app-secret", headers={"Location": "/elsewhere"})

    waits, failed, accept, app.answer = [], world.queue.failed, app.answer, refuse

    async def impatient(delivery, error, seconds):
        waits.append(seconds)
        await failed(delivery, error, 0 if len(waits) < 10 else seconds)
        sender.wake()

    world.queue.failed = impatient
    await world.commit("s", 1)
    await world.commit("s", 2)
    async with world.delivering() as sender:
        first, second = await world.rows(lambda rows: rows[0]["wait"] > 100)
        assert waits == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
        assert first["attempts"] == 10 and str(status) in first["last_error"]
        assert "app-secret" not in first["last_error"]
        assert second["attempts"] == 0

        app.answer = accept
        await world.database.execute("UPDATE webhooks SET due_at = now() WHERE number = 1")
        await world.rows(lambda rows: not rows)
    assert app.got == ["s:1"] * 11 + ["s:2"]
    assert {request.path for request in app.requests} == {"/a"}


async def test_a_hanging_endpoint_delays_no_other_agent(world, app, monkeypatch):
    monkeypatch.setattr(webhooks, "ANSWER_SECONDS", 3600)
    monkeypatch.setattr(webhooks, "_SLOT_SECONDS", 3600)
    released = asyncio.Event()

    async def hang(request):
        if request.path == "/a":
            await released.wait()
        return web.Response()

    app.answer = hang
    for n in range(AT_ONCE * 2):
        await world.commit(f"s{n}", 1)
    async with world.delivering():
        await until(lambda: len(app.got) == AT_ONCE)
        await world.commit("other", 1, agent="b")
        await until(lambda: "other:1" in app.got)
        assert len(app.got) == AT_ONCE + 1
        released.set()


@pytest.mark.parametrize("trouble", ["hang at once", "fail and then hang", "have a backlog and then hang"])
async def test_sessions_in_trouble_delay_no_other_session(world, app, monkeypatch, trouble):
    monkeypatch.setattr(webhooks, "ANSWER_SECONDS", 3600)
    monkeypatch.setattr(webhooks, "_HOLD_SECONDS", 3600)
    monkeypatch.setattr(webhooks, "_FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(webhooks, "_SLOT_SECONDS", 0.01 if trouble == "hang at once" else 3600)
    released, answered, hanging = asyncio.Event(), set(), []

    async def answer(request):
        key = (await request.text()).partition(":")[0]
        if key != "other" and (key in answered or trouble == "hang at once"):
            hanging.append(key)
            await released.wait()
        answered.add(key)
        return web.Response(status=500 if trouble.startswith("fail") else 200)

    app.answer = answer
    for n in range(AT_ONCE * 2):
        for number in (1, 2, 3):
            await world.commit(f"s{n}", number)
    async with world.delivering() as sender:
        await until(lambda: len(hanging) >= AT_ONCE)
        await world.commit("other", 1)
        sender.wake()
        await until(lambda: "other:1" in app.got)
        released.set()


async def test_an_endpoint_that_never_answers_is_given_up_on(world, app, monkeypatch):
    monkeypatch.setattr(webhooks, "ANSWER_SECONDS", 0.2)
    app.answer = lambda request: asyncio.Event().wait()
    await world.commit("s", 1)
    async with world.delivering():
        [row] = await world.rows(lambda rows: rows[0]["last_error"])
    assert "no answer" in row["last_error"]


async def test_a_stale_attempt_changes_nothing(world):
    await world.commit("s", 1)
    await world.commit("s", 2)
    [stale] = await world.queue.take(ROOM, hold_seconds=0)
    [fresh] = await world.queue.take(ROOM, hold_seconds=60)
    await world.queue.failed(stale, "late", 0)
    assert not await world.queue.take(ROOM, 60)
    assert await world.queue.delivered(fresh)
    [second] = await world.queue.take(ROOM, 60)
    assert not await world.queue.delivered(stale)
    assert second.number == 2 and not await world.queue.take(ROOM, 60)


async def test_a_webhook_committed_while_the_last_one_is_dropped_becomes_due(world, database_url):
    await world.commit("s", 1)
    [first] = await world.queue.take(ROOM, 60)
    rival = await asyncpg.connect(database_url)
    async with rival.transaction():
        await world.commit("s", 2, on=rival)
        dropping = asyncio.create_task(world.queue.delivered(first))
        while not (dropping.done() or await rival.fetchval("SELECT bool_or(NOT granted) FROM pg_locks")):
            await asyncio.sleep(0.01)
    await rival.close()
    await dropping
    assert [delivery.number for delivery in await world.queue.take(ROOM, 60)] == [2]


async def test_a_commit_sends_its_webhook_without_a_sweep(database_url, monkeypatch):
    monkeypatch.setattr(webhooks, "_SWEEP_SECONDS", 3600)
    monkeypatch.setenv("DATABASE", database_url)
    monkeypatch.setenv("TOKEN", TOKEN)
    [port] = free_ports(1)
    async with App(Random(1)) as app:
        model, address = app.model.base_url("openai-chat"), f"127.0.0.1:{app.port}"
        config = CONFIG.format(database="", lease=10, model=model, app=address)
        async with (
            open_newt(parse_settings(f'{config}[server]\nlisten = "127.0.0.1:{port}"')),
            Client(f"http://127.0.0.1:{port}", "shop", TOKEN) as client,
        ):
            await client.session("ana").send("Hello", id="m1", meta={"channel": "sms"})
            [body] = await until(lambda: app.webhooks["ana"])
    assert body.pop("turn") and body.pop("usage")["output_tokens"]
    assert body == {
        "agent": "shop",
        "session": "ana",
        "outcome": "completed",
        "events": [{"id": "m1", "meta": {"channel": "sms"}}],
        "reply": "All done.",
        "replies": [{"text": "All done.", "via": "text"}],
        "replied": True,
    }
