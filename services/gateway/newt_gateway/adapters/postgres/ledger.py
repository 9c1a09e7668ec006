"""Implement `Ledger` on Postgres."""

from datetime import date

from newt_gateway.store import Counters
from newtapi.requests import UsageGrouping
from newtinfra.postgres.database import Database

_COUNTS = (
    *("sessions", "turns", "failed_turns", "compactions", "attempts"),
    *("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "hour_write_tokens"),
)
_COLUMNS = f"agent, tenant, day, route, usd, {', '.join(_COUNTS)}"
# One statement reads both tables, so a charge that is being moved into the ledger counts exactly once.
_SUMS = f"""
SELECT {{name}} AS name, {", ".join(f"coalesce(sum({each}), 0)::bigint AS {each}" for each in _COUNTS)},
       CASE WHEN count(usd) = count(*) THEN coalesce(sum(usd), 0)::float8 END AS usd
FROM (SELECT {_COLUMNS} FROM ledger UNION ALL SELECT {_COLUMNS} FROM charges) entries
WHERE agent = $1 AND day BETWEEN $2 AND $3 AND {{tenant}}
{{groups}} ORDER BY 1 NULLS FIRST
"""


class PostgresLedger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def sums(
        self, agent: str, tenant: str | None, days: tuple[date, date], by: UsageGrouping | None
    ) -> list[Counters]:
        statement = _SUMS.format(
            name=f"{by or 'NULL'}::text",
            tenant="$4::text IS NULL" if tenant is None else "tenant = $4",
            groups=f"GROUP BY ROLLUP ({by})" if by else "",
        )
        return [dict(row) for row in await self._database.fetch(statement, agent, *days, tenant)]
