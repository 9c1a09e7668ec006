"""A running newt with a scripted model and an application around it, for tests over HTTP.

    async def test_a_task_is_added(world):
        agent = await world.agent()
        agent.mcp.tool("add", lambda call: "Added.")
        turn = await agent.session("ana").turn(Call("add", {"title": "Milk"}), "Done.")
        assert turn.results == ["Added."]

Starting newt is the expensive part, so one `World` serves many tests, one at a time. Each test borrows
agents from its configuration, and their sessions are erased after it.
"""

import itertools
import socket
import time
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace
from unittest.mock import patch

import aiohttp
import asyncpg
import pytest
from aiohttp import web

from newt_cli.serve.shapes import open_newt
from newtinfra.settings.load import parse_settings
from newtkit.scripted import Failure, ScriptedModel
from newtlocal.processes import free_ports
from support.mcp_servers import LEGACY, MODERN, McpApp, stdio_command
from support.newt import Newt
from support.world_agent import Agent, Gate
from support.world_session import TOKEN

SHAPES = ("serve", "split")
PROTOCOLS = ("openai-chat", "anthropic-messages", "openai-responses")
both_versions = pytest.mark.parametrize("version", [MODERN, LEGACY])
MODEL_KEY = "sk-model-key-of-the-tests"

# Each protocol is a route and a model alias. A route's name is also its `model`, which a script sees.
_ROUTES = {protocol: (protocol, 1024) for protocol in PROTOCOLS} | {"narrow": ("openai-chat", 4)}
_CHAINS = {name: [name] for name in _ROUTES} | {"fallback": ["anthropic-messages", "openai-responses"]}

# The kinds of agent: how many there are of each, and their settings.
KINDS = {
    "plain": (12, ""),
    "live": (2, "live_stream = true"),
    "timers": (2, "schedule = true"),
    "collect": (1, "collect_seconds = 1"),
    "patient": (1, "collect_seconds = 60"),
    "buttons": (2, 'approvals = "app"'),
    "webhook": (2, 'webhook = "{app}/webhook"'),
    "capped": (1, 'budget_webhook = "{app}/budget"'),
    "broke": (1, 'budget.tokens = 0\nbudget.per = "day"'),
    "everywhere": (1, 'live_stream = true\nwebhook = "{app}/webhook"'),
    "stdio": (1, f"stdio.local.command = {list(stdio_command())}"),
    "delegator": (1, 'delegates = ["worker-00"]'),
    "worker": (1, ""),
    "voice": (1, 'transcription = "ears"'),
    "toolless": (1, "builtin_tools = []"),
    "stranger": (1, ""),  # the only one with another token
    "mcp": (24, 'model = "openai-chat"'),  # lent once each: such an agent has no version to change
}
# No limit that a slow machine could run into.
ROOMY = "[runner]\nmax_sessions = 1024\nlease_seconds = 120\n[tools]\nconnect_seconds = 120\n"

_FORGET_SPENDING = "DELETE FROM charges; DELETE FROM ledger; DELETE FROM tenants; DELETE FROM budget_alerts"


