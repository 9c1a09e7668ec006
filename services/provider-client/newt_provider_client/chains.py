"""Make a model call by trying the routes of its chain in order, until one answers."""

import asyncio
import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Protocol

from msgspec.structs import replace

from newt_provider_client.cooldown import Cooldown, timed_out
from newt_provider_client.failure import CancelledUnsent, Failure
from newt_provider_client.reasoning import fresh_start, replayable
from newt_provider_client.slots import Slots
from newtapi.records import Attempt
from newtcore.errors import Doubtful, Overflow, Rejected, Unavailable, Unreserved
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5


class Host(Protocol):
    # Reasoning state is labelled with this name, so that it is sent back only to the host that made it.
    owner: str
    model: str

    async def attempt(self, request: ModelRequest, listener: ModelListener, again: bool) -> ModelReply:
        """Send one request, or raise `Failure`. `again` is True if the previous one failed."""


@dataclass(frozen=True)
class OpenRoute:
    """This holds what a call needs of a route: its host, its slots and its longest wait."""

    name: str
    host: Host
    slots: Slots
    max_wait: float


class Chains:
    def __init__(self, chains: Mapping[str, Sequence[OpenRoute]]) -> None:
        self._chains = chains
        self._cooldowns = {route.name: Cooldown(monotonic) for chain in chains.values() for route in chain}

    async def complete(self, request: ModelRequest, listener: ModelListener) -> ModelReply:
        chain = self._chains.get(request.model)
        if chain is None:
            raise Unavailable(f"there is no [models.{request.model}] in the provider-client's settings")
        relay = _Relay(listener)
        reasons, unquoted = [], []
        outage = doubtful = False
        if request.first_route_only:
            chain = chain[:1]
        # A route that is cooling down is tried last but not skipped, since it may be the only one that
        # answers.
        cooling = [route for route in chain if self._cooldowns[route.name].cooling(request)]
        left = [route for route in chain if route not in cooling] + cooling
        for attempt in request.paid:
            if done := [route for route in left if route.name == attempt.route and _is_done(route, request)]:
                left.remove(done[0])
                reasons.append(f"route `{attempt.route}`: {attempt.error}")
                unquoted.append(reasons[-1])
                outage = outage or attempt.outcome != "garbled"
        for route in left:
            if route.name in request.uncovered:
                raise Unreserved(f"the call's reservation is too small for the route `{route.name}`")
            try:
                return await _call(route, self._cooldowns[route.name], request, relay)
            except Failure as failure:
                reasons.append(f"route `{route.name}`: {failure}")
                unquoted.append(f"route `{route.name}`: {failure.unquoted}")
                if failure.cause == "overflow":
                    raise Overflow(reasons[-1], unquoted[-1]) from None
                outage = outage or failure.cause in ("transient", "down", "denied")
                doubtful = doubtful or (route is chain[0] and failure.doubtful)
                # If an earlier route is down or cooling down, this route's refusal is not final: that one
                # might accept the request.
                passed_over = route not in cooling and any(
                    chain.index(c) < chain.index(route) for c in cooling
                )
                if not (outage or passed_over) and failure.cause != "garbled":
                    break
                if route is not left[-1]:
                    _check_reserved(request, failure)
        kind = Doubtful if doubtful else Unavailable if outage else Rejected
        raise kind("; ".join(reasons), "; ".join(unquoted))


def _is_done(route: OpenRoute, request: ModelRequest) -> bool:
    """Return True if the call has had its second try on this route, or has moved on to another."""
    paid = [attempt.route for attempt in request.paid]
    return paid.count(route.name) > 1 or paid[-1] != route.name


def _check_reserved(request: ModelRequest, failure: Failure) -> None:
    if request.reserved and not failure.free:
        raise Unreserved(failure.unquoted)


async def _call(route: OpenRoute, cooldown: Cooldown, request: ModelRequest, relay: "_Relay") -> ModelReply:
    cooldown.admit(request)
    owner = route.host.owner
    scratch = replayable(request.prompt.scratch, owner)
    again, stripped = any(attempt.route == route.name for attempt in request.paid), False
    while True:
        try:
            sent = replace(request, prompt=replace(request.prompt, scratch=scratch))
            reply = await _attempt(route, sent, relay, again)
        except Failure as failure:
            log.warning("a call on route %s failed (%s): %s", route.name, failure.cause, failure.unquoted)
            relay.reset()
            if failure.cause == "signature" and (bare := replayable(scratch, None)) != scratch:
                _check_reserved(request, failure)
                scratch, stripped = bare, True
                continue
            wait = failure.wait
            if wait is None:
                wait = min(RETRY_SECONDS * random.uniform(0.75, 1.25), route.max_wait)
            hangs = timed_out(failure) and cooldown.has_failed(request)
            if again or hangs or failure.cause not in ("transient", "garbled") or wait > route.max_wait:
                cooldown.failed(request, failure, route.max_wait)
                raise
            again = True
            await asyncio.sleep(wait)
            _check_reserved(request, failure)
        else:
            cooldown.answered(request)
            return _starting_afresh(reply, owner) if stripped else reply


async def _attempt(route: OpenRoute, request: ModelRequest, relay: "_Relay", again: bool) -> ModelReply:
    await route.slots.acquire(request)
    attempt = Attempt(relay.ms(), 0, route.name, route.host.model, "interrupted")
    rate_limited = False
    try:
        relay.attempt(attempt)
        return await route.host.attempt(request, relay, again)
    except Failure as failure:
        rate_limited = failure.status == 429 and failure.cause == "transient"
        spent, outcome = relay.ms() - attempt.start_ms, "timeout" if timed_out(failure) else failure.cause
        relay.attempt(
            replace(
                attempt,
                duration_ms=spent,
                outcome=outcome,
                usage=failure.usage,
                error=failure.unquoted,
                free=failure.free,
            )
        )
        raise
    except CancelledUnsent:
        relay.attempt(replace(attempt, free=True))
        raise asyncio.CancelledError from None  # `asyncio.timeout` does not recognise a subclass.
    finally:
        route.slots.release(request, rate_limited)


def _starting_afresh(reply: ModelReply, owner: str) -> ModelReply:
    malformed = tuple(position + 1 for position in reply.malformed)
    return replace(reply, parts=(fresh_start(owner), *reply.parts), malformed=malformed)


class _Relay:
    """This makes several attempts look like one call: it reports one start, and a reset only after text."""

    def __init__(self, listener: ModelListener) -> None:
        self._listener = listener
        self._started = False
        self._spoke = False
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()

    def ms(self) -> int:
        return int((self._loop.time() - self._began) * 1000)

    def attempt(self, attempt: Attempt) -> None:
        self._listener.attempt(attempt)

    def started(self) -> None:
        if not self._started:
            self._started = True
            self._listener.started()

    def text(self, delta: str) -> None:
        self._spoke = True
        self._listener.text(delta)

    def reset(self) -> None:
        if self._spoke:
            self._spoke = False
            self._listener.reset()
