"""`Converter` runs convert.py for all of a runner's sessions, within limits on processes, time and memory."""

import asyncio
import logging
import sys
from asyncio.subprocess import Process
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE

from cachetools import TTLCache

from newt_runner.files.converted import Converted, Wanted
from newtcore.codec import encode, restore
from newtcore.errors import Unavailable
from newtcore.ports.files import FileStore

log = logging.getLogger(__name__)

_QUICK_SECONDS = 5
_SECONDS = 60
_KEPT_BYTES = 32 << 20
_KEPT_SECONDS = 300
_SENDING_BYTES = 48 << 20
_SMALL_BYTES = 2 << 20


class Converter:
    """This converts files in child processes. Slow files queue for one extra process, so quick ones go on."""

    def __init__(self, store: FileStore, processes: int) -> None:
        self.store = store
        self._quick = asyncio.Semaphore(processes)
        self._slow = asyncio.Semaphore(1)
        # Each model call of a turn sends its files again, so they are cached. An evicted file is converted
        # again.
        self._kept: TTLCache[tuple[int, str, Wanted], Converted] = TTLCache(
            _KEPT_BYTES, _KEPT_SECONDS, getsizeof=_size
        )
        self._small, self._large = _Room(), _Room()

    async def convert(self, session_id: int, file_id: str, wanted: Wanted) -> Converted:
        """Convert the file. A bad file gives a `problem`, and a database outage raises `Unavailable`."""
        key = session_id, file_id, wanted
        if (converted := self._kept.get(key)) is None:
            converted = await self._queue_and_convert(*key)
            if _size(converted) <= _KEPT_BYTES:
                self._kept[key] = converted
        return converted

    async def _queue_and_convert(self, session_id: int, file_id: str, wanted: Wanted) -> Converted:
        async with AsyncExitStack() as place, AsyncExitStack() as running:

            async def start() -> asyncio.Task[Converted]:
                process = await running.enter_async_context(_process(wanted))
                task = asyncio.create_task(_exchange(process, self.store.content(session_id, file_id)))
                running.callback(task.cancel)
                return task

            await place.enter_async_context(self._quick)
            task = await start()
            if (await asyncio.wait([task], timeout=_QUICK_SECONDS))[0]:
                return task.result()
            if must_wait := self._slow.locked():
                await running.aclose()  # A waiting process would hold its memory, so it starts again later.
            await place.aclose()
            await place.enter_async_context(self._slow)
            try:
                return await asyncio.wait_for(await start() if must_wait else task, _SECONDS)
            except TimeoutError:
                return Converted(problem="it takes too long to open")

    def room_for(self, size: int) -> AbstractAsyncContextManager[None]:
        """Wait until model calls may hold `size` more bytes of media. Small files have their own queue."""
        return (self._small if size <= _SMALL_BYTES else self._large).take(size)


class _Room:
    """This bounds the bytes that its callers hold at once, and admits the callers in order."""

    def __init__(self) -> None:
        self._used = 0
        self._freed = asyncio.Event()
        self._queue = asyncio.Lock()

    @asynccontextmanager
    async def take(self, size: int) -> AsyncIterator[None]:
        async with self._queue:
            while self._used and self._used + size > _SENDING_BYTES:
                self._freed.clear()
                await self._freed.wait()
            self._used += size
        try:
            yield
        finally:
            self._used -= size
            self._freed.set()


def _size(converted: Converted) -> int:
    return sys.getsizeof(converted.data) + sys.getsizeof(converted.text) + 500


@asynccontextmanager
async def _process(wanted: Wanted) -> AsyncIterator[Process]:
    command = sys.executable, "-I", "-m", "newt_runner.files.convert", encode(wanted)
    # The process gets no secret from the environment, and its errors, which may quote the file, are dropped.
    # With more malloc arenas, a decoder's threads would each reserve a part of the limited address space.
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env={"MALLOC_ARENA_MAX": "1"}
        )
    except OSError as error:
        raise Unavailable(f"cannot start the converter of files: {error.strerror}") from None
    try:
        yield process
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()


async def _exchange(process: Process, chunks: AsyncGenerator[bytes, None]) -> Converted:
    assert process.stdin and process.stdout
    async with aclosing(chunks):
        async for chunk in chunks:
            if process.stdin.is_closing():
                break
            process.stdin.write(chunk)
            with suppress(ConnectionError):  # The process has died, as its status will say.
                await process.stdin.drain()
    process.stdin.close()
    written = await process.stdout.read()
    if status := await process.wait():
        log.info("a file could not be read: its converter ended with status %d", status)
        return Converted(problem="it is damaged, or too large to open")
    return restore(written, Converted)
