"""Read a session's resources as pages. Nothing is cached, because two sessions may share a URI."""

import asyncio
import hashlib
import logging

import msgspec
from mcp import MCPError
from mcp_types import INVALID_PARAMS

from newt_toolhost.connection import Answer, Connection, Paged
from newt_toolhost.together import together
from newt_toolhost.transport import Unreadable
from newtapi.context import Key, Page, covered
from newtcore.codec import JsonObject
from newtcore.errors import Invalid
from newtcore.ports.tools import Resource, Resources
from newtcore.workspace.pages import check_pages

log = logging.getLogger(__name__)

_READS_AT_ONCE = 8
_NOT_FOUND = (INVALID_PARAMS, -32002)  # MCP 2026-07-28 replaced the second code with the first.


class _Tags(Answer):
    key: Key | None = msgspec.field(name="newt/key", default=None)


class _Listed(Answer):
    uri: str
    name: str
    meta: _Tags | None = msgspec.field(name="_meta", default=None)

    @property
    def key(self) -> Key:
        return (self.uri,) if self.meta is None or self.meta.key is None else self.meta.key


class _Page(Paged[_Listed], kw_only=True):
    entries: list[_Listed] = msgspec.field(name="resources")


class Contents(Answer):
    uri: str = ""
    text: str | None = None
    blob: str | None = None
    mime_type: str | None = None


class _Read(Answer):
    contents: list[Contents]


async def read_text(connection: Connection, uri: str, meta: JsonObject) -> str | None:
    read = await connection.request("resources/read", {"uri": uri, "_meta": meta}, _Read)
    texts = [part.text for part in read.contents if part.uri == uri and part.text is not None]
    return "\n".join(texts) if texts else None


async def read_pages(
    connection: Connection, meta: JsonObject, keys: tuple[Key, ...], limit: int
) -> Resources:
    if connection.capabilities.resources is None:
        return Resources((), ())
    found = await connection.list_all("resources/list", {"_meta": meta}, _Page)
    listed = [entry for entry in found.entries if not entry.uri.startswith("skill://")]
    try:
        check_pages(Page(entry.key, entry.name, "", "") for entry in listed)
    except Invalid as error:
        raise Unreadable(f"its resources are not valid pages: {error}") from None
    slots = asyncio.Semaphore(_READS_AT_ONCE)
    size = 0

    async def read(entry: _Listed) -> Page | None:
        nonlocal size
        try:
            async with slots:
                text = await read_text(connection, entry.uri, meta)
        except MCPError as error:
            if error.code not in _NOT_FOUND:
                raise
            text = None  # It was deleted after it was listed.
        if text is None:
            # The resource's name is not logged, because it may be personal data.
            log.warning("leaving out a resource: it has no text")
            return None
        data = text.encode()
        size += len(data)
        if size > limit:
            raise Unreadable(f"the session's resources are larger than {limit} bytes (limits.answer_bytes)")
        return Page(entry.key, entry.name, f"sha256:{hashlib.sha256(data).hexdigest()}", text)

    pages = await together([read(entry) for entry in listed if covered(entry.key, keys)])
    return Resources(tuple(Resource(entry.uri, entry.key) for entry in listed), tuple(filter(None, pages)))
