"""Read and check a request to Gemini's `streamGenerateContent`. The model's name is in the URL."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from newtapi.base import JsonObject, encode
from newtkit.scripted import media
from newtkit.scripted.chat_request import GEMINI_OVERFLOW, check_thought_signature
from newtkit.scripted.rules import PromptReader, Rules, Strict, parse, require
from newtkit.scripted.seen import Seen, Tool

_IGNORED = {"labels", "safetySettings", "toolConfig"}


class Camel(Strict, rename="camel"):
    pass


class FunctionCall(Camel):
    name: str
    args: JsonObject = {}
    id: str | None = None


class FunctionResponse(Camel):
    name: str
    response: JsonObject
    id: str | None = None


class Blob(Camel):
    mime_type: str
    data: str


class Part(Camel):
    inline_data: Blob | None = None
    text: str | None = None
    thought: bool = False
    thought_signature: str | None = None
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None


class Content(Camel):
    parts: Annotated[list[Part], Meta(min_length=1)]
    role: Literal["user", "model"] = "user"


class Declaration(Camel):
    name: Annotated[str, Meta(pattern="^[a-zA-Z_]")]
    description: str = ""
    parameters_json_schema: JsonObject | None = None


class Tools(Camel):
    function_declarations: Annotated[list[Declaration], Meta(min_length=1)]


class Thinking(Camel):
    thinking_level: str | None = None
    thinking_budget: int | None = None
    include_thoughts: bool = False


class Generation(Camel):
    max_output_tokens: Annotated[int, Meta(ge=1)] | None = None
    thinking_config: Thinking | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None


class Request(Struct, rename="camel"):
    contents: list[Content]
    system_instruction: Content | None = None
    tools: list[Tools] = []
    generation_config: Generation | None = None


def read(body: bytes, headers: dict[str, str], rules: Rules) -> Seen:
    request = parse(body, Request, _IGNORED)
    config = request.generation_config or Generation()
    thinking = config.thinking_config or Thinking()
    seen = Seen(protocol="gemini", model="", headers=headers, body=body, max_tokens=config.max_output_tokens)
    reader = _Reader(seen, rules, True)
    require(
        thinking.thinking_level is None or thinking.thinking_budget is None,
        "You can only set only one of thinking budget and thinking level.",
    )
    reader.effort(thinking.thinking_level and thinking.thinking_level.lower())
    return reader.read(request)


class _Reader(PromptReader):
    def read(self, request: Request) -> Seen:
        for tool in (tool for tools in request.tools for tool in tools.function_declarations):
            self.tool(Tool(tool.name, tool.description, tool.parameters_json_schema or {"type": "object"}))
            self.block(tool)
        for part in request.system_instruction.parts if request.system_instruction else ():
            self.system(_text(part))
            self.block(("system", part))
        contents = request.contents
        spoken = [at for at, each in enumerate(contents) if each.role == "user" and each.parts[0].text]
        for at, content in enumerate(contents):
            if content.role == "user":
                self.user(content)
            else:
                follows_user = at > 0 and contents[at - 1].role == "user"
                self.model(content, follows_user, in_this_turn=at > max(spoken, default=-1))
            for part in content.parts:
                if blob := part.inline_data:
                    media.take(self, blob.mime_type, blob.data, media.SIGNATURES.keys() - {"image/gif"})
                else:
                    self.block((content.role, part))
        return self.finish(GEMINI_OVERFLOW)

    def user(self, content: Content) -> None:
        responses = [part.function_response for part in content.parts if part.function_response]
        if not responses:
            self.message("user").texts += [_text(part) for part in content.parts if not part.inline_data]
            return
        calls = self.seen.messages[-1].calls if self.seen.messages else []
        require(
            len(calls) == len(responses) == len(content.parts),
            "Please ensure that the number of function response parts is equal to the number of function "
            "call parts of the function call turn.",
        )
        for call, response in zip(calls, responses, strict=True):
            require(call.name == response.name, f"The response of '{response.name}' answers no call.")
            value = response.response.get("error", response.response.get("output", response.response))
            text = value if isinstance(value, str) else encode(value).decode()
            self.result(response.id or call.id or "", text, "error" in response.response)

    def model(self, content: Content, follows_user: bool, in_this_turn: bool) -> None:
        self.all_answered()
        message = self.message("assistant")
        for part in content.parts:
            if (call := part.function_call) is None:
                (message.reasoning if part.thought else message.texts).append(_text(part))
                continue
            require(
                follows_user,
                "Please ensure that function call turn comes immediately after a user turn or after a "
                "function response turn.",
            )
            if in_this_turn and not message.calls:
                check_thought_signature(part.thought_signature, call.name)
            self.call(call.id or f"call_{len(self.seen.blocks)}_{len(message.calls)}", call.name, call.args)


def _text(part: Part) -> str:
    require(part.text, "Unable to submit request because it must have a text parameter.")
    return part.text or ""
