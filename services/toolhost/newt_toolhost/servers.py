"""An agent's MCP servers are those that its bootstrap lists, and those that `server.toml` declares."""

from collections.abc import Sequence
from dataclasses import dataclass

from yarl import URL

from newtapi.context import McpServer
from newtinfra.settings.agents import Agent, HttpServer, StdioServer

Entry = McpServer | HttpServer | StdioServer


@dataclass(frozen=True)
class Server:
    agent: str
    name: str  # The name is unique among the agent's servers.
    entry: Entry
    own: bool  # This is true if the server belongs to the application, and so may know who the person is.

    @property
    def per_session(self) -> bool:
        """Return True if each session calls the server with a token of its own."""
        return isinstance(self.entry, McpServer) and self.entry.auth == "session"


def entries_by_name(agent: Agent, listed: Sequence[McpServer]) -> dict[str, Entry]:
    """Give each server a unique name, by which calls find it. A repeated name gets its position added."""
    entries: dict[str, Entry] = {}
    for position, entry in enumerate(listed, 1):
        name = entry.name
        while name in entries or name in agent.servers or name in agent.stdio:
            name = f"{name}-{position}"
        entries[name] = entry
    return entries | agent.servers | agent.stdio


def is_own(agent: Agent, entry: Entry) -> bool:
    if isinstance(entry, StdioServer) or entry.share_session:
        return True
    if isinstance(entry, McpServer) and entry.auth == "agent_token":
        return True
    return agent.context_provider is not None and _same_origin(entry.url, agent.context_provider)


def _same_origin(*urls: str) -> bool:
    try:
        return len({(url.scheme, url.host, url.port) for url in map(URL, urls)}) == 1
    except ValueError:
        return False
