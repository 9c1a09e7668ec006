"""A year's ledger for 1,000 tenants, against one for a tenth of them."""

from datetime import UTC, datetime, timedelta

from bench.lab import AGENT, ONE_CALL
from bench.meters import as_it_grows, tenfold

_YEAR, _MONTH = 365, 30

# Each day, a tenant has a row that counts its turn and one for its route.
_FILL = f"""
INSERT INTO ledger (agent, tenant, day, route, model, turns, attempts, input_tokens, output_tokens, usd)
SELECT '{AGENT}', 't' || tenant, $2::date - ago, kinds.*
FROM generate_series({_YEAR - 1}, 0, -1) ago, generate_series(1, $1) tenant,
     (VALUES ('', '', 1, 0, 0, 0, 0), ('{AGENT}', 'fake', 0, 4, 9000, 240, 0.0123)) kinds
ORDER BY ago DESC
"""


async def measure(lab):
    today = datetime.now(UTC).date()
    month = str(today - timedelta(days=_MONTH - 1))
    async with lab.newt(ONE_CALL, grpc=True) as site:

        async def grow(tenants):
            await site.pool.execute("TRUNCATE ledger")
            await site.pool.execute(_FILL, tenants, today)
            await site.pool.execute("VACUUM ANALYZE")

        async def one_tenant(_):
            assert (await site.get(f"usage?since={month}&tenant=t1&by=day"))["turns"] == _MONTH

        async def one_day(tenants):
            assert (await site.get(f"usage?since={today}"))["turns"] == tenants

        async def by_tenant(tenants):
            assert len((await site.get(f"usage?since={month}&by=tenant"))["rows"]) == tenants

        async def over_grpc(tenants):
            assert len((await site.rpc.start("GetUsage", since=month, by="tenant")).rows) == tenants

        async def year(tenants):
            assert (await site.get("usage"))["turns"] == tenants * _YEAR

        async def report(tenants):
            assert f"{tenants * _YEAR:,} turns" in await site.cli("report", AGENT)

        works = {
            "`/usage` of one tenant, 30 days by day": one_tenant,
            "`/usage` of all, today": one_day,
            "`/usage` of all, 30 days by tenant": by_tenant,
            "The same over gRPC": over_grpc,
            "`/usage` of all, the whole year": year,
            "`newt report`, the whole year": report,
        }
        for row in await as_it_grows(lab, tenfold(lab.size(1000, 10), "tenants"), works, grow):
            yield row
