"""A turn tracks here the files that it has received, with an event or with a tool's result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from newtapi.content import Text
from newtapi.files import File
from newtcore.files.naming import marker
from newtcore.prompt.messages import Media, Message, user_text
from newtcore.turn.journal import FileRead, Piece

_REFUSED = "the model's host refused it"


def unread(why: str) -> str:
    return f"(This file could not be read: {why}.)"


def with_markers(message: Message, transcripts: Mapping[str, str]) -> Message:
    """Return an event's message as history keeps it, with one line that names each of its files."""
    if not (message.origin and message.origin.files):
        return message
    said = (part for part in message.parts if isinstance(part, Text) and part.text.strip())
    markers = (Text(marker(file, transcripts.get(file.id, ""))) for file in message.origin.files)
    return replace(message, parts=(*said, *markers))


@dataclass(slots=True)
class _Held:
    file: File
    piece: Piece
    read: FileRead | None = None


class TurnFiles:
    """This puts each of a turn's files into the prompt once, however often the file is named."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}

    @property
    def all(self) -> tuple[File, ...]:
        return tuple(held.file for held in self._held.values())

    @property
    def waiting(self) -> tuple[File, ...]:
        """Return the files that must be read before the model is called."""
        return tuple(held.file for held in self._held.values() if held.read is None)

    @property
    def transcripts(self) -> dict[str, str]:
        return {file_id: held.read.transcript for file_id, held in self._held.items() if held.read}

    @property
    def native(self) -> list[tuple[Piece, FileRead]]:
        """Return the files that go to the model as media, and not as text."""
        return [(held.piece, held.read) for held in self._held.values() if held.read and held.read.media_type]

    def take(self, files: Iterable[File]) -> list[tuple[Message, Piece | None]]:
        """Add the files to the turn, and return the message that stands for each in the prompt.

        A new file's message is only its marker, until the file has been read. A repeated file's message
        points to the earlier one.
        """
        places: list[tuple[Message, Piece | None]] = []
        for file in files:
            if file.id in self._held:
                places.append((user_text(f"[file: {file.id} again. It is above]"), None))
            else:
                self._held[file.id] = held = _Held(file, Piece("file", len(self._held)))
                places.append((user_text(marker(file)), held.piece))
        return places

    def read(self, read: FileRead) -> tuple[Message, Piece]:
        held = self._held[read.file]
        held.read = read
        line = Text(marker(held.file, read.transcript))
        instead = read.text or (unread(read.problem) if read.problem else "")
        if read.media_type:
            media = Media(held.file, read.media_type, instead or "(The transcript is above.)", read.bytes)
            parts = (line, Text(read.note)) if read.note else (line,)
            return Message("user", parts, media=media), held.piece
        return user_text(f"{line.text}\n{instead}".rstrip()), held.piece

    def refused(self, piece: Piece) -> tuple[Message, Piece | None]:
        """Return what replaces a file that the host refuses: its text if it went as media, or else a note."""
        held = list(self._held.values())[piece.id]
        read = held.read
        if read and read.media_type and (read.text or read.transcript):
            return self.read(replace(read, media_type=""))
        held.read = FileRead(held.file.id, problem=_REFUSED)
        return user_text(f"[file: files/{held.file.id}]\n{unread(_REFUSED)}"), None
