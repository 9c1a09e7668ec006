"""Sum up an agent's turns, tokens and cost from its ledger."""

from datetime import date
from typing import Protocol

import msgspec

from newt_gateway.names import check_storable
from newt_gateway.store import Counters
from newtapi.requests import UsageGrouping, UsageQuery
from newtapi.responses import AgentUsage
from newtcore.errors import Invalid


class Ledger(Protocol):
    async def sums(
        self, agent: str, tenant: str | None, days: tuple[date, date], by: UsageGrouping | None
    ) -> list[Counters]:
        """Return the total from the first to the last of `days`, and then one row for each group of `by`."""


async def usage_of(ledger: Ledger, agent: str, query: UsageQuery) -> AgentUsage:
    check_storable(query.tenant or "", "`tenant`")
    since, until = query.since or date.min, query.until or date.max
    if since > until:
        raise Invalid("`since` must not be after `until`")
    total, *groups = await ledger.sums(agent, query.tenant, (since, until), query.by)
    rows = [
        {**group, "usage": group, str(query.by): group["name"] or None}
        for group in groups
        # Turns are counted in a row that has no route, which a list by route leaves out.
        if group["name"] or query.by != "route"
    ]
    return msgspec.convert({**total, "usage": total, "rows": rows}, AgentUsage)
