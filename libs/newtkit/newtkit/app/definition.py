"""`AgentDefinition` is the finished, read-only form of an agent, which its endpoints serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mcp.server.subscriptions import SubscriptionBus

from newtapi.context import Bootstrap
from newtkit.app.handlers import Customer, Handler, Turn, invoke_for
from newtkit.app.pages import PageSources
from newtkit.app.tools import AppTool


@dataclass(frozen=True)
class AppSkill:
    name: str
    description: str
    content: str
    files: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class AgentDefinition:
    name: str
    bootstrap: Bootstrap  # The version, skills and servers are filled in when the bootstrap is served.
    tools: Mapping[str, AppTool]
    pages: PageSources
    skills: Sequence[AppSkill]
    turn: Handler | None
    lazy_pages: bool
    changes: SubscriptionBus


async def turn_of(handler: Handler | None, customer: Customer) -> Turn:
    turn: Turn | None = await invoke_for(handler, customer) if handler else None
    return turn or Turn()
