"""Record metrics and a span for each attempt at a call."""

from time import time_ns

from newt_toolhost.host import McpToolhost
from newtcore.ports.tools import CallGroup, CallListener, Servers, ToolOutcome, ToolSet
from newtinfra.telemetry.metrics import Counter, Gauge, Histogram
from newtinfra.telemetry.spans import Attributes, child_span, fail_span, span_of, tracer

_CALLS = Counter("newt_mcp_calls_total", "Attempts at tool calls.", "agent", "server", "status")
_SECONDS = Histogram("newt_mcp_seconds", "From an attempt's start to its outcome.", "agent", "server")
_RUNNING = Gauge("newt_mcp_calls_running", "Attempts in flight.", "agent")


class ObservedToolhost(McpToolhost):
    async def load(self, servers: Servers, credentials: dict[str, str]) -> ToolSet:
        with child_span("tools/list", "CLIENT", {"mcp.method.name": "tools/list"}):
            return await super().load(servers, credentials)

    async def call(self, group: CallGroup, listener: CallListener) -> None:
        attempts = _Attempts(group, listener)
        try:
            await super().call(group, attempts)
        finally:
            for index in tuple(attempts.running):
                attempts.end(index, "interrupted")


class _Attempts:
    """This listener passes everything on, and records each call of a group as it ends."""

    def __init__(self, group: CallGroup, listener: CallListener) -> None:
        self.running = set(range(len(group.calls)))
        self._group, self._listener = group, listener
        self.progress, self.became_task = listener.progress, listener.became_task
        self._start_ns = time_ns()
        # The trace's scope is saved now, because it is gone by the time that a cancelled call ends.
        self._scope = tracer.recording()
        _RUNNING.add(len(group.calls), group.servers.agent)

    def finished(self, index: int, outcome: ToolOutcome) -> None:
        self.end(index, outcome.status)
        self._listener.finished(index, outcome)

    def end(self, index: int, status: str) -> None:
        agent, call = self._group.servers.agent, self._group.calls[index]
        self.running.remove(index)
        _RUNNING.add(-1, agent)
        _CALLS.add(1, agent, call.server, status)
        _SECONDS.observe((time_ns() - self._start_ns) / 1e9, agent, call.server)
        if scope := self._scope:
            attributes: Attributes = {
                "mcp.method.name": "tools/call",
                "gen_ai.tool.name": call.name,
                "newt.mcp.server": call.server,
                "newt.mcp.status": status,
            }
            name, parent = f"tools/call {call.name}", span_of(call.traceparent)
            span = tracer.start(name, scope.trace, parent, "CLIENT", attributes, start_ns=self._start_ns)
            if status not in ("ok", "question", "interrupted"):
                fail_span(span, status)
            span.end()
