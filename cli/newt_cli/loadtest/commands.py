"""This module declares the commands of `newt loadtest` and their options."""

from typing import Annotated, Literal

import typer

from newt_cli.loadtest.workload import Load, MockPages, ModelPace
from newt_cli.options import Config, Json, TokenEnv, Url, Where

_PACE, _WORKSPACE, _LOAD = ModelPace(), MockPages(), Load()
_RIG = "Without AGENT: the newt that it starts"

Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")]
Port = Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The port to listen on.")]
Seconds = Annotated[
    float,
    typer.Option(
        min=0, max=600, metavar="SECONDS", help="How long a model call takes. Try 3 for a real pace."
    ),
]
Tokens = Annotated[
    int, typer.Option(min=1, max=4000, metavar="N", help="Tokens of text in a call, one to a chunk.")
]
Calls = Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Model calls in a turn.")]

loadtest = typer.Typer(
    help="Put newt under load, with a fake model and a mock app.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@loadtest.command()
def run(
    agent: Annotated[
        str | None,
        typer.Argument(metavar="AGENT", help="An agent of a running newt. Its model and tools run."),
    ] = None,
    sessions: Annotated[
        int, typer.Option(min=1, max=20_000, metavar="N", help="Sessions, all at once.")
    ] = _LOAD.sessions,
    turns: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="Turns in each.")] = _LOAD.turns,
    feeds: Annotated[
        int,
        typer.Option(min=0, max=20_000, metavar="N", help="Idle feeds to hold open, beside each session's."),
    ] = _LOAD.feeds,
    timeout: Annotated[
        float,
        typer.Option(min=1, max=86_400, metavar="SECONDS", help="Stop then; unfinished turns have failed."),
    ] = _LOAD.timeout,
    keep: Annotated[bool, typer.Option("--keep", help="With AGENT: do not delete the sessions.")] = False,
    json: Json = False,
    seconds: Seconds = _PACE.seconds,
    tokens: Tokens = _PACE.tokens,
    calls: Calls = _PACE.calls,
    protocol: Annotated[
        Literal["anthropic-messages", "openai-responses", "openai-chat"],
        typer.Option(
            metavar="NAME", help="Or anthropic-messages, or openai-responses.", rich_help_panel=_RIG
        ),
    ] = "openai-chat",
    mcp_only: Annotated[
        bool, typer.Option("--mcp-only", help="The agent is only an MCP server.", rich_help_panel=_RIG)
    ] = False,
    live_stream: Annotated[
        bool, typer.Option("--live-stream", help="Stream the text to the feeds.", rich_help_panel=_RIG)
    ] = False,
    split: Annotated[
        bool, typer.Option("--split", help="Four processes. Needs nats-server.", rich_help_panel=_RIG)
    ] = False,
    config: Config = None,
    url: Url = None,
    token_env: TokenEnv = None,
) -> None:
    """Run sessions through their turns, and print latencies and failures.

    Without AGENT it starts a newt of its own, on embedded Postgres, with the fake model and the mock app.

    The exit status is 1 if anything failed.
    """
    load = Load(sessions, turns, feeds, timeout)
    pace = ModelPace(seconds, tokens, calls)
    where = Where(config, url, token_env)
    if agent is None and (any(where) or keep):
        raise typer.BadParameter("--config, --url, --token-env and --keep need AGENT")
    if agent is not None and (pace != _PACE or protocol != "openai-chat" or mcp_only or live_stream or split):
        raise typer.BadParameter("with AGENT, its own configuration decides the model, the app and the shape")
    if mcp_only and calls > 8:
        raise typer.BadParameter("an MCP-only agent has 8 model calls in a turn", param_hint="--calls")

    from newt_cli import remote
    from newt_cli.loadtest import running

    if agent is None:
        work = running.on_a_rig(load, pace, protocol, mcp_only, live_stream, split)
    else:
        work = running.on_an_agent(where, agent, load, keep)
    results = remote.run(work)
    running.present(results, json)
    raise typer.Exit(1 if results.failures else 0)


@loadtest.command()
def fake_model(
    seconds: Seconds = _PACE.seconds,
    tokens: Tokens = _PACE.tokens,
    calls: Calls = _PACE.calls,
    host: Host = "127.0.0.1",
    port: Port = 7801,
) -> None:
    """Serve a model that costs nothing, on all three protocols.

    It plays a whole turn with the mock app's tools. For any other agent it calls no tool and answers in text.
    """
    from newt_cli.loadtest import running

    running.serve_fake_model(ModelPace(seconds, tokens, calls), host, port)


@loadtest.command()
def mock_app(
    pages: Annotated[
        int, typer.Option(min=1, max=100_000, metavar="N", help="Pages in each workspace.")
    ] = _WORKSPACE.pages,
    page_bytes: Annotated[
        int, typer.Option(min=1, max=1 << 20, metavar="N", help="The size of each.")
    ] = _WORKSPACE.page_bytes,
    instruction_bytes: Annotated[
        int, typer.Option(min=0, max=1 << 20, metavar="N", help="The size of the instructions.")
    ] = _WORKSPACE.instruction_bytes,
    tool_seconds: Annotated[
        float, typer.Option(min=0, max=600, metavar="SECONDS", help="How long a tool call takes.")
    ] = _WORKSPACE.tool_seconds,
    model: Annotated[
        str, typer.Option(metavar="ALIAS", help="The model that it asks for.")
    ] = _WORKSPACE.model,
    host: Host = "127.0.0.1",
    port: Port = 7802,
) -> None:
    """Serve an app whose tools do nothing, for load tests and replays."""
    if pages * page_bytes > 1 << 30:
        raise typer.BadParameter("the workspace may have 1 GiB at most", param_hint="--pages")

    from newt_cli.loadtest import running

    running.serve_mock_app(MockPages(pages, page_bytes, instruction_bytes, tool_seconds, model), host, port)
