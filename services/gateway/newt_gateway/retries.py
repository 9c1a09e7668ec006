"""Retry waiting work at once, for an operator who has fixed whatever was down."""

from typing import Protocol

from newt_gateway.names import SessionName
from newt_gateway.store import WebhookStore
from newtapi.responses import Retried


class WaitStore(Protocol):
    """Each method returns how many waits it ended, and also tells runners to stop throttling the agent."""

    async def end_waits(self, session: SessionName) -> int:
        """End the waits of the session's turn and of its failed compaction."""

    async def end_all_waits(self, agent: str) -> int: ...


class Retries:
    def __init__(self, waits: WaitStore, webhooks: WebhookStore) -> None:
        self._waits = waits
        self._webhooks = webhooks

    async def of_session(self, session: SessionName) -> Retried:
        return Retried(await self._waits.end_waits(session) + await self._webhooks.retry(session))

    async def of_agent(self, agent: str) -> Retried:
        return Retried(await self._waits.end_all_waits(agent) + await self._webhooks.retry_all(agent))
