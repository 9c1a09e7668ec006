"""An event loop on virtual time, whose processes can be stopped between any two callbacks."""

import asyncio
import selectors
from contextvars import Context, ContextVar, copy_context

_PROCESS = ContextVar("process", default=None)


class Process:
    """All tasks and timers that descend from `spawn`. A crash is a freeze that never ends."""

    def __init__(self, name):
        self.name = name
        self.frozen = False
        self.fuse = None  # (callbacks to go, what then happens)
        self._held = []

    def spawn(self, coroutine):
        context = Context()
        context.run(_PROCESS.set, self)
        return asyncio.get_running_loop().create_task(coroutine, context=context)

    def thaw(self):
        self.frozen = False
        held, self._held = self._held, []
        for handle, callback, arguments, context in held:
            asyncio.get_running_loop().call_soon(
                _unless_cancelled, handle, callback, arguments, context=context
            )

    def schedule(self, schedule, callback, arguments, context):
        def run():
            if self.fuse and not self.frozen:
                left, burn = self.fuse
                self.fuse = (left - 1, burn) if left else None
                if not left:
                    burn()
            if self.frozen:
                self._held.append((handle, callback, arguments, context))
            else:
                callback(*arguments)

        handle = schedule(run)
        return handle


def _unless_cancelled(handle, callback, arguments):
    if not handle.cancelled():
        callback(*arguments)


class _Timekeeper(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "deadlock: nothing is scheduled"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._timekeeper = _Timekeeper()
        super().__init__(self._timekeeper)

    def time(self):
        return self._timekeeper.now

    def call_soon(self, callback, *arguments, context=None):
        plain = super().call_soon
        if (process := _owner(context)) is None:
            return plain(callback, *arguments, context=context)
        return process.schedule(
            lambda run: plain(run, context=context), callback, arguments, context or copy_context()
        )

    def call_at(self, when, callback, *arguments, context=None):
        plain = super().call_at
        if (process := _owner(context)) is None:
            return plain(when, callback, *arguments, context=context)
        return process.schedule(
            lambda run: plain(when, run, context=context), callback, arguments, context or copy_context()
        )


def _owner(context):
    return _PROCESS.get() if context is None else context.get(_PROCESS)


def outside(delay, callback, *arguments):
    """Something that happens in no process, such as a request arriving at its server."""
    asyncio.get_running_loop().call_later(delay, callback, *arguments, context=Context())
