"""Sum up an agent's turns, tokens and cost from its ledger."""

from typing import Protocol

import msgspec

from newt_gateway.names import check_storable
from newt_gateway.store import Counters
from newtapi.requests import UsageQuery
from newtapi.responses import AgentUsage
from newtcore.errors import Invalid


class Ledger(Protocol):
    async def sums(self, agent: str, query: UsageQuery) -> list[Counters]:
        """Return the total, and then one row for each day, tenant or route, as `query.by` asks."""


class UsageReports:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def of_agent(self, agent: str, query: UsageQuery) -> AgentUsage:
        check_storable(query.tenant or "", "`tenant`")
        if query.since and query.until and query.since > query.until:
            raise Invalid("`since` must not be after `until`")
        total, *groups = await self._ledger.sums(agent, query)
        rows = [
            {**group, "usage": group, str(query.by): group["name"] or None}
            for group in groups
            # Turns are counted in a row that has no route, which a list by route leaves out.
            if group["name"] or query.by != "route"
        ]
        return msgspec.convert({**total, "usage": total, "rows": rows}, AgentUsage)
