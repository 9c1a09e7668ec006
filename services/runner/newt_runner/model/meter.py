"""`Meter` charges each attempt of a model call to the ledger, and keeps the attempts within their budgets.

Under a budget, the highest possible cost of one attempt is reserved before a call. The provider-client cannot
reach Postgres to reserve more. So it stops after one failed attempt that may have been billed, or before a
route that may cost more. `Meter` then makes a new reservation, and continues the call from there.
"""

import asyncio
from collections.abc import Iterator
from random import Random

from msgspec.structs import replace

from newt_runner.model.attempts import Told
from newt_runner.model.reservations import Reservations, WorstCases, tokens
from newt_runner.writer import SessionWriter
from newtapi.records import Attempt, Usage
from newtcore.errors import CutOff, NewtError, Unreserved
from newtcore.ports.budgets import Charge, Defaults
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest, Models
from newtcore.ports.store import Claim, Store
from newtinfra.prices import price_of
from newtinfra.settings import Settings


class Meter:
    """This wraps the `Models` port for one lease. Its `complete` may also raise `OverBudget`."""

    def __init__(
        self,
        models: Models,
        settings: Settings,
        store: Store,
        claim: Claim,
        writer: SessionWriter,
        random: Random,
    ) -> None:
        self._models = models
        self._settings = settings
        self._store = store
        self._claim = claim
        self._payer = settings.agents.get(claim.payer or claim.agent) or settings.agents[claim.agent]
        self._writer = writer
        self._random = random
        self.reservations: Reservations | None = None  # The first call under a budget sets it.

    async def complete(self, request: ModelRequest, listener: ModelListener) -> ModelReply:
        has_budget = self._payer.budget or self._payer.session_budget or self._writer.has_budget
        if has_budget and not self._claim.rehearsal:
            return await self._call_within_budget(request, listener)
        return await self._call(request, listener, None)

    async def _call_within_budget(self, request: ModelRequest, listener: ModelListener) -> ModelReply:
        if (reservations := self.reservations) is None:
            payer = self._payer
            defaults = Defaults(payer.budget, payer.session_budget, bool(payer.budget_webhook))
            reservations = Reservations(self._store, self._claim, defaults, self._writer, self._random)
            self.reservations = reservations
        cases = WorstCases(self._settings, request, reservations.counts)
        worst = cases.to_begin_with
        paid: list[Attempt] = []
        while True:
            asked = replace(request, reserved=True, paid=tuple(paid), uncovered=cases.uncovered_by(worst))
            told = Told(listener)
            try:
                reply = await self._call(asked, told, await reservations.make(worst))
            except Unreserved:
                if billed := [attempt for attempt in told.failed if not attempt.free]:
                    paid += billed
                elif asked.uncovered:
                    worst = cases.on_any_route
                else:
                    raise
            else:
                # The token counts of trials and recordings are not kept, since no later prompt repeats them.
                if request.model in self._settings.models and not request.first_route_only:
                    reservations.note(cases.count_in(reply))
                return reply

    async def _call(
        self, request: ModelRequest, listener: ModelListener, reserved: Charge | None
    ) -> ModelReply:
        told, reply, all_told = Told(listener), None, False
        try:
            reply = await self._models.complete(request, told)
            return reply
        except (NewtError, asyncio.CancelledError) as error:
            all_told = not isinstance(error, CutOff)
            raise
        finally:
            charges = tuple(self._charges(told, reply, all_told, reserved))
            self._writer.charge(charges, reserved.reservation if reserved else None)

    def _charges(
        self, told: Told, reply: ModelReply | None, all_told: bool, reserved: Charge | None
    ) -> Iterator[Charge]:
        for failed in told.failed:
            charge = self._charge(failed, reserved, sure=failed.free)
            yield self._raised_to(charge, failed.usage) if reserved else charge
        if reply:
            yield self._charge(reply, reserved, sure=not reply.estimated)
        elif last := told.under_way:
            yield self._charge(replace(last, usage=Usage()), reserved, sure=last.free)
        elif reserved and (told.cut_off or not all_told) and all(failed.free for failed in told.failed):
            yield reserved  # An attempt may have begun without our hearing of it.

    def _charge(self, made: Attempt | ModelReply, reserved: Charge | None, sure: bool) -> Charge:
        """Price an attempt. Unless we are `sure` of its whole usage, it costs what was reserved for it."""
        name, model, usage = made.route, made.model, made.usage
        if reserved and not sure:
            return replace(reserved, route=name, model=model)
        route, usd = self._settings.routes.get(name), None
        if not (usage.input_tokens or usage.output_tokens):
            usd = 0.0
        elif route and (price := price_of(route, usage.input_tokens)):
            usd = price.of(usage)
        return Charge(name, model, usage, usd, reserved.reservation if reserved else None)

    def _raised_to(self, charge: Charge, reported: Usage) -> Charge:
        """Increase a failed attempt's charge, if its host reported more input or output than it covers."""
        usage = Usage(
            max(charge.usage.input_tokens, reported.input_tokens),
            output_tokens=max(charge.usage.output_tokens, reported.output_tokens),
        )
        if tokens(usage) == tokens(charge.usage):
            return charge
        route, usd = self._settings.routes.get(charge.route), charge.usd
        if route and (price := price_of(route, usage.input_tokens)):
            usd = max(usd or 0, price.at_most(usage, reported.hour_write_tokens > 0))
        return replace(charge, usage=usage, usd=usd)
