"""`open_runner` connects the runner to its adapters, and starts its background jobs."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial
from random import Random

from msgspec.structs import replace

from newt_runner.adapters.idle_sessions import erase_idle
from newt_runner.adapters.ledger import PostgresAlertQueue, keep_rolling_up, price_old_rows
from newt_runner.adapters.postgres import PostgresStore
from newt_runner.adapters.pruning import prune
from newt_runner.adapters.webhook_queue import PostgresWebhookQueue
from newt_runner.reach import Ping, watch_reach
from newt_runner.runner import build_runner
from newt_runner.webhooks import Endpoints, Webhooks
from newtcore.errors import Unavailable
from newtcore.ports.context import ContextProviders
from newtcore.ports.live import Bus
from newtcore.ports.model import Models
from newtcore.ports.tools import Toolhost
from newtinfra.postgres.database import Database
from newtinfra.postgres.files import PostgresFiles
from newtinfra.settings import Settings, secret
from newtinfra.settings.agents import Agent

log = logging.getLogger(__name__)

_PRUNE_SECONDS = 60


@asynccontextmanager
async def open_runner(
    settings: Settings,
    database: Database,
    bus: Bus,
    models: Models,
    providers: ContextProviders,
    toolhost: Toolhost,
    pings: Sequence[Ping] = (),  # There is one for each service that runs as another process.
) -> AsyncIterator[None]:
    """Run turns until the block ends, and then hand them to other runners."""
    variable = settings.database.listen_url_env
    listen_url = secret(variable, "database.listen_url_env") if variable else database.url
    if variable or database.pooled:
        await database.check_listening(listen_url)
    owner = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"
    store = PostgresStore(database, listen_url, owner, settings.runner.lease_seconds)
    pseudonym_secret = await database.fetchval("SELECT secret FROM pseudonym_secret")
    runner = build_runner(
        settings, store, bus, models, providers, toolhost, Random(), pseudonym_secret, PostgresFiles(database)
    )

    await price_old_rows(database, settings.routes)

    async with AsyncExitStack() as stack:
        stack.callback(_start(keep_rolling_up(database)).cancel)
        pruning = _repeat("prune", partial(prune, database, settings.retention), _PRUNE_SECONDS)
        stack.callback(_start(pruning).cancel)
        if days := settings.retention.idle_days:
            age = timedelta(days=days)
            pause = min(max(age.total_seconds() / 100, 1), 3600)
            stack.callback(
                _start(_repeat("erase idle sessions", partial(erase_idle, database, age), pause)).cancel
            )
        if pings:
            stack.callback(_start(watch_reach(runner, pings)).cancel)
        jobs: list[tuple[Callable[[], None], asyncio.Task[None]]] = []
        if hooked := [name for name, agent in settings.agents.items() if agent.webhook]:
            endpoints = await stack.enter_async_context(_endpoints(settings, settings.agents))
            webhooks = Webhooks(hooked, PostgresWebhookQueue(database), endpoints)
            # The runner that commits a webhook also sends it, so no notification is needed.
            runner.on_webhook = webhooks.wake
            jobs.append((webhooks.stop, _start(webhooks.run())))
        agents = settings.agents.items()
        if alerted := {
            name: replace(each, webhook=each.budget_webhook) for name, each in agents if each.budget_webhook
        }:
            alerts = Webhooks(
                alerted,
                PostgresAlertQueue(database),
                await stack.enter_async_context(_endpoints(settings, alerted)),
            )
            jobs.append((alerts.stop, _start(alerts.run())))
        jobs.append((runner.stop, _start(runner.run())))
        try:
            yield
        finally:
            for stop, _ in jobs:
                stop()
            await asyncio.gather(*(task for _, task in jobs))


def _endpoints(settings: Settings, agents: dict[str, Agent]) -> AbstractAsyncContextManager[Endpoints]:
    from newt_runner.adapters.endpoints import open_endpoints  # Only webhooks need an HTTP client.
    from newtinfra.proxies import app_middlewares

    return open_endpoints(agents, *app_middlewares(settings))


async def _repeat(what: str, job: Callable[[], Awaitable[object]], pause_seconds: float) -> None:
    while True:
        try:
            await job()
        except Unavailable as error:
            log.warning("cannot %s: %s", what, error)
        await asyncio.sleep(pause_seconds)


def _start(job: Coroutine[None, None, None]) -> asyncio.Task[None]:
    running = asyncio.create_task(job)
    if host := asyncio.current_task():
        # A job that fails must take its process down, not leave it looking healthy.
        running.add_done_callback(lambda task: task.cancelled() or task.exception() is None or host.cancel())
    return running
