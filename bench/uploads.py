"""Another session's turns while 10 or 100 files arrive at once, under a cap on the gateway's memory."""

import asyncio
import itertools
import sys
import time
from statistics import median, quantiles

import psutil

from bench.lab import AGENT, ONE_CALL, TOKEN
from bench.meters import ms

_PHOTO_BYTES = 3_000_000
_CAP_BYTES = 192 << 20  # The gateway may grow by this much, which is less than the files' sum.
_PAUSE_SECONDS = 0.02


async def measure(lab):
    for (shape, split), count in itertools.product(lab.shapes.items(), lab.size((10, 100), (2,))):
        async for row in _rows(lab, split, count):
            yield {"Shape": shape} | row


async def _rows(lab, split, count):
    async with lab.newt(ONE_CALL, split=split, grpc=True) as site:
        gateway = psutil.Process(site.processes[0].pids["gateway" if split else "newt"])
        addresses = {"HTTP": site.url, "gRPC": site.rpc.address}
        await _watch(site, gateway, asyncio.sleep(lab.size(0.5, 0)))  # This warms it up.
        cap = gateway.memory_info().data + _CAP_BYTES
        gateway.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        quiet = await _watch(site, gateway, asyncio.sleep(lab.size(2, 0)))
        yield {"Uploads": "none"} | quiet
        for over, address in addresses.items():
            senders = await _ready_senders(over, address, count)
            row = await _watch(site, gateway, senders.communicate(b"go\n"))
            stored = "SELECT count(*) FROM files JOIN sessions s ON s.id = session_id WHERE key ^@ $1"
            assert senders.returncode == 0
            assert await site.pool.fetchval(f"{stored} AND bytes = $2", over, _PHOTO_BYTES) == count
            yield {"Uploads": f"{count} of {_PHOTO_BYTES / 1e6:.0f} MB over {over}"} | row


async def _ready_senders(over, address, count):
    pipe = asyncio.subprocess.PIPE
    arguments = over, address, AGENT, TOKEN, str(count), str(_PHOTO_BYTES)
    senders = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bench._senders", *arguments, stdin=pipe, stdout=pipe
    )
    await senders.stdout.readline()
    return senders


async def _watch(site, gateway, work):
    """Take turns, ten to a session, until the work is done."""
    began, before = time.perf_counter(), gateway.memory_info().rss
    working, turns, most = asyncio.ensure_future(work), [], before
    for number in itertools.count():
        turns.append((await site.turn(f"other-{began}-{number // 10}"))["turn_completed"])
        most = max(most, gateway.memory_info().rss)
        if (await asyncio.wait([working], timeout=_PAUSE_SECONDS))[0] and number:
            break
    return {
        "Seconds": round(time.perf_counter() - began, 1),
        "Median turn ms": ms(median(turns)),
        "p95": ms(quantiles(turns, n=20, method="inclusive")[-1]),
        "Worst": ms(max(turns)),
        "Gateway's growth MB": round((most - before) / 1e6),
    }
