"""1,000 sessions that each delegate a job at once, against a tenth of that."""

import asyncio

from bench.lab import AGENT, Agent
from bench.meters import by_callers, ms, timed
from newt_cli.loadtest.workload import MockPages
from newtkit.scripted import Call, Reply

_ASK = "Find it out."
_SMALL = MockPages(pages=0, instruction_bytes=100)  # The scripted model checks every request, which is slow.
_DONE = f"SELECT count(*) FROM sessions WHERE agent = '{AGENT}' AND turns = 2 AND last_error IS NULL"


def _parent(seen):
    if _ASK not in seen.last_user_text:
        assert "It is 42." in seen.last_user_text
        return Reply(calls=[Call("send_message", {"text": "42."}), Call("end_turn")])
    return Reply(calls=[Call("delegate", {"agent": "child", "text": "Look it up."}), Call("end_turn")])


async def measure(lab):
    agents = {
        AGENT: Agent(workspace=_SMALL, script=_parent, settings='delegates = ["child"]'),
        "child": Agent(workspace=_SMALL, script=lambda _: Reply("It is 42.")),
    }
    async with lab.newt(agents) as site:

        async def delegate(jobs):
            done = await site.pool.fetchval(_DONE)
            await by_callers(64, jobs, lambda n: site.post(f"p{done + n}", text=_ASK))
            while await site.pool.fetchval(_DONE) < done + jobs:
                await asyncio.sleep(0.02)
            assert await site.pool.fetchval("SELECT count(parent_id) FROM sessions") == done + jobs

        await delegate(lab.size(50, 1))  # to warm up
        for jobs in lab.size((100, 1000), (2,)):
            before = site.cpu()
            seconds = await timed(delegate(jobs))
            newt, postgres = (now - then for now, then in zip(site.cpu(), before, strict=True))
            yield {
                "Jobs at once": jobs,
                "Until every parent has answered, ms": ms(seconds),
                "newt's CPU ms a job": round(newt / jobs, 1),
                "Postgres's": round(postgres / jobs, 1),
            }
