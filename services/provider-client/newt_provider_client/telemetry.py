"""Record metrics and spans for the requests to models and to context providers."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from urllib.parse import urlsplit

from newt_provider_client.chains import Host, OpenRoute
from newt_provider_client.failure import Failure
from newt_provider_client.slots import Slots
from newtapi.content import Text, ToolCall, ToolResult
from newtapi.records import Usage
from newtcore.codec import JsonObject, encode, excerpt
from newtcore.errors import Unavailable
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest
from newtcore.prompt.messages import Part
from newtinfra.settings.routes import Route
from newtinfra.telemetry.metrics import QUICK, Counter, Gauge, Histogram
from newtinfra.telemetry.spans import CONTENT_CHARS, Attributes, child_span, fail_span, tracer

_CALLS = Counter(
    "newt_model_calls_total", "Requests to a model's host, retries included.", "route", "outcome"
)
_SECONDS = Histogram("newt_model_seconds", "From a request to the end of its reply.", "route")
_FIRST = Histogram("newt_model_first_output_seconds", "From a request to the first of its reply.", "route")
_TOKENS = Counter("newt_tokens_total", "Tokens, as the host counted them.", "agent", "route", "type")
_BUSY = Gauge("newt_model_slots_busy", "Requests in flight.", "route")
_SLOTS = Gauge("newt_model_slots_limit", "The route's max_concurrent.", "route")
_QUEUED = Gauge("newt_model_calls_queued", "Calls that wait for one of the route's slots.", "route")
_CONTEXT = Histogram(
    "newt_context_seconds", "Requests to context providers.", "agent", "path", "outcome", buckets=QUICK
)

_FINISH_REASONS = {"complete": "stop", "cut": "length", "refused": "content_filter"}


def observed_route(opened: OpenRoute, route: Route) -> OpenRoute:
    return OpenRoute(
        opened.name, _Host(opened.host, opened.name, route), _Slots(opened.name, route), opened.max_wait
    )


class _Slots(Slots):
    def __init__(self, name: str, route: Route) -> None:
        super().__init__(route.max_concurrent, route.max_retry_wait_seconds)
        self._name = name
        _SLOTS.set(route.max_concurrent, name)

    async def acquire(self, request: ModelRequest) -> None:
        with _QUEUED.counting(self._name):
            await super().acquire(request)


class _Host:
    def __init__(self, host: Host, name: str, route: Route) -> None:
        self.owner, self.model = host.owner, host.model
        self._host, self._name = host, name
        self._attributes: Attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": route.protocol.partition("-")[0],
            "gen_ai.request.model": route.model,
            "server.address": urlsplit(route.base_url).hostname or "",
            "newt.route": name,
        }

    async def attempt(self, request: ModelRequest, listener: ModelListener, again: bool) -> ModelReply:
        name, timed, outcome = self._name, _Timed(listener), "interrupted"
        with child_span(f"chat {self.model}", "CLIENT", self._attributes | _asked(request)) as span:
            try:
                with _BUSY.counting(name):
                    reply = await self._host.attempt(request, timed, again)
                outcome = "ok"
            except Failure as failure:
                outcome = failure.cause
                _count_tokens(failure.usage, request.agent, name)
                if span:
                    fail_span(span, failure.cause)
                raise
            finally:
                _CALLS.add(1, name, outcome)
            seconds = monotonic() - timed.began
            first = timed.first_output or seconds
            _SECONDS.observe(seconds, name)
            _FIRST.observe(first, name)
            _count_tokens(reply.usage, request.agent, name)
            if span:
                span.set_attributes(_answered(reply) | {"gen_ai.response.time_to_first_chunk": first})
            return reply


def _count_tokens(usage: Usage, agent: str, route: str) -> None:
    _TOKENS.add(usage.input_tokens, agent, route, "input")
    _TOKENS.add(usage.cached_tokens, agent, route, "cached")
    _TOKENS.add(usage.cache_write_tokens, agent, route, "cache_write")
    _TOKENS.add(usage.output_tokens, agent, route, "output")


class _Timed:
    """This listener passes everything on, and notes how long the first output took."""

    def __init__(self, listener: ModelListener) -> None:
        self.began = monotonic()
        self.first_output = 0.0
        self._listener = listener
        self.text, self.reset, self.attempt = listener.text, listener.reset, listener.attempt

    def started(self) -> None:
        self.first_output = monotonic() - self.began
        self._listener.started()


def _asked(request: ModelRequest) -> Attributes:
    attributes: Attributes = {
        "gen_ai.agent.name": request.agent,
        "gen_ai.conversation.id": request.session,
        "gen_ai.request.max_tokens": request.max_output_tokens,
    }
    if tracer.settings.content and tracer.recording():
        # Record only the turn's own messages, since history would be repeated in every later span.
        messages = [{"role": each.role, "parts": _parts(each.parts)} for each in request.prompt.scratch]
        attributes["gen_ai.input.messages"] = encode(messages).decode()
    return attributes


def _answered(reply: ModelReply) -> Attributes:
    calls = reply.stop == "complete" and any(isinstance(part, ToolCall) for part in reply.parts)
    reason = "tool_call" if calls else _FINISH_REASONS[reply.stop]
    attributes: Attributes = {
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": [reason],
        "gen_ai.usage.input_tokens": reply.usage.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": reply.usage.cache_write_tokens,
        "gen_ai.usage.output_tokens": reply.usage.output_tokens,
    }
    if tracer.settings.content:
        message = {"role": "assistant", "parts": _parts(reply.parts), "finish_reason": reason}
        attributes["gen_ai.output.messages"] = encode([message]).decode()
    return attributes


def _parts(parts: tuple[Part, ...]) -> list[JsonObject]:
    shown: list[JsonObject] = []
    for part in parts:
        match part:
            case Text(text):
                shown.append({"type": "text", "content": excerpt(text, CONTENT_CHARS)})
            case ToolCall(call_id, name, arguments):
                shown.append({"type": "tool_call", "id": call_id, "name": name, "arguments": arguments})
            case ToolResult(call_id, content):
                response = excerpt(content, CONTENT_CHARS)
                shown.append({"type": "tool_call_response", "id": call_id, "response": response})
    return shown


@contextmanager
def observed_context_request(agent: str, path: str) -> Iterator[None]:
    began, outcome = monotonic(), "interrupted"
    try:
        with child_span(f"context {path}", "CLIENT", {"gen_ai.agent.name": agent}):
            yield
        outcome = "ok"
    except Unavailable:
        outcome = "failed"
        raise
    finally:
        _CONTEXT.observe(monotonic() - began, agent, path, outcome)
