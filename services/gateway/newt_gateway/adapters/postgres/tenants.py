"""Implement `TenantStore` on Postgres."""

from asyncpg import Record

from newtapi.tenants import Budget, Tenant
from newtcore.codec import encode, restore
from newtinfra.postgres.database import Database

_PUT = """
INSERT INTO tenants (agent, name, budget, session_budget, weight) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (agent, name) DO UPDATE SET budget = $3, session_budget = $4, weight = $5
"""
_SELECT = "SELECT name, budget, session_budget, weight FROM tenants WHERE agent = $1"
_DELETE = "DELETE FROM tenants WHERE agent = $1 AND name = $2 RETURNING true"
# A session that is locked just now is skipped and waits out its delay, which for a turn is at most five
# minutes.
_END_WAITS = """
WITH ended AS (
    UPDATE sessions SET retry_at = NULL, due_at = now(), compact_at = CASE WHEN compact_at > now() THEN now()
                                                                       ELSE compact_at END
    WHERE id = ANY (ARRAY(
        SELECT id FROM sessions
        WHERE tenant = $1 AND due_at IS NOT NULL AND owner IS NULL
          AND ((retry_at > now() AND turn IS NOT NULL) OR compact_at > now())
        FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING id
)
SELECT wake_runners('{}') FROM ended LIMIT 1
"""


class PostgresTenants:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, agent: str, tenant: Tenant) -> None:
        budgets = (each and encode(each).decode() for each in (tenant.budget, tenant.session_budget))
        await self._database.execute(_PUT, agent, tenant.tenant, *budgets, tenant.weight)

    async def get(self, agent: str, name: str) -> Tenant | None:
        row = await self._database.fetchrow(f"{_SELECT} AND name = $2", agent, name)
        return _tenant(row) if row else None

    async def delete(self, agent: str, name: str) -> bool:
        return bool(await self._database.fetchval(_DELETE, agent, name))

    async def end_waits(self, name: str) -> None:
        await self._database.execute(_END_WAITS, name)

    async def after(self, agent: str, name: str, limit: int) -> list[Tenant]:
        rows = await self._database.fetch(
            f"{_SELECT} AND name > $2 ORDER BY name LIMIT $3", agent, name, limit
        )
        return list(map(_tenant, rows))


def _tenant(row: Record) -> Tenant:
    budget, session_budget = (each and restore(each.encode(), Budget) for each in row[1:3])
    return Tenant(row["name"], budget, session_budget, row["weight"])
