"""This is the list of the event API's operations, from which HTTP, OpenAPI and gRPC are all built."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from newt_gateway.adapters.dispatch import Caller, Operation, Stream
from newt_gateway.browsers import shown_frames
from newt_gateway.chat import Chunks
from newt_gateway.chat_stream import ChatRequest
from newt_gateway.errors import Forbidden
from newt_gateway.feeds import FeedLine
from newt_gateway.files import Download, Upload
from newt_gateway.gateway import Gateway
from newt_gateway.usage import usage_of
from newt_gateway.webhooks import list_undelivered
from newtapi import requests, responses, tenants, timers
from newtcore.codec import encode

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


AGENT = "/v1/agents/{agent}"
SESSION = AGENT + "/sessions/{key}"
TENANT = AGENT + "/tenants/{tenant}"


OPERATIONS: list[Operation] = []


def route(
    method: str, path: str, status: int, *refusals: int, streams: Stream | None = None, browsers: bool = False
) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        body, query, returns = map(handler.__annotations__.get, ("body", "query", "return"))
        name = handler.__name__
        OPERATIONS.append(
            Operation(name, method, path, status, refusals, streams, browsers, body, query, returns, handler)
        )
        return handler

    return add


def _count_message(gateway: Gateway, caller: Caller, said: str) -> None:
    if caller.browser:
        gateway.allowances.count_message(caller.browser.session_id, len(said.encode(errors="replace")))


async def _start_rehearsal(gateway: Gateway, caller: Caller) -> None:
    if caller.browser:
        raise Forbidden("a session token cannot ask for a rehearsal")
    await gateway.sessions.ensure(caller.session, rehearsal=True)


# The busiest route comes first, because routes are tried in order.
@route("POST", SESSION + "/events", 202, 404, 409, 429, browsers=True)
async def post_event(gateway: Gateway, caller: Caller, body: requests.NewEvent) -> responses.Accepted:
    """Add an event to the session, which is created if need be."""
    _count_message(gateway, caller, body.text)
    return await gateway.inbox.post(caller.session, body, caller.browser)


@route("GET", SESSION + "/live", 200, streams="frames", browsers=True)
async def follow_session(
    gateway: Gateway, caller: Caller, query: requests.LiveQuery
) -> AsyncGenerator[list[FeedLine], None]:
    """Follow the session's frames. The header `Last-Event-ID` overrides `cursor`."""
    if browser := caller.browser:
        return shown_frames(gateway.feeds.follow(caller.session, query.cursor, browser.session_id), browser)
    return gateway.feeds.follow(caller.session, query.cursor)


@route("POST", SESSION + "/files", 201, 404, 408, 409, 413, 429, browsers=True)
async def upload_file(
    gateway: Gateway, caller: Caller, query: requests.FileQuery, upload: Upload
) -> responses.Uploaded:
    """Store the body as a file that an event can attach. The session is created if need be."""
    if query.rehearsal:
        await _start_rehearsal(gateway, caller)
    file = await gateway.files.upload(caller.session, query.name, upload, caller.browser)
    return responses.Uploaded(file.id, file.media_type, file.bytes)


@route("GET", SESSION + "/files/{id}", 200, 404, browsers=True)
async def get_file(gateway: Gateway, caller: Caller) -> Download:
    """Download a file as it was uploaded."""
    return await gateway.files.download(caller.session, caller.id, caller.browser)


@route("GET", SESSION, 200, 404)
async def get_status(gateway: Gateway, caller: Caller) -> responses.Status:
    """Read the session's state, counters and usage."""
    return await gateway.sessions.status(caller.session)


@route("DELETE", SESSION, 204, 404, 409)
async def delete_session(gateway: Gateway, caller: Caller, query: requests.DeleteQuery) -> None:
    """Erase the session and all that is stored for it."""
    await gateway.sessions.delete(caller.session, query.force, query.forks)


@route("GET", SESSION + "/export", 200, 404, streams="export")
async def export_session(
    gateway: Gateway, caller: Caller
) -> AsyncGenerator[list[responses.ExportRecord], None]:
    """Export all that is stored for the session and its children."""
    return gateway.sessions.export(caller.session)


@route("GET", SESSION + "/history", 200, 404, streams="history", browsers=True)
async def get_history(
    gateway: Gateway, caller: Caller, query: requests.HistoryQuery
) -> AsyncGenerator[list[responses.HistoryEntry], None]:
    """List the session's messages, oldest first."""
    return gateway.sessions.history(caller.session, query, caller.browser)


@route("GET", SESSION + "/history/search", 200, 404, browsers=True)
async def search_history(
    gateway: Gateway, caller: Caller, query: requests.SearchQuery
) -> responses.HistoryList:
    """Find the session's messages that match the words of `q`, best first."""
    return await gateway.sessions.search(caller.session, query, caller.browser)


@route("POST", SESSION + "/history", 201, 404, 409)
async def record_message(gateway: Gateway, caller: Caller, body: requests.NewMessage) -> responses.Recorded:
    """Add a message to history without a turn."""
    return await gateway.takeover.record(caller.session, body)


