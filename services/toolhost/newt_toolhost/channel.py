"""The port to one MCP server, and the ways in which a request to it can fail."""

import asyncio
import re
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from mcp import MCPError
from mcp.shared.dispatcher import Dispatcher
from mcp.shared.transport_context import TransportContext

from newtcore.errors import Unavailable


class Unreached(Unavailable):
    """The request certainly did not run."""


class Outdated(Unreached):
    """The server has forgotten this connection, or has changed since it was made. Make another."""


class BadRequest(Outdated):
    """Refused for a reason that a new connection may cure. If it does not, the request is at fault."""


class Refused(Unreached):
    """Turned away with no reason. Only a listing can tell if the request or the connection is at fault."""


class Throttled(Unreached):
    """The server is over its rate limit. The connection is sound."""


class Down(Unreached):
    """Nothing answers at the server's address."""


class Broken(Unavailable):
    """The connection was lost. The request may have run."""


class ProxyFailed(Broken):
    """Something in front of the server answered for it."""


class Unreadable(Unavailable):
    """The request ran, but its answer is malformed or too large. The connection is sound."""


def unquoted(error: Unavailable | MCPError) -> str:
    """The error without what the server said, for the log."""
    if isinstance(error, MCPError):
        status = re.match(r"HTTP \d{3}\b", error.message)
        return status[0] if status else f"JSON-RPC error {error.code}"
    quotes = isinstance(error, Unreadable | BadRequest | Refused)
    return str(error).partition(": ")[0] if quotes else error.unquoted


class Channel(Dispatcher[TransportContext], Protocol):
    """Requests raise the errors above, or `MCPError` for the server's own. Cancelling tells the server."""

    @property
    def stateful(self) -> bool:
        """Whether the server would lose anything if this channel were replaced."""

    @property
    def lost(self) -> asyncio.Event:
        """Set once no request can succeed any more."""

    def redact(self, text: str) -> str:
        """An error of the server's, without the credentials that it was given."""


class Endpoint(Protocol):
    @property
    def name(self) -> str: ...

    def open(self) -> AbstractAsyncContextManager[Channel]: ...
