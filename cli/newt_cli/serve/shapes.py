"""Wire the services together, either all in one process or each on its own.

Things close in the reverse of the order they open in: the gateway stops taking events, then the runner hands
its turns back, and only then do the toolhost, the provider-client and Postgres go.

Imports are inside the functions so that a process loads only what it runs.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial

from newt_cli.serve.environment import Service, require_secrets
from newt_cli.serve.probes import Check, open_probes
from newtinfra.settings import Settings, SettingsError, secret
from newtinfra.telemetry import open_telemetry


@asynccontextmanager
async def open_newt(settings: Settings) -> AsyncIterator[None]:
    """Run all four services while open, and embedded Postgres if the settings ask for it."""
    require_secrets(settings)

    from newt_gateway.service import open_gateway
    from newt_provider_client.service import open_provider_client
    from newt_runner.service import open_runner
    from newt_toolhost.service import open_toolhost
    from newtinfra.bus.memory import MemoryBus
    from newtinfra.postgres.database import open_database

    bus = MemoryBus()
    async with (
        open_probes(settings.health.listen) as readiness,
        open_telemetry(settings, "newt"),
        open_postgres(settings) as url,
        open_database(url, settings) as database,
        open_provider_client(settings) as client,
        open_toolhost(settings) as toolhost,
        open_runner(settings, database, bus, client.models, client.providers, toolhost),
        open_gateway(settings, database, bus),
        readiness.depends_on(database.check_writable),
    ):
        yield


def open_postgres(settings: Settings) -> AbstractAsyncContextManager[str]:
    """Yield the database's URL. An embedded server runs for as long as this is open."""
    if settings.database.embedded:
        from newtlocal.postgres import open_embedded

        return open_embedded(settings.database.embedded)
    return nullcontext(_shared_database(settings))


@asynccontextmanager
async def open_service(service: Service, settings: Settings) -> AsyncIterator[None]:
    require_secrets(settings, service)
    async with (
        open_probes(settings.health.listen) as readiness,
        open_telemetry(settings, f"newt-{service}"),
        _SERVICES[service](settings) as checks,
        readiness.depends_on(*checks),
    ):
        yield


def _shared_database(settings: Settings) -> str:
    if not settings.database.url_env:
        raise SettingsError("database.embedded: only for `newt serve`. Services that run apart need url_env")
    return secret(settings.database.url_env, "database.url_env")


@asynccontextmanager
async def _gateway(settings: Settings) -> AsyncIterator[list[Check]]:
    from newt_gateway.service import open_gateway
    from newtinfra.bus.nats import NatsBus
    from newtinfra.postgres.database import open_database
    from newtinfra.postgres.identity import database_identity

    async with (
        open_database(_shared_database(settings), settings) as database,
        NatsBus(settings.cluster, partial(database_identity, database)) as bus,
        open_gateway(settings, database, bus),
    ):
        yield [database.check_writable]


@asynccontextmanager
async def _runner(settings: Settings) -> AsyncIterator[list[Check]]:
    from newt_runner.adapters.grpc import open_remote
    from newt_runner.service import open_runner
    from newtinfra.bus.nats import NatsBus
    from newtinfra.postgres.database import open_database
    from newtinfra.postgres.identity import database_identity

    async with (
        open_database(_shared_database(settings), settings) as database,
        NatsBus(settings.cluster, partial(database_identity, database)) as bus,
        open_remote(settings) as remote,
        open_runner(settings, database, bus, remote.models, remote.providers, remote.toolhost, remote.pings),
    ):
        yield [database.check_writable, *remote.pings]


@asynccontextmanager
async def _toolhost(settings: Settings) -> AsyncIterator[list[Check]]:
    from newt_toolhost.adapters.grpc import serve_toolhost
    from newt_toolhost.service import open_toolhost

    async with open_toolhost(settings) as toolhost, serve_toolhost(settings, toolhost):
        yield []


@asynccontextmanager
async def _provider_client(settings: Settings) -> AsyncIterator[list[Check]]:
    from newt_provider_client.adapters.grpc import serve_provider_client
    from newt_provider_client.service import open_provider_client

    async with (
        open_provider_client(settings) as client,
        serve_provider_client(settings, client.models, client.providers),
    ):
        yield []


# Each of these runs one service, and yields the checks that must pass for it to be ready.
_SERVICES = {
    "gateway": _gateway,
    "runner": _runner,
    "toolhost": _toolhost,
    "provider-client": _provider_client,
}
