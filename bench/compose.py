"""From `docker compose up` to the first reply, with compose.yaml run as processes and empty volumes.

The start order and the health checks keep to the file. An engine adds the time to create containers.
"""

import asyncio
import time
from contextlib import suppress
from statistics import median

import httpx

from newtkit.client import ClientError
from support.compose.processes import open_stack
from support.compose.tools import CommandFailed, read_compose
from support.compose.user import User, eventually


async def measure(lab):
    file = await read_compose()
    runs = [await _start(file, paced=not lab.small) for _ in range(lab.size(3, 1))]
    for moment in runs[0]:
        seconds = [run[moment] for run in runs]
        yield {"Until": moment, "Median s": round(median(seconds), 1), "Longest s": round(max(seconds), 1)}


async def _start(file, paced):
    async with open_stack(file, {}) as stack, httpx.AsyncClient(trust_env=False, timeout=60) as http:
        user, began = User(stack, http), time.perf_counter()

        async def replied():
            with suppress(CommandFailed, ClientError):  # The token or the API is not there yet.
                await user.read_token()
                return await user.say("ana", "add a task: buy milk")

        async def seconds_until(work):
            await work
            return time.perf_counter() - began

        reply, healthy = await asyncio.gather(
            seconds_until(eventually(replied)), seconds_until(stack.up(paced))
        )
        assert await user.messaged() == ["ana"]
    return {"the first reply": reply, "every service is healthy": healthy}
