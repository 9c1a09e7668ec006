"""This bus connects processes over NATS.

Callers never touch the connection, because nats-py's `publish` blocks if the broker stops reading. They
change queues and tables in memory, and one task sends the changes to NATS. Each connection uses a new client,
because nats-py's own reconnection gives up for good on a refused token.

On the broker every subject starts with the database's identity. Session ids repeat from one database to
the next, so two stacks that share a broker would otherwise show each other's frames.
"""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from itertools import cycle
from typing import Any, Self

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import MaxPayloadError, SlowConsumerError

from newtcore.errors import Unavailable
from newtcore.ports.live import Unsubscribe
from newtinfra.bus.memory import MemoryBus
from newtinfra.settings.base import SettingsError
from newtinfra.settings.cluster import Cluster, Tls

log = logging.getLogger(__name__)

_BUFFER_BYTES = 8 << 20  # This bounds the messages waiting to be sent, and each subject's undelivered ones.
_ENTRY_BYTES = 200  # A waiting message uses this much memory beside its data.
_RETRY_SECONDS = 0.25
_IDENTITY_SECONDS = 2  # The bus checks this often whether Postgres has restarted or failed over.
_TIMEOUT_SECONDS = 1  # Opening, subscribing and closing wait at most this long for NATS.


class NatsBus:
    """This bus opens even if NATS is down. `identify` returns the database's identity, for subjects."""

    def __init__(self, cluster: Cluster, identify: Callable[[], Awaitable[str]]) -> None:
        self._cluster = cluster
        self._identify = identify
        self._tokens = cluster.tokens()
        self._tls = _tls_context(cluster.tls) if cluster.tls else None
        self._local = MemoryBus()
        self._link: _Link | None = None
        self._tried = asyncio.Event()
        self._logged_causes: set[str] = set()  # These causes have been logged during this outage.

    async def __aenter__(self) -> Self:
        self._identity = await self._identify()
        self._task = asyncio.create_task(self._stay_connected())
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), _TIMEOUT_SECONDS)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._link:
                await self._link.settle()
        finally:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def publish(self, subject: str, data: bytes) -> None:
        if self._link:
            self._link.publish(subject, data)

    async def subscribe(
        self, subject: str, deliver: Callable[[bytes], None], shared: bool = False
    ) -> Unsubscribe:
        """Subscribe. While NATS is up, everything that is published after this returns is delivered."""
        forget = await self._local.subscribe(subject, deliver, shared)

        async def unsubscribe() -> None:
            await forget()
            if self._link:
                self._link.review(subject)

        if self._link:
            self._link.review(subject)
            try:
                await self._link.settle()
            except asyncio.CancelledError:
                await unsubscribe()
                raise
        return unsubscribe

    async def _stay_connected(self) -> None:
        # NATS knows one token at a time, so during a rotation it may want either of ours.
        for token in cycle(self._tokens):
            link = _Link(self._local, self._cluster.keepalive_seconds, f"{self._identity}.")
            try:
                await link.connect(self._cluster, token, self._tls)
                self._link = link
                self._tried.set()
                if self._logged_causes:
                    log.info("NATS is back")
                    self._logged_causes.clear()
                await link.run(self._until_identity_changes())
            except Exception as error:
                self._log_outage(error)
            finally:
                self._link = None
                await link.close()
            if token == self._tokens[-1]:
                self._tried.set()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _until_identity_changes(self) -> None:
        known = self._identity
        while self._identity == known:
            await asyncio.sleep(_IDENTITY_SECONDS)
            with suppress(Unavailable):
                self._identity = await self._identify()

    def _log_outage(self, error: Exception) -> None:
        """Log each cause once in an outage, but not the broker's words, which may quote what it was sent."""
        cause = (
            "it refuses the cluster token" if "authorization" in str(error).lower() else type(error).__name__
        )
        if cause not in self._logged_causes:
            self._logged_causes.add(cause)
            log.warning(
                "no NATS at %s (%s): live feeds and new turns lag until it is back", self._cluster.nats, cause
            )


class _Client(Client):
    """nats-py has no way to abort a connection, so this overrides a private method. Its version is pinned."""

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        # The library writes its buffer before it closes. With a dead or frozen broker that write never ends,
        # which leaks the socket and a task for each subscription. So we mark the buffer as empty.
        self._pending_data_size = 0
        await super()._close(status, do_cbs)


