"""`Client` calls the event API for one agent."""

import os
from collections.abc import AsyncIterator
from datetime import date
from typing import Self

import httpx

from newtapi.content import ApprovalState, Approver
from newtapi.requests import SessionFilter, SessionOrder, UsageGrouping
from newtapi.responses import AgentUsage, Approval, Retried, Status
from newtapi.tenants import Budget, Tenant
from newtkit.client.requester import Requester, segment
from newtkit.client.session import Session


class Client:
    def __init__(
        self, url: str, agent: str, token: str | None = None, *, http: httpx.AsyncClient | None = None
    ) -> None:
        """Make a client. `token` defaults to `$NEWT_TOKEN`. If you pass `http`, you must close it."""
        token = (os.environ.get("NEWT_TOKEN", "") if token is None else token).strip()
        # The token is checked here because httpx would quote a header that it cannot send.
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError("the client needs a token of printable ASCII: pass one, or set NEWT_TOKEN")
        if not url.startswith(("http://", "https://")):
            raise ValueError("newt's URL must start with http:// or https://")
        self.url = url.rstrip("/")
        self._owns_http = http is None
        # Each open feed holds a connection, so a bounded pool would in the end block every request.
        self._http = http or httpx.AsyncClient(timeout=30, limits=httpx.Limits(max_keepalive_connections=20))
        self._api = Requester(self._http, f"{self.url}/v1/agents/{segment(agent)}", token)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if self._owns_http:
            await self._http.aclose()

    def session(self, key: str) -> Session:
        """Return a handle for a session. It need not exist yet, because its first event creates it."""
        return Session(self._api, key)

    def sessions(
        self,
        state: SessionFilter | None = None,
        *,
        tenant: str | None = None,
        order: SessionOrder | None = None,
        q: str | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[Status]:
        return self._api.pages(
            "/sessions", Status, state=state, order=order, q=q, tenant=tenant, limit=page_size
        )

    async def put_tenant(
        self,
        name: str,
        *,
        budget: Budget | None = None,
        session_budget: Budget | None = None,
        weight: float | None = None,
    ) -> Tenant:
        """Replace the tenant's settings. What is left out goes back to the agent's default."""
        path = f"/tenants/{segment(name)}"
        return await self._api.put(path, Tenant, budget=budget, session_budget=session_budget, weight=weight)

    async def tenant(self, name: str) -> Tenant:
        return await self._api.get(f"/tenants/{segment(name)}", Tenant)

    def tenants(self, *, page_size: int | None = None) -> AsyncIterator[Tenant]:
        """List the tenants that have settings of their own, by name."""
        return self._api.pages("/tenants", Tenant, limit=page_size)

    async def delete_tenant(self, name: str) -> None:
        """Return the tenant to the agent's defaults. Its sessions and its usage stay."""
        await self._api.send("DELETE", f"/tenants/{segment(name)}")

    def approvals(
        self,
        approver: Approver | None = None,
        state: ApprovalState | None = "open",
        *,
        tenant: str | None = None,
        page_size: int | None = None,
    ) -> AsyncIterator[Approval]:
        """List the questions of all sessions, or of one tenant's, oldest first."""
        return self._api.pages(
            "/approvals", Approval, approver=approver, state=state, tenant=tenant, limit=page_size
        )

    async def usage(
        self,
        *,
        tenant: str | None = None,
        since: date | None = None,
        until: date | None = None,
        by: UsageGrouping | None = None,
    ) -> AgentUsage:
        """Sum the usage over these UTC days, both included. With `by`, `rows` has the sums of each group."""
        return await self._api.get("/usage", AgentUsage, tenant=tenant, since=since, until=until, by=by)

    async def retry_now(self) -> int:
        """Retry at once every turn, compaction and webhook that waits for a retry. Return how many."""
        return (await self._api.post("/retry", Retried)).retried

    async def retry_dead(self) -> int:
        """Queue the dead events of all sessions again, and return how many there were."""
        return (await self._api.post("/events/retry", Retried)).retried

    async def retry_webhooks(self) -> int:
        """Retry every failed webhook at once, and return how many there were."""
        return (await self._api.post("/webhooks/retry", Retried)).retried

    async def healthy(self) -> bool:
        """Return whether newt answers and can reach its database."""
        try:
            return (await self._http.get(f"{self.url}/healthz")).status_code == 200
        except httpx.TransportError:
            return False
