"""The chart's commands and configuration, running as processes."""

import asyncio
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from newtkit.app import Agent, Context, serve
from newtkit.client import Client
from newtkit.scripted import Call, Reply, ScriptedModel
from support.compose.tools import slow
from support.compose.user import eventually, person
from support.helm.chart import render
from support.helm.pods import open_cluster

pytestmark = [slow, pytest.mark.skipif(sys.platform != "linux", reason="needs all of 127.0.0.0/8")]

# As `newt init` writes it, with an embedded database and an address that the chart must replace.
CONFIG = """
database.embedded = ".newt"
server.listen = "127.0.0.1:7000"
models.default.chain = ["main"]
routes.main = {{protocol = "openai-chat", model = "scripted", base_url = "{model}"}}
agents.shop = {{context_provider = "{app}", token_env = "NEWT_TOKEN", app_token_env = "NEWT_APP_TOKEN"}}
"""


@asynccontextmanager
async def open_shop(database_url):
    """An agent with one tool, which may not be repeated. In the session `slow` it waits for `paid`."""
    agent, charges, paid = Agent("shop", "Charge people."), [], asyncio.Event()

    @agent.tool
    async def charge(ctx: Context) -> str:
        """Charge the person."""
        charges.append(ctx.session)
        if ctx.session == "slow":
            await paid.wait()
        return "Charged."

    def script(seen):
        return Reply(seen.last_results[0].content) if seen.step else Reply(calls=[Call("charge")])

    async def say(key):
        """Posts once, with no second try, and waits for the turn."""
        url, headers = (
            f"{cluster.url}/v1/agents/shop/sessions/{key}/events",
            {"authorization": "Bearer callers"},
        )
        (await cluster.http.post(url, json={"id": "m1", "text": "Pay."}, headers=headers)).raise_for_status()
        await client.session(key).wait("m1")

    secret = {"NEWT_TOKEN": "callers", "NEWT_APP_TOKEN": "apps", "NEWT_DATABASE_URL": database_url}
    secret["NEWT_CLUSTER_TOKEN"] = "the-token-of-the-cluster"
    async with serve(agent.provider_app(token="apps")) as app, ScriptedModel(script) as model:
        config = CONFIG.format(app=app, model=model.base_url("openai-chat"))
        values = {"config": config}
        objects = await render(**values)
        async with open_cluster(objects, secret) as cluster, Client(cluster.url, "shop", "callers") as client:
            await eventually(client.healthy)
            yield SimpleNamespace(
                cluster=cluster,
                values=values,
                objects=objects,
                say=say,
                charges=charges,
                paid=paid,
                model=model,
            )


async def test_the_pods_take_a_turn_and_one_that_is_added_gets_calls(database_url):
    async with open_shop(database_url) as shop:
        await shop.say("ana")
        assert shop.charges == ["ana"]
        assert all([await pod.passes("livenessProbe") for pod in shop.cluster.pods])

        added = await shop.cluster.add("toolhost", shop.objects)

        async def called():
            await asyncio.gather(*(shop.say(person()) for _ in range(4)))
            metrics = (await shop.cluster.http.get(f"http://{added.address}:9464/metrics")).text
            await asyncio.sleep(0.2)  # a busy stream keeps to its replica for up to 5 s
            return "newt_mcp_calls_total{" in metrics

        await eventually(called)


@pytest.mark.timeout(400)
async def test_a_rolling_upgrade_refuses_no_event_and_cuts_no_tool_call(database_url):
    async with open_shop(database_url) as shop, asyncio.TaskGroup() as tasks:
        cluster, people, done = shop.cluster, ["slow"], asyncio.Event()

        async def chat():
            while not done.is_set():
                people.append(key := person())
                await shop.say(key)

        async def roll(pod):
            await cluster.replace(pod, upgraded)
            return tasks.create_task(pod.delete())

        async def charging():
            return shop.charges

        tasks.create_task(shop.say("slow"))
        await eventually(charging)
        for _ in range(3):
            tasks.create_task(chat())
        upgraded = await render(**shop.values | {"config": f"{shop.values['config']}# edited"})
        old = [pod for pod in cluster.pods if pod.name != "nats"]
        deletions = await asyncio.gather(*map(roll, old))

        # It is the time itself that is tested: by default a runner gives a call 7 s, and a toolhost 20.
        await asyncio.sleep(23)
        assert {pod.name for pod in old if pod.running} == {"runner", "toolhost", "envoy"}
        shop.paid.set()
        assert await asyncio.gather(*deletions) == [0] * len(old)
        await shop.say("after")
        done.set()
        logs = [await pod.log() for pod in cluster.pods]

    assert len(people) > 20 and sorted(shop.charges) == sorted([*people, "after"])
    assert {result.content for seen in shop.model.seen for result in seen.last_results} == {"Charged."}
    assert "the turn must wait" not in "".join(logs)
