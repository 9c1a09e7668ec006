"""One tenant's backlog of 10,000 sessions, beside 1,000 idle tenants, while other tenants write."""

import asyncio
from datetime import UTC, datetime, timedelta

from bench.lab import Agent
from bench.meters import by_callers
from newt_cli.loadtest.results import summarise
from newt_cli.loadtest.workload import ModelPace

_WAITING = "SELECT count(*) FROM sessions WHERE tenant = 'big' AND due_at <= now()"


async def measure(lab):
    for shape, split in lab.shapes.items():
        yield {"Shape": shape} | await _beside_a_backlog(lab, split)


async def _beside_a_backlog(lab, split):
    backlog, idle, messages, seconds = lab.size((10_000, 1000, 12, 2), (100, 5, 1, 0.1))
    slots = lab.size(64, 8)
    agent = Agent(ModelPace(seconds=seconds, tokens=5))
    async with lab.newt(agent, f"[runner]\nmax_sessions = {slots}\ndrain_seconds = 1", split) as site:
        tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
        await by_callers(64, idle, lambda n: site.post(f"idle{n}", tenant=f"idle{n}", deliver_at=tomorrow))
        await by_callers(64, backlog + lab.size(500, 0), lambda n: site.post(f"big{n}", tenant="big"))

        async def write(number):
            await asyncio.sleep(number * seconds / 2)
            return (await site.turn(f"small{number}", tenant=f"small{number}"))["turn_started"]

        waiting = await site.pool.fetchval(_WAITING)
        started = summarise(await asyncio.gather(*map(write, range(messages))))
        assert lab.small or await site.pool.fetchval(_WAITING) > 0.9 * backlog
    return {
        "Sessions waiting": waiting,
        "A message to `turn_started`, p50 ms": started.p50,
        "Longest": started.max,
    }
