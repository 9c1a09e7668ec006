"""When a model's host refuses part of a prompt, a short note takes that part's place."""

from collections.abc import Iterable

from newtapi.content import ToolCall, ToolResult
from newtcore.prompt.messages import Message, user_text

NOT_RUN = "Not run"
UNKNOWN = "The outcome is unknown"


def left_out(what: str, messages: Iterable[Message]) -> Message:
    """Write the note for omitted messages. It lists their calls, so that the model does not repeat them.

    Arguments and results stay out, since any of them may be what the host refuses.
    """
    parts = [part for message in messages for part in message.parts]
    results = {part.call_id: part for part in parts if isinstance(part, ToolResult)}
    calls = [f"{part.name} ({_outcome(results[part.id])})" for part in parts if isinstance(part, ToolCall)]
    made = f". Its calls: {', '.join(calls)}" if calls else ""
    return user_text(f"[cut: {what} is left out, because the provider refused it{made}]")


def _outcome(result: ToolResult) -> str:
    if not result.is_error:
        return "succeeded"
    if result.content.startswith(UNKNOWN):
        return "outcome unknown"
    return "not run" if result.content.startswith(NOT_RUN) else "failed"
