"""Start a newt, the fake model and the mock app for a load test, each as a process on loopback."""

import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from newt_cli.loadtest.fake_model import base_url
from newt_cli.loadtest.workload import MockPages, ModelPace
from newtkit.testing.process import NewtProcess, run_command, run_newt
from newtlocal.processes import free_ports

AGENT = "load"


class Rig(NamedTuple):
    newt: NewtProcess
    token: str
    app_url: str


@asynccontextmanager
async def open_rig(
    pace: ModelPace,
    workspace: MockPages,
    *,
    at_once: int = 256,
    protocol: str = "openai-chat",
    mcp_only: bool = False,
    live_stream: bool = False,
    split: bool = False,
    tables: Mapping[str, Mapping[str, Any]] = {},
) -> AsyncIterator[Rig]:
    """Start a newt with one agent, `AGENT`, that may run `at_once` turns at a time.

    Each of `tables` replaces the table of that name in the generated `server.toml`.
    """
    token = secrets.token_hex()
    async with _mock("fake-model", pace._asdict()) as model, _mock("mock-app", workspace._asdict()) as app:
        route = {"protocol": protocol, "model": "fake", "base_url": base_url(model, protocol)}
        source = {"mcp": f"{app}/mcp", "model": workspace.model} if mcp_only else {"context_provider": app}
        ours: dict[str, Mapping[str, Any]] = {
            "runner": {"max_sessions": at_once},
            "routes": {"fake": {**route, "max_concurrent": at_once}},
            "models": {workspace.model: {"chain": ["fake"]}},
            "agents": {AGENT: {"token_env": "NEWT_LOAD_TOKEN", "live_stream": live_stream, **source}},
        }
        async with run_newt({**ours, **tables}, {"NEWT_LOAD_TOKEN": token}, split=split) as newt:
            yield Rig(newt, token, app)


@asynccontextmanager
async def _mock(command: str, options: Mapping[str, object]) -> AsyncIterator[str]:
    [port] = free_ports(1)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in {**options, "port": port}.items()]
    async with run_command(["loadtest", command, *flags], port) as mock:
        yield mock.url
