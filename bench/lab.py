"""A Postgres with fsync on, and newts on it. The fake model and the mock app run in this process."""

import newtinfra.rpc  # noqa: F401  # sets what gRPC reads as it is imported

# isort: split
import asyncio
import secrets
import time
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import NamedTuple

import aiohttp
import asyncpg
import msgspec

from bench.meters import cpu_ms
from newt_cli.loadtest.driver import drive
from newt_cli.loadtest.fake_model import base_url, open_fake_model
from newt_cli.loadtest.mock_app import open_mock_app
from newt_cli.loadtest.workload import MockPages, ModelPace
from newtapi.records import TurnRecord
from newtcore.codec import restore
from newtkit.scripted import Script, ScriptedModel
from newtlocal.processes import free_ports
from support import cli
from support.grpc_api import open_rpc
from support.newt import Newt
from support.servers import Postgres

TOKEN = secrets.token_hex()
AGENT = "load"
_LIMIT_SECONDS = 600

_AGENT = """
[routes.{name}]
protocol = "{protocol}"
model = "fake"
base_url = "{base_url}"
max_concurrent = 10000
[models.{name}]
chain = ["{name}"]
[agents.{name}]
token_env = "TOKEN"
live_stream = {live_stream}
{source}
{webhook}
{settings}
"""


class Agent(NamedTuple):
    pace: ModelPace = ModelPace()
    workspace: MockPages = MockPages()
    protocol: str = "openai-chat"
    mcp_only: bool = False
    live_stream: bool = False
    webhook: str | None = None
    settings: str = ""  # more TOML for the agent's table
    script: Script | None = None  # for a scripted model in place of the fake one
    app: str | None = None  # the URL of a context provider in place of the mock app


ONE_CALL = Agent(ModelPace(calls=1))


@asynccontextmanager
async def open_lab(small):
    async with Postgres(fsync="on") as postgres:
        yield Lab(postgres, small)


class Lab(NamedTuple):
    postgres: Postgres
    small: bool

    def size(self, full, small):
        return small if self.small else full

    @property
    def shapes(self):
        """Each with its value of `split`."""
        return self.size({"One process": False, "Four services": True}, {"One process": False})

    async def run(self, name):
        async with asyncio.timeout(_LIMIT_SECONDS):
            return [row async for row in import_module(f"bench.{name}").measure(self)]

    @asynccontextmanager
    async def site(self, agents, tables=""):
        """An empty database and the mocks for these agents, with no newt yet. `tables` is more TOML."""
        async with AsyncExitStack() as stack:
            site = Site(self.postgres, await self.postgres.create_database(), stack)
            stack.push_async_callback(self.postgres.drop_database, site.database_url)
            await site.open(agents if isinstance(agents, dict) else {AGENT: agents}, tables)
            yield site

    @asynccontextmanager
    async def newt(self, agents, tables="", split=False, grpc=False):
        """With `grpc`, the site's `rpc` calls the gRPC API."""
        address = f"127.0.0.1:{free_ports(1)[0]}"
        tables += f'\n[server]\ngrpc_listen = "{address}"' * grpc
        async with self.site(agents, tables) as site, open_rpc(address, TOKEN, agent=AGENT) as site.rpc:
            await site.start(split=split)
            yield site


