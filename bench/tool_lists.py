"""Memory while 1,000 tenants take turns, each with another list of tools in every round."""

import asyncio
from random import Random

from bench.lab import AGENT, ONE_CALL, TOKEN
from bench.meters import by_callers
from newt_cli.loadtest.workload import LOOKUP, SEND
from newtkit.app import Agent, Context, Turn, serve

_DONE = "SELECT count(*) FROM sessions WHERE turns = $1 AND last_error IS NULL"


async def measure(lab):
    tenants, rounds = lab.size((1000, 4), (5, 1))
    lists, sent = set(), []
    async with serve(_app(lists, sent)) as url:
        table = f'[runner]\nmax_sessions = 32\n[agents.many]\ntoken_env = "TOKEN"\ncontext_provider = "{url}"'
        async with lab.newt(ONE_CALL, table) as site:
            for turns in range(1, rounds + 1):
                await by_callers(16, tenants, lambda n: site.post(f"s{n}", "many", tenant=f"t{n}"))
                while await site.pool.fetchval(_DONE, turns) < tenants:
                    await asyncio.sleep(0.1)
                assert len(lists) == len(sent) == turns * tenants and len(set(sent)) == tenants
                yield {
                    "Lists so far": len(lists),
                    "Stored prefixes": await site.pool.fetchval("SELECT count(*) FROM prefixes"),
                    "Resident MB": round(sum(process.memory_info().rss for process in site.family()) / 1e6),
                }


def _app(lists, sent):
    """A turn may use the two tools that the fake model needs, and 30 of 60 others of about 1 kB each."""
    agent, random = Agent("many", f"Answer with {SEND}.", model=AGENT), Random(0)
    names = [f"tool_{number}" for number in range(60)]

    async def act(ctx: Context, text: str) -> str:
        sent.append(ctx.tenant)
        return "Done."

    act.__doc__ = "It does one of the things that a business needs. " * 20
    for name in (LOOKUP, SEND, *names):
        agent.tool(name=name)(act)

    @agent.turn
    async def choose(session):
        lists.add(chosen := frozenset(random.sample(names, 30)))
        return Turn(tools=[LOOKUP, SEND, *chosen])

    return agent.provider_app(TOKEN)
