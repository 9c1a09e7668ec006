"""Record the gateway's metrics and spans, for requests in both protocols and for accepted events."""

from collections.abc import Awaitable
from contextlib import AbstractContextManager
from time import monotonic, time_ns
from typing import TypeVar

from starlette.requests import ClientDisconnect

from newt_gateway.adapters.postgres.backlog import read_backlog
from newt_gateway.errors import Forbidden, InboxFull, Unauthorized
from newt_gateway.feeds import Feeds
from newt_gateway.inbox import Accept
from newt_gateway.store import Duplicate, Posting, Stored
from newtcore.errors import NewtError, Unavailable
from newtinfra.postgres.database import Database
from newtinfra.settings import Settings
from newtinfra.telemetry.metrics import QUICK, Counter, Gauge, Histogram, meter
from newtinfra.telemetry.spans import accept_span, tracer

T = TypeVar("T")

_FEEDS = Gauge("newt_feeds", "Live feeds that are open.")
_REQUESTS = Counter("newt_requests_total", "Calls of the event API.", "protocol", "operation", "outcome")
_SECONDS = Histogram("newt_request_seconds", "Until an answer begins.", "operation", buckets=QUICK)
_EVENTS = Counter("newt_events_total", "Events that were posted.", "agent", "outcome")


def gauges(settings: Settings, database: Database, feeds: Feeds) -> AbstractContextManager[None]:
    async def read() -> None:
        _FEEDS.set(feeds.count)
        await read_backlog(database, settings)

    return meter.before_each_scrape(read)


def observed(accept: Accept) -> Accept:
    async def observe(posting: Posting) -> Stored | Duplicate:
        (agent, key), start_ns = posting.session, time_ns()
        try:
            result = await accept(posting)
        except InboxFull:
            _EVENTS.add(1, agent, "inbox_full")
            raise
        _EVENTS.add(1, agent, "accepted" if isinstance(result, Stored) else "duplicate")
        if tracer.on and isinstance(result, Stored):
            trace, span_id = accept_span(agent, key, result.session_id, posting.event.id)
            if tracer.samples(trace):
                span = tracer.start(
                    f"accept {agent}", trace, None, "PRODUCER", span_id=span_id, start_ns=start_ns
                )
                span.set_attributes(
                    {
                        "gen_ai.agent.name": agent,
                        "gen_ai.conversation.id": key,
                        "newt.event.id": posting.event.id,
                    }
                )
                span.end()
        return result

    return observe


def measured(protocol: str, operation: str, answering: Awaitable[T]) -> Awaitable[T]:
    return _measure(protocol, operation, answering) if meter.series else answering


async def _measure(protocol: str, operation: str, answering: Awaitable[T]) -> T:
    began, outcome = monotonic(), "abandoned"
    try:
        answer = await answering
        outcome = "ok"
        return answer
    except Exception as error:
        outcome = _outcome(error)
        raise
    finally:
        _REQUESTS.add(1, protocol, operation, outcome)
        _SECONDS.observe(monotonic() - began, operation)


def _outcome(error: Exception) -> str:
    match error:
        case Unauthorized() | Forbidden():
            return "denied"
        case Unavailable():
            return "failed"
        case NewtError():
            return "refused"
        case ClientDisconnect():
            return "abandoned"
    return "failed"
