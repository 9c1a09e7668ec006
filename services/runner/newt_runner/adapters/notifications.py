"""This adapter listens for Postgres's notifications, and reconnects whenever the connection is cut."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence

from newtcore.errors import Unavailable
from newtinfra.postgres.database import Database, translated

log = logging.getLogger(__name__)

_PING_SECONDS = 10


async def listen(database: Database, url: str) -> AsyncIterator[Sequence[int | str]]:
    hints: asyncio.Queue[Sequence[int | str]] = asyncio.Queue()
    listener = asyncio.create_task(_keep_listening(database, url, hints))
    try:
        while True:
            yield await hints.get()
    finally:
        listener.cancel()


async def _keep_listening(database: Database, url: str, hints: asyncio.Queue[Sequence[int | str]]) -> None:
    while True:
        try:
            with translated:
                await _listen_until_cut(database, url, hints)
        except Unavailable as error:
            log.debug("not listening for wake-ups, the sweep covers for it: %s", error)
        await asyncio.sleep(1)


async def _listen_until_cut(database: Database, url: str, hints: asyncio.Queue[Sequence[int | str]]) -> None:
    connection = await database.connect(url)
    cut = asyncio.get_running_loop().create_future()
    try:
        connection.add_termination_listener(lambda _: cut.set_result(None))
        await connection.add_listener("newt_retry", lambda _c, _p, _n, agent: hints.put_nowait([str(agent)]))
        await connection.add_listener("newt_wake", lambda _c, _p, _n, text: hints.put_nowait(_ids(str(text))))
        hints.put_nowait([])  # Sessions may have become due while nobody listened.
        while not (await asyncio.wait([cut], timeout=_PING_SECONDS))[0]:
            await connection.execute("SELECT 1", timeout=_PING_SECONDS)
    finally:
        connection.terminate()


def _ids(payload: str) -> list[int]:
    return [int(session_id) for session_id in payload.split(",") if session_id]
