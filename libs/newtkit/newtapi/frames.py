"""These are the frames of a session's live feed. Each class is one `type`, and is mirrored in `frames.proto`.

Every field has a default, because a reader also meets frames that an older newt stored, and frames from
which a session token's feed has removed fields.
"""

import re
from datetime import datetime
from functools import cache

import msgspec

from newtapi.base import Value, encode, restore
from newtapi.content import Approver


class Frame(Value, frozen=True, kw_only=True):
    """Every frame has these fields."""

    # `Received` leaves these three empty, because no turn has taken its event yet.
    at: datetime | None = None
    session: str = ""  # The form is `agent/key`.
    turn: str = ""


class Unknown(Frame, frozen=True, tag=""):
    """This stands for a frame whose type only a newer newt knows."""


class _Known(Frame, frozen=True, tag=lambda name: re.sub("(?<=.)(?=[A-Z])", "_", name).lower()):
    """A subclass's `type` is its name in snake case."""


class Received(_Known, frozen=True):
    event_id: str = ""
    inbox_id: int = 0


class TurnStarted(_Known, frozen=True):
    history_messages: int = 0
    events: int = 0
    event_ids: tuple[str, ...] = ()
    compaction: bool = False


class TurnSteered(_Known, frozen=True):
    events: int = 0
    event_ids: tuple[str, ...] = ()


class ToolStarted(_Known, frozen=True):
    call_id: str = ""
    name: str = ""


class ToolProgress(_Known, frozen=True):
    call_id: str = ""
    name: str = ""
    message: str = ""


class ToolFinished(_Known, frozen=True):
    call_id: str = ""
    name: str = ""
    is_error: bool = False
    duration_ms: int = 0
    # This is set, along with `is_error`, if the tool asked a question instead of acting.
    asked: bool | None = None


class TextDelta(_Known, frozen=True):
    text: str = ""


class TextReset(_Known, frozen=True):
    """Discard the text deltas since the last `Reply`, because they turned out not to be a reply."""


class Reply(_Known, frozen=True):
    """The person was told this text. It comes when its step has ended, and replaces the deltas before it."""

    text: str = ""
    via: str = "text"  # This is "text" for the model's own text, and otherwise the name of the reply tool.


class ApprovalRequested(_Known, frozen=True):
    approval_id: str = ""
    name: str = ""
    approver: Approver | None = None


class TurnUsage(Value, frozen=True, kw_only=True):
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int = 0  # The feed leaves this count out, but the turn's record has it.
    output_tokens: int
    hour_write_tokens: int = 0  # The feed leaves this count out too.


class TurnCompleted(_Known, frozen=True):
    event_ids: tuple[str, ...] = ()
    compaction: bool = False
    model_calls: int = 0
    tool_calls: int = 0
    usage: TurnUsage | None = None
    duration_ms: int = 0
    replied: bool | None = None  # This is None in frames that version 0.1.0 stored.


class TurnFailed(_Known, frozen=True):
    code: str = ""
    error: str = ""
    will_retry: bool = False
    event_ids: tuple[str, ...] = ()
    compaction: bool = False


class TimerExpired(_Known, frozen=True):
    """An occurrence of a timer was dropped, because no turn took it within its `expires_seconds`."""

    name: str = ""
    event_id: str = ""
    due_at: datetime | None = None


KnownFrame = (
    Received
    | TurnStarted
    | TurnSteered
    | ToolStarted
    | ToolProgress
    | ToolFinished
    | TextDelta
    | TextReset
    | Reply
    | ApprovalRequested
    | TurnCompleted
    | TurnFailed
    | TimerExpired
)

_known = msgspec.json.Decoder(KnownFrame)


def read_frame(line: bytes) -> Frame:
    try:
        frame: Frame = _known.decode(line)
    except msgspec.ValidationError:
        return Unknown(**msgspec.structs.asdict(restore(line, Frame)))
    return frame


def write_frame(frame: KnownFrame, at: datetime | None = None, session: str = "", turn: str = "") -> bytes:
    """Encode a frame as one line, without the fields that are None.

    The runner passes `at`, `session` and `turn` as arguments, and not in the frame.
    """
    kind = frame.__struct_config__.tag
    line = {"at": at, "type": kind, "session": session, "turn": turn} if at else {"type": kind}
    for name in _own_fields(type(frame)):
        if (value := getattr(frame, name)) is not None:
            line[name] = value
    return encode(line)


@cache
def _own_fields(kind: type) -> tuple[str, ...]:
    return tuple(
        field.name for field in msgspec.structs.fields(kind) if field.name not in Frame.__struct_fields__
    )
