"""Read replies in `openai-chat`, allowing for the ways in which compatible hosts differ."""

from typing import Any

import msgspec

from newt_provider_client.failure import Failure
from newt_provider_client.wire.errors import from_stream
from newt_provider_client.wire.reader import (
    EventPart,
    RawCall,
    Reader,
    SentRequest,
    Stop,
    argument_text,
    count,
    stop_for,
)
from newtapi.content import Text
from newtapi.records import Usage
from newtcore.codec import JsonObject, decode
from newtcore.errors import Invalid
from newtcore.ports.model import ModelListener
from newtcore.prompt.messages import Reasoning

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "eos_token"), "complete"),
    # Proxies pass on the stop reasons of the host behind them.
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "complete"),
    **dict.fromkeys(("length", "model_length", "max_tokens", "model_context_window_exceeded"), "cut"),
    **dict.fromkeys(("content_filter", "sensitive", "refusal", "safety"), "refused"),
}
_GAVE_UP = ("error", "insufficient_system_resource", "network_error", "abort")


class _Function(EventPart):
    name: str | None = None
    arguments: Any = None


class _CallDelta(EventPart):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _ContentPart(EventPart):
    text: str | None = None
    thinking: "str | list[_ContentPart] | None" = None

    def thought(self) -> str:
        thinking = self.thinking or ""
        return thinking if isinstance(thinking, str) else "".join(part.text or "" for part in thinking)


class _Delta(EventPart):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_CallDelta] | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: list[JsonObject] | None = None


class CacheDetails(EventPart):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(EventPart):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: CacheDetails | None = None
    # Mistral, Moonshot and DeepSeek may count cache hits outside the details, each under its own name.
    num_cached_tokens: int | None = None
    cached_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None


class _Choice(EventPart):
    delta: _Delta | None = None
    finish_reason: str | None = None
    usage: _Usage | None = None  # Moonshot puts it here.
    error: Any = None


class _Groq(EventPart):
    usage: _Usage | None = None
    error: Any = None


class _Chunk(EventPart):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    x_groq: _Groq | None = None
    error: Any = None


class _OpenCall(RawCall):
    extra_content: Any = None

    def is_followed_by(self, name: str, fragment: str) -> bool:
        """Return True if a delta with this call's id and index begins another call.

        The name alone does not tell, since some hosts repeat it in each delta.
        """
        if not self.name:
            return False
        if name != self.name:
            return True
        if not (fragment.startswith("{") and self.fragments and self.fragments[-1].rstrip().endswith("}")):
            return False
        try:
            decode("".join(self.fragments).encode(), object)
        except Invalid:
            return False
        return True


