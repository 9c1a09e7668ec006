"""Add up tokens and costs, from an agent's usage ledger or from a session's turn records."""

from collections.abc import Callable, Mapping

import msgspec

from newtapi.records import MissCause, TurnRecord, Usage
from newtapi.responses import AgentUsage
from newtinfra.prices import list_price, price_of
from newtinfra.settings.routes import Price, Route

# A pricing function takes a route, its model and a prompt's size in tokens, and returns the price.
Pricing = Callable[[str, str, int], Price | None]


def price_today(routes: Mapping[str, Route], route: str, model: str, input_tokens: int) -> Price | None:
    """Return the route's price, or the list price if it no longer has this model. "" stands for any model."""
    if route in routes and model in ("", routes[route].model):
        return price_of(routes[route], input_tokens)
    return list_price("compatible", model, input_tokens)


class Line(msgspec.Struct):
    model_calls: int = 0
    usage: Usage = Usage()
    # A cost becomes None as soon as the price of one call is unknown.
    cost: float | None = 0
    cost_without_cache: float | None = 0

    def add(self, usage: Usage, price: Price | None, calls: int = 1, paid: float | None = None) -> None:
        """Add some usage. If `paid` gives the cost that the ledger recorded, it replaces `price`."""
        self.model_calls += calls
        self.usage += usage
        uncached = price.of(Usage(usage.input_tokens, output_tokens=usage.output_tokens)) if price else None
        self.cost = _plus(self.cost, price.of(usage) if price and paid is None else paid)
        self.cost_without_cache = _plus(self.cost_without_cache, uncached)

    @property
    def cached_share(self) -> float:
        return self.usage.cached_tokens / (self.usage.input_tokens or 1)


class Report(msgspec.Struct):
    sessions: int = 0
    turns: int = 0
    failed_turns: int = 0
    compactions: int = 0
    total: Line = msgspec.field(default_factory=Line)
    routes: dict[str, Line] = {}
    misses: dict[MissCause, Line] = {}

    def add(self, record: TurnRecord, price: Pricing) -> None:
        if record.compaction:
            self.compactions += 1
        else:
            self.turns += 1
            self.failed_turns += record.outcome == "failed"
        for call in record.model_calls:
            lines = [self.total, self.routes.setdefault(call.route, Line())]
            if call.miss:
                lines.append(self.misses.setdefault(call.miss, Line()))
            for line in lines:
                line.add(call.usage, price(call.route, call.model, call.usage.input_tokens))
        for attempt in record.attempts:
            # A failed attempt gave no answer, but its tokens were paid for.
            if attempt.outcome != "ok" and attempt.usage != Usage():
                for line in (self.total, self.routes.setdefault(attempt.route, Line())):
                    line.add(attempt.usage, price(attempt.route, attempt.model, attempt.usage.input_tokens))


def from_ledger(ledger: AgentUsage, price: Pricing, reprice: bool) -> Report:
    """Build a report from the ledger's rows, one for each route. The ledger does not record cache misses."""
    sums = Report(ledger.sessions, ledger.turns - ledger.compactions, ledger.failed_turns, ledger.compactions)
    for row in ledger.rows:
        route = row.route or ""
        for line in (sums.total, sums.routes.setdefault(route, Line())):
            line.add(row.usage, price(route, "", 0), row.attempts, None if reprice else row.usd)
    return sums


def _plus(total: float | None, more: float | None) -> float | None:
    return None if total is None or more is None else total + more
