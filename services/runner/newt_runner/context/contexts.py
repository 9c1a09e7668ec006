"""`Contexts` loads an agent's prefix for each version, and keeps it until its tools may have changed."""

import asyncio
import logging
from collections.abc import Container
from contextlib import suppress

from cachetools import LRUCache, TTLCache
from msgspec.structs import replace

from newt_runner.context.absent_servers import absent_servers, with_last_known, with_outages_told
from newt_runner.context.choices import check_choices
from newt_runner.context.sources import Source
from newtapi.content import Parent
from newtapi.context import TurnContext
from newtcore.errors import Invalid, Unavailable
from newtcore.ports.store import Store
from newtcore.ports.tools import Toolhost
from newtcore.prompt.history import checksum
from newtcore.prompt.prefix import Options, Prefix, build_prefix, clashes
from newtcore.storage import Unreadable

log = logging.getLogger(__name__)

_ANY_VERSION = ""  # No bootstrap has this version, so asking for it always fetches one.
_VERSIONS_KEPT = 4  # During an app's rolling deploy, its replicas have different versions.
_MAX_AGE_SECONDS = 86_400  # After this long a prefix is loaded and stored again, so it is not pruned.
_REFUSAL_SECONDS = 600  # After this long, prompts again list the tools that a host has refused.
_REFUSALS_KEPT = 1024


class Contexts:
    def __init__(
        self,
        agent: str,
        source: Source,
        options: Options,
        models: Container[str],
        store: Store,
        toolhost: Toolhost,
    ) -> None:
        self.source = source
        self._agent = agent
        self._options = options
        self._models = models
        self._store = store
        self._toolhost = toolhost
        # It holds each version's prefix, and the task that watches its tools.
        self._loaded: dict[str, tuple[Prefix, asyncio.Task[None]]] = {}
        self._loading: dict[str, asyncio.Task[Prefix | Unavailable]] = {}
        self._clashes: list[str] = []
        self._recalled: LRUCache[bytes, Prefix] = LRUCache(_VERSIONS_KEPT)
        self._refused: TTLCache[tuple[str, int], tuple[str, ...]] = TTLCache(_REFUSALS_KEPT, _REFUSAL_SECONDS)

    async def ask(self, session: str, tenant: str | None, parent: Parent | None) -> TurnContext:
        context = await self.source.turn(session, tenant, parent)
        try:
            check_choices(context, self._models)
        except Invalid as error:
            raise self._rejected(str(error)) from None
        return context

    async def for_turn(
        self, session: str, tenant: str | None, parent: Parent | None
    ) -> tuple[Prefix, TurnContext]:
        # Ask once more if two replicas of the app disagree on the version, or if a token was refused.
        for last_round in (False, True):
            context = await self.ask(session, tenant, parent)
            if (loaded := self._loaded.get(context.version)) and _could_list_more(loaded[0], context):
                self.forget(context.version)
            prefix = await self._at(context.version, context.credentials)
            if prefix.bootstrap.version == context.version and (
                last_round or not _could_list_more(prefix, context)
            ):
                return prefix, with_outages_told(context, prefix.toolset)
        raise self._rejected(
            f"the turn is for version {context.version[:100]!r}, "
            f"but the bootstrap is version {prefix.bootstrap.version[:100]!r}"
        )

    async def recall(self, digest: bytes, stuck: bool) -> Prefix:
        """Return the prefix that an open turn began with, whatever the app says now.

        A turn that keeps failing (`stuck`) keeps its prompt, but uses the app's present model and servers,
        because the old ones may be gone for good.
        """
        prefix = self._recalled.get(digest) or await self._store.load_prefix(digest)
        if prefix is None:  # The store has lost it. The journal still holds the turn's calls and their keys.
            return await self._at(_ANY_VERSION, {})
        self._recalled[digest] = prefix
        if stuck:
            with suppress(Unavailable):
                present = await self._at(_ANY_VERSION, {})
                bootstrap = replace(prefix.bootstrap, model=present.bootstrap.model)
                return replace(prefix, servers=present.servers, bootstrap=bootstrap)
        return prefix

    def note_refused_servers(self, prefix: Prefix, servers: tuple[str, ...]) -> None:
        """Remember the servers whose tools the host refused, so that later turns need no trials."""
        self._refused[_model_and_tools(prefix)] = servers

    def refused_servers(self, prefix: Prefix) -> tuple[str, ...]:
        return self._refused.get(_model_and_tools(prefix), ()) if self._refused else ()

    def forget(self, version: str) -> None:
        if loaded := self._loaded.pop(version, None):
            loaded[1].cancel()

    def close(self) -> None:
        for task in (*self._loading.values(), *(watcher for _, watcher in self._loaded.values())):
            task.cancel()

    async def _at(self, version: str, credentials: dict[str, str]) -> Prefix:
        if version in self._loaded:
            return self._loaded[version][0]
        if version not in self._loading:
            self._loading[version] = asyncio.create_task(self._load(version, credentials))
        # The load is shielded, because other turns wait for it too, and this one may be cancelled.
        loaded = await asyncio.shield(self._loading[version])
        if isinstance(loaded, Unavailable):
            raise Unavailable(str(loaded), loaded.unquoted)
        return loaded

    async def _load(self, wanted: str, credentials: dict[str, str]) -> Prefix | Unavailable:
        try:
            servers, bootstrap, listed = await self.source.load(credentials)
            last = None
            if absent_servers(listed):  # The newest stored prefix may still have the absent servers' tools.
                with suppress(Unreadable):
                    last = await self._store.newest_prefix(self._agent)
            # The time to live may differ at each load. It is zeroed, or each load would store a new prefix.
            toolset = with_last_known(replace(listed, ttl_ms=0), servers, last)
            prefix = build_prefix(servers, bootstrap, toolset, self._options)
            if prefix.bootstrap.model not in self._models:
                raise Invalid(f"the model {prefix.bootstrap.model[:100]!r} is not in [models]")
            await self._store.save_prefix(prefix)
        except Invalid as error:
            return self._rejected(str(error))
        except Unavailable as error:
            return error
        finally:
            del self._loading[wanted]
        self.forget(version := prefix.bootstrap.version)
        if len(self._loaded) == _VERSIONS_KEPT:
            self.forget(next(iter(self._loaded)))
        self._loaded[version] = prefix, asyncio.create_task(self._watch(prefix, listed.ttl_ms))
        known, self._clashes = self._clashes, clashes(listed, prefix)
        if self._clashes and self._clashes != known:
            log.warning("%s. Give that server a `prefix`", self._clashes[0])
        return prefix

    async def _watch(self, prefix: Prefix, ttl_ms: int) -> None:
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(ttl_ms / 1000 or _MAX_AGE_SECONDS):
                await self._toolhost.until_stale(prefix.servers, prefix.toolset.digest)
        self._loaded.pop(prefix.bootstrap.version, None)

    def _rejected(self, why: str) -> Unavailable:
        return Unavailable(f"context provider for `{self._agent}`: {why}")


def _model_and_tools(prefix: Prefix) -> tuple[str, int]:
    return prefix.bootstrap.model, checksum(prefix.shared)


def _could_list_more(prefix: Prefix, context: TurnContext) -> bool:
    """Return True if the session has a token for a server whose tools could not be listed without one."""
    servers = prefix.toolset.servers
    return any(server.state == "needs_token" and context.credentials.get(server.name) for server in servers)
