"""newt stores a conversation as these types, and renders each model protocol's requests from them."""

from datetime import datetime
from typing import Literal

from newtapi.content import Kind, ReplyText, Text, ToolCall, ToolResult
from newtapi.files import File
from newtcore.codec import Value


class Reasoning(Value, frozen=True, tag="reasoning"):
    """This holds a model's reasoning, to be sent back within the turn.

    Only the route that made it can read it.
    """

    route: str
    data: str


Part = Text | ToolCall | ToolResult | Reasoning


class Origin(Value, frozen=True):
    """An origin is the event that a user message came from, or the request that recorded a message."""

    id: str
    at: datetime
    kind: Kind = "message"
    by: str | None = None  # This is who gave an answer or wrote a recorded message, if the app said so.
    # `at` is shown to the model this many seconds ahead of UTC. The offset is stored so that the prompt's
    # bytes stay the same if the session's time zone changes.
    utc_offset: int = 0
    files: tuple[File, ...] = ()


class Media(Value, frozen=True):
    """This is an image, a PDF or a recording. Only a turn's scratch holds one, and never history."""

    file: File
    media_type: str  # It is the type of `data`, which may differ from that of the file.
    text: str  # A route that does not take the type is sent this instead.
    bytes: int = 0  # It is the size of `data`.
    data: str = ""  # It is base64, which the runner fills in only for the length of a model call.
    # The runner sets `pages` and `text_bytes` along with `data`. They bound what a PDF can cost.
    pages: int = 0
    text_bytes: int = 0


class Message(Value, frozen=True):
    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    origin: Origin | None = None
    # `private` and `sent` are set only in history. They tell `replies_in` what the person was told.
    private: bool = False  # The assistant's text is not for the person.
    # This maps the id of each call that sent a reply to the name of the argument that holds the reply.
    sent: dict[str, str] = {}
    media: Media | None = None  # It follows the text of a user's message.
    kept: bool = False  # This is set only in scratch, on a message that history will hold unchanged.


def user_text(text: str) -> Message:
    return Message("user", (Text(text),))


def replies_in(message: Message) -> tuple[ReplyText, ...]:
    """Return what a message of history told the person."""
    texts = [part.text for part in message.parts if isinstance(part, Text)]
    public = texts and message.role == "assistant" and not message.private
    calls = {part.id: part for part in message.parts if isinstance(part, ToolCall)}
    return (
        *([ReplyText("\n".join(texts))] if public else ()),
        *(ReplyText(calls[each].arguments[name], calls[each].name) for each, name in message.sent.items()),
    )
