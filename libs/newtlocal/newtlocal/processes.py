"""Start child processes that stop when told to and, on Linux, never outlive their parent."""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, NamedTuple

from newtcore.errors import Unavailable

log = logging.getLogger(__name__)

_TETHER = str(Path(__file__).with_name("tether.py"))
_POLL_SECONDS = 0.02
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0


class User(NamedTuple):
    uid: int
    gid: int


class Child:
    """A child has its own Unix session, so Ctrl-C reaches only the parent, which then stops the child.

    Linux sends the child the signal `orphaned` when the *thread* that started it ends, so start it from the
    event loop's thread.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        output: IO[bytes] | None = None,
        pass_fds: Sequence[int] = (),
        user: User | None = None,
        orphaned: signal.Signals = signal.SIGTERM,
    ) -> None:
        terms = (os.getpid(), orphaned.value, *(user or (os.geteuid(), os.getegid())))
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", _TETHER, *map(str, terms), *command],
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        self.pid = self._process.pid
        self._exit: Future[int] = Future()
        # Marking the future as running keeps a cancelled waiter from cancelling it.
        self._exit.set_running_or_notify_cancel()
        threading.Thread(target=lambda: self._exit.set_result(self._process.wait()), daemon=True).start()

    @property
    def running(self) -> bool:
        return not self._exit.done()

    async def wait(self) -> int:
        """Wait for the exit status. If a signal ended the process, the status is minus its number."""
        return await asyncio.wrap_future(self._exit)

    async def reaches(self, ready: Callable[[], Awaitable[bool]]) -> bool:
        """Wait until `ready()` returns True. Return False if the process ends first."""
        while self.running:
            if await ready():
                return True
            await asyncio.sleep(_POLL_SECONDS)
        return False

    @asynccontextmanager
    async def stopped_on_error(self, number: signal.Signals = signal.SIGTERM) -> AsyncIterator[None]:
        """Stop the process if the block raises. This guards its startup, when nothing else would stop it."""
        try:
            yield
        except BaseException:
            await self.stop(number)
            raise

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    async def stop(self, number: signal.Signals = signal.SIGTERM, patience: float = 30) -> int:
        """Send the signal `number`, and kill the process if it has not ended after `patience` seconds."""
        self.send(number)
        try:
            return await asyncio.wait_for(self.wait(), patience)
        except TimeoutError:
            log.warning("process %d did not stop within %g s, so it is killed", self.pid, patience)
            self.send(signal.SIGKILL)
            return await self.wait()


@asynccontextmanager
async def kept_running(
    name: str, start: Callable[[], Awaitable[Child]], number: signal.Signals = signal.SIGTERM
) -> AsyncIterator[None]:
    """Start a child with `start`, and again whenever it dies. Stop it with the signal `number` on exit."""
    child = await start()

    async def watch() -> None:
        nonlocal child
        pause = _FIRST_PAUSE
        while True:
            since = time.monotonic()
            status = await child.wait()
            if time.monotonic() - since > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            log.warning("%s ended with status %d; starting it again in %g s", name, status, pause)
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
            try:
                child = await start()
            except (Unavailable, OSError) as error:
                log.error("%s", error)

    watcher = asyncio.create_task(watch())
    try:
        yield
    finally:
        watcher.cancel()
        await asyncio.wait([watcher])
        await child.stop(number)


def free_ports(count: int) -> list[int]:
    """Find distinct free loopback ports, which the system gives nobody else for a minute or so."""
    ports = []
    for _ in range(count):
        # The side that closes first stays in TIME_WAIT, which keeps the port from being picked at random
        # while a child starts. A server that asks for it by number still gets it, through SO_REUSEADDR.
        with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
            server.accept()[0].close()
            ports.append(server.getsockname()[1])
    return ports


async def listening(port: int) -> bool:
    """Return whether something accepts connections on this loopback port."""
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True
