"""Follow a call that the server has turned into a task, in either protocol version."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mcp import MCPError

from newt_toolhost.connection import Answer, Connection
from newt_toolhost.results import Result
from newt_toolhost.transport import Broken, Unauthorized, Unreached
from newtcore.errors import Unavailable

CANCEL_SECONDS = 2


class _Failure(Answer):
    message: str = ""


class Task(Answer):
    status: str
    status_message: str | None = None
    poll_interval_ms: float | None = None
    poll_interval: float | None = None  # MCP 2025-11-25 has this name for `poll_interval_ms`.
    result: Result | None = None
    error: _Failure | None = None


class TaskLost(Unavailable):
    """The task cannot be read any more, and may have had its effect."""


async def poll(
    connection: Connection, created: Result, timeout: float, report: Callable[[str], None]
) -> Task:
    """Poll until the task stops working. A task survives a short outage, and so does the polling."""
    clock, named = asyncio.get_running_loop().time, {"taskId": created.task_id}
    interval, said, heard_at = created.poll_interval_ms, None, clock()
    while True:
        await asyncio.sleep(1 if interval is None else min(max(interval / 1000, 0.25), 10))
        try:
            async with asyncio.timeout(timeout):
                task = await connection.request("tasks/get", named, Task)
                if not connection.modern and task.status in ("completed", "failed"):
                    task.result = await connection.request("tasks/result", named, Result)
        except (MCPError, Unauthorized) as error:
            raise TaskLost(f"its task cannot be read: {error}") from None
        except (Unreached, Broken, TimeoutError) as error:
            if connection.transport.stateful or clock() - heard_at > timeout:
                raise TaskLost(f"its task cannot be read: {str(error) or 'no answer'}") from None
            continue
        if task.status != "working":
            return task
        if task.status_message and task.status_message != said:
            report(said := task.status_message)
        asked = task.poll_interval_ms if connection.modern else task.poll_interval
        interval, heard_at = interval if asked is None else asked, clock()


async def cancel(connection: Connection, task_id: str) -> None:
    with suppress(Unavailable, MCPError, TimeoutError):
        async with asyncio.timeout(CANCEL_SECONDS):
            await connection.request("tasks/cancel", {"taskId": task_id}, Answer)
