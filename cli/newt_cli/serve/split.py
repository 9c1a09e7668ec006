"""`newt serve --split` runs the four services and nats-server as child processes on loopback."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import get_args

import msgspec
from msgspec.structs import replace

from newt_cli.serve.child import READY
from newt_cli.serve.environment import Service, environment_for, require_secrets
from newt_cli.serve.shapes import open_postgres
from newtcore.errors import Unavailable
from newtinfra.settings import Settings
from newtinfra.settings.base import split_address
from newtinfra.settings.telemetry import Health, Metrics
from newtlocal.processes import Child, free_ports, kept_running, listening
from newtlocal.programs import find_nats

# Each stage starts when the one before is ready, and stops before it. So /healthz answers only when all are
# up, and the runner hands its turns back while it still has tools and models.
_STAGES: tuple[tuple[Service, ...], ...] = (("toolhost", "provider-client"), ("runner",), ("gateway",))
_TOKEN = "NEWT_CLUSTER_TOKEN"
_EMBEDDED_URL = "NEWT_EMBEDDED_URL"


@asynccontextmanager
async def open_split(settings: Settings) -> AsyncIterator[None]:
    require_secrets(settings)
    nats = find_nats()
    if not nats:
        raise Unavailable(
            "--split needs nats-server on PATH. Install it, or run `newt serve` without --split"
        )
    nats_port, toolhost, provider_client = free_ports(3)
    # The token starts with letters because nats-server reads a leading digit as a number.
    token = f"newt{token_hex(32)}"
    cluster = replace(
        settings.cluster,
        token_env=_TOKEN,
        spare_token_env=_TOKEN,
        tls=None,
        nats=f"nats://127.0.0.1:{nats_port}",
        toolhost=f"127.0.0.1:{toolhost}",
        toolhost_listen=f"127.0.0.1:{toolhost}",
        provider_client=f"127.0.0.1:{provider_client}",
        provider_client_listen=f"127.0.0.1:{provider_client}",
    )
    environment = {**os.environ, _TOKEN: token}

    async with open_postgres(settings) as url, AsyncExitStack() as stack:
        database = settings.database
        if database.embedded:
            database = replace(database, embedded=None, url_env=_EMBEDDED_URL)
            environment[_EMBEDDED_URL] = url
        settings = replace(settings, cluster=cluster, database=database)

        await stack.enter_async_context(
            kept_running("nats-server", partial(_start_nats, nats, nats_port, token))
        )
        for stage in _STAGES:
            try:
                async with asyncio.TaskGroup() as group:
                    for service in stage:
                        child = kept_running(service, partial(_start, service, settings, environment))
                        group.create_task(stack.enter_async_context(child))
            except* Unavailable as failures:
                raise failures.exceptions[0] from None
        yield


async def _start_nats(program: Path, port: int, token: str) -> Child:
    configuration = Path(__file__).with_name("nats.conf")
    command = [str(program), "--config", str(configuration), "--addr", "127.0.0.1", "--port", str(port)]
    with Path(os.devnull).open("wb") as nowhere:
        server = Child(command, env={_TOKEN: token}, output=nowhere, orphaned=signal.SIGKILL)
    async with server.stopped_on_error():
        if not await server.reaches(partial(listening, port)):
            raise Unavailable(f"nats-server ended with status {await server.wait()}: {' '.join(command)}")
    return server


def _with_own_ports(service: Service, settings: Settings) -> Settings:
    """Give each service its own ports for health and metrics, counting up from the configured ones."""

    def own(listen: str | None) -> str | None:
        if not listen:
            return None
        _, first = split_address(listen, "listen")
        # Port 0 stays 0, so the system chooses a port for each service.
        port = first and first + get_args(Service).index(service)
        return f"{listen.rpartition(':')[0]}:{port}"

    health, metrics = Health(listen=own(settings.health.listen)), Metrics(listen=own(settings.metrics.listen))
    return replace(settings, health=health, metrics=metrics)


async def _start(service: Service, settings: Settings, environment: Mapping[str, str]) -> Child:
    ours, theirs = socket.socketpair()
    with theirs:
        child = Child(
            [sys.executable, "-P", "-m", "newt_cli.serve.child", service, str(theirs.fileno())],
            env=environment_for(service, settings, environment),
            pass_fds=[theirs.fileno()],
            # If the parent dies the other services go too, so this one could not finish its work anyway.
            orphaned=signal.SIGKILL,
        )
    async with child.stopped_on_error():
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        try:
            writer.write(msgspec.json.encode(_with_own_ports(service, settings)) + b"\n")
            answer = await reader.readline()
        except ConnectionError:
            answer = b""
        finally:
            writer.close()
        if answer != READY:
            reason = answer.decode() or f"it ended with status {await child.wait()}"
            raise Unavailable(f"{service} could not start: {reason}")
    return child
