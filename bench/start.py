"""How long `newt --help` takes, and `newt serve` to be ready on a database that it has used before."""

import asyncio
import subprocess
from functools import partial

from bench.lab import ONE_CALL
from bench.meters import medians, timed
from support.newt import NEWT


async def _help():
    run = partial(subprocess.run, [NEWT, "--help"], capture_output=True, check=True)
    assert b"serve" in (await asyncio.to_thread(run)).stdout


async def measure(lab):
    rounds = lab.size(5, 1)
    [seconds] = await medians(lambda work: timed(work()), [_help], rounds)
    yield {"Command": "`newt --help`", "ms": round(seconds * 1000)}
    async with lab.site(ONE_CALL) as site:

        async def serve(split):
            seconds = await timed(site.start(split=split))
            async with site.http.get(f"{site.url}/healthz"):
                pass
            await site.processes.pop().stop()
            return seconds

        splits = lab.shapes.values()
        for split, seconds in zip(splits, await medians(serve, splits, rounds), strict=True):
            yield {"Command": f"`newt serve{' --split' * split}`", "ms": round(seconds * 1000)}
