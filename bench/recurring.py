"""100,000 sessions with a daily timer each, which then all fall due, against a tenth of that."""

import asyncio
import time
from itertools import count

from bench.copies import copy_session
from bench.lab import ONE_CALL
from bench.meters import ms, timed, typical

_DAILY = {"text": "Send the summary.", "cron": "0 9 * * *", "timezone": "Europe/Lisbon"}
# The copies are the sessions with small ids. An occurrence's id holds its time, so that changes too.
_ALL_DUE = """
UPDATE events SET deliver_at = now(), id = 'newt/timer/daily/now/' || split_part(id, '/', -1)
WHERE session_id <= {0};
UPDATE sessions SET due_at = now() WHERE id <= {0}
"""
_FIRED = "SELECT count(*) FROM events WHERE state = 'consumed' AND session_id <= $1"
_OPEN = "SELECT count(*) FROM events WHERE state = 'open' AND timer = 'daily' AND session_id <= $1"


async def measure(lab):
    for timers in lab.size((10_000, 100_000), (50,)):
        async with lab.newt(ONE_CALL, "[runner]\ndrain_seconds = 1", grpc=True) as site:
            yield {"Timers": timers} | await _among(lab, site, timers)


async def _among(lab, site, timers):
    keys, firings = (f"new{number}" for number in count()), lab.size(3000, 5)

    async def over_http():
        assert b"next_at" in await site.call("PUT", f"sessions/{next(keys)}/timers/daily", _DAILY)

    async def over_grpc():
        answer = await site.rpc.start("SetTimer", session=next(keys), name="daily", **_DAILY)
        assert answer.timer.HasField("next_at")

    async def message():
        return (await site.turn(next(keys)))["request"]

    async def fired(at_least):
        while (so_far := await site.pool.fetchval(_FIRED, timers)) < at_least:
            await asyncio.sleep(0.1)
        return so_far

    await site.call("PUT", "sessions/seed/timers/daily", _DAILY)
    await copy_session(site.pool, "seed", timers)
    row = {
        "`PUT` of one more, ms": ms(await typical(lab, lambda: timed(over_http()))),
        "Over gRPC": ms(await typical(lab, lambda: timed(over_grpc()))),
        "Event to model request, ms": ms(await typical(lab, message)),
    }
    await site.pool.execute(_ALL_DUE.format(timers))
    before, began = await fired(1), time.perf_counter()
    after = await fired(min(before + firings, timers))
    row["Firings a second, while all are due"] = round((after - before) / (time.perf_counter() - began))
    row["Event to model request then, ms"] = ms(await typical(lab, message))
    assert await site.pool.fetchval(_OPEN, timers) == timers  # Each that fired has its next occurrence.
    return row
