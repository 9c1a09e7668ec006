"""Hold a short conversation with a model, to try the requests that hosts most often refuse."""

import asyncio
import io
import wave
from base64 import b64encode

from msgspec.structs import replace

from newtapi.content import ToolCall, ToolResult
from newtapi.files import File
from newtcore.codec import encode
from newtcore.errors import NewtError, Unavailable
from newtcore.ports.model import ModelReply, ModelRequest, Models, Unheard
from newtcore.prompt.layers import Prompt, Shared, ToolDefinition, write_block
from newtcore.prompt.messages import Media, Message, Reasoning, user_text
from newtinfra.settings.routes import transcription_alias

_SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
_TOOL = ToolDefinition("look_up", "Gives the number of a word.", _SCHEMA)
_SHARED = encode(Shared("Call the tool that the user names. Answer in a few words.", (_TOOL,)))
_OUTPUT_TOKENS = 2048  # This leaves room for a model that reasons before it calls the tool.


async def converse(models: Models, alias: str, seconds: float) -> bool:
    """Ask for a tool call, send its result, and start a second turn. Each request may take `seconds`.

    Return whether the model called the tool.
    """

    async def ask(stage: str, scratch: list[Message], history: tuple[bytes, ...] = ()) -> ModelReply:
        request = ModelRequest(
            "check", "check", alias, Prompt(_SHARED, "", history, tuple(scratch)), _OUTPUT_TOKENS
        )
        try:
            async with asyncio.timeout(seconds):
                return await models.complete(request, Unheard())
        except NewtError as error:
            raise Unavailable(stage + str(error).removeprefix(f"route `{alias}`: ")) from None

    question = user_text("look_up newt")
    parts = (await ask("", [question])).parts
    called = any(isinstance(part, ToolCall) for part in parts)
    if not called:  # Make up a call, so that we still learn whether the host accepts a tool's result.
        parts = (ToolCall("", _TOOL.name, {"word": "newt"}),)
    parts = tuple(
        replace(part, id=part.id or f"call_{at}") if isinstance(part, ToolCall) else part
        for at, part in enumerate(parts)
    )
    results = Message("user", tuple(ToolResult(p.id, "7", False) for p in parts if isinstance(p, ToolCall)))
    await ask("when sent a tool's result: ", [question, Message("assistant", parts), results])
    # Build the history as newt would: it has no reasoning, and it often ends with a tool's result.
    kept = Message("assistant", tuple(part for part in parts if not isinstance(part, Reasoning)))
    await ask("in a second turn: ", [user_text("Say ok.")], (write_block([question, kept, results]),))
    return called


async def transcribe_silence(models: Models, route: str, seconds: float) -> None:
    with wave.open(written := io.BytesIO(), "wb") as recording:
        recording.setparams((1, 2, 16_000, 0, "NONE", ""))
        recording.writeframes(bytes(32_000))
    data = b64encode(written.getvalue()).decode()
    media = Media(File("check", "check.wav", "audio/wav", written.tell()), "audio/wav", "", len(data), data)
    prompt = Prompt(_SHARED, "", (), (Message("user", (), media=media),))
    async with asyncio.timeout(seconds):
        await models.complete(
            ModelRequest("check", "check", transcription_alias(route), prompt, 1), Unheard()
        )
