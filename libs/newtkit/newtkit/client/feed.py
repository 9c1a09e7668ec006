"""Follow a session's live feed as one iterator, which reconnects whenever the connection breaks."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import httpx

from newtkit.client.errors import ApiError
from newtkit.client.frame import Frame
from newtkit.client.requester import Requester

log = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 10.0
# newt sends keep-alives far more often, so a connection that is silent for this long is dead.
_SILENCE = httpx.Timeout(10, read=60)


async def follow(api: Requester, path: str, after: int | None) -> AsyncGenerator[Frame, None]:
    wait = _FIRST_WAIT
    while True:
        resume = {} if after is None else {"last-event-id": str(after)}
        try:
            async with aclosing(await api.open("GET", path, resume, timeout=_SILENCE)) as response:
                if not response.headers.get("content-type", "").startswith("text/event-stream"):
                    raise ApiError(
                        response.status_code, "the answer is not an event stream: is this newt's URL?"
                    )
                async for frame in _frames(response.aiter_bytes()):
                    after, wait = after if frame.seq is None else frame.seq, _FIRST_WAIT
                    yield frame
        except ApiError as error:
            if error.status < 500 and error.status not in (408, 429):
                raise
            wait = max(wait, error.retry_after or 0)
            log.warning("the live feed was refused with status %d; trying again", error.status)
        except httpx.TransportError as error:
            log.warning("the live feed broke (%s); resuming", type(error).__name__)
        await asyncio.sleep(wait * random.uniform(1, 1.5))
        wait = min(wait * 2, _LONGEST_WAIT)


async def _frames(chunks: AsyncIterator[bytes]) -> AsyncIterator[Frame]:
    """Parse the stream. A frame counts only once it has ended, so one that is cut short is read again."""
    fields: dict[bytes, bytes] = {}
    pending = bytearray()
    # `aiter_lines` will not do, since it also breaks at U+2028 and other characters that JSON text may hold.
    async for chunk in chunks:
        pending += chunk
        if b"\n" not in chunk:
            continue
        *lines, pending = pending.split(b"\n")
        for line in lines:
            if text := bytes(line).removesuffix(b"\r"):
                name, _, value = text.partition(b":")
                fields[name] = value
                continue
            if b"data" in fields:
                yield Frame.read(int(fields[b"id"]) if b"id" in fields else None, fields[b"data"])
            fields = {}
