"""The event API's operations: the one list behind the HTTP routes, OpenAPI and the gRPC methods."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Literal, NamedTuple, TypeVar

from newt_gateway import requests, views
from newt_gateway.access import Ticket
from newt_gateway.browsers import shown_frames
from newt_gateway.chat import Chunks
from newt_gateway.chat_stream import ChatRequest
from newt_gateway.errors import Forbidden
from newt_gateway.feeds import Frame
from newt_gateway.gateway import Gateway
from newt_gateway.names import SessionName, session_name
from newtcore import answers

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
Stream = Literal["frames", "history", "chat"]  # a chat is only for HTTP

AGENT = "/v1/agents/{agent}"
SESSION = AGENT + "/sessions/{key}"


class Call(NamedTuple):
    """Who calls, and about what."""

    token: bytes
    agent: str
    key: str
    id: str
    ticket: Ticket | None = None  # set if the token is a session token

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
    browsers: bool  # a session token may call it, and the handler passes the ticket on
    body: Any
    query: Any
    handler: Callable[..., Awaitable[Any]]  # its docstring and its return type are the API's


OPERATIONS: list[Operation] = []


def route(
    method: str, path: str, status: int, *refusals: int, streams: Stream | None = None, browsers: bool = False
) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        body, query = map(handler.__annotations__.get, ("body", "query"))
        OPERATIONS.append(
            Operation(
                handler.__name__, method, path, status, refusals, streams, browsers, body, query, handler
            )
        )
        return handler

    return add


async def admit(gateway: Gateway, operation: Operation, call: Call) -> Call:
    """An adapter calls this before it reads the rest of the request."""
    ticket = await gateway.access.identify(SessionName(call.agent, call.key), call.token)
    if ticket is None:
        return call
    if not operation.browsers:
        raise Forbidden("a session token may not do this")
    return call._replace(ticket=ticket)


# First, because routes are tried in order.
@route("POST", SESSION + "/events", 202, 429, browsers=True)
async def post_event(gateway: Gateway, call: Call, body: requests.NewEvent) -> answers.Accepted:
    """Add an event to the session, which is created if need be."""
    return await gateway.inbox.post(call.session, body, call.ticket)


@route("GET", SESSION + "/live", 200, streams="frames", browsers=True)
async def follow_session(
    gateway: Gateway, call: Call, query: requests.LiveQuery
) -> AsyncGenerator[list[Frame], None]:
    """Follow the session's frames. The header `Last-Event-ID` beats `cursor`."""
    if ticket := call.ticket:
        return shown_frames(gateway.feeds.follow(call.session, query.cursor, ticket.session_id), ticket)
    return gateway.feeds.follow(call.session, query.cursor)


@route("GET", SESSION, 200, 404)
async def get_status(gateway: Gateway, call: Call) -> views.Status:
    """The session's state, counters and usage."""
    return await gateway.sessions.status(call.session)


@route("DELETE", SESSION, 204, 404, 409)
async def delete_session(gateway: Gateway, call: Call, query: requests.DeleteQuery) -> None:
    """Erase the session and all that is stored for it."""
    await gateway.sessions.delete(call.session, query.force)


@route("GET", SESSION + "/history", 200, 404, streams="history", browsers=True)
async def get_history(
    gateway: Gateway, call: Call, query: requests.HistoryQuery
) -> AsyncGenerator[list[views.HistoryEntry], None]:
    """The session's messages, oldest first."""
    return gateway.sessions.history(call.session, query, call.ticket)


@route("POST", SESSION + "/history", 201, 404, 409)
async def record_message(gateway: Gateway, call: Call, body: requests.NewMessage) -> answers.Recorded:
    """Add a message to history without a turn."""
    return await gateway.takeover.record(call.session, body)


@route("POST", SESSION + "/fork", 201, 404, 409)
async def fork_session(gateway: Gateway, call: Call, body: requests.Fork) -> answers.Forked:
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


@route("POST", SESSION + "/cancel", 202, 404, 409, browsers=True)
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


@route("GET", SESSION + "/approvals", 200, 404, browsers=True)
async def list_approvals(gateway: Gateway, call: Call) -> views.ApprovalList:
    """The questions from tools that wait for the person's answer."""
    return await gateway.approvals.unanswered(call.session, call.ticket)


@route("POST", SESSION + "/approvals/{id}", 202, 404, 409, 429, browsers=True)
async def answer_approval(gateway: Gateway, call: Call, body: requests.Answers) -> answers.Accepted:
    """Give the person's answer, which wakes the agent."""
    return await gateway.approvals.answer(call.session, call.id, body, call.ticket)


@route("POST", SESSION + "/tokens", 201, 404)
async def create_token(gateway: Gateway, call: Call, body: requests.NewToken) -> answers.SessionToken:
    """Make a token for the person's browser, good for this session alone."""
    return await gateway.sessions.token(call.session, body, call.token)


@route("POST", SESSION + "/chat", 200, 404, 429, streams="chat", browsers=True)
async def send_chat(gateway: Gateway, call: Call, body: ChatRequest) -> Chunks:
    """Post the last message, and stream the answer as the AI SDK's UI message stream."""
    return await gateway.chat.send(call.session, body, call.ticket)


@route("GET", SESSION + "/chat/{id}/stream", 204, streams="chat", browsers=True)
async def resume_chat(gateway: Gateway, call: Call) -> Chunks | None:
    """Stream the answer that the chat with this id waits for, if there is one."""
    return await gateway.chat.resume(call.session, call.id, call.ticket)


@route("GET", SESSION + "/webhooks", 200, 404)
async def list_webhooks(gateway: Gateway, call: Call, query: requests.WebhooksQuery) -> views.WebhookList:
    """The session's undelivered webhooks, oldest first."""
    return await gateway.webhooks.undelivered(call.session, query)


@route("POST", SESSION + "/webhooks/retry", 202, 404)
async def retry_webhook(gateway: Gateway, call: Call) -> views.Retried:
    """Try the session's oldest undelivered webhook now."""
    return views.Retried(await gateway.webhooks.retry(call.session))


@route("DELETE", SESSION + "/webhooks/{id}", 204, 404)
async def drop_webhook(gateway: Gateway, call: Call) -> None:
    """Give up on a webhook, so that those behind it are sent."""
    await gateway.webhooks.drop(call.session, call.id)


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


@route("POST", AGENT + "/webhooks/retry", 202)
async def retry_webhooks(gateway: Gateway, call: Call) -> views.Retried:
    """Try now every webhook of the agent that has failed."""
    return views.Retried(await gateway.webhooks.retry_all(call.agent))
