"""The runner's metrics and spans are derived here from claims, results and releases."""

import logging
import zlib
from datetime import timedelta
from time import time_ns
from typing import TYPE_CHECKING

from newtapi.records import TurnRecord
from newtcore.codec import encode, excerpt
from newtcore.ports.store import Claim, Release
from newtcore.turn.journal import Returned
from newtcore.turn.machine import Turn
from newtcore.turn.step import PlannedCall
from newtinfra.settings import Settings
from newtinfra.telemetry.metrics import Counter, Gauge, Histogram, meter
from newtinfra.telemetry.scope import Scope, current_scope
from newtinfra.telemetry.spans import CONTENT_CHARS, Attributes, accept_span, fail_span, traceparent, tracer

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import Span

log = logging.getLogger(__name__)

_TURNS = Counter("newt_turns_total", "Turns that have ended.", "agent", "kind", "outcome", "code")
_UNANSWERED = Counter(
    "newt_unanswered_turns_total", "A person's turns that completed with no reply or outward call.", "agent"
)
_TURN_SECONDS = Histogram("newt_turn_seconds", "From a turn's start to its end.", "agent", "kind")
_EVENT_WAIT = Histogram("newt_event_wait_seconds", "From an event's arrival to the turn it opens.", "agent")
_WAITS = Counter(
    "newt_turn_waits_total", "Times that a turn was put off, to be tried again.", "agent", "code"
)
_MISSES = Counter("newt_cache_misses_total", "Model calls that missed the prompt cache.", "agent", "cause")
_TOOL_CALLS = Counter(
    "newt_tool_calls_total", "Tool calls, as the model saw them.", "agent", "tool", "status"
)
_TOOL_SECONDS = Histogram("newt_tool_seconds", "From a tool call's start to its result.", "agent", "tool")
_HELD = Gauge("newt_leases", "Sessions that this runner holds.", "agent")
_ROOM = Gauge("newt_leases_limit", "Sessions that this runner may hold.")
_LOST = Counter("newt_leases_lost_total", "Leases that this runner lost before it gave them back.", "agent")
_TAKEN_OVER = Counter("newt_leases_taken_over_total", "Sessions claimed after an owner's death.", "agent")

_MS = 1_000_000  # A millisecond has this many nanoseconds.
_FAILED = ("error", "unknown")


def announce(settings: Settings) -> None:
    """Start the counters at 0, since Prometheus sees no increase in one that first appears at 1."""
    _ROOM.set(settings.runner.max_sessions)
    for agent in settings.agents:
        for metric in (_HELD, _LOST, _TAKEN_OVER, _UNANSWERED):
            metric.add(0, agent)
        for code in ("unavailable", "internal"):
            _WAITS.add(0, agent, code)


def _call_span(call: PlannedCall) -> int:
    return 1 << 63 | zlib.crc32(call.id.encode())  # Every attempt and every runner derives the same id.


def call_traceparent(call: PlannedCall) -> str:
    scope = current_scope()
    assert scope is not None
    return traceparent(scope.trace, _call_span(call))


def report_call(turn: Turn, call: PlannedCall, result: Returned) -> None:
    if not (meter.series or tracer.on):
        return
    prefix, name = turn.prefix, call.asked.name
    if name not in prefix.tools and name not in prefix.builtin_names:
        name = "(invented)"
    _TOOL_CALLS.add(1, prefix.agent, name, result.status)
    if call.started_ms is not None:
        _TOOL_SECONDS.observe(result.duration_ms / 1000, prefix.agent, name)
    if (scope := tracer.recording()) is None:
        return
    attributes: Attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
        "newt.tool.retention": call.retention,
        "newt.tool.status": result.status,
    }
    if tracer.settings.content:
        attributes["gen_ai.tool.call.arguments"] = excerpt(encode(call.arguments).decode(), CONTENT_CHARS)
        attributes["gen_ai.tool.call.result"] = excerpt(result.content, CONTENT_CHARS)
    start_ns = time_ns() - result.duration_ms * _MS
    span = tracer.start(
        f"execute_tool {name}", scope.trace, scope.span, span_id=_call_span(call), start_ns=start_ns
    )
    span.set_attributes(attributes)
    if result.status in _FAILED:
        fail_span(span, result.status)
    span.end()


