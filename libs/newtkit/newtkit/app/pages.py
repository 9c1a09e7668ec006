"""Render an agent's pages. A page's key is its path split at `/`, so a folder's key is a prefix of it."""

from collections.abc import Iterable
from dataclasses import dataclass

from newtapi.context import Key, Page, covered
from newtkit.app.handlers import Customer, Handler, invoke_for, version_of


def key_of(path: str) -> Key:
    if not isinstance(path, str):
        raise TypeError('a page needs its path, as in @agent.page("tasks.md")')
    key = tuple(path.removesuffix("/").split("/"))
    if "" in key:
        raise ValueError(f"{path!r} is not a page's path: write it like 'tasks.md' or 'orders/17.md'")
    return key


def _overlap(one: Key, other: Key) -> bool:
    return covered(one, [other]) or covered(other, [one])


@dataclass(frozen=True)
class PageSource:
    """A source renders one page or, if it has `names`, a folder of pages."""

    key: Key
    render: Handler
    names: Handler | None = None

    async def keys(self, customer: Customer) -> list[Key]:
        if self.names is None:
            return [self.key]
        names = dict.fromkeys(map(str, await invoke_for(self.names, customer)))
        return [(*self.key, *name.split("/")) for name in names]

    async def page(self, customer: Customer, key: Key) -> Page | None:
        name = () if self.names is None else ("/".join(key[len(self.key) :]),)
        content = await invoke_for(self.render, customer, *name)
        if content is None:
            return None
        path = "/".join(key)
        if not isinstance(content, str):
            raise TypeError(f"page {path!r} must be rendered as str, not {type(content).__name__}")
        return Page(key, path, version_of(content), content)


class PageSources:
    def __init__(self, sources: Iterable[PageSource]) -> None:
        self._sources: list[PageSource] = []
        for source in sources:
            if self._overlaps_a_source(source.key):
                raise ValueError(f"two pages or folders claim the path {'/'.join(source.key)!r}")
            self._sources.append(source)

    def known(self, paths: Iterable[str]) -> tuple[Key, ...]:
        """Return the paths' keys. Refuse an unknown path, since a typo would leave the real page stale."""
        keys = tuple(map(key_of, paths))
        for key in keys:
            if not self._overlaps_a_source(key):
                raise ValueError(f"the agent has no page or folder {'/'.join(key)!r}")
        return keys

    async def keys(self, customer: Customer) -> list[Key]:
        return [key for source in self._sources for key in await source.keys(customer)]

    async def read(self, customer: Customer, key: Key) -> Page | None:
        for source in self._sources:
            if covered(key, [source.key]) and (key == source.key) == (source.names is None):
                return await source.page(customer, key)
        return None

    async def render(self, customer: Customer, prefixes: Iterable[Key]) -> list[Page]:
        """Render every page whose key starts with one of the prefixes."""
        wanted = set(prefixes)
        pages = [
            await source.page(customer, key)
            for source in self._sources
            if any(_overlap(source.key, prefix) for prefix in wanted)
            for key in await source.keys(customer)
            if any(key[:length] in wanted for length in range(len(key) + 1))
        ]
        return [page for page in pages if page is not None]

    def _overlaps_a_source(self, key: Key) -> bool:
        return any(_overlap(source.key, key) for source in self._sources)