@route("POST", SESSION + "/fork", 201, 404, 409)
async def fork_session(gateway: Gateway, caller: Caller, body: requests.Fork) -> responses.Forked:
    """Start a new session with a copy of this one's history."""
    return await gateway.sessions.fork(caller.session, body, caller.token)


@route("GET", SESSION + "/events", 200, 404)
async def list_events(gateway: Gateway, caller: Caller, query: requests.EventsQuery) -> responses.EventList:
    """List the events that are pending, scheduled or dead, in the order they were accepted."""
    return await gateway.inbox.events(caller.session, query)


@route("DELETE", SESSION + "/events/{id}", 204, 404, 409)
async def withdraw_event(gateway: Gateway, caller: Caller) -> None:
    """Remove an event that no turn has taken."""
    await gateway.inbox.withdraw(caller.session, caller.id)


@route("POST", SESSION + "/events/{id}/retry", 202, 404, 409)
async def retry_event(gateway: Gateway, caller: Caller) -> responses.Retried:
    """Queue a dead event again."""
    return await gateway.inbox.retry(caller.session, caller.id)


@route("PUT", SESSION + "/timers/{name}", 200, 404, 409, 429)
async def set_timer(gateway: Gateway, caller: Caller, body: timers.TimerRequest) -> timers.Timer:
    """Set or move a timer. The session is created if need be."""
    return await gateway.timers.set(caller.session, caller.name, body)


@route("GET", SESSION + "/timers", 200, 404)
async def list_timers(gateway: Gateway, caller: Caller, query: timers.TimersQuery) -> timers.TimerList:
    """List the session's named timers, soonest first."""
    return await gateway.timers.upcoming(caller.session, query)


@route("DELETE", SESSION + "/timers/{name}", 204, 404)
async def delete_timer(gateway: Gateway, caller: Caller) -> None:
    """Remove a timer."""
    await gateway.timers.remove(caller.session, caller.name)


@route("POST", SESSION + "/cancel", 202, 404, 409, browsers=True)
async def cancel_turn(gateway: Gateway, caller: Caller) -> None:
    """Stop the open turn."""
    await gateway.store.cancel(caller.session)


@route("POST", SESSION + "/retry", 202, 404)
async def retry_session(gateway: Gateway, caller: Caller) -> responses.Retried:
    """Retry the session's turn, compaction and webhook now, if they wait for a retry."""
    ended = await gateway.store.end_waits(caller.session)
    return responses.Retried(ended + await gateway.webhooks.retry(caller.session))


@route("DELETE", SESSION + "/error", 204, 404, 409)
async def dismiss_error(gateway: Gateway, caller: Caller) -> None:
    """Forget the last error of a session that has nothing to retry."""
    await gateway.store.dismiss_error(caller.session)


@route("GET", SESSION + "/children", 200, 404)
async def list_children(
    gateway: Gateway, caller: Caller, query: requests.NewestFirstQuery
) -> responses.ChildList:
    """List the sessions that this one has delegated to, newest first."""
    rows, cursor = await gateway.store.children(caller.session, query.cursor, query.limit)
    return responses.ChildList(msgspec.convert(rows, list[responses.Child]), cursor)


@route("POST", SESSION + "/pause", 200, 404, 409)
async def pause_session(gateway: Gateway, caller: Caller, body: requests.Pause) -> responses.Status:
    """Pause the agent in this session. An open turn finishes, and new events are held."""
    return await gateway.takeover.pause(caller.session, body)


@route("POST", SESSION + "/resume", 200, 404, 409)
async def resume_session(gateway: Gateway, caller: Caller, body: requests.Resume) -> responses.Status:
    """Resume the agent. It answers the held events, unless `file_held` just moves them to history."""
    return await gateway.takeover.resume(caller.session, body)


@route("GET", SESSION + "/approvals", 200, 404, browsers=True)
async def list_approvals(
    gateway: Gateway, caller: Caller, query: requests.ApprovalsQuery
) -> responses.ApprovalList:
    """List the tools' questions that wait for an answer, or for a turn to act on it."""
    return await gateway.approvals.of_session(caller.session, query, caller.browser)


@route("GET", AGENT + "/approvals", 200)
async def list_agent_approvals(
    gateway: Gateway, caller: Caller, query: requests.ApprovalQueueQuery
) -> responses.ApprovalQueue:
    """List the questions of all of the agent's sessions, oldest first."""
    return await gateway.approvals.of_agent(caller.agent, query)


@route("DELETE", SESSION + "/approvals/{id}", 204, 404, 409)
async def withdraw_approval(gateway: Gateway, caller: Caller) -> None:
    """Close a question, unless a turn has already acted on its answer."""
    await gateway.approvals.withdraw(caller.session, caller.id)


@route("POST", SESSION + "/approvals/{id}", 202, 404, 409, 429, browsers=True)
async def answer_approval(gateway: Gateway, caller: Caller, body: requests.Answers) -> responses.Accepted:
    """Answer a tool's question. newt then calls the tool again with the answer."""
    _count_message(gateway, caller, encode(body.answers).decode())
    return await gateway.approvals.answer(caller.session, caller.id, body, caller.browser)


