"""Wire the runner."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random

from newt_runner.adapters.postgres import PostgresStore
from newt_runner.runner import build_runner
from newtcore.context import ContextProviders
from newtcore.live import Bus
from newtcore.model import Models
from newtcore.tools import Toolhost
from newtinfra.postgres.database import Database
from newtinfra.settings import Settings, secret


@asynccontextmanager
async def open_runner(
    settings: Settings,
    database: Database,
    bus: Bus,
    models: Models,
    providers: ContextProviders,
    toolhost: Toolhost,
) -> AsyncIterator[None]:
    """Runs turns while it is open, and hands them to other runners as it closes."""
    variable = settings.database.listen_url_env
    listen_url = secret(variable, "database.listen_url_env") if variable else database.url
    owner = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"
    store = PostgresStore(database, listen_url, owner, settings.runner.lease_seconds)
    runner = build_runner(settings, store, bus, models, providers, toolhost, Random())
    running = asyncio.create_task(runner.run())
    if host := asyncio.current_task():
        # A runner that fails must take its process down, not leave it looking healthy.
        running.add_done_callback(lambda task: task.cancelled() or task.exception() is None or host.cancel())
    try:
        yield
    finally:
        runner.stop()
        await running