class Site:
    def __init__(self, postgres, database_url, stack):
        self.database_url = database_url
        self.processes = []
        self.apps = {}
        self._postgres = postgres
        self._enter = stack.enter_async_context
        self._requested = []

    async def open(self, agents, tables):
        self._config = f'{tables}\n[database]\nurl_env = "DATABASE"\n'
        for name, agent in agents.items():
            app = agent.app or await self._enter(open_mock_app(agent.workspace._replace(model=name)))
            self.apps[name] = app
            self._config += _AGENT.format(
                name=name,
                protocol=agent.protocol,
                base_url=await self._open_model(agent),
                live_stream=str(agent.live_stream).lower(),
                source=f'mcp = "{app}/mcp"\nmodel = "{name}"'
                if agent.mcp_only
                else f'context_provider = "{app}"',
                webhook=f'webhook = "{agent.webhook}"' if agent.webhook else "",
                settings=agent.settings,
            )
        # Some measurements run newt's own queries on this pool, and newt's connections have no JIT.
        self.pool = await self._enter(
            asyncpg.create_pool(self.database_url, min_size=0, max_size=2, server_settings={"jit": "off"})
        )
        self.http = await self._enter(
            aiohttp.ClientSession(headers={"authorization": f"Bearer {TOKEN}"}, raise_for_status=True)
        )

    async def _open_model(self, agent):
        if agent.script:
            return (await self._enter(ScriptedModel(agent.script, keep_seen=False))).base_url(agent.protocol)
        url = await self._enter(open_fake_model(agent.pace, on_request=self._heard_request))
        return base_url(url, agent.protocol)

    async def start(self, command="serve", split=False):
        env = {"DATABASE": self.database_url, "TOKEN": TOKEN, "NEWT_CLUSTER_TOKEN": f"t{TOKEN}"}
        newt = await self._enter(Newt(self._config, env, command=command, split=split))
        self.processes.append(newt)
        if command in ("serve", "gateway"):
            self.url = newt.url
        return newt

    def family(self):
        return [process for newt in self.processes for process in newt.family()]

    def cpu(self):
        """Milliseconds so far: newt's, and Postgres's."""
        return sum(cpu_ms(newt.process.pid) for newt in self.processes), cpu_ms(self._postgres.process.pid)

    async def drive(self, load, agent=AGENT, **hooks):
        results = await drive(self.url, agent, TOKEN, load, keep=True, **hooks)
        assert not results.failures and not results.retries, results
        assert results.turns == load.sessions * load.turns, results
        return results

    async def cost(self, load, agent=AGENT):
        """The load's results, and the milliseconds of CPU that it took: newt's, and Postgres's."""
        before = self.cpu()
        results = await self.drive(load, agent)
        spent = [now - then for now, then in zip(self.cpu(), before, strict=True)]
        records = [restore(row[0], TurnRecord) for row in await self.pool.fetch("SELECT record FROM turns")]
        assert {call.status for record in records for call in record.tool_calls} == {"ok"}
        return results, *spent

    async def call(self, method, path, body=None, agent=AGENT):
        async with self.http.request(method, f"{self.url}/v1/agents/{agent}/{path}", json=body) as response:
            return await response.read()

    async def get(self, path):
        return msgspec.json.decode(await self.call("GET", path))

    async def cli(self, *words):
        """Run a `newt` command against this site, and return what it printed."""
        ran = await cli.newt(*words, "--url", self.url, cwd=self.processes[0].folder, NEWT_TOKEN=TOKEN)
        assert ran.status == 0, ran.err + ran.out[-2000:]
        return ran.out

    async def post(self, key, agent=AGENT, **fields):
        event = {"id": secrets.token_hex(8), "text": "Hello.", **fields}
        await self.call("POST", f"sessions/{key}/events", event, agent)

    async def turn(self, key, agent=AGENT, start=None, **fields):
        """Seconds from posting one event to its `202`, its first `request` to the fake model, and each frame.

        `start` is a request to make in place of that post.
        """
        async with self.http.get(
            f"{self.url}/v1/agents/{agent}/sessions/{key}/live?cursor={await self._cursor(key, agent)}"
        ) as feed:
            self._requested.clear()
            began = time.perf_counter()
            await (start or self.post(key, agent, **fields))
            times = {"202": time.perf_counter() - began}
            while "turn_completed" not in times:
                line = await feed.content.readline()
                assert line and "turn_failed" not in times, f"the turn did not complete: {list(times)}"
                if line.startswith(b"data:"):
                    times.setdefault(msgspec.json.decode(line[5:])["type"], time.perf_counter() - began)
        return times | ({"request": self._requested[0] - began} if self._requested else {})

    async def _cursor(self, key, agent):
        query = "SELECT live_seq FROM sessions WHERE agent = $1 AND key = $2"
        return await self.pool.fetchval(query, agent, key) or 0

    def _heard_request(self):
        self._requested.append(time.perf_counter())
