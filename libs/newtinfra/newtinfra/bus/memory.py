"""This bus serves the services that share one process."""

import logging
from collections.abc import Callable

from newtcore.ports.live import Unsubscribe

log = logging.getLogger(__name__)


class MemoryBus:
    """This bus delivers before `publish` returns. Subjects match exactly."""

    def __init__(self) -> None:
        # Each subscription has a key of its own, so that one function can subscribe twice.
        self._subscribers: dict[str, dict[object, Callable[[bytes], None]]] = {}
        self.shared: set[str] = set()  # Within one process, sharing a subject changes nothing.

    def subjects(self) -> list[str]:
        return list(self._subscribers)

    def wants(self, subject: str) -> bool:
        return subject in self._subscribers

    async def publish(self, subject: str, data: bytes) -> None:
        if subscribers := self._subscribers.get(subject):
            for deliver in subscribers.values():
                try:
                    deliver(data)
                except Exception:
                    log.exception("a subscriber of %s failed", subject)

    async def subscribe(
        self, subject: str, deliver: Callable[[bytes], None], shared: bool = False
    ) -> Unsubscribe:
        if shared:
            self.shared.add(subject)
        key = object()
        subscribers = self._subscribers.setdefault(subject, {})
        subscribers[key] = deliver

        async def unsubscribe() -> None:
            if subscribers.pop(key, None) is not None and not subscribers:
                del self._subscribers[subject]

        return unsubscribe