class World:
    """`tables` is TOML for the limits: `[runner]`, `[tools]` and the like."""

    def __init__(self, database_url, shape="serve", tables=ROOMY):
        self.database_url, self.shape, self._tables = database_url, shape, tables
        self.agents = {}  # those that the current test has borrowed, by name
        self.errors = []  # of its scripts and handlers
        self.model_ahead = 0  # seconds by which the clock of the model's cache has been moved on
        self._versions = itertools.count(1)
        self._names = {kind: [f"{kind}-{n:02}" for n in range(count)] for kind, (count, _) in KINDS.items()}
        self._borrowed = AsyncExitStack()

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self.model = await stack.enter_async_context(
                ScriptedModel(
                    self._answer, api_key=MODEL_KEY, clock=lambda: time.monotonic() + self.model_ahead
                )
            )
            self.database = await stack.enter_async_context(
                asyncpg.create_pool(self.database_url, min_size=0, max_size=4)
            )
            self._app_url = await stack.enter_async_context(self._application())
            self._ports = {name: _reserve_port(stack) for name in self._names["mcp"]}
            env = {"DATABASE": self.database_url, "KEY": MODEL_KEY, "TOKEN": TOKEN, "OTHER": "another-token"}
            self.newt = await stack.enter_async_context(self._newt(self._config(), env))
            self.http = await stack.enter_async_context(
                aiohttp.ClientSession(self.newt.url, connector=aiohttp.TCPConnector(limit=0))
            )
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *error):
        await self._stack.aclose()

    async def agent(self, kind="plain", *, mcp=None, **bootstrap):
        """Borrow an agent. `mcp` is its server's protocol version; other keywords go into its bootstrap."""
        names = self._names[kind]
        assert names and names[0] not in self.agents, f"KINDS has too few {kind} agents"
        name = names.pop(0)
        if kind != "mcp":
            names.append(name)
        token = "another-token" if kind == "stranger" else TOKEN
        agent = self.agents[name] = Agent(self, name, token, f"v{next(self._versions)}")
        agent.mcp = await self.mcp(mcp or MODERN, self._ports.get(name, 0), instructions=agent.instructions)
        agent.bootstrap |= {"mcp_servers": [{"name": "app", "url": agent.mcp.url, "auth": "agent_token"}]}
        agent.bootstrap |= bootstrap
        return agent

    async def mcp(self, version=MODERN, port=0, **options):
        """An MCP server that lasts until the test ends."""
        server = McpApp(version, **options)
        server._port = port
        return await self._borrowed.enter_async_context(server)

    async def runner_has_heard(self):
        """Wait until the runner knows of every steer and cancel so far.

        Those arrive in order, by NOTIFY, so a later cancel comes after them. A new session's turn alone would
        prove nothing, since its wake-up takes the bus.
        """
        agent = await self.agent()
        agent.script(thinking := Gate())
        session = agent.session()
        event = await session.post()
        await thinking.reached()
        await session.frame("turn_started")  # The result of this frame's write could reveal the cancel too.
        await session.request("POST", "/cancel", expect=202)
        await session.ended(event, fails="cancelled")
        thinking.open()

    @asynccontextmanager
    async def one_test(self):
        """Fails if a script raised, newt logged a crash, or `model.refusals` was left with any."""
        logged, rules = len(self.newt.log), self.model.rules
        self.expects_traceback = False
        try:
            yield self
        finally:
            async with self._borrowed:
                for agent in self.agents.values():
                    await agent.close()
            await self.database.execute(_FORGET_SPENDING)
            problems = [*self.errors, *self.model.refusals]
            for held in (self.agents, self.errors, self.model.refusals, self.model.seen):
                held.clear()
            self.model.rules = rules
            print(log := self.newt.log[logged:])  # pytest shows it if the test failed
        assert not problems, problems
        assert ("Traceback" in log) == self.expects_traceback, log

    def _newt(self, config, env):
        if self.shape == "inside":
            return _inside(config, env)
        return Newt(config, env, split=self.shape == "split")

    async def _answer(self, seen):
        for agent in self.agents.values():
            if agent.instructions in seen.system:
                return await agent.answer(seen)
        return Failure(400, "This request belongs to a test that has ended.")

    @asynccontextmanager
    async def _application(self):
        async def handle(request):
            agent = self.agents.get(request.match_info["agent"])
            return await agent.serve(request) if agent else web.Response(status=404)

        app = web.Application(client_max_size=1 << 26)
        app.router.add_route("*", "/{agent}/{endpoint}", handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    def _config(self):
        tables = [self._tables, '[database]\nurl_env = "DATABASE"']
        for name, (protocol, slots) in _ROUTES.items():
            tables.append(
                f'[routes.{name}]\nprotocol = "{protocol}"\nmodel = "{name}"\nkey_env = "KEY"\n'
                f'base_url = "{self.model.base_url(protocol)}"\nmax_concurrent = {slots}'
            )
        tables.append(
            '[routes.ears]\nprotocol = "openai-transcription"\nmodel = "whisper-1"\nkey_env = "KEY"\n'
            f'base_url = "{self.model.base_url("openai-chat")}"'
        )
        tables.append("[routes.narrow.price]\ninput = 2\noutput = 10")
        tables += [f"[models.{alias}]\nchain = {chain}" for alias, chain in _CHAINS.items()]
        for kind, (_, settings) in KINDS.items():
            for name in self._names[kind]:
                app = f"{self._app_url}/{name}"
                source = f'context_provider = "{app}/"'
                if kind == "mcp":
                    source = f'mcp = "http://127.0.0.1:{self._ports[name]}/mcp"'
                token = "OTHER" if kind == "stranger" else "TOKEN"
                tables.append(f'[agents.{name}]\ntoken_env = "{token}"\n{source}\n{settings.format(app=app)}')
        return "\n\n".join(tables)


@asynccontextmanager
async def _inside(config, env):
    """All four services on the test's own event loop, where it can see their tasks."""
    [port] = free_ports(1)
    settings = parse_settings(f'{config}\n[server]\nlisten = "127.0.0.1:{port}"')
    with patch.dict("os.environ", env):
        async with open_newt(settings):
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", log="")


def _reserve_port(stack):
    """Bound but not listening: the system gives it to nobody else, and a server can still take it."""
    held = stack.enter_context(socket.socket())
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return held.getsockname()[1]
