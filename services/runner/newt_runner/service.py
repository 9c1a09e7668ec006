"""`open_runner` connects the runner to its adapters, and starts its background jobs."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from datetime import timedelta
from random import Random

from msgspec.structs import replace

from newt_runner.adapters.housekeeping import PostgresPrunable, PostgresWebhookQueue
from newt_runner.adapters.idle_sessions import keep_erasing_idle
from newt_runner.adapters.ledger import PostgresAlertQueue, keep_rolling_up, price_old_rows
from newt_runner.adapters.postgres import PostgresStore
from newt_runner.pruning import keep_pruning
from newt_runner.reach import Ping, watch_reach
from newt_runner.runner import build_runner
from newt_runner.webhooks import Endpoints, Webhooks
from newtcore.ports.context import ContextProviders
from newtcore.ports.live import Bus
from newtcore.ports.model import Models
from newtcore.ports.tools import Toolhost
from newtinfra.postgres.database import Database
from newtinfra.postgres.files import PostgresFiles
from newtinfra.settings import Settings, secret
from newtinfra.settings.agents import Agent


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
        pruning = _start(keep_pruning(PostgresPrunable(database), settings.retention))
        stack.callback(pruning.cancel)
        if days := settings.retention.idle_days:
            stack.callback(_start(keep_erasing_idle(database, timedelta(days=days))).cancel)
        if pings:
            stack.callback(_start(watch_reach(runner, pings)).cancel)
        jobs: list[tuple[Callable[[], None], asyncio.Task[None]]] = []
        if hooked := [name for name, agent in settings.agents.items() if agent.webhook]:
            endpoints = await stack.enter_async_context(_endpoints(settings, settings.agents))
            webhooks = Webhooks(hooked, PostgresWebhookQueue(database), endpoints)
            # The runner that commits a webhook also sends it, so no notification is needed.
            runner.on_webhook = webhooks.poke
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


def _start(job: Coroutine[None, None, None]) -> asyncio.Task[None]:
    running = asyncio.create_task(job)
    if host := asyncio.current_task():
        # A job that fails must take its process down, not leave it looking healthy.
        running.add_done_callback(lambda task: task.cancelled() or task.exception() is None or host.cancel())
    return running
