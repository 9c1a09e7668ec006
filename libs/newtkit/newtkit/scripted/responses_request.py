"""Read and check a request to OpenAI's Responses API. Nothing is stored, as with `store: false`."""

from itertools import zip_longest
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from newtapi.base import JsonObject, encode
from newtkit.scripted import media
from newtkit.scripted.openai_shared import (
    IGNORED,
    LIFETIMES,
    CacheKey,
    CacheOptions,
    Marker,
    check_cache_control,
)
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

# An item's id is `KIND_STEP_N`, and that of its reasoning is `rs_STEP`. If a step had no reasoning, its STEP
# starts with this word.
PLAIN_STEP = "plain"

_IGNORED = IGNORED | {"stream_options", "text", "truncation"}


class InputText(Strict, tag="input_text"):
    text: str
    prompt_cache_breakpoint: Marker | None = None


class InputImage(Strict, tag="input_image"):
    image_url: str
    detail: Literal["auto", "low", "high"]
    prompt_cache_breakpoint: Marker | None = None


class InputFile(Strict, tag="input_file"):
    filename: str
    file_data: str
    prompt_cache_breakpoint: Marker | None = None


class OutputText(Strict, tag="output_text"):
    text: str
    annotations: list[Any] = []
    logprobs: list[Any] = []


Part = InputText | InputImage | InputFile | OutputText


class Output(Strict, kw_only=True):
    id: str | None = None
    status: str | None = None


class Turn(Output, tag="message"):
    role: Literal["user", "assistant", "developer", "system"]
    content: str | list[Part]
    phase: Literal["commentary", "final_answer"] | None = None


class FunctionCall(Output, tag="function_call"):
    call_id: Annotated[str, Meta(min_length=1, max_length=64)]
    name: str
    arguments: str


class FunctionOutput(Output, tag="function_call_output"):
    call_id: str
    output: str | list[InputText]


class Summary(Strict, tag="summary_text"):
    text: str


class Reasoning(Strict, tag="reasoning"):
    id: str
    summary: list[Summary]
    encrypted_content: str | None = None
    content: list[Any] | None = None
    status: str | None = None


class Effort(Strict):
    effort: str | None = None
    summary: str | None = None


class Update(Strict, tag="configuration_update"):
    reasoning: Effort


Item = Turn | FunctionCall | FunctionOutput | Reasoning | Update


class Definition(Strict):
    type: Literal["function"]
    name: str
    parameters: JsonObject
    description: str = ""
    strict: bool | None = None


class Request(Struct):
    model: str
    input: str | list[JsonObject]
    stream: bool = False
    instructions: str = ""
    tools: list[Definition] = []
    max_output_tokens: Annotated[int, Meta(ge=16)] | None = None
    reasoning: Effort | None = None
    include: list[str] = []
    prompt_cache_key: CacheKey = ""
    prompt_cache_options: CacheOptions | None = None


def encrypt(account: str, item_id: str) -> str:
    return f"{account}.{digest(account, item_id)}"


def read(body: bytes, headers: dict[str, str], rules: Rules) -> Seen:
    request = parse(body, Request, _IGNORED)
    seen = Seen(
        protocol="openai-responses",
        model=request.model,
        headers=headers,
        body=body,
        max_tokens=request.max_output_tokens,
        cache_key=request.prompt_cache_key,
    )
    if "reasoning.encrypted_content" in request.include:
        require(rules.encrypted_reasoning, "Encrypted content is not supported with this model.")
        seen.binding = (digest(seen.key),)
    return _Reader(seen, rules, request).read()


def _items(given: str | list[JsonObject]) -> list[Item]:
    if isinstance(given, str):
        return [Turn("user", given)]
    try:
        return msgspec.convert([{"type": "message", **item} for item in given], list[Item])
    except msgspec.ValidationError as error:
        raise Refusal(f"Invalid input: {error}") from error


