"""Read the request and write the response of the AI SDK's UI message stream, which `useChat` speaks."""

from typing import Annotated, Literal

from msgspec import Meta

from newtapi.files import MAX_EVENT_FILES
from newtapi.responses import Approval
from newtcore.codec import JsonObject, Value
from newtcore.errors import Invalid


class UiPart(Value, frozen=True):
    type: str
    text: str = ""
    url: str = ""  # Only a file part has a URL and a filename.
    filename: str | None = None


class UiMessage(Value, frozen=True):
    role: Literal["system", "user", "assistant"]
    id: str = ""
    parts: list[UiPart] = []


class ChatRequest(Value, frozen=True):
    """Only the last message is used, because the session has its own history, which a page cannot rewrite."""

    messages: Annotated[list[UiMessage], Meta(min_length=1)]
    id: str = ""  # This is the chat's id.
    rehearsal: bool = False

    def said(self) -> tuple[str, str]:
        """Check the new message, and return its id and its text."""
        message = self.messages[-1]
        if message.role != "user" or not message.id:
            raise Invalid("the last of `messages` must have the role `user` and an `id`")
        if any(part.type not in ("text", "file") for part in message.parts):
            raise Invalid("the last of `messages` has a part that is neither text nor a file")
        if len(self.files()) > MAX_EVENT_FILES:
            raise Invalid(f"the last of `messages` has more than {MAX_EVENT_FILES} files")
        return message.id, "\n".join(part.text for part in message.parts if part.type == "text")

    def files(self) -> list[UiPart]:
        return [part for part in self.messages[-1].parts if part.type == "file"]

    def inline_bytes(self) -> int:
        """Return how much of the request is files, which `useChat` sends as `data:` URLs."""
        return sum(len(part.url) for message in self.messages for part in message.parts)


class Writer:
    """This writes an answer in chunks. Each reply is a step, since the protocol can retract only steps."""

    def __init__(self) -> None:
        self._chunks: list[JsonObject] = [{"type": "start"}]
        self._preview: list[str] = []
        self._in_step = False
        self._parts = 0

    def take(self) -> list[JsonObject]:
        chunks, self._chunks = self._chunks, []
        return chunks

    def delta(self, text: str) -> None:
        if not self._preview:
            if not (text := text.lstrip()):  # Some models write a blank line before a tool call.
                return
            if not self._in_step:
                self._put("start-step")
            self._in_step = True
            self._parts += 1
            self._put("text-start", id=str(self._parts))
        self._preview.append(text)
        self._put("text-delta", id=str(self._parts), delta=text)

    def reset(self) -> None:
        if self._preview:
            self._preview.clear()
            self._put("reset-step")

    def reply(self, text: str) -> None:
        """Finish a reply from its whole text, since any of its deltas may have been lost."""
        text = text.lstrip()
        if not text.startswith("".join(self._preview)):
            self.reset()
        if rest := text[sum(map(len, self._preview)) :]:
            self.delta(rest)
        if self._preview:
            self._put("text-end", id=str(self._parts))
            self._put("finish-step")
            self._preview.clear()
            self._in_step = False

    def approval(self, approval: Approval) -> None:
        self._put("data-approval", id=approval.id, data=approval)

    def status(self, state: Literal["retrying", "held"]) -> None:
        self._put("data-status", data={"state": state}, transient=True)

    def end(self, code: str | None = None) -> None:
        """End the stream. A person reads it, so a failure shows its code and never its text."""
        self.reset()
        if code is None:
            self._put("finish")
        elif code == "cancelled":
            self._put("abort")
        else:
            self._put("error", errorText=f"The agent could not answer ({code}).")

    def _put(self, kind: str, **fields: object) -> None:
        self._chunks.append({"type": kind, **fields})
