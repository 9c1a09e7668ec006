import asyncio

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from newtkit.scripted import Reply, ScriptedModel
from support.newt import Newt

TOKEN = "token-0123456789abcdef"

# The lease outlasts the test, so the turn goes on only if it was handed back.
CONFIG = """
[database]
embedded = "data"

[runner]
lease_seconds = 3600

[routes.main]
protocol = "openai-chat"
model = "scripted"
base_url = "{model}"

[models.default]
chain = ["main"]

[agents.assistant]
context_provider = "{app}"
token_env = "TOKEN"
"""


def context_provider():
    async def bootstrap(request):
        return web.json_response({"version": "1", "instructions": "Answer.", "model": "default"})

    async def turn(request):
        return web.json_response({"version": "1", "pages": []})

    app = web.Application()
    app.add_routes([web.get("/bootstrap", bootstrap), web.post("/turn", turn)])
    return TestServer(app)


@pytest.mark.parametrize("split", [False, True], ids=["one process", "split"])
async def test_sigterm_hands_a_running_turn_back_before_postgres_goes(split):
    asked, restarted = asyncio.Event(), asyncio.Event()

    async def script(seen):
        asked.set()
        await restarted.wait()
        return Reply("Hello again.")

    async with ScriptedModel(script) as model, context_provider() as app:
        config = CONFIG.format(model=model.base_url("openai-chat"), app=app.make_url(""))
        async with (
            Newt(config, {"TOKEN": TOKEN}, split=split) as newt,
            aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http,
            asyncio.timeout(120),
        ):
            session = f"{newt.url}/v1/agents/assistant/sessions/one"
            async with http.post(f"{session}/events", json={"id": "1", "text": "Hello"}) as response:
                assert response.status == 202
            await asked.wait()
            assert await newt.stop() == 0
            restarted.set()
            await newt.start()
            async with http.get(f"{session}/live") as feed:
                async for line in feed.content:
                    assert b"turn_failed" not in line
                    if b"turn_completed" in line:
                        break
            async with http.get(f"{session}/history") as history:
                assert (await history.text()).count("Hello again.") == 1
