"""One tenant's sessions spend at once, on three runners that are being killed. Run it for the full size."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from random import Random

import asyncpg
from chaos.app import TOKEN

from newtapi.tenants import Budget
from newtkit.app import Agent, serve
from newtkit.client import Client
from newtkit.scripted import Failure, Reply, ScriptedModel
from newtlocal.processes import free_ports
from support.newt import Newt
from support.servers import Nats, Postgres

SESSIONS = 200
STEP = 0.15  # The cap rises by this many dollars before each kill. It is room for a fraction of the sessions.
NEAR = 0.02  # One worst case costs less than this, so less room than this means that the cap binds.
SPENDERS = """
SELECT DISTINCT s.owner FROM charges c JOIN sessions s ON s.id = c.session_id AND s.leased_at = c.leased_at
WHERE c.reservation IS NOT NULL AND s.owner IS NOT NULL
"""
CLUSTER_TOKEN = "the-token-of-the-cluster"
CONFIG = """
[database]
url_env = "DATABASE"
[runner]
lease_seconds = 1.5
max_sessions = {slots}
[routes.main]
protocol = "openai-chat"
model = "scripted"
base_url = "{model}"
price = {{input = 3, output = 15}}
[models.default]
chain = ["main"]
[agents.shop]
context_provider = "{app}"
token_env = "TOKEN"
[cluster]
nats = "{nats}"
toolhost = "127.0.0.1:{tools}"
toolhost_listen = "127.0.0.1:{tools}"
provider_client = "127.0.0.1:{models}"
provider_client_listen = "127.0.0.1:{models}"
"""


async def run(kills, seed=0):
    """Return the figures at the last cap. A kill counts only if its runner died with reservations open.

    The cap rises in steps, so that the sessions are competing for the last of it at every kill.
    """
    random, counts, calm = Random(seed), Counter(), False

    async def script(seen):
        if calm:
            return Reply("Goodbye.")
        reply = Reply("A long answer. " * 20, usage=random.random() > 0.1, chunk_size=100, chunk_delay=0.05)
        return Failure(after=reply, ending="disconnect") if random.random() < 0.1 else reply

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        postgres, nats = await enter(Postgres()), await enter(Nats("--auth", CLUSTER_TOKEN))
        model = await enter(ScriptedModel(script))
        app = await enter(serve(Agent("shop", "Answer.", max_output_tokens=100).provider_app(TOKEN)))
        tools, models = free_ports(2)
        config = CONFIG.format(
            slots=SESSIONS // 2,
            model=model.base_url("openai-chat"),
            app=app,
            nats=nats.url,
            tools=tools,
            models=models,
        )
        env = {
            "DATABASE": await postgres.create_database(),
            "TOKEN": TOKEN,
            "NEWT_CLUSTER_TOKEN": CLUSTER_TOKEN,
        }
        commands = ("gateway", "toolhost", "provider-client", *["runner"] * 3)
        gateway, _, _, *runners = everyone = [Newt(config, env, command=command) for command in commands]
        for newt in everyone:
            stack.push_async_exit(newt)
            stack.push_async_callback(newt.kill)
        await asyncio.gather(*(newt.start() for newt in everyone))
        client = await enter(Client(gateway.url, "shop", TOKEN))
        database = await asyncpg.connect(env["DATABASE"])
        stack.push_async_callback(database.close)
        people = [client.session(f"s{n}") for n in range(SESSIONS)]
        cap = 0

        def billed():
            used = [seen.usage for seen in model.seen if seen.usage]
            return sum(usage.input_tokens * 3 + usage.output_tokens * 15 for usage in used) / 1e6

        async def audit():
            at_least = billed()
            ledger = (await client.usage(tenant="north")).usd
            assert at_least - 1e-9 <= ledger <= cap, (at_least, ledger, cap)
            counts["audits"] += 1
            return ledger

        async def raise_cap(usd):
            nonlocal cap
            cap += usd
            await client.put_tenant("north", budget=Budget(usd=cap, per="month"))

        async def keep_busy():
            """Give each session a message to answer, and return whether the cap has stopped them all."""
            statuses = [status async for status in client.sessions(page_size=1000)]
            busy = {status.key for status in statuses if status.pending_events}
            await asyncio.gather(
                *(each.send("Hello.", tenant="north") for each in people if each.key not in busy)
            )
            waiting = [status for status in statuses if status.lease_owner is None]
            return sum("no room" in (status.last_error or "") for status in waiting) == SESSIONS

        async def spenders():
            owners = [owner for (owner,) in await database.fetch(SPENDERS)]
            return [runner for runner in runners if any(f"-{runner.process.pid}-" in each for each in owners)]

        async def kill_a_spender():
            await raise_cap(STEP)
            await keep_busy()
            while await audit() < cap - NEAR:
                await asyncio.sleep(0.02)
                await keep_busy()
            await asyncio.sleep(random.uniform(0, 0.15))  # A reply takes that long.
            if living := [runner for runner in await spenders() if runner.process.running]:
                await (victim := random.choice(living)).kill()
                counts["kills"] += victim in await spenders()
                if counts["kills"] < kills:
                    victim.spawn()

        async with asyncio.timeout(60 + 5 * kills):
            while counts["kills"] < kills:
                await kill_a_spender()
            while not await keep_busy() or await audit() < cap - NEAR:
                await audit()
                await asyncio.sleep(0.1)
            figures = {"cap": cap, "ledger": await audit(), "billed": billed(), "attempts": len(model.seen)}
            calm = True
            await raise_cap(1000)
            while any([status.pending_events async for status in client.sessions(page_size=1000)]):
                await asyncio.sleep(0.1)
        await audit()
        assert not any([status.dead_events async for status in client.sessions(page_size=1000)])
        return figures | counts


if __name__ == "__main__":
    print(asyncio.run(run(kills=30)))
