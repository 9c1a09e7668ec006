"""Keep one lease's model calls within their budgets, by reserving each attempt's worst case first."""

import asyncio
from contextlib import suppress
from itertools import count
from random import Random

from msgspec.structs import replace

from newt_runner.writer import SessionWriter
from newtapi.records import Usage
from newtapi.tenants import Budget
from newtcore.codec import encode
from newtcore.errors import OverBudget, Unavailable
from newtcore.ports.budgets import Charge, Defaults, Refusal, Reserved
from newtcore.ports.model import ModelReply, ModelRequest
from newtcore.ports.store import Claim, Store
from newtcore.prompt.worst_case import PromptSize, counts_to_keep, short_digest
from newtcore.session.state import PromptCount
from newtcore.turn.journal import Counted
from newtinfra.prices import no_price, price_of
from newtinfra.settings import Settings
from newtinfra.settings.routes import Route, transcription_alias

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1


class WorstCases:
    """This holds the most that one attempt of a model call can cost, on each route of its chain."""

    def __init__(self, settings: Settings, request: ModelRequest, counts: list[PromptCount]) -> None:
        self._routes = _routes_for(settings, request)
        self._size = PromptSize(request.prompt, [route.model for route in self._routes.values()])
        self._charges: list[Charge] = []
        counted = []
        for name, route in self._routes.items():
            counter = _count_key(route)
            counted.append(own := [each for each in counts if each.counter == counter])
            prompt = self._size.most_tokens(own)
            if request.model in settings.models:
                usage = Usage(prompt, output_tokens=route.most_output_tokens(request.max_output_tokens))
            else:  # A transcript has no cap, but it has far fewer tokens than its recording.
                usage = Usage(prompt, output_tokens=prompt // 4)
            price = price_of(route, prompt)
            usd = price.at_most(usage, route.caches_for_an_hour(request.long_cache)) if price else None
            self._charges.append(Charge(name, route.model, usage, usd))
        self.on_any_route = replace(
            max(self._charges, key=_dollars),
            usage=max((charge.usage for charge in self._charges), key=tokens),
        )
        # A fallback that has reported no token count for this session has a far larger worst case. So once
        # the first route has reported a count, we start by reserving for that route alone.
        self.to_begin_with = self._charges[0] if counted[0] else self.on_any_route

    def uncovered_by(self, reserved: Charge) -> tuple[str, ...]:
        """Return the names of the routes on which an attempt may cost more than is reserved."""
        return tuple(
            charge.route
            for charge in self._charges
            if tokens(charge.usage) > tokens(reserved.usage) or _dollars(charge) > _dollars(reserved)
        )

    def count_in(self, reply: ModelReply) -> PromptCount | None:
        if reply.estimated or (route := self._routes.get(reply.route)) is None or route.model != reply.model:
            return None
        return self._size.counted(_count_key(route), reply.usage.input_tokens)


class Reservations:
    def __init__(
        self, store: Store, claim: Claim, defaults: Defaults, writer: SessionWriter, random: Random
    ) -> None:
        self._store = store
        self._claim = claim
        self._defaults = defaults
        self._writer = writer
        self._random = random
        self._numbers = count(1)
        self._of_turn = [entry.count for entry in claim.journal if isinstance(entry, Counted)]

    @property
    def counts(self) -> list[PromptCount]:
        return [*self._claim.state.counts, *self._of_turn]

    @property
    def counts_to_keep(self) -> tuple[PromptCount, ...]:
        return counts_to_keep(self._claim.state.counts, self._of_turn)

    def note(self, counted: PromptCount | None) -> None:
        """Journal a new token count, so that a resumed turn works out the same worst case."""
        if counted and counted not in self._of_turn:
            self._of_turn.append(counted)
            self._writer.entry(Counted(counted))

    async def make(self, worst: Charge) -> Charge:
        """Reserve `worst`, waiting if only other reservations leave no room for it.

        Raise `OverBudget` if waiting would not make room.
        """
        worst, pause = replace(worst, reservation=next(self._numbers)), _FIRST_PAUSE_SECONDS
        try:
            if worst.reservation != 1:
                await self._writer.flush()  # This settles our last reservation, which frees its room.
            while (answer := await self._ask_store(worst)) == "busy":
                await asyncio.sleep(pause * self._random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        except BaseException:
            # Settle the reservation at no cost. The store may have made it, but no request went to a host.
            self._writer.charge((), worst.reservation)
            raise
        if isinstance(answer, Refusal):
            raise OverBudget(_explain(answer, worst), answer.seconds_left, answer.reason == "too_large")
        return worst

    async def _ask_store(self, worst: Charge) -> Reserved:
        """Reserve in the store.

        If cancelled, wait briefly for the store's answer. Otherwise the reservation might be made after the
        caller has settled it, and would stay open.
        """
        asking = asyncio.create_task(self._store.reserve(self._claim.lease, self._defaults, worst))
        try:
            return await asyncio.shield(asking)
        except asyncio.CancelledError:
            with suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(asking, _LONGEST_PAUSE_SECONDS)
            raise


def tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens


def _dollars(charge: Charge) -> float:
    return float("inf") if charge.usd is None else charge.usd


def _routes_for(settings: Settings, request: ModelRequest) -> dict[str, Route]:
    if model := settings.models.get(request.model):
        names = model.chain[: 1 if request.first_route_only else None]
    else:
        names = tuple(name for name in settings.routes if transcription_alias(name) == request.model)
    if not names:
        raise Unavailable(f"there is no [models.{request.model}] in the runner's settings")
    return {name: settings.routes[name] for name in names}


def _count_key(route: Route) -> bytes:
    """Return a digest of the settings that affect token counts. A saved count needs the same digest."""
    model = route.protocol, route.host, route.model
    return short_digest(encode((*model, route.extra_body, route.drop_schema_keywords, route.media)))


def _explain(refusal: Refusal, worst: Charge) -> str:
    if refusal.reason == "unpriced":
        return no_price(worst.route)
    budget = refusal.budget
    cap = _amount(budget, budget.tokens, budget.usd)
    whose = f"the {'session' if refusal.of_session else 'tenant'}'s budget of {cap} a {budget.per}"
    needed = _amount(budget, tokens(worst.usage), worst.usd)
    if refusal.reason == "too_large":
        return (
            f"this model call's worst case, {needed}, exceeds the whole cap: {whose}. "
            "Raise the cap, or lower max_output_tokens or history_budget"
        )
    spent = _amount(budget, refusal.spent, refusal.spent)
    return f"{whose} has no room: {spent} spent, and the next model call may cost {needed}"


def _amount(budget: Budget, in_tokens: float | None, usd: float | None) -> str:
    if budget.usd is None:
        return f"{in_tokens:,.0f} tokens"
    return f"${usd:,.6f}".rstrip("0").rstrip(".")
