"""`[agents.NAME]`."""

from typing import Annotated, Literal

from msgspec import Meta

from newtinfra.settings.base import Table, Url, secret


class StdioServer(Table, frozen=True, kw_only=True):
    """`[agents.NAME.stdio.SERVER]`: an MCP server that the toolhost starts."""

    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    cwd: str | None = None
    pass_env: tuple[str, ...] = ()  # names of the variables that it may see


class Agent(Table, frozen=True, kw_only=True):
    token_env: str
    previous_token_env: str | None = None  # also accepted, while callers move to a new token
    app_token_env: str | None = None  # what newt sends to the app, if not the callers' token
    context_provider: Url | None = None
    mcp: Url | None = None
    model: str | None = None  # with `mcp`
    stdio: dict[str, StdioServer] = {}
    live_stream: bool = False
    schedule: bool = False
    webhook: Url | None = None
    collect_seconds: Annotated[float, Meta(ge=0, le=3600)] = 0
    approvals: Literal["model", "app"] = "model"

    def app_token(self, name: str) -> str:
        if self.app_token_env:
            return secret(self.app_token_env, f"agents.{name}.app_token_env")
        return secret(self.token_env, f"agents.{name}.token_env")
