"""The event API's operations: the one list behind the HTTP routes, OpenAPI and the gRPC methods."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Literal, NamedTuple, TypeVar

from newt_gateway import requests, views
from newt_gateway.feeds import Frame
from newt_gateway.gateway import Gateway
from newt_gateway.names import SessionName, session_name

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
Stream = Literal["frames", "history"]

AGENT = "/v1/agents/{agent}"
SESSION = AGENT + "/sessions/{key}"


class Call(NamedTuple):
    """Who calls, and about what."""

    token: bytes
    agent: str
    key: str
    id: str

    @property
    def session(self) -> SessionName:
        return session_name(self.agent, self.key)


class Operation(NamedTuple):
    name: str
    method: str
    path: str
    status: int
    refusals: tuple[int, ...]  # beside those that any route can give
    streams: Stream | None  # the handler then gives a generator of batches
    body: Any
    query: Any
    handler: Callable[..., Awaitable[Any]]  # its docstring and its return type are the API's


OPERATIONS: list[Operation] = []


def route(
    method: str, path: str, status: int, *refusals: int, streams: Stream | None = None
) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        body, query = map(handler.__annotations__.get, ("body", "query"))
        OPERATIONS.append(
            Operation(handler.__name__, method, path, status, refusals, streams, body, query, handler)
        )
        return handler

    return add


async def admit(gateway: Gateway, operation: Operation, call: Call) -> Call:
    """An adapter calls this before it reads the rest of the request."""
    gateway.access.check(call.agent, call.token)
    return call


# First, because routes are tried in order.
@route("POST", SESSION + "/events", 202, 429)
async def post_event(gateway: Gateway, call: Call, body: requests.NewEvent) -> views.Accepted:
    """Add an event to the session, which is created if need be."""
    return await gateway.inbox.post(call.session, body)


@route("GET", SESSION + "/live", 200, streams="frames")
async def follow_session(
    gateway: Gateway, call: Call, query: requests.LiveQuery
) -> AsyncGenerator[list[Frame], None]:
    """Follow the session's frames. The header `Last-Event-ID` beats `cursor`."""
    return gateway.feeds.follow(call.session, query.cursor)


@route("GET", SESSION, 200, 404)
async def get_status(gateway: Gateway, call: Call) -> views.Status:
    """The session's state, counters and usage."""
    return await gateway.sessions.status(call.session)


@route("DELETE", SESSION, 204, 404, 409)
async def delete_session(gateway: Gateway, call: Call, query: requests.DeleteQuery) -> None:
    """Erase the session and all that is stored for it."""
    await gateway.sessions.delete(call.session, query.force)


@route("GET", SESSION + "/history", 200, 404, streams="history")
async def get_history(
    gateway: Gateway, call: Call, query: requests.HistoryQuery
) -> AsyncGenerator[list[views.HistoryEntry], None]:
    """The session's messages, oldest first."""
    return gateway.sessions.history(call.session, query)


@route("POST", SESSION + "/history", 201, 404, 409)
async def record_message(gateway: Gateway, call: Call, body: requests.NewMessage) -> views.Recorded:
    """Add a message to history without a turn."""
    return await gateway.takeover.record(call.session, body)


@route("POST", SESSION + "/fork", 201, 404, 409)
async def fork_session(gateway: Gateway, call: Call, body: requests.Fork) -> views.Forked:
    """Start a new session with a copy of this one's history."""
    return await gateway.sessions.fork(call.session, body, call.token)


@route("GET", SESSION + "/events", 200, 404)
async def list_events(gateway: Gateway, call: Call, query: requests.EventsQuery) -> views.EventList:
    """The events that are pending, scheduled or dead, in the order they were accepted."""
    return await gateway.inbox.events(call.session, query)


@route("DELETE", SESSION + "/events/{id}", 204, 404, 409)
async def withdraw_event(gateway: Gateway, call: Call) -> None:
    """Remove an event that no turn has taken."""
    await gateway.inbox.withdraw(call.session, call.id)


@route("POST", SESSION + "/events/{id}/retry", 202, 404, 409)
async def retry_event(gateway: Gateway, call: Call) -> views.Retried:
    """Queue a dead event again."""
    return await gateway.inbox.retry(call.session, call.id)


@route("POST", SESSION + "/cancel", 202, 404, 409)
async def cancel_turn(gateway: Gateway, call: Call) -> None:
    """Stop the open turn."""
    await gateway.sessions.cancel(call.session)


@route("POST", SESSION + "/pause", 200, 404)
async def pause_session(gateway: Gateway, call: Call) -> views.Status:
    """Hold the session's events. A turn that is open finishes."""
    return await gateway.takeover.pause(call.session)


@route("POST", SESSION + "/resume", 200, 404, 409)
async def resume_session(gateway: Gateway, call: Call, body: requests.Resume) -> views.Status:
    """Hand the session back to the agent, which answers the held events unless they are filed."""
    return await gateway.takeover.resume(call.session, body)


@route("GET", SESSION + "/approvals", 200, 404)
async def list_approvals(gateway: Gateway, call: Call) -> views.ApprovalList:
    """The questions from tools that wait for the person's answer."""
    return await gateway.approvals.unanswered(call.session)


@route("POST", SESSION + "/approvals/{id}", 202, 404, 409, 429)
async def answer_approval(gateway: Gateway, call: Call, body: requests.Answers) -> views.Accepted:
    """Give the person's answer, which wakes the agent."""
    return await gateway.approvals.answer(call.session, call.id, body)


@route("GET", SESSION + "/turns", 200, 404)
async def list_turns(gateway: Gateway, call: Call, query: requests.TurnsQuery) -> views.TurnList:
    """The turns that have ended, newest first."""
    return await gateway.sessions.turns(call.session, query)


@route("GET", AGENT + "/sessions", 200)
async def list_sessions(gateway: Gateway, call: Call, query: requests.SessionsQuery) -> views.SessionList:
    """The agent's sessions, by key."""
    return await gateway.sessions.of_agent(call.agent, query)


@route("GET", AGENT + "/usage", 200)
async def get_usage(gateway: Gateway, call: Call) -> views.AgentUsage:
    """Totals over the agent's sessions."""
    return await gateway.sessions.usage(call.agent)


@route("POST", AGENT + "/events/retry", 202)
async def retry_events(gateway: Gateway, call: Call) -> views.Retried:
    """Queue all of the agent's dead events again."""
    return await gateway.inbox.retry_all(call.agent)
