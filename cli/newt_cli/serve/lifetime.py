"""Run a service until a signal stops it, with the process limits and logging that a server needs."""

import asyncio
import gc
import logging
import os
import resource
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

import uvloop

from newtinfra.logs import configure_logging
from newtinfra.settings.telemetry import Log

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Wrappers such as `timeout` and `uv run` can deliver one signal twice.
_REPEATED_SIGNAL_SECONDS = 1
_FEW_FILES, _MANY_FILES = 4096, 65_536


def run(
    name: str, logs: Log, opened: AbstractAsyncContextManager[None], ready: Callable[[], None] = lambda: None
) -> None:
    """Keep `opened` open until SIGTERM or Ctrl-C. A second signal, a little later, exits at once."""
    configure_logging(logging.getLevelNamesMapping()[logs.level.upper()], as_json=logs.format == "json")
    allow_many_connections()
    uvloop.run(_run_until_stopped(name, opened, ready))


def allow_many_connections() -> None:
    """Raise the limit on open files, since each feed takes one and the usual limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports an infinite hard limit, but refuses that value for the soft limit.
    for wanted in (hard, 10_240):
        with suppress(ValueError, OSError):
            return resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return None


def _report_few_connections() -> None:
    if 0 <= (files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < _MANY_FILES:
        level = logging.WARNING if files < _FEW_FILES else logging.INFO
        log.log(level, "the limit on open files is low, at %d, and each connection takes one", files)


async def _run_until_stopped(
    name: str, opened: AbstractAsyncContextManager[None], ready: Callable[[], None]
) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    starting = asyncio.current_task()

    def stop() -> None:
        if stopping.is_set():
            return
        log.info("%s is stopping", name)
        stopping.set()
        if starting:
            starting.cancel()
        for number in _SIGNALS:
            loop.call_later(_REPEATED_SIGNAL_SECONDS, signal.signal, number, signal.SIG_DFL)

    for number in _SIGNALS:
        loop.add_signal_handler(number, stop)
    try:
        async with opened:
            starting = None
            _tune_collector()
            log.info("%s is ready (process %d)", name, os.getpid())
            # This comes after the start, so that a startup error is the only thing printed.
            _report_few_connections()
            ready()
            await stopping.wait()
    except asyncio.CancelledError:
        if not stopping.is_set():
            raise
    log.info("%s has stopped", name)


def _tune_collector() -> None:
    # Modules and schemas live for ever, so the garbage collector can skip them. Reference counting frees
    # nearly all of a turn's objects, so collecting every 700 allocations, as by default, finds little.
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000)
