"""`FileStore` is the runner's port to sessions' files. The gateway's uploads use the other names here too."""

from collections.abc import AsyncGenerator, Sequence
from typing import Literal, Protocol

from newtapi.files import File
from newtcore.errors import NewtError

CHUNK_BYTES = 256 << 10

Uploader = Literal["app", "browser", "tool"]


class Gone(NewtError):
    """The session was deleted while its file was being stored."""


class TooManyUnused(NewtError):
    """The session has reached its limit of uploads that no event has attached."""


class FileStore(Protocol):
    """Each method may raise `Unavailable`."""

    async def find(self, session_id: int, file_id: str) -> File | None: ...

    async def listed(self, session_id: int) -> Sequence[File]:
        """Return the files that an event, or a tool result in history, refers to."""

    def content(self, session_id: int, file_id: str) -> AsyncGenerator[bytes, None]:
        """Yield the file in small chunks, or nothing if it is gone."""

    async def save_result(self, session_id: int, name: str, media_type: str, data: bytes, kept: bool) -> File:
        """Store a file from a tool's result. It is pruned later, unless `kept` says that history has it."""

    async def correct_type(self, session_id: int, file_id: str, media_type: str) -> None: ...

    async def transcript(self, session_id: int, file_id: str) -> str | None: ...

    async def save_transcript(self, session_id: int, file_id: str, transcript: str) -> None: ...
