"""Read and check a request to Chat Completions, as OpenAI or a compatible host would."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from newtapi.base import JsonObject, encode
from newtkit.scripted import anthropic_request, media
from newtkit.scripted.openai_shared import IGNORED, CacheKey, CacheOptions, Marker, check_cache_control
from newtkit.scripted.rules import (
    PromptReader,
    Refusal,
    Rules,
    Strict,
    digest,
    parse,
    parse_arguments,
    require,
)
from newtkit.scripted.seen import Seen, Tool

_IGNORED = IGNORED | {"frequency_penalty", "n", "presence_penalty", "response_format", "seed", "stop"}
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
_FOREIGN_CALL = "skip_thought_signature_validator"
GEMINI_OVERFLOW = "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
_OVERFLOW = {
    "gemini": GEMINI_OVERFLOW,
    "groq": "Please reduce the length of the messages or completion.",
}
_USUAL_OVERFLOW = "This model's maximum context length is {window} tokens. Your messages have {tokens}."


class Text(Strict, tag="text"):
    text: str
    prompt_cache_breakpoint: Marker | None = None
    cache_control: anthropic_request.Marker | None = None


class Url(Strict):
    url: str
    detail: Literal["auto", "low", "high"] = "auto"


class Image(Strict, tag="image_url"):
    image_url: Url


class FileData(Strict):
    filename: str
    file_data: str


class File(Strict, tag="file"):
    file: FileData


class DocumentUrl(Strict, tag="document_url"):
    document_url: str


class Recording(Strict):
    data: str
    format: Literal["mp3", "wav"]


class Audio(Strict, tag="input_audio"):
    input_audio: Recording


Attached = Image | File | DocumentUrl | Audio


class Function(Strict):
    name: str
    arguments: str


class Google(Strict):
    thought_signature: str


class ExtraContent(Strict):
    google: Google


class ToolCall(Strict):
    id: Annotated[str, Meta(min_length=1, max_length=40)]
    type: Literal["function"]
    function: Function
    extra_content: ExtraContent | None = None


class Turn(Strict, tag_field="role"):
    pass


class System(Turn, tag="system"):
    content: str | list[Text]


class Developer(System, tag="developer"):
    pass


class User(Turn, tag="user"):
    content: str | list[Text | Attached]
    name: str = ""


class Assistant(Turn, tag="assistant"):
    content: str | list[Text] | None = None
    tool_calls: Annotated[list[ToolCall], Meta(min_length=1)] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[JsonObject] | None = None


class ToolMessage(Turn, tag="tool"):
    tool_call_id: str
    content: str | list[Text]


class Signature(Strict):
    name: str
    description: str = ""
    parameters: JsonObject | None = None
    strict: bool = False


class Definition(Strict):
    type: Literal["function"]
    function: Signature


class StreamOptions(Strict):
    include_usage: bool = False
    include_obfuscation: bool = True


class Request(Struct):
    model: str
    messages: list[System | Developer | User | Assistant | ToolMessage]
    stream: bool = False
    stream_options: StreamOptions | None = None
    tools: Annotated[list[Definition], Meta(min_length=1, max_length=128)] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Meta(ge=1)] | None = None
    reasoning_effort: str | None = None
    store: bool | None = None
    prompt_cache_key: CacheKey | None = None
    prompt_cache_options: CacheOptions | None = None


def thought_signature(tool_name: str) -> str:
    return digest("thought", tool_name)


def check_thought_signature(signature: str | None, tool_name: str) -> None:
    require(signature, "Function call is missing a thought_signature.")
    require(signature in (thought_signature(tool_name), _FOREIGN_CALL), "Corrupted thought signature.")


def reasoning_details(text: str) -> list[dict[str, Any]]:
    return [
        {"type": "reasoning.text", "text": text, "index": 0},
        {"type": "reasoning.encrypted", "data": digest("details", text), "index": 1},
    ]


def read(body: bytes, headers: dict[str, str], rules: Rules) -> Seen:
    request = parse(body, Request, _IGNORED)
    seen = Seen(
        protocol="openai-chat",
        model=request.model,
        headers=headers,
        body=body,
        max_tokens=(request.max_completion_tokens if rules.chat_host != "deepseek" else None)
        or request.max_tokens,
        cache_key=request.prompt_cache_key or "",
        wants_usage=rules.chat_host == "mistral"
        or bool(request.stream_options and request.stream_options.include_usage),
    )
    return _Reader(seen, rules, request).read()


class _Reader(PromptReader):
    def __init__(self, seen: Seen, rules: Rules, request: Request) -> None:
        super().__init__(seen, rules, request.stream)
        self.request = request
        self.host = rules.chat_host

    def read(self) -> Seen:
        request, seen = self.request, self.seen
        self.settings()
        for tool in request.tools or ():
            function = tool.function
            schema = {"type": "object"} if function.parameters is None else function.parameters
            self.tool(Tool(function.name, function.description, schema))
            self.block(function)
        last_user = max((at for at, turn in enumerate(request.messages) if type(turn) is User), default=-1)
        for at, turn in enumerate(request.messages):
            previous = request.messages[at - 1] if at else None
            parts = turn.content if isinstance(turn.content, list) else [Text(turn.content or "")]
            require(parts, "content: must not be an empty array.")
            written = [part for part in parts if isinstance(part, Text)]
            text = self.text(written)
            if self.rules.alternate_roles:
                self.alternates(turn, previous)
            match turn:
                case System() if self.host == "openrouter":
                    for part in written:
                        self.system(part.text)
                        self.block(("system", part.text), anthropic_request.lifetime(part.cache_control))
                case System():
                    self.system(text)
                    self.block(("system", text))
                case User():
                    if self.host == "mistral" and type(previous) is ToolMessage:
                        raise Refusal("Unexpected role 'user' after role 'tool'")
                    self.message("user").texts.append(text)
                    self.block(("user", text))
                    for each in parts:
                        if not isinstance(each, Text):
                            self.attach(each)
                case Assistant():
                    self.assistant(turn, text, in_this_turn=at > last_user)
                case ToolMessage():
                    self.result(turn.tool_call_id, text)
                    self.block(("tool", turn.tool_call_id, text))
            if written:
                seen.blocks[-1].ttl = anthropic_request.lifetime(written[-1].cache_control)
        require(len(seen.markers) <= anthropic_request.MAX_MARKERS, "Too many blocks with cache_control.")
        if seen.blocks:
            seen.blocks[0].salt = encode(seen.effort)
        return self.finish(_OVERFLOW.get(self.host, _USUAL_OVERFLOW))

    def settings(self) -> None:
        request = self.request
        self.effort(request.reasoning_effort)
        check_cache_control(request.prompt_cache_options, self.rules)
        if self.host == "openai":
            require(request.max_tokens is None, "max_tokens is not supported: use max_completion_tokens.")
            require(
                not request.tools or request.reasoning_effort == "none",
                "Function tools with reasoning_effort are not supported here: use /v1/responses.",
            )
        if self.host == "mistral":
            for name in ("max_completion_tokens", "stream_options", "store"):
                require(getattr(request, name) is None, f"{name}: Extra inputs are not permitted")
        if self.host == "gemini":
            for name in ("store", "prompt_cache_key", "prompt_cache_options"):
                require(getattr(request, name) is None, f'Unknown name "{name}": Cannot find field.')

    def text(self, parts: list[Text]) -> str:
        for part in parts:
            check_cache_control(part.prompt_cache_breakpoint, self.rules)
            require(not part.cache_control or self.host == "openrouter", "Unknown field `cache_control`.")
        return "\n".join(part.text for part in parts)

    def attach(self, part: Attached) -> None:
        require(self.host != "deepseek", "Unknown variant of a content part: expected `text`.")
        match part:
            case Image():
                media.take_url(self, part.image_url.url, media.IMAGES)
            case File():
                require(self.host in ("compatible", "openai", "openrouter"), "Unknown part type `file`.")
                media.take_url(self, part.file.file_data, media.PDF)
            case DocumentUrl():
                require(self.host == "mistral", "Unknown part type `document_url`.")
                media.take_url(self, part.document_url, media.PDF)
            case Audio(input_audio=audio):
                hears = self.host != "groq" and (self.host != "openai" or "audio" in self.seen.model)
                require(hears, "Content blocks are expected to be either text or image_url type.")
                media_type = "audio/mpeg" if audio.format == "mp3" else "audio/wav"
                media.take(self, media_type, audio.data, [media_type])

    def alternates(self, turn: Turn, previous: Turn | None) -> None:
        if isinstance(turn, System):
            require(previous is None, "The system message must be the first.")
        elif not isinstance(turn, ToolMessage):
            require(type(turn) is not type(previous), "Conversation roles must alternate.")

    def assistant(self, turn: Assistant, text: str, in_this_turn: bool) -> None:
        require(text or turn.tool_calls, "An assistant message needs content or tool_calls.")
        self.all_answered()
        message = self.message("assistant")
        if text:
            message.texts.append(text)
        calls = turn.tool_calls or []
        for call in calls:
            if self.host == "mistral":
                require(_MISTRAL_ID.fullmatch(call.id), f"Tool call id '{call.id}' must be 9 alphanumerics.")
            self.call(call.id, call.function.name, parse_arguments(call.function.arguments))
        reasoning = self.reasoning(turn, calls, in_this_turn)
        if reasoning:
            message.reasoning.append(reasoning)
        self.block(("assistant", reasoning, text, [(call.id, call.function) for call in calls]))

    def reasoning(self, turn: Assistant, calls: list[ToolCall], in_this_turn: bool) -> str | None:
        text = turn.reasoning if turn.reasoning_content is None else turn.reasoning_content
        if self.host == "groq":
            require(turn.reasoning_content is None, "Property 'reasoning_content' is unsupported.")
        elif self.host == "deepseek":
            require(turn.reasoning_content is not None, "Missing reasoning_content on an assistant message.")
        elif self.host == "gemini" and calls and in_this_turn:
            extra = calls[0].extra_content
            check_thought_signature(extra.google.thought_signature if extra else None, calls[0].function.name)
        elif self.host == "openrouter" and turn.reasoning_details:
            text = str(turn.reasoning_details[0].get("text", ""))
            require(turn.reasoning_details == reasoning_details(text), "reasoning_details were changed.")
        return text
