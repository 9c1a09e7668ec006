"""`newtcore.ports.live.Bus` has two adapters: one within a process, and one over NATS."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from newtcore.ports.live import Bus
from newtinfra.bus.memory import MemoryBus
from newtinfra.settings import Settings

__all__ = ["MemoryBus", "open_nats_bus"]


def open_nats_bus(
    settings: Settings, identify: Callable[[], Awaitable[str]]
) -> AbstractAsyncContextManager[Bus]:
    """Open the bus, even if NATS is down. `identify` returns the database's name, which prefixes subjects."""
    from newtinfra.bus.nats import NatsBus  # A single process never needs the client library.

    return NatsBus(settings.cluster, identify)
