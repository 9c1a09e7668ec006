"""Write HTTP responses: JSON, errors and streams."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from newt_gateway.adapters.dispatch import Stream
from newt_gateway.chat import Chunks
from newt_gateway.errors import STATUSES, TooMany, Unauthorized
from newt_gateway.feeds import FeedLine
from newt_gateway.files import Download
from newtapi.responses import Error
from newtcore.codec import encode
from newtcore.errors import NewtError
from newtcore.files.naming import UNKNOWN_TYPE

log = logging.getLogger(__name__)

JSON = "application/json"
EVENT_STREAM = "text/event-stream"

_KEEP_ALIVE = b": keep-alive\n\n"
# A browser runs no script in files of these types. Any other file is served as plain bytes.
_INERT = re.compile(
    r"image/(jpeg|png|gif|webp|hei[cf]|avif)|(audio|video)/[\w.-]+|application/pdf|text/(plain|csv)"
)
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "2"}, 503: {"retry-after": "2"}}


def json_response(value: object, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, JSON)


def refusal(error: NewtError) -> Response:
    status, _ = STATUSES[type(error)]
    headers = (
        {"retry-after": str(error.retry_seconds)} if isinstance(error, TooMany) else _HEADERS.get(status)
    )
    return json_response(Error(str(error)), status, headers)


class Streamed(Response):
    """This response stops its source as soon as the reader hangs up, even if it has nothing to send."""

    def __init__(self, first: bytes, rest: AsyncGenerator[bytes, None], media_type: str) -> None:
        self._first = first
        self._rest = rest
        self.media_type = media_type
        self.init_headers({"cache-control": "no-store", "x-accel-buffering": "no"})

    @classmethod
    async def start(cls, chunks: AsyncGenerator[bytes, None], media_type: str) -> "Streamed":
        """Wait for the first chunk, so that an error before it can still set the HTTP status."""
        return cls(await anext(chunks), chunks, media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._rest), asyncio.TaskGroup() as group:
            sending = group.create_task(self._send(send, whole=scope["method"] != "HEAD"))
            watching = group.create_task(_until_hung_up(receive))
            sending.add_done_callback(lambda _: watching.cancel())
            watching.add_done_callback(lambda _: sending.cancel())

    async def _send(self, send: Send, whole: bool) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self._first, "more_body": True})
        try:
            while whole and (chunk := await anext(self._rest, None)):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except NewtError as error:
            # The status is already sent, so we leave the response unfinished, which breaks the connection.
            log.warning("an answer was cut short: %s", error)
        else:
            await send({"type": "http.response.body"})


async def streamed(kind: Stream, batches: AsyncGenerator[Any, None]) -> Response:
    if kind == "frames":
        return await Streamed.start(server_sent_events(batches), EVENT_STREAM)
    if kind == "chat":
        response = await Streamed.start(ui_message_stream(batches), EVENT_STREAM)
        response.headers["x-vercel-ai-ui-message-stream"] = "v1"
        return response
    return await Streamed.start(list_document("records" if kind == "export" else "entries", batches), JSON)


async def downloaded(download: Download) -> Response:
    file = download.file
    response = await Streamed.start(download.content, UNKNOWN_TYPE)
    response.headers.update(
        {
            "content-type": file.media_type if _INERT.fullmatch(file.media_type) else UNKNOWN_TYPE,
            "content-length": str(file.bytes),
            "content-disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
            "content-security-policy": "default-src 'none'; sandbox",
            "x-content-type-options": "nosniff",
        }
    )
    return response


async def _until_hung_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def server_sent_events(batches: AsyncGenerator[list[FeedLine], None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(batches):
        yield _events(await anext(batches))
        # If the token expires, just end the stream. The reader gets the error when it reconnects.
        with suppress(Unauthorized):
            async for batch in batches:
                yield _events(batch)


def _events(frames: list[FeedLine]) -> bytes:
    events = (
        b"data: %b\n\n" % line if seq is None else b"id: %d\ndata: %b\n\n" % (seq, line)
        for seq, line in frames
    )
    return b"".join(events) or _KEEP_ALIVE


async def ui_message_stream(batches: Chunks) -> AsyncGenerator[bytes, None]:
    async with aclosing(batches):
        async for batch in batches:
            yield _events([(None, encode(chunk)) for chunk in batch])
    yield _events([(None, b"[DONE]")])


async def list_document(field: str, pages: AsyncGenerator[list[Any], None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(pages):
        yield b'{"%b":' % field.encode() + encode(await anext(pages, []))[:-1]
        async for page in pages:
            yield b"," + encode(page)[1:-1]
        yield b"]}"
