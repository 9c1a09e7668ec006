"""The gateway and the runner keep sessions' files in Postgres, and move them one chunk at a time."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import suppress

from newtapi.files import File
from newtcore.errors import Unavailable
from newtcore.files.naming import file_id, plain_name, plain_type
from newtcore.ports.files import CHUNK_BYTES, Gone, TooManyUnused, Uploader
from newtinfra.postgres.bulk import BulkLane
from newtinfra.postgres.database import Database

_FILE = "SELECT id, name, media_type, bytes FROM files WHERE session_id = $1"
# The lock makes an erasure wait for this chunk, and then delete it too.
_APPEND = "INSERT INTO file_chunks SELECT upload, $2, $3 FROM files WHERE upload = $1 FOR KEY SHARE"
_CHUNK = "SELECT data FROM file_chunks WHERE upload = $1 AND number = $2"


class PostgresFiles:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._writing = BulkLane(database.last_used)
        # Reads use at most two connections, so that they leave the rest of the pool to events and turns.
        self._reading = asyncio.Semaphore(2)

    async def save(
        self,
        session_id: int,
        name: str,
        content_type: str,
        content: AsyncIterator[bytes],
        source: Uploader,
        most_unused: int | None = None,
    ) -> File:
        """Store a file as it arrives. If the session has these bytes already, return that file."""
        media_type = plain_type(content_type)
        described = session_id, plain_name(name, media_type), media_type, source, most_unused
        async with self._writing.enter(moved=0):
            [(upload, full)] = await self._database.fetch(
                "SELECT * FROM begin_upload($1, $2, $3, $4, $5)", *described
            )
        if upload is None:
            raise TooManyUnused if full else Gone
        digest, size = hashlib.sha256(), 0
        try:
            async for parts in _in_chunks(content):
                async with self._writing.enter(moved=size):
                    status = await self._database.execute(
                        _APPEND, upload, size // CHUNK_BYTES, b"".join(parts)
                    )
                if status != "INSERT 0 1":
                    raise Gone
                for part in parts:
                    digest.update(part)
                    size += len(part)
            # The last statement goes first in the lane, because a finished upload frees its memory.
            async with self._writing.enter(moved=0):
                row = await self._database.fetchrow(
                    "SELECT * FROM end_upload($1, $2, $3, $4)",
                    *(session_id, upload, file_id(digest.digest()), size),
                )
        except BaseException:
            with suppress(Unavailable):  # If this fails, pruning removes the unfinished upload.
                async with self._writing.enter(moved=0):
                    await self._database.execute("DELETE FROM files WHERE upload = $1 AND id IS NULL", upload)
            raise
        if row is None:
            raise Gone
        return File(*row)

    async def save_result(self, session_id: int, name: str, media_type: str, data: bytes, kept: bool) -> File:
        async def whole() -> AsyncIterator[bytes]:
            yield data

        try:
            file = await self.save(session_id, name, media_type, whole(), "tool")
        except Gone:
            raise Unavailable("the session was deleted") from None
        if kept:
            await self.use(session_id, [file.id])
        return file

    async def use(self, session_id: int, ids: Sequence[str], uploads_only: bool = False) -> dict[str, File]:
        """Keep these files for as long as the session, and return those that exist."""
        rows = await self._database.fetch(
            "SELECT * FROM use_files($1, $2, $3)", session_id, ids, uploads_only
        )
        return {row[0]: File(*row) for row in rows}

    async def find(self, session_id: int, file_id: str, uploads_only: bool = False) -> File | None:
        query = f"{_FILE} AND id = $2 AND NOT ($3 AND source = 'tool')"
        row = await self._database.fetchrow(query, session_id, file_id, uploads_only)
        return File(*row) if row else None

    async def listed(self, session_id: int) -> Sequence[File]:
        return [File(*row) for row in await self._database.fetch(f"{_FILE} AND used ORDER BY id", session_id)]

    async def content(self, session_id: int, file_id: str) -> AsyncGenerator[bytes, None]:
        found = await self._database.fetchrow(
            "SELECT upload, bytes FROM files WHERE session_id = $1 AND id = $2", session_id, file_id
        )
        upload, size = found or (0, 0)
        for start in range(0, size, CHUNK_BYTES):
            async with self._reading:
                chunk = await self._database.fetchval(_CHUNK, upload, start // CHUNK_BYTES)
            if chunk is None:
                raise Unavailable("a file was deleted while it was read")
            yield chunk

    async def correct_type(self, session_id: int, file_id: str, media_type: str) -> None:
        await self._database.execute(
            "UPDATE files SET media_type = $3 WHERE session_id = $1 AND id = $2",
            session_id,
            file_id,
            media_type,
        )

    async def transcript(self, session_id: int, file_id: str) -> str | None:
        text: str | None = await self._database.fetchval(
            "SELECT transcript FROM files WHERE session_id = $1 AND id = $2", session_id, file_id
        )
        return text

    async def save_transcript(self, session_id: int, file_id: str, transcript: str) -> None:
        await self._database.execute(
            "UPDATE files SET transcript = $3 WHERE session_id = $1 AND id = $2",
            session_id,
            file_id,
            transcript,
        )


async def _in_chunks(content: AsyncIterator[bytes]) -> AsyncIterator[list[memoryview]]:
    """Yield each chunk as views of the received bytes, so that a waiting upload holds no second copy."""
    parts: list[memoryview] = []
    room = CHUNK_BYTES
    async for piece in content:
        rest = memoryview(piece)
        while len(rest) >= room:
            yield [*parts, rest[:room]]
            rest, parts, room = rest[room:], [], CHUNK_BYTES
        if rest:
            # A view takes 200 bytes, so tiny pieces are joined.
            parts = [memoryview(b"".join([*parts, rest]))] if len(parts) > 100 else [*parts, rest]
            room -= len(rest)
    if parts:
        yield parts
