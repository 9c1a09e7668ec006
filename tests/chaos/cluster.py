"""Real processes of every service, with Postgres, NATS, the application and the wires between them."""

import asyncio
from contextlib import AsyncExitStack, suppress
from random import Random

import asyncpg
from chaos.app import TOKEN, App

from newtlocal.processes import free_ports
from support.network import Wire
from support.newt import SERVICES, Newt, NewtExited, until
from support.servers import Nats, Postgres

_CLUSTER_TOKEN = "the-token-of-the-cluster"
_AWAY = (OSError, asyncpg.InterfaceError, asyncpg.PostgresConnectionError, asyncpg.OperatorInterventionError)

CONFIG = """
[database]
url_env = "DATABASE"
{database}
[runner]
lease_seconds = {lease}
[routes.main]
protocol = "openai-chat"
model = "scripted"
base_url = "{model}"
[models.default]
chain = ["main"]
[agents.shop]
context_provider = "http://{app}"
webhook = "http://{app}/webhook"
token_env = "TOKEN"
schedule = true
live_stream = true
"""


def _is_aside(runner):
    log = runner.log.rpartition("runner is ready")[2]
    return log.rfind("this runner goes on standby") > log.rfind("reaches tools and models again")


class Cluster:
    """Two runners, and `replicas` of each other service. Runners also get `runner_env`."""

    def __init__(self, lease, replicas=2, seed=0, runner_env=None):
        self.lease = lease
        self.random = Random(seed)
        self._counts = dict.fromkeys(SERVICES, replicas) | {"runner": 2}
        self._runner_env = runner_env or {}
        self.services = {service: [] for service in SERVICES}
        self.database_wires = {}  # by runner
        self._peer_wires = {}  # each runner's own, to the toolhosts and to the provider-clients
        self.wires_to_postgres = []  # those, and the one that the other services share

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            await self._open(stack.enter_async_context)
            for service in reversed(SERVICES):
                for newt in self.services[service]:
                    stack.push_async_exit(newt)
            stack.push_async_callback(self._kill_all)
            await asyncio.gather(*(newt.start() for newt in self.processes))
            self._stack = stack.pop_all()
        self.enter = self._stack.enter_async_context
        return self

    async def __aexit__(self, *error):
        await self._stack.aclose()

    @property
    def processes(self):
        return [newt for group in self.services.values() for newt in group]

    async def _kill_all(self):
        await asyncio.gather(*(newt.kill() for newt in self.processes if newt.process))

    async def _open(self, enter):
        self.postgres = await enter(Postgres(synchronous_commit="on"))
        self.nats = await enter(Nats("--auth", _CLUSTER_TOKEN))
        self.app = await enter(App(self.random))
        self.app_wire = await enter(Wire(self.app.port))
        url = await self.postgres.create_database()
        self._url = url
        self._own_wire, shared = [await enter(Wire.to_postgres(url)) for _ in range(2)]
        self.wires_to_postgres.append(shared)
        self.database = await enter(asyncpg.create_pool(self._own_wire.url, min_size=0, max_size=3))
        ports = {service: free_ports(count) for service, count in self._counts.items()}
        balancers = [await enter(Wire(*ports[service])) for service in ("toolhost", "provider-client")]

        for service in SERVICES:
            for port in ports[service]:
                peers = balancers
                if service == "runner":
                    peers = [await enter(Wire(int(each.address.split(":")[1]))) for each in balancers]
                toolhosts, provider_clients = peers
                config = CONFIG.format(
                    database="",
                    lease=self.lease,
                    model=self.app.model.base_url("openai-chat"),
                    app=self.app_wire.address,
                )
                config += f"""
                    [cluster]
                    nats = "{self.nats.url}"
                    toolhost = "{toolhosts.address}"
                    provider_client = "{provider_clients.address}"
                    toolhost_listen = "127.0.0.1:{port}"
                    provider_client_listen = "127.0.0.1:{port}"
                    keepalive_seconds = {min(self.lease / 2, 10)}
                """
                env = {"DATABASE": shared.url, "TOKEN": TOKEN, "NEWT_CLUSTER_TOKEN": _CLUSTER_TOKEN}
                if service == "runner":
                    wire = await enter(Wire.to_postgres(url))
                    self.wires_to_postgres.append(wire)
                    env |= self._runner_env
                    env["DATABASE"] = wire.url
                self.services[service].append(newt := Newt(config, env, command=service))
                if service == "runner":
                    self.database_wires[newt], self._peer_wires[newt] = wire, peers

    async def cut_off(self, runner):
        """All that this runner sends to tools and models vanishes. Returns once it has noticed."""
        await until(lambda: not _is_aside(runner))
        for wire in self._peer_wires[runner]:
            wire.swallow()
        await until(lambda: _is_aside(runner))

    async def reconnect(self, runner):
        for wire in self._peer_wires[runner]:
            wire.flow()
        await until(lambda: not _is_aside(runner))

    def move_to(self, postgres):
        self.postgres = postgres
        for wire in (self._own_wire, *self.wires_to_postgres):
            wire.lead_to_postgres(postgres.url(self._url))

    async def restart(self, newt):
        """As a supervisor would: a service does not start while Postgres is away."""
        async with asyncio.timeout(120):
            while True:
                with suppress(NewtExited):
                    return await newt.start()

    async def fetch(self, query, *arguments):
        """Waits for Postgres to be back."""
        async with asyncio.timeout(120):
            while True:
                try:
                    return await self.database.fetch(query, *arguments)
                except _AWAY:
                    await asyncio.sleep(0.05)

    async def leases(self, runner):
        """The sessions that this runner's process holds, each with its epoch."""
        query = "SELECT id, epoch FROM sessions WHERE owner ~ $1"
        return {tuple(row) for row in await self.fetch(query, f"-{runner.process.pid}-[0-9a-f]+$")}
