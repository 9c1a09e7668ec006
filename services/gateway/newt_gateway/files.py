"""Store a session's files as they are uploaded, attach them to events, and serve them for download."""

import asyncio
import binascii
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol
from urllib.parse import unquote_to_bytes

from newt_gateway.access import Browser
from newt_gateway.allowances import Allowances
from newt_gateway.errors import NotFound, TooLarge, TooMany, no_session
from newt_gateway.names import SessionName
from newt_gateway.sessions import Sessions
from newtapi.files import FILE_ID, File
from newtcore.errors import Invalid
from newtcore.ports.files import CHUNK_BYTES, Gone, TooManyUnused, Uploader
from newtinfra.settings.tables import Limits


class Upload(NamedTuple):
    content_type: str
    size: int | None  # This is None unless the caller has declared the size in advance.
    content: AsyncIterator[bytes]


class Download(NamedTuple):
    file: File
    content: AsyncGenerator[bytes, None]


class UploadStore(Protocol):
    async def save(
        self, session_id: int, name: str, media: str, data: AsyncIterator[bytes], by: Uploader, room: int, /
    ) -> File:
        """Store a file.

        Raises `Gone` if the session is deleted, and `TooManyUnused` if the session already has `room` unused
        uploads.
        """

    async def use(self, session_id: int, ids: Sequence[str], uploads_only: bool) -> dict[str, File]: ...

    async def find(self, session_id: int, file_id: str, uploads_only: bool) -> File | None: ...

    def content(self, session_id: int, file_id: str) -> AsyncGenerator[bytes, None]: ...


class Files:
    def __init__(
        self, store: UploadStore, sessions: Sessions, allowances: Allowances, limits: Limits
    ) -> None:
        self._store = store
        self._sessions = sessions
        self._allowances = allowances
        self._limits = limits
        # A burst of uploads would otherwise take all of the database's connections at once.
        self._starting = asyncio.Lock()

    async def upload(self, session: SessionName, name: str, upload: Upload, browser: Browser | None) -> File:
        self._check_size(upload.size or 0)
        room = (self._limits.session_token if browser else self._limits).unused_files
        if browser:
            self._allowances.count_file(browser.session_id, upload.size or 0)
        async with self._starting:
            session_id = browser.session_id if browser else await self._sessions.ensure(session)
        content = self._bounded(upload, browser)
        source: Uploader = "browser" if browser else "app"
        try:
            return await self._store.save(session_id, name, upload.content_type, content, source, room)
        except Gone:
            raise no_session() from None
        except TooManyUnused:
            setting = f"limits.{'session_token.' if browser else ''}unused_files"
            raise TooMany(f"the session has {room} files that no event names ({setting})", 60) from None

    async def _bounded(self, upload: Upload, browser: Browser | None) -> AsyncIterator[bytes]:
        size = 0
        async for piece in upload.content:
            self._check_size(size := size + len(piece))
            if browser and upload.size is None:
                self._allowances.count_file(browser.session_id, len(piece))
            yield piece
        if not size:
            raise Invalid("the file is empty")

    def _check_size(self, size: int) -> None:
        if size > self._limits.file_bytes:
            raise TooLarge(f"the file is larger than {self._limits.file_bytes} bytes (limits.file_bytes)")

    async def from_url(self, session: SessionName, name: str, url: str, browser: Browser | None) -> str:
        """Return the id of the file that a `data:` URL holds, or that another URL ends with."""
        if not url.startswith("data:"):
            if FILE_ID.fullmatch(file_id := url.rpartition("/")[2]):
                return file_id
            raise Invalid(
                "newt fetches no URL: a file's `url` must be a `data:` URL, or end with an upload's id"
            )
        head, _, text = url.partition(",")
        try:
            data = await asyncio.to_thread(_base64 if head.endswith(";base64") else unquote_to_bytes, text)
        except ValueError:
            raise Invalid("a file's `data:` URL is not valid base64") from None

        async def pieces() -> AsyncIterator[bytes]:
            for start in range(0, len(data), CHUNK_BYTES):
                yield data[start : start + CHUNK_BYTES]

        return (await self.upload(session, name, Upload(head[5:], len(data), pieces()), browser)).id

    async def use(
        self, session: SessionName, ids: Sequence[str], browser: Browser | None
    ) -> tuple[int, tuple[File, ...]]:
        """Return the session's id and the files that an event attaches, and mark the files as used."""
        ids = list(dict.fromkeys(ids))
        with suppress(NotFound):  # A session that does not exist has no files either.
            session_id = await self._session_id(session, browser)
            valid = all(map(FILE_ID.fullmatch, ids))
            found = await self._store.use(session_id, ids, uploads_only=bool(browser)) if valid else {}
            if len(found) == len(ids):
                return session_id, tuple(found[file_id] for file_id in ids)
        raise Invalid("`files` names a file that this session does not have: upload it first")

    async def download(self, session: SessionName, file_id: str, browser: Browser | None) -> Download:
        """Open a file for download. A session token sees no tool results, and so none of their files."""
        session_id = await self._session_id(session, browser)
        valid = FILE_ID.fullmatch(file_id)
        if valid and (file := await self._store.find(session_id, file_id, uploads_only=bool(browser))):
            return Download(file, self._store.content(session_id, file_id))
        raise NotFound("there is no such file")

    async def _session_id(self, session: SessionName, browser: Browser | None) -> int:
        return browser.session_id if browser else (await self._sessions.head(session)).session_id


def _base64(text: str) -> bytes:
    return binascii.a2b_base64(text, strict_mode=True)
