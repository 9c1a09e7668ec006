"""Read replies in `gemini`. The stream has no closing event: it ends with the body."""

import re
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
from newtcore.codec import JsonObject
from newtcore.ports.model import ModelListener
from newtcore.prompt.messages import Reasoning

_FILTERS = "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY MODEL_ARMOR"
_STOPS: dict[str, Stop] = {"STOP": "complete", "MAX_TOKENS": "cut"}
_STOPS |= dict.fromkeys(_FILTERS.split(), "refused")
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\[['"](.*?)['"]\]""")


class _CamelCase(EventPart, rename="camel"):
    """Gemini names its fields in camel case."""


class _Argument(_CamelCase):
    json_path: str = ""
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None


class _FunctionCall(_CamelCase):
    id: str | None = None
    name: str | None = None
    args: Any = None
    partial_args: list[_Argument] | None = None
    will_continue: bool | None = None


class _ContentPart(_CamelCase):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _FunctionCall | None = None


class _Content(_CamelCase):
    parts: list[_ContentPart] | None = None


class _Candidate(_CamelCase):
    content: _Content | None = None
    finish_reason: str | None = None


class _Feedback(_CamelCase):
    block_reason: str | None = None


class _Usage(_CamelCase):
    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    cached_content_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None


class _Chunk(_CamelCase):
    candidates: list[_Candidate] | None = None
    prompt_feedback: _Feedback | None = None
    usage_metadata: _Usage | None = None
    error: Any = None


class _OpenCall(msgspec.Struct):
    start: _FunctionCall
    signature: str | None
    arguments: list[_Argument] = []  # Vertex may send the arguments one value at a time.
    unfinished: bool = False


class GeminiReader(Reader):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, sent: SentRequest, listener: ModelListener) -> None:
        super().__init__(sent, listener)
        self._text: list[str] = []
        self._text_signature: str | None = None
        self._calls: list[_OpenCall] = []
        self._reported = _Usage()

    def _take(self, event: _Chunk) -> None:
        if event.error:
            raise from_stream(event.error)
        if event.usage_metadata and event.usage_metadata.prompt_token_count:
            self._reported = event.usage_metadata
        if event.prompt_feedback and event.prompt_feedback.block_reason:
            self._stop = "refused"
        for candidate in (event.candidates or ())[:1]:
            for part in (candidate.content and candidate.content.parts) or ():
                self._add(part)
            if candidate.finish_reason == "MISSING_THOUGHT_SIGNATURE":
                raise Failure("signature", "the host misses a thought signature")
            if candidate.finish_reason:
                self._stop = stop_for(candidate.finish_reason, _STOPS)

    def _add(self, part: _ContentPart) -> None:
        self._begin()
        if (call := part.function_call) is not None:
            if call.name:
                self._calls.append(_OpenCall(call, part.thought_signature))
            elif not self._calls:
                raise Failure("transient", "the stream adds to a call that it never started")
            self._calls[-1].arguments += call.partial_args or ()
            self._calls[-1].unfinished = bool(call.will_continue)
        elif part.text is not None:
            self._text_signature = part.thought_signature or self._text_signature
            if part.text and not part.thought:
                self._text.append(part.text)
                self._say(part.text)

    def _output(self) -> list[Text | Reasoning | RawCall]:
        text = "".join(self._text)
        output: list[Text | Reasoning | RawCall] = []
        if text.strip():
            output += (*self._signed(self._text_signature), Text(text))
        for call in self._calls:
            whole = _assemble(call.arguments) if call.arguments else argument_text(call.start.args or {})
            raw = RawCall(call.start.id or "", call.start.name or "", ["{" if call.unfinished else whole])
            output += (*self._signed(call.signature), raw)
        return output

    def _signed(self, signature: str | None) -> list[Reasoning]:
        return [self._state({"thoughtSignature": signature})] if signature else []

    def usage(self) -> Usage:
        usage = self._reported
        return Usage(
            count(usage.prompt_token_count, usage.tool_use_prompt_token_count),
            count(usage.cached_content_token_count),
            0,
            count(usage.candidates_token_count, usage.thoughts_token_count),
        )


def _assemble(arguments: list[_Argument]) -> str:
    """Write the JSON that has these values at their paths. Strings at one path are joined."""
    values: dict[str, Any] = {}
    for argument in arguments:
        path, text = argument.json_path, argument.string_value
        if text is None:
            values[path] = argument.bool_value if argument.number_value is None else argument.number_value
        else:
            values[path] = f"{values.get(path, '')}{text}"
    root: JsonObject = {}
    try:
        for path, value in values.items():
            steps = [int(index) if index else name or odd for name, index, odd in _PATH_STEP.findall(path)]
            node: Any = root
            for step, following in zip(steps, [*steps[1:], None], strict=True):
                fresh = value if following is None else [] if isinstance(following, int) else {}
                if isinstance(node, list) and step == len(node):
                    node.append(fresh)
                node = node[step] if isinstance(step, int) else node.setdefault(step, fresh)
        return argument_text(root)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise Failure("garbled", "the pieces of a call's arguments do not fit together") from None
