"""`Workspace` holds a turn's pages, and knows which of them are stale.

Fetching takes time, and a tool can change a page meanwhile. So each change advances a counter (`clock`). A
fetch records the counter when it starts, and its answer is used only for pages that have not changed since.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from newtapi.context import EVERY_PAGE, Key, Page, covered


class PlannedFetch(NamedTuple):
    keys: tuple[Key, ...]
    paths: frozenset[str]
    clock: int


class Workspace:
    def __init__(self, pages: Iterable[Page] | None) -> None:
        self.pages = {page.path: page for page in pages or ()}
        self.stale: set[str] = set()
        self.listed = pages is not None  # It is false while there may be pages that we have never seen.
        self.clock = 0
        self._touched: dict[str, int] = {}
        self._invalidated: dict[Key, int] = {}

    def invalidate(self, prefixes: tuple[Key, ...]) -> list[str]:
        if not prefixes:
            return []
        self.clock += 1
        self._invalidated.update(dict.fromkeys(prefixes, self.clock))
        self.listed &= () not in prefixes
        paths = [path for path, page in self.pages.items() if covered(page.key, prefixes)]
        self.stale.update(paths)
        self._touched.update(dict.fromkeys(paths, self.clock))
        return paths

    def change(self, began: int, prefixes: tuple[Key, ...], pages: Sequence[Page]) -> list[str]:
        """Apply a tool's result: mark the pages under `prefixes` stale, and store the new `pages`.

        `began` is the value that `clock` had when the tool's call started. Returns the changed paths.
        """
        # Results may arrive out of order, so a page that another call has changed meanwhile is marked stale.
        since = self._invalidated_since(began)
        doubtful = {p.path for p in pages if self._touched.get(p.path, 0) > began or covered(p.key, since)}
        changed = set(self.invalidate(prefixes))
        self.clock += 1
        for page in pages:
            self.pages[page.path] = page
            self.stale.discard(page.path)
            self._touched[page.path] = self.clock
            changed.add(page.path)
        self.stale |= doubtful
        return sorted(changed)

    def _invalidated_since(self, moment: int) -> list[Key]:
        return [prefix for prefix, clock in self._invalidated.items() if clock > moment]

    def plan_fetch(self, wanted: Iterable[str]) -> PlannedFetch | None:
        """Return what must be fetched to update these paths and the list of pages, if anything."""
        if not self.listed:
            return PlannedFetch(EVERY_PAGE, frozenset(self.stale), self.clock)
        keys = {self.pages[path].key for path in self.stale.intersection(wanted)}
        if not keys:
            return None
        paths = frozenset(path for path in self.stale if self.pages[path].key in keys)
        return PlannedFetch(tuple(sorted(keys)), paths, self.clock)

    def receive(self, fetch: PlannedFetch, pages: Iterable[Page]) -> None:
        since = self._invalidated_since(fetch.clock)
        for path in fetch.paths:
            if self._touched[path] <= fetch.clock:
                del self.pages[path]
                self.stale.remove(path)
        for page in pages:
            if page.path not in self.pages:
                self.pages[page.path] = page
                if covered(page.key, since):
                    self.stale.add(page.path)
                    self._touched[page.path] = self.clock
        self.listed |= fetch.keys == EVERY_PAGE and () not in since