@route("POST", SESSION + "/tokens", 201, 404, 409)
async def create_token(gateway: Gateway, caller: Caller, body: requests.NewToken) -> responses.SessionToken:
    """Make a token for the person's browser, which is valid for this session alone."""
    return await gateway.sessions.token(caller.session, body, caller.token)


@route("POST", SESSION + "/chat", 200, 404, 409, 429, streams="chat", browsers=True)
async def send_chat(gateway: Gateway, caller: Caller, body: ChatRequest) -> Chunks:
    """Post the last message, and stream the answer as the AI SDK's UI message stream."""
    if body.rehearsal:  # This comes first, because storing the message's files would create a live session.
        await _start_rehearsal(gateway, caller)
    _count_message(gateway, caller, body.said()[1])
    files = [
        await gateway.files.from_url(caller.session, part.filename or "", part.url, caller.browser)
        for part in body.files()
    ]
    return await gateway.chat.send(caller.session, body, tuple(files), caller.browser)


@route("GET", SESSION + "/chat/{id}/stream", 204, streams="chat", browsers=True)
async def resume_chat(gateway: Gateway, caller: Caller) -> Chunks | None:
    """Stream the answer that the chat with this id waits for, if there is one."""
    return await gateway.chat.resume(caller.session, caller.id, caller.browser)


@route("GET", SESSION + "/webhooks", 200, 404)
async def list_webhooks(
    gateway: Gateway, caller: Caller, query: requests.WebhooksQuery
) -> responses.WebhookList:
    """List the session's undelivered webhooks, oldest first."""
    return await list_undelivered(gateway.webhooks, caller.session, query)


@route("POST", SESSION + "/webhooks/retry", 202, 404)
async def retry_webhook(gateway: Gateway, caller: Caller) -> responses.Retried:
    """Try the session's oldest undelivered webhook now."""
    return responses.Retried(await gateway.webhooks.retry(caller.session))


@route("DELETE", SESSION + "/webhooks/{id}", 204, 404)
async def drop_webhook(gateway: Gateway, caller: Caller) -> None:
    """Give up on a webhook, so that those behind it are sent."""
    await gateway.webhooks.drop(caller.session, caller.id)


@route("GET", SESSION + "/turns", 200, 404)
async def list_turns(
    gateway: Gateway, caller: Caller, query: requests.NewestFirstQuery
) -> responses.TurnList:
    """List the turns that have ended, newest first."""
    return responses.TurnList(*await gateway.store.turns(caller.session, query.cursor, query.limit))


@route("GET", AGENT + "/sessions", 200)
async def list_sessions(
    gateway: Gateway, caller: Caller, query: requests.SessionsQuery
) -> responses.SessionList:
    """List the agent's sessions, by key or by when they were last active."""
    return await gateway.sessions.of_agent(caller.agent, query)


@route("PUT", TENANT, 200)
async def put_tenant(gateway: Gateway, caller: Caller, body: tenants.TenantSettings) -> tenants.Tenant:
    """Replace the tenant's budgets and weight."""
    return await gateway.tenants.put(caller.agent, caller.tenant, body)


@route("GET", TENANT, 200, 404)
async def get_tenant(gateway: Gateway, caller: Caller) -> tenants.Tenant:
    """Read the tenant's own budgets and weight."""
    return await gateway.tenants.get(caller.agent, caller.tenant)


@route("DELETE", TENANT, 204, 404)
async def delete_tenant(gateway: Gateway, caller: Caller) -> None:
    """Return the tenant to the agent's defaults. Its sessions and its usage stay."""
    await gateway.tenants.delete(caller.agent, caller.tenant)


@route("GET", AGENT + "/tenants", 200)
async def list_tenants(gateway: Gateway, caller: Caller, query: requests.TenantsQuery) -> tenants.TenantList:
    """List the tenants that have settings of their own, by name."""
    return await gateway.tenants.of_agent(caller.agent, query)


@route("GET", AGENT + "/usage", 200)
async def get_usage(gateway: Gateway, caller: Caller, query: requests.UsageQuery) -> responses.AgentUsage:
    """Sum the agent's turns, tokens and cost."""
    return await usage_of(gateway.ledger, caller.agent, query)


@route("POST", AGENT + "/retry", 202)
async def retry_agent(gateway: Gateway, caller: Caller) -> responses.Retried:
    """Retry now all of the agent's turns, compactions and webhooks that wait for a retry."""
    ended = await gateway.store.end_all_waits(caller.agent)
    return responses.Retried(ended + await gateway.webhooks.retry_all(caller.agent))


@route("POST", AGENT + "/events/retry", 202)
async def retry_events(gateway: Gateway, caller: Caller) -> responses.Retried:
    """Queue all of the agent's dead events again."""
    return await gateway.inbox.retry_all(caller.agent)


@route("POST", AGENT + "/webhooks/retry", 202)
async def retry_webhooks(gateway: Gateway, caller: Caller) -> responses.Retried:
    """Retry all of the agent's failed webhooks now."""
    return responses.Retried(await gateway.webhooks.retry_all(caller.agent))
