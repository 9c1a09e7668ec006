"""Wire the gateway's use cases to their adapters, and start its listeners."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from newt_gateway.access import Access
from newt_gateway.adapters.http.app import build_app
from newt_gateway.adapters.http.server import serve_http
from newt_gateway.adapters.postgres.approvals import PostgresApprovals
from newt_gateway.adapters.postgres.inbox import PostgresInbox
from newt_gateway.adapters.postgres.ledger import PostgresLedger
from newt_gateway.adapters.postgres.sessions import PostgresSessions
from newt_gateway.adapters.postgres.tenants import PostgresTenants
from newt_gateway.adapters.postgres.timers import PostgresTimers
from newt_gateway.adapters.postgres.webhooks import PostgresWebhooks
from newt_gateway.adapters.telemetry import gauges, observed
from newt_gateway.allowances import Allowances
from newt_gateway.approvals import OpenApprovals
from newt_gateway.chat import Chats
from newt_gateway.feeds import Feeds
from newt_gateway.files import Files
from newt_gateway.gateway import Gateway
from newt_gateway.inbox import Inboxes
from newt_gateway.sessions import Sessions
from newt_gateway.takeover import Takeover
from newt_gateway.tenants import Tenants
from newt_gateway.timers import Timers
from newtcore.ports.live import Bus
from newtinfra.bus.wakeups import Waker
from newtinfra.postgres.database import Database
from newtinfra.postgres.files import PostgresFiles
from newtinfra.settings import Settings


class Listening(NamedTuple):
    """These are the gateway's addresses, with the ports that the system chose if the settings gave 0."""

    url: str
    grpc: str | None


@asynccontextmanager
async def open_gateway(settings: Settings, database: Database, bus: Bus) -> AsyncIterator[Listening]:
    """Serve the event API while open."""
    inbox_store = PostgresInbox(database, settings.limits.pending_events)
    session_store = PostgresSessions(database)
    allowances = Allowances(settings.limits.session_token)
    access = Access(settings, session_store, await session_store.token_secret(), allowances)
    feeds = Feeds(session_store, bus, settings.limits.queued_frames)
    sessions = Sessions(session_store, feeds, access, settings.models)
    files = Files(PostgresFiles(database), sessions, allowances, settings.limits)
    waker, agents = Waker(bus), settings.agents
    inbox = Inboxes(inbox_store, observed(inbox_store.accept), sessions, feeds, waker, files, agents)
    approvals = OpenApprovals(PostgresApprovals(database), inbox, agents)
    gateway = Gateway(
        access,
        allowances,
        approvals,
        Chats(session_store, inbox_store, sessions, inbox, approvals, feeds),
        feeds,
        inbox,
        sessions,
        Takeover(session_store, inbox_store, sessions),
        Tenants(PostgresTenants(database), settings),
        Timers(PostgresTimers(database, settings.limits.pending_events), sessions),
        files,
        session_store,
        PostgresWebhooks(database),
        PostgresLedger(database),
    )
    async with AsyncExitStack() as stack:
        stack.enter_context(gauges(settings, database, feeds))
        await stack.enter_async_context(feeds.watching())
        await stack.enter_async_context(waker.watching())
        address = None
        if listen := settings.server.grpc_listen:
            # The import is late because gRPC is slow to load.
            from newt_gateway.adapters.grpc.server import serve_grpc

            address = await stack.enter_async_context(serve_grpc(gateway, settings, listen))
        # HTTP starts last, so that all is ready once /healthz answers.
        app = build_app(gateway, settings)
        url = await stack.enter_async_context(serve_http(app, settings.server, settings.limits))
        # This runs first at shutdown, because the servers wait for their streams to end.
        stack.callback(feeds.close)
        yield Listening(url, address)
