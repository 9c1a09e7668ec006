"""Carry out the commands of `newt loadtest`."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from newt_cli.loadtest.driver import drive
from newt_cli.loadtest.fake_model import open_fake_model
from newt_cli.loadtest.mock_app import open_mock_app
from newt_cli.loadtest.results import Results
from newt_cli.loadtest.rig import AGENT, open_rig
from newt_cli.loadtest.workload import Load, MockPages, ModelPace
from newt_cli.options import Where
from newt_cli.remote import connect, find
from newt_cli.serve import lifetime
from newt_cli.terminal import count, one_line, print_json, progress, say, show, table
from newtinfra.settings.telemetry import Log

_ROUTE = """\
[routes.fake]
protocol = "openai-chat"  # or openai-responses; for anthropic-messages, drop /v1
model = "fake"
base_url = "{url}/v1"
"""
_AGENT = """\
[agents.mock]
context_provider = "{url}"  # or: mcp = "{url}/mcp", and a model
token_env = "NEWT_TOKEN"
"""


def serve_fake_model(pace: ModelPace, host: str, port: int) -> None:
    lifetime.run("the fake model", Log(), _announced(open_fake_model(pace, host, port), _ROUTE))


def serve_mock_app(workspace: MockPages, host: str, port: int) -> None:
    lifetime.run("the mock app", Log(), _announced(open_mock_app(workspace, host, port), _AGENT))


@asynccontextmanager
async def _announced(server: AbstractAsyncContextManager[str], toml: str) -> AsyncIterator[None]:
    async with server as url:
        print(f"# For server.toml:\n{toml.format(url=url)}", end="", flush=True)
        yield


async def on_a_rig(
    load: Load, pace: ModelPace, protocol: str, mcp_only: bool, live_stream: bool, split: bool
) -> Results:
    say(("Starting newt, Postgres, the fake model and the mock app.", "dim"), stderr=True)
    async with open_rig(
        pace,
        MockPages(),
        at_once=load.sessions,
        protocol=protocol,
        mcp_only=mcp_only,
        live_stream=live_stream,
        split=split,
    ) as rig:
        # A first turn loads the bootstrap and connects, so that no measured turn pays for that.
        await drive(rig.newt.url, AGENT, rig.token, Load(sessions=1, turns=1, timeout=load.timeout))
        return await _watched(rig.newt.url, AGENT, rig.token, load, keep=True)


async def on_an_agent(where: Where, agent: str, load: Load, keep: bool) -> Results:
    address = find(where, agent)
    async with connect(where, agent):  # Connecting first gives a clear error for a wrong address or token.
        return await _watched(address.url, agent, address.token, load, keep)


async def _watched(url: str, agent: str, token: str, load: Load, keep: bool) -> Results:
    with progress() as bar:
        task = bar.add_task("Opening feeds", total=load.sessions * load.turns)
        return await drive(
            url,
            agent,
            token,
            load,
            keep=keep,
            on_ready=lambda: bar.update(task, description="Turns"),
            on_turn=lambda: bar.advance(task),
        )


def present(results: Results, json: bool) -> None:
    if json:
        print_json(results)
        return
    pace = f"in {results.seconds:.1f} s, {results.turns_per_second:,} a second"
    say((f"{count(results.turns, 'turn')} {pace}", "bold"))
    facts = (
        count(results.model_calls, "model call"),
        count(results.tool_calls, "tool call"),
        count(results.open_feeds, "open feed"),
        f"up to {count(results.most_turns_in_flight, 'turn')} in flight",
    )
    say(", ".join(facts), "\n")
    rows = table("ms from the event to", "p50", "p90", "p99", "max", numbers=range(1, 5))
    for step, latency in results.latency.items():
        rows.add_row(step, *(f"{ms:,.1f}" for ms in (latency.p50, latency.p90, latency.p99, latency.max)))
    if rows.row_count:
        show(rows)
        say()
    if results.retries:
        say((f"newt put a turn off {count(results.retries, 'time')}. Its log says why.", "yellow"))
    for cause, number in results.failures.items():
        say(one_line(f"{number:,} failed: {cause}", "red"))
    if not results.failures:
        say(("None failed.", "green"))
