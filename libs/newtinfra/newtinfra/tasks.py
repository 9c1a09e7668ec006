"""The event loop holds a task only weakly, so a task that nobody awaits must be kept in a `Tasks`."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class Tasks(set[asyncio.Task[Any]]):
    """The set holds each task that it has spawned until that task ends."""

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)
        return task
