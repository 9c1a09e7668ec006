"""Wires the gateway."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from newt_gateway.access import Access
from newt_gateway.adapters.http.app import build_app
from newt_gateway.adapters.http.server import serve_http
from newt_gateway.adapters.postgres.inbox import PostgresInbox
from newt_gateway.adapters.postgres.sessions import PostgresSessions
from newt_gateway.approvals import Approvals
from newt_gateway.feeds import Feeds
from newt_gateway.gateway import Gateway
from newt_gateway.inbox import Inbox
from newt_gateway.sessions import Sessions
from newt_gateway.takeover import Takeover
from newtcore.live import Bus
from newtinfra.postgres.database import Database
from newtinfra.settings import Settings


@asynccontextmanager
async def open_gateway(settings: Settings, database: Database, bus: Bus) -> AsyncIterator[str]:
    """Serve the event API while open. Gives its URL, with the real port if `listen` asked for any."""
    inbox_store = PostgresInbox(database, settings.limits.pending_events)
    session_store = PostgresSessions(database)
    access = Access(settings)
    feeds = Feeds(session_store, bus, settings.limits.queued_frames)
    inbox = Inbox(inbox_store, feeds, settings)
    sessions = Sessions(session_store, feeds, access)
    takeover = Takeover(session_store, inbox_store, sessions)
    gateway = Gateway(access, Approvals(inbox_store, inbox), feeds, inbox, sessions, takeover)
    async with (
        feeds.watching(),
        serve_http(build_app(gateway, settings.limits), settings.server.listen) as url,
    ):
        try:
            yield url
        finally:
            feeds.close()  # first: the server waits for its responses to end
