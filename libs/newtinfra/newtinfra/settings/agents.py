"""These are the settings under `[agents.NAME]`."""

from typing import Annotated, Literal

from msgspec import Meta

from newtapi.content import Approver
from newtapi.tenants import Budget
from newtinfra.settings.base import Table, Url, secret

# `end_turn` and `checkpoint` are offered even if `builtin_tools` leaves them out.
_BuiltinTool = Literal[
    "read_file", "glob", "grep", "remember", "batch", "search_history", "end_turn", "checkpoint"
]


class _Server(Table, frozen=True, kw_only=True):
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{0,40}\Z")] = ""
    tools: tuple[str, ...] | None = None
    optional: bool = False


class OAuthClient(Table, frozen=True, kw_only=True):
    issuer: Url
    client_id: str
    client_secret_env: str | None = None
    private_key_env: str | None = None  # It names a PEM key that signs assertions, in place of a secret.
    algorithm: Literal["RS256", "PS256", "ES256", "EdDSA"] = "RS256"
    scopes: tuple[str, ...] = ()


class HttpServer(_Server, frozen=True, kw_only=True):
    """`[agents.NAME.servers.SERVER]` describes an MCP server that has a secret of its own."""

    url: Url
    headers: dict[str, str] = {}
    token_env: str | None = None
    oauth: OAuthClient | None = None
    share_session: bool = False


class StdioServer(_Server, frozen=True, kw_only=True):
    """`[agents.NAME.stdio.SERVER]` describes an MCP server that the toolhost starts."""

    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    cwd: str | None = None
    pass_env: tuple[str, ...] = ()  # The server may see the environment variables with these names.


class Agent(Table, frozen=True, kw_only=True):
    token_env: str
    previous_token_env: str | None = None  # This token is accepted too, while callers move to a new one.
    app_token_env: str | None = None  # If it is set, newt sends the app this token, and not the callers'.
    context_provider: Url | None = None
    mcp: Url | None = None
    model: str | None = None  # It is set only together with `mcp`.
    servers: dict[str, HttpServer] = {}
    stdio: dict[str, StdioServer] = {}
    transcription: str | None = None  # It names the route that turns recordings into text.
    live_stream: bool = False
    builtin_tools: tuple[_BuiltinTool, ...] | None = None  # None offers all of them.
    schedule: bool = False
    delegates: tuple[str, ...] = ()  # The agent may hand jobs to these agents.
    webhook: Url | None = None
    budget: Budget | None = None  # It applies to each tenant that has no budget of its own.
    session_budget: Budget | None = None
    budget_webhook: Url | None = None
    collect_seconds: Annotated[float, Meta(ge=0, le=3600)] = 0
    approvals: Approver = "model"

    def app_token(self, name: str) -> str:
        if self.app_token_env:
            return secret(self.app_token_env, f"agents.{name}.app_token_env")
        return secret(self.token_env, f"agents.{name}.token_env")
