"""A reserved call that is cancelled says whether its host may bill it."""

import asyncio

import pytest

from support.provider_client import CHAT, open_models, request, route
from support.wire import Heard


@pytest.mark.parametrize(("scheme", "free"), [("https", True), ("http", False)])
async def test_an_attempt_is_free_until_it_has_a_connection(scheme, free):
    reached, heard = asyncio.Event(), Heard()

    async def stay_silent(reader, writer):
        await (reader.read(1) if scheme == "https" else reader.readuntil(b"Hello"))
        reached.set()
        await reader.read()
        writer.close()

    async with await asyncio.start_server(stay_silent, "127.0.0.1", 0) as server:
        url = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with open_models(main=route(CHAT, url)) as models:
            call = asyncio.create_task(models.complete(request(reserved=True), heard))
            await reached.wait()
            call.cancel()
            await asyncio.wait([call])
    assert call.cancelled()
    assert (heard.attempts[-1].outcome, heard.attempts[-1].free) == ("interrupted", free)
