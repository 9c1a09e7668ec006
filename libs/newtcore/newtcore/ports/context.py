"""newt asks an app's context provider about an agent and a session through this port."""

from typing import Protocol

from newtapi.content import Parent
from newtapi.context import Bootstrap, Key, Page, TurnContext


class ContextProviders(Protocol):
    """A method raises `Unavailable` for any failure or malformed answer. Pages have passed `check_pages`."""

    async def bootstrap(self, agent: str) -> Bootstrap: ...

    async def turn(
        self, agent: str, session: str, tenant: str | None = None, parent: Parent | None = None
    ) -> TurnContext: ...

    async def pages(
        self, agent: str, session: str, keys: tuple[Key, ...], tenant: str | None = None
    ) -> tuple[Page, ...]: ...
