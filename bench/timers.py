"""10,000 timers in as many sessions, all due in one second, while a person writes five times a second."""

import asyncio
from datetime import UTC, datetime, timedelta

from bench.lab import AGENT, ONE_CALL
from bench.meters import by_callers
from newt_cli.loadtest.results import summarise
from newt_cli.loadtest.workload import SEND

_WAITING = "SELECT EXISTS (SELECT FROM events WHERE state = 'open' AND id = 'timer')"
_FIRED = """
SELECT count(*) FILTER (WHERE turns = 1 AND state = 'consumed' AND consumed_at >= deliver_at),
       max(consumed_at) - min(deliver_at)
FROM events e JOIN sessions s ON s.id = e.session_id WHERE e.id = 'timer'
"""


async def measure(lab):
    for shape, split in lab.shapes.items():
        yield {"Shape": shape} | await _storm(lab, split)


async def _storm(lab, split):
    count, lead, spread = lab.size((10_000, 15, 1), (50, 0.2, 0.1))
    async with lab.newt(ONE_CALL, split=split) as site:
        await site.turn("warm")
        due = datetime.now(UTC) + timedelta(seconds=lead)

        async def set_timer(number):
            at = due + timedelta(seconds=spread * number / count)
            await site.post(f"t{number}", id="timer", kind="signal", deliver_at=at.isoformat())

        await by_callers(64, count, set_timer)
        spare = (due - datetime.now(UTC)).total_seconds()
        assert lab.small or spare > 0, "the timers were due before all were set: the machine is too busy"
        await asyncio.sleep(spare)
        starts = []
        while not starts or await site.pool.fetchval(_WAITING):
            starts.append((await site.turn(f"person{len(starts)}"))["turn_started"])
            await asyncio.sleep(0.2)

        once, took = await site.pool.fetchrow(_FIRED)
        async with site.http.get(f"{site.apps[AGENT]}/calls") as calls:
            sent = (await calls.json())[SEND]
    assert once == count == sent - len(starts) - 1
    started = summarise(starts)
    return {
        "Fired exactly once": once,
        "Seconds until the last turn ended": round(took.total_seconds(), 1),
        "The person's messages": started.count,
        "To `turn_started`, p50 ms": started.p50,
        "Longest": started.max,
    }
