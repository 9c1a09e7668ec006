"""`Pages` fetches a turn's stale pages from the app when the turn reads them."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress

from newtapi.context import Key, Page
from newtcore.errors import Unavailable
from newtcore.workspace.freshness import Workspace
from newtinfra.tasks import Tasks

Fetch = Callable[["Pages", tuple[Key, ...]], Awaitable[Iterable[Page]]]

_MAX_FETCHES = 4  # One read fetches at most this often, if its page changes during each fetch.


class Pages:
    def __init__(self, fetch: Fetch, pages: Iterable[Page] | None) -> None:
        self.workspace = Workspace(pages)
        self._fetch = fetch
        self._fetching = asyncio.Lock()
        self._failure: str | None = None
        self.tasks = Tasks()  # They are cancelled when the turn ends.

    def load_lazily(self) -> None:
        async def load() -> None:
            async with self._fetching:
                try:
                    await self._refresh(())
                except Unavailable as error:
                    self._failure = f"the workspace could not be loaded: {error}"

        self.tasks.spawn(load())

    async def fresh(self, paths: Collection[str] | None) -> Mapping[str, Page]:
        """Return all pages, after updating those at `paths` (None means all).

        Raise `Unavailable` if the app does not answer.
        """
        for _ in range(_MAX_FETCHES):
            wanted = self.workspace.stale if paths is None else paths
            if self._failure is None and self.workspace.plan_fetch(wanted) is None:
                return self.workspace.pages
            async with self._fetching:
                if self._failure:
                    raise Unavailable(self._failure)
                await self._refresh(wanted)
        raise Unavailable("the page keeps changing; read it again")

    def refresh_behind(self, paths: Collection[str]) -> None:
        async def refresh() -> None:
            with suppress(Unavailable):  # The page stays stale, and a read will report the failure.
                await self.fresh(paths)

        if not self.workspace.stale.isdisjoint(paths):
            self.tasks.spawn(refresh())

    async def _refresh(self, paths: Iterable[str]) -> None:
        if fetch := self.workspace.plan_fetch(paths):
            self.workspace.receive(fetch, await self._fetch(self, fetch.keys))

    def close(self) -> None:
        for task in self.tasks:
            task.cancel()
