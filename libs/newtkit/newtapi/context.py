"""An application describes its agent, its tools and a session's pages to newt with these types."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from newtapi.base import Value
from newtapi.records import Effort

Retention = Literal["ephemeral", "durable", "outward"]
# An app's tools may never have these names. The name of any other built-in is reserved only for the agents
# that get it, so a new built-in is not listed here.
RESERVED_TOOLS = frozenset(
    ("batch", "checkpoint", "end_turn", "glob", "grep", "load_skill", "read_file", "remember")
)
Key = tuple[str, ...]
EVERY_PAGE: tuple[Key, ...] = ((),)


class Page(Value, frozen=True):
    key: Key
    path: str
    version: str
    content: str


class PageRead(Value, frozen=True):
    path: str
    version: str


def covered(key: Key, prefixes: Iterable[Key]) -> bool:
    return any(key[: len(prefix)] == prefix for prefix in prefixes)


NotBlank = Annotated[str, Meta(pattern=r"\S")]
Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class Skill(Value, frozen=True, forbid_unknown_fields=True):
    name: str
    description: str
    content: str


class McpServer(Value, frozen=True, forbid_unknown_fields=True):
    name: str
    url: Annotated[str, Meta(pattern=r"^https?://")]
    headers: dict[str, str] = {}
    auth: Literal["none", "agent_token", "session"] = "none"
    # If this is set, the server is sent the session's real key, although it is not the app's own server.
    share_session: bool = False
    # This is put before the name of each of the server's tools.
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{0,40}\Z")] = ""
    # Only these tools are offered to the model. Their names are given without the prefix.
    tools: tuple[str, ...] | None = None
    optional: bool = False  # Turns go on while an optional server is down.


class Bootstrap(Value, frozen=True, forbid_unknown_fields=True, omit_defaults=False):
    version: NotBlank
    instructions: NotBlank
    model: str
    first_call_effort: Effort | None = None
    effort: Effort | None = None
    max_output_tokens: Positive = 4096
    max_model_calls: Positive = 8
    max_turn_tokens: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    recite: bool = False
    history_budget: Annotated[int, Meta(ge=1000, le=2**63 - 1)] = 60_000
    skills: tuple[Skill, ...] = ()
    mcp_servers: tuple[McpServer, ...] = ()


class TurnContext(Value, frozen=True, forbid_unknown_fields=True):
    version: str
    # If this is None, newt fetches the pages when the model first needs one.
    pages: tuple[Page, ...] | None = None
    pinned: str | None = None
    instructions: str | None = None
    constraints: tuple[str, ...] = ()
    # These are bearer tokens for servers with `auth: "session"`, by server. Never store or log them.
    credentials: dict[str, Annotated[str, Meta(pattern=r"^[!-~]*\Z", max_length=16_384)]] = {}
    tools: tuple[str, ...] | None = None  # The turn may use only these of the servers' tools.
    model: str | None = None  # This model alias replaces the one in the bootstrap.
    # This is an IANA name, such as Europe/Lisbon.
    timezone: Annotated[str, Meta(min_length=1, max_length=100)] | None = None