class _Reader(PromptReader):
    def __init__(self, seen: Seen, rules: Rules, request: Request) -> None:
        super().__init__(seen, rules, request.stream)
        self.request = request
        self.options = request.prompt_cache_options or CacheOptions()
        self.reasoning_ids: set[str] = set()

    def read(self) -> Seen:
        request, seen = self.request, self.seen
        check_cache_control(request.prompt_cache_options, self.rules)
        self.effort(request.reasoning.effort if request.reasoning else None)
        effort = encode(seen.effort)
        for tool in request.tools:
            self.tool(Tool(tool.name, tool.description, _as_the_model_sees(tool)))
            self.block(tool, same_step=True)
        if request.instructions:
            self.system(request.instructions)
            self.block(("instructions", request.instructions))
        items = _items(request.input)
        for item, following in zip_longest(items, items[1:]):
            self.item(item, following)
        if seen.blocks:
            seen.blocks[0].salt = effort
        return self.finish("Your input exceeds the context window of this model.")

    def item(self, item: Item, following: Item | None) -> None:
        match item:
            case Turn(role="assistant"):
                self.output_id(item)
                parts = [OutputText(item.content)] if isinstance(item.content, str) else item.content
                require(
                    all(type(part) is OutputText for part in parts), "Assistant parts must be output_text."
                )
                texts = [part.text for part in parts if isinstance(part, OutputText)]
                self.message("assistant").texts += texts
                self.block(("assistant", item.phase, texts))
            case Turn():
                require(item.phase is None, "phase: only an assistant message takes it.")
                for text in self.input(item.role, item.content):
                    if item.role == "user":
                        self.message("user").texts.append(text)
                    else:
                        self.system(text)
            case FunctionCall():
                self.output_id(item)
                self.call(item.call_id, item.name, parse_arguments(item.arguments))
                self.block(("call", item.call_id, item.name, item.arguments))
            case FunctionOutput():
                self.result(item.call_id, "".join(self.input(f"result {item.call_id}", item.output)))
            case Reasoning():
                self.reasoning(item, following)
            case Update():
                require(not isinstance(following, Update), "Two configuration_update items are adjacent.")
                self.effort(item.reasoning.effort)
                self.block(item)

    def input(self, label: str, content: str | list[InputText] | list[Part]) -> list[str]:
        parts = [InputText(content)] if isinstance(content, str) else content
        require(parts, "content: must not be an empty array.")
        for index, part in enumerate(parts):
            if isinstance(part, OutputText):
                raise Refusal("Only assistant parts can be output_text.")
            marker = part.prompt_cache_breakpoint
            check_cache_control(marker, self.rules)
            ttl = LIFETIMES[marker.ttl or self.options.ttl] if marker else 0
            if isinstance(part, InputImage):
                media.take_url(self, part.image_url, media.IMAGES, ttl)
            elif isinstance(part, InputFile):
                media.take_url(self, part.file_data, media.PDF, ttl)
            else:
                self.block((part.text,) if index else (label, part.text), ttl, same_step=index > 0)
        if self.options.mode == "implicit" and label not in ("developer", "system"):
            self.seen.automatic_marker = {len(self.seen.blocks) - 1: LIFETIMES[self.options.ttl]}
        return [part.text for part in parts if isinstance(part, InputText)]

    def output_id(self, item: Output) -> None:
        if item.id is not None:
            step = item.id.partition("_")[2].partition("_")[0]
            require(
                step.startswith(PLAIN_STEP) or f"rs_{step}" in self.reasoning_ids,
                f"Item '{item.id}' was provided without its required 'reasoning' item.",
            )

    def reasoning(self, item: Reasoning, following: Item | None) -> None:
        if not item.encrypted_content:
            raise Refusal(f"Item with id '{item.id}' not found. Items are not persisted.")
        account = digest(self.seen.key) if self.seen.headers else item.encrypted_content.partition(".")[0]
        require(
            item.encrypted_content == encrypt(account, item.id),
            f"The encrypted content for item {item.id} could not be verified.",
            "invalid_encrypted_content",
        )
        require(
            isinstance(following, FunctionCall)
            or (isinstance(following, Turn) and following.role == "assistant"),
            f"Item '{item.id}' of type 'reasoning' was provided without its required following item.",
        )
        require(item.id not in self.reasoning_ids, f"Duplicate item found with id {item.id}.")
        self.reasoning_ids.add(item.id)
        self.message("assistant").reasoning.append("".join(part.text for part in item.summary))
        self.block(("reasoning", item.encrypted_content, item.summary))


def _as_the_model_sees(tool: Definition) -> JsonObject:
    """Return the schema that the model sees. Unless `strict` is false, OpenAI requires every argument."""
    properties = tool.parameters.get("properties")
    if tool.strict is False or not isinstance(properties, dict):
        return tool.parameters
    return tool.parameters | {"required": list(properties), "additionalProperties": False}