class LeaseReport:
    """This reports one lease's metrics and spans. Only the lease that ends a turn emits the turn's span."""

    def __init__(self, claim: Claim, turn_id: str) -> None:
        self._scope = Scope(claim.agent, claim.key, turn_id)
        self._claim = claim
        self._start_ns = time_ns()
        self._waits_for: str | None = None

    def begin(self) -> Scope:
        _HELD.add(1, self._claim.agent)
        _TAKEN_OVER.add(self._claim.deaths > 0, self._claim.agent)
        return self._scope

    def waits(self, code: str) -> None:
        self._waits_for = code
        _WAITS.add(1, self._claim.agent, code)

    def end(self, turn: Turn | None, release: Release | None) -> None:
        """Report the end of the lease. `release` is None if the lease was lost."""
        claim = self._claim
        _HELD.add(-1, claim.agent)
        _LOST.add(release is None, claim.agent)
        record = release.commit.record if release and release.commit else None
        if (
            turn
            and record
            and record.outcome == "completed"
            and not record.replied
            and turn.replies.unanswered
        ):
            log.warning("the turn completed, but the person was told nothing")
            _UNANSWERED.add(1, claim.agent)
        if meter.series and turn and record:
            _count(turn, record)
        if not tracer.recording():
            return
        if turn and record:
            self._turn_span(turn, record).end()
        elif turn or claim.journal or claim.arrivals or claim.compaction == "due":
            # A turn that was never opened gets a new id next time, so its trace ends here.
            span = self._pause_span() if turn or claim.journal else self._turn_span(None, None)
            if problem := self._waits_for if release else "lease_lost":
                fail_span(span, problem)
            span.end()

    def _pause_span(self) -> "Span":
        return tracer.start(
            "unfinished attempt", self._scope.trace, self._scope.span, start_ns=self._start_ns
        )

    def _turn_span(self, turn: Turn | None, record: TurnRecord | None) -> "Span":
        claim, scope, start_ns = self._claim, self._scope, self._start_ns
        links = [
            accept_span(claim.agent, claim.key, claim.lease.session_id, arrival.event.id)
            for arrival in (turn.arrivals if turn else claim.arrivals)
            if not arrival.event.by_agent
        ]
        attributes: Attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": "newt",
            "gen_ai.agent.name": claim.agent,
            "gen_ai.conversation.id": claim.key,
            "newt.turn.id": scope.turn,
        }
        if claim.tenant:
            attributes["newt.tenant"] = claim.tenant
        if record:
            # Both times are from the database's clock, so they hold even if another runner began the turn.
            start_ns -= (claim.now - record.started_at) // timedelta(milliseconds=1) * _MS
            attributes |= {
                "gen_ai.usage.input_tokens": record.usage.input_tokens,
                "gen_ai.usage.output_tokens": record.usage.output_tokens,
                "newt.turn.outcome": record.outcome,
                "newt.turn.compaction": record.compaction,
                "newt.turn.resumed": bool(claim.journal),
            }
        span = tracer.start(
            f"invoke_agent {claim.agent}",
            scope.trace,
            None,
            span_id=scope.span,
            start_ns=start_ns,
            links=links,
        )
        span.set_attributes(attributes)
        if record and record.outcome == "failed":
            fail_span(span, record.code or "failed")
        return span


def _count(turn: Turn, record: TurnRecord) -> None:
    agent, kind = turn.prefix.agent, "compaction" if record.compaction else "turn"
    _TURNS.add(1, agent, kind, record.outcome, record.code or "")
    _TURN_SECONDS.observe(record.duration_ms / 1000, agent, kind)
    for arrival in turn.opened.arrivals:
        _EVENT_WAIT.observe(max((record.started_at - arrival.at).total_seconds(), 0), agent)
    for call in record.model_calls:
        if call.miss:
            _MISSES.add(1, agent, call.miss)
