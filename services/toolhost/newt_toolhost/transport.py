"""`Transport` is the interface to one MCP server, and these errors are the ways that a request can fail."""

import asyncio
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from mcp import MCPError
from mcp.shared.dispatcher import Dispatcher
from mcp.shared.transport_context import TransportContext

from newtcore.errors import Unavailable
from newtinfra.settings.tables import Limits


class Unreached(Unavailable):
    """The request certainly did not run."""


class Outdated(Unreached):
    """The server has forgotten this connection, or has changed since. A new connection is needed."""


class BadRequest(Outdated):
    """The server refused for a reason that a new connection may cure.

    If it refuses on the new connection too, the request is at fault.
    """


class Refused(Unreached):
    """The server refused and gave no reason. If it still lists its tools, the request is at fault."""


class Unauthorized(Unreached):
    """The server does not accept the token, or wants one and got none."""


class Throttled(Unreached):
    """The server is over its rate limit. The connection still works."""


class Down(Unreached):
    """Nothing answers at the server's address."""


class Broken(Unavailable):
    """The connection was lost. The request may have run."""


class ProxyFailed(Broken):
    """A proxy in front of the server answered with an error. The request may have run."""


class Unreadable(Unavailable):
    """The request ran, but its answer is malformed or too large. The connection still works."""


def too_large(limits: Limits) -> Unreadable:
    return Unreadable(f"the answer is larger than {limits.answer_bytes} bytes (limits.answer_bytes)")


def unquoted(error: Unavailable | MCPError) -> str:
    """Return the error's text without the server's own words, which must not reach the log."""
    if isinstance(error, MCPError):
        status = re.match(r"HTTP \d{3}\b", error.message)
        return status[0] if status else f"JSON-RPC error {error.code}"
    quotes = isinstance(error, Unreadable | BadRequest | Refused)
    return str(error).partition(": ")[0] if quotes else error.unquoted


class Transport(Dispatcher[TransportContext], Protocol):
    """A request raises one of the errors above, or `MCPError` if the server answers with an error."""

    limits: Limits

    @property
    def stateful(self) -> bool:
        """This is true if the server keeps state for us: it is a process, or has an MCP session."""

    @property
    def lost(self) -> asyncio.Event:
        """This event is set once no request can succeed any more."""

    def redact(self, text: str) -> str:
        """Remove the credentials that the server was given from a text that it wrote."""


OpenTransport = Callable[[], AbstractAsyncContextManager[Transport]]