class _Link:
    """This is one connection to NATS. After its first fault, a new one replaces it."""

    def __init__(self, local: MemoryBus, keepalive: float, prefix: str) -> None:
        self._prefix = prefix
        self._local = local
        self._keepalive = keepalive
        self._client = _Client()
        self._subscriptions: dict[str, Subscription] = {}
        self._outbox: list[tuple[str, bytes]] = []
        self._outbox_bytes = 0
        self._to_review: set[str] = set()
        # This event exists only while someone waits for the broker to catch up.
        self._settled: asyncio.Event | None = None
        self._work = asyncio.Event()
        self._fault: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._tasks: list[asyncio.Task[None]] = []

    def publish(self, subject: str, data: bytes) -> None:
        if self._outbox_bytes < _BUFFER_BYTES:
            self._outbox.append((subject, data))
            self._outbox_bytes += len(data) + _ENTRY_BYTES
            self._work.set()

    def review(self, subject: str) -> None:
        self._to_review.add(subject)
        self._work.set()

    async def settle(self) -> None:
        """Wait briefly until the broker has received every message and subscription so far."""
        settled = self._settled = self._settled or asyncio.Event()
        self._work.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await settled.wait()

    async def connect(self, cluster: Cluster, token: str, tls: ssl.SSLContext | None) -> None:
        connecting = self._client.connect(
            cluster.nats,
            token=token,
            tls=tls,
            tls_hostname=cluster.tls.server_name if cluster.tls else None,
            allow_reconnect=False,
            max_reconnect_attempts=1,  # The limit applies to the first connection too.
            error_cb=self._on_error,
            closed_cb=self._on_closed,
        )
        await self._until_fault(connecting)

    async def run(self, until: Coroutine[Any, Any, None]) -> None:
        for subject in self._local.subjects():
            self.review(subject)
        await self._until_fault(self._send(), self._ping(), until)

    async def close(self) -> None:
        self._fail(ConnectionAbortedError())
        for task in self._tasks:
            task.cancel()
        with suppress(Exception):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await self._client.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _until_fault(self, *jobs: Coroutine[Any, Any, None]) -> None:
        self._tasks = [asyncio.create_task(job) for job in jobs]
        waiting: list[asyncio.Future[Any]] = [*self._tasks, self._fault]
        done, _ = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        if self._fault.done():
            raise self._fault.result()
        done.pop().result()

    async def _ping(self) -> None:
        """Ping the broker. The library's own pings miss a frozen one, since its socket never closes."""
        while not self._fault.done():
            await asyncio.sleep(self._keepalive)
            await self._client.flush(self._keepalive)  # type: ignore[arg-type]

    async def _send(self) -> None:
        # The library swallows a cancellation that comes while it waits to write. So cancelling may not end
        # this loop, which therefore also stops at the connection's first fault.
        while not self._fault.done():
            await self._work.wait()
            self._work.clear()
            subjects, self._to_review = self._to_review, set()
            outbox, self._outbox, self._outbox_bytes = self._outbox, [], 0
            settled, self._settled = self._settled, None
            for subject in subjects:
                await self._follow(subject)
            for subject, data in outbox:
                with suppress(MaxPayloadError):
                    await self._client.publish(self._prefix + subject, data)
            if settled:
                # We flush twice, because the library's first PING overtakes the messages in its buffer.
                for _ in range(2):
                    await self._client.flush(self._keepalive)  # type: ignore[arg-type]
                settled.set()

    async def _follow(self, subject: str) -> None:
        if not self._local.wants(subject):
            if subscription := self._subscriptions.pop(subject, None):
                await subscription.unsubscribe()
        elif subject not in self._subscriptions:
            self._subscriptions[subject] = await self._client.subscribe(
                self._prefix + subject,
                queue="newt" if subject in self._local.shared else "",
                cb=self._on_message,
                pending_bytes_limit=_BUFFER_BYTES,
            )

    async def _on_message(self, message: Msg) -> None:
        await self._local.publish(message.subject.removeprefix(self._prefix), message.data)

    async def _on_error(self, error: Exception) -> None:
        if not isinstance(error, SlowConsumerError):
            self._fail(error)

    async def _on_closed(self) -> None:
        self._fail(self._client.last_error or ConnectionResetError())

    def _fail(self, error: BaseException) -> None:
        if not self._fault.done():
            self._fault.set_result(error)


def _tls_context(tls: Tls) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cadata=tls.read("ca").decode("ascii", "ignore") if tls.ca else None)
    except ssl.SSLError:
        raise SettingsError("cluster.tls.ca: the file holds no certificate") from None
