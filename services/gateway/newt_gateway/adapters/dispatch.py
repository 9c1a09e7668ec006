"""Authorise a request and run its operation, in the same way for HTTP and gRPC."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple

from newt_gateway.access import Browser
from newt_gateway.errors import Forbidden
from newt_gateway.files import Download
from newt_gateway.gateway import Gateway
from newt_gateway.names import SessionName, session_name

Stream = Literal["frames", "history", "export", "chat"]  # "chat" is served only over HTTP.


class Caller(NamedTuple):
    """This holds a request's token, and the value of each `{placeholder}` in its operation's path."""

    token: bytes
    agent: str
    key: str = ""
    id: str = ""
    name: str = ""
    tenant: str = ""
    browser: Browser | None = None  # This is set if the token is a session token.

    @property
    def session(self) -> SessionName:
        return session_name(self.agent, self.key)


class Operation(NamedTuple):
    name: str
    method: str
    path: str
    status: int
    refusals: tuple[int, ...]  # These are its error statuses, apart from those that any route can give.
    streams: Stream | None  # If this is set, the handler returns a generator of batches.
    browsers: bool  # If this is set, a session token may call it, and the handler must pass `browser` on.
    body: Any
    query: Any
    returns: Any
    # The handler's docstring and return type appear in the OpenAPI document.
    handler: Callable[..., Awaitable[Any]]

    @property
    def takes_file(self) -> bool:
        """Return whether the body is a file's bytes, which the handler gets after the query."""
        return "upload" in self.handler.__annotations__

    @property
    def gives_file(self) -> bool:
        return self.returns is Download


async def admit(gateway: Gateway, operation: Operation, caller: Caller) -> Caller:
    """Check that the caller's token allows the operation. Call this before reading the request's body."""
    browser = await gateway.access.identify(SessionName(caller.agent, caller.key), caller.token)
    if browser is None:
        return caller
    if not operation.browsers:
        raise Forbidden("a session token may not do this")
    return caller._replace(browser=browser)


async def perform(gateway: Gateway, operation: Operation, caller: Caller, *given: Any) -> Any:
    """Run the handler with the request's body or query, and limit a session token's open streams."""
    if not (caller.browser and operation.streams):
        return await operation.handler(gateway, caller, *given)
    # Reads of history have their own count, so that open feeds cannot stop a web page from loading history.
    group = caller.browser.session_id, operation.streams == "history"
    # Check now, so that `/chat` is refused before it stores its message.
    gateway.allowances.check_room(group)
    stream = await operation.handler(gateway, caller, *given)
    return stream and gateway.allowances.counted(group, stream)
