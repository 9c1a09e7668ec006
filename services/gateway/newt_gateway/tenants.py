"""Manage the budgets and weights of an agent's tenants. A tenant with none gets the agent's defaults."""

from typing import Protocol

from newt_gateway.errors import NotFound
from newt_gateway.names import check_storable, check_tenant
from newtapi.requests import TenantsQuery
from newtapi.tenants import Tenant, TenantList, TenantSettings
from newtcore.errors import Invalid
from newtinfra.prices import budget_fault
from newtinfra.settings import Settings

_UNKNOWN = "nothing is stored for this tenant, so the agent's defaults apply to it"


class TenantStore(Protocol):
    async def put(self, agent: str, tenant: Tenant) -> None: ...

    async def get(self, agent: str, name: str) -> Tenant | None: ...

    async def delete(self, agent: str, name: str) -> bool:
        """Delete the tenant's settings, or return False if it had none."""

    async def end_waits(self, name: str) -> None:
        """Retry the tenant's waiting turns and compactions now.

        This covers every agent, because a child session runs under another agent but spends its parent's
        budget.
        """

    async def after(self, agent: str, name: str, limit: int) -> list[Tenant]: ...


class Tenants:
    def __init__(self, store: TenantStore, settings: Settings) -> None:
        self._settings = settings
        self._store = store

    async def put(self, agent: str, name: str, new: TenantSettings) -> Tenant:
        check_tenant(name)
        budgets = {"budget": new.budget, "session_budget": new.session_budget}
        if fault := budget_fault(self._settings, self._settings.agents[agent], budgets):
            raise Invalid(fault)
        tenant = Tenant(name, new.budget, new.session_budget, new.weight)
        old = await self._store.get(agent, name) or TenantSettings()
        await self._store.put(agent, tenant)
        # End the waits only if a budget has changed. An app may repeat its PUT often, and each retry can cost
        # money.
        if (old.budget, old.session_budget) != (new.budget, new.session_budget):
            await self._store.end_waits(name)
        return tenant

    async def get(self, agent: str, name: str) -> Tenant:
        check_tenant(name)
        if tenant := await self._store.get(agent, name):
            return tenant
        raise NotFound(_UNKNOWN)

    async def delete(self, agent: str, name: str) -> None:
        check_tenant(name)
        if not await self._store.delete(agent, name):
            raise NotFound(_UNKNOWN)
        await self._store.end_waits(name)

    async def of_agent(self, agent: str, query: TenantsQuery) -> TenantList:
        check_storable(query.cursor, "`cursor`")
        found = await self._store.after(agent, query.cursor, query.limit + 1)
        page = found[: query.limit]
        return TenantList(page, page[-1].tenant if len(found) > query.limit else None)