class ChatReader(Reader):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, sent: SentRequest, listener: ModelListener) -> None:
        super().__init__(sent, listener)
        self._text: list[str] = []
        self._refused = False
        self._thoughts: list[str] = []
        self._details: list[JsonObject] = []
        self._calls: list[_OpenCall] = []
        # Calls are keyed by index and id. The id "" stands for the latest call at that index.
        self._open: dict[tuple[int | None, str], _OpenCall] = {}
        self._counts: dict[str, int] = {}

    def _take(self, event: _Chunk) -> None:
        groq = event.x_groq
        if usage := event.usage or (groq and groq.usage):
            self._count(usage)
        # OpenRouter follows a reply that reached its cap with an error that only says so again.
        if event.error and self._stop != "cut":
            raise from_stream(event.error)
        if event.choices:
            choice = event.choices[0]
            if choice.delta is not None:
                self._add(choice.delta)
            if choice.usage:
                self._count(choice.usage)
            if choice.error or choice.finish_reason:
                self._end(choice)
        if groq and groq.error:
            raise from_stream(groq.error)

    def _end(self, choice: _Choice) -> None:
        reason = choice.finish_reason or ""
        if choice.error or reason in _GAVE_UP:
            raise from_stream(choice.error or "the host gave up on the reply")
        if self._stop in (None, "complete"):
            self._stop = "refused" if self._refused else stop_for(reason.lower(), _STOPS)

    def _count(self, usage: _Usage) -> None:
        reported = msgspec.structs.asdict(usage)
        reported |= msgspec.structs.asdict(reported.pop("prompt_tokens_details") or CacheDetails())
        hits = usage.num_cached_tokens or usage.cached_tokens or usage.prompt_cache_hit_tokens
        reported["cached_tokens"] = reported["cached_tokens"] or hits
        self._counts |= {name: count(tokens) for name, tokens in reported.items() if tokens is not None}

    def _irregular(self, data: bytes) -> None:
        if data != b"[DONE]":
            super()._irregular(data)
            return
        if self._stop is None:
            if not self._started:
                raise Failure("transient", "the stream ended before the reply began")
            self._stop = "refused" if self._refused else "complete"
        self.ended = True

    def _add(self, delta: _Delta) -> None:
        text = delta.content
        thought = delta.reasoning_content or delta.reasoning
        if isinstance(text, list):
            thought = thought or "".join(part.thought() for part in text)
            text = "".join(part.text or "" for part in text)
        if delta.refusal:
            self._refused = True
            text = (text or "") + delta.refusal
        if text:
            self._text.append(text)
            self._say(text)
        if thought and isinstance(thought, str):
            self._begin()
            self._thoughts.append(thought)
        if delta.reasoning_details:
            self._begin()
            self._details += delta.reasoning_details
        for call in delta.tool_calls or ():
            self._add_to_call(call)

    def _add_to_call(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        given, name, fragment = delta.id or "", function.name or "", function.arguments
        if type(fragment) is not str:
            fragment = argument_text(fragment)
        call = self._open.get((delta.index, given))
        if call is None and fragment and not name:
            # A delta with only arguments cannot start a call, whatever id it has.
            call = self._open.get((delta.index, ""))
        if call is None or (name and call.is_followed_by(name, fragment)):
            self._begin()
            if not (given or name or fragment):
                return
            call = _OpenCall(given, name, [])
            self._calls.append(call)
            self._open[delta.index, given] = self._open[delta.index, ""] = self._open[None, ""] = call
        call.id = call.id or given
        call.name = call.name or name
        call.extra_content = delta.extra_content or call.extra_content
        if fragment:
            call.fragments.append(fragment)

    def _output(self) -> list[Text | Reasoning | RawCall]:
        state: JsonObject = {}
        if self._thoughts and self._sent.keep_thoughts:
            state["text"] = "".join(self._thoughts)
        if self._details:
            state["reasoning_details"] = _whole_details(self._details)
        output: list[Text | Reasoning | RawCall] = [self._state(state)] if state else []
        output.append(Text("".join(self._text)))
        for call in self._calls:
            if call.extra_content:
                output.append(self._state({"extra_content": call.extra_content}))
            output.append(call)
        return output

    def usage(self) -> Usage:
        counts = self._counts
        prompt = counts.get("prompt_tokens", 0)
        # Gemini includes reasoning in `total_tokens`, but not in `completion_tokens`.
        beyond_prompt = counts.get("total_tokens", 0) - prompt if prompt else 0
        output = max(counts.get("completion_tokens", 0), beyond_prompt)
        return Usage(prompt, counts.get("cached_tokens", 0), counts.get("cache_write_tokens", 0), output)


def _whole_details(fragments: list[JsonObject]) -> list[JsonObject]:
    """Merge reasoning details, since OpenRouter streams a signed text in pieces and wants it back whole."""
    details: list[tuple[JsonObject, str, list[str]]] = []
    for fragment in fragments:
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(fragment.get("type")), "")
        last = details[-1][0] if details else {}
        same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if field and same and not last.get("signature"):
            last |= {key: value for key, value in fragment.items() if value}
        else:
            details.append((fragment, field, []))
        details[-1][2].append(str(fragment.get(field) or ""))
    return [detail | {field: "".join(texts)} if field else detail for detail, field, texts in details]
