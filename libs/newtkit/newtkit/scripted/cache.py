"""Simulate the hosts' prompt caches.

An entry stands for one exact prefix of a prompt. If a request has cache markers, only the prefix up to a
marker is written, and a later request finds it only by looking at that very position. A longer entry is of no
use to a shorter prefix.
"""

import hashlib
import time
from collections.abc import Callable

from cachetools import TLRUCache

from newtapi.base import encode, estimate_tokens
from newtkit.scripted.rules import Rules
from newtkit.scripted.seen import Seen, Usage

_MAX_ENTRIES = 500_000
_LOOK_BACK = 20
_MARKERS_READ = 50
_MARKERS_WRITTEN = 4
_PAGE_BYTES = 512  # Without markers, a host matches prefixes in pages of 128 tokens.
_PAGE_TTL = 300


class PromptCache:
    def __init__(self, rules: Rules | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._rules = rules or Rules()
        self._lifetimes: TLRUCache[bytes, int] = TLRUCache(_MAX_ENTRIES, lambda _, ttl, now: now + ttl, clock)

    def use(self, seen: Seen) -> Usage:
        """Read and write the cache as this request would, and say what its input costs."""
        through_openrouter = self._rules.chat_host == "openrouter" and "claude" in seen.model
        anthropic = seen.protocol == "anthropic-messages" or through_openrouter
        minimum = self._rules.min_cache_tokens
        if minimum is None:
            minimum = 512 if anthropic else 1024
        if anthropic:
            return self._marked(seen, minimum, *_anthropic_places(seen))
        if seen.protocol == "openai-responses" and self._rules.markers:
            return self._marked(seen, minimum, *_responses_places(seen))
        return self._unmarked(seen, minimum)

    def _root(self, seen: Seen) -> "hashlib._Hash":
        """Start a prefix's hash, so that accounts, models, tool sets and cache keys share no entries."""
        cache_key = seen.cache_key if self._rules.cache_by_key else ""
        return hashlib.sha256(
            encode([seen.protocol, seen.key, seen.model, cache_key, [*seen.tools.values()]])
        )

    def _marked(self, seen: Seen, minimum: int, reads: set[int], writes: dict[int, int]) -> Usage:
        prefix, size, read, written = self._root(seen), 0, 0, 0
        for index, block in enumerate(seen.blocks):
            prefix.update(block.salt + block.data)
            size += len(block.data)
            tokens = estimate_tokens(size)
            if index not in reads or tokens < minimum:
                continue
            key = prefix.digest()
            if ttl := self._lifetimes.get(key, 0):
                read = tokens
            if index in writes:
                written = tokens
            if ttl := max(ttl, writes.get(index, 0)):
                self._lifetimes[key] = ttl
        return Usage(seen.input_tokens, read, max(written - read, 0))

    def _unmarked(self, seen: Seen, minimum: int) -> Usage:
        prefix, read = self._root(seen), 0
        prefix.update(seen.blocks[0].salt)
        prompt = b"".join(block.data for block in seen.blocks)
        for end in range(_PAGE_BYTES, len(prompt) + 1, _PAGE_BYTES):
            prefix.update(prompt[end - _PAGE_BYTES : end])
            if estimate_tokens(end) >= minimum:
                key = prefix.digest()
                if key in self._lifetimes:
                    read = estimate_tokens(end)
                self._lifetimes[key] = _PAGE_TTL
        return Usage(seen.input_tokens, read)


def _anthropic_places(seen: Seen) -> tuple[set[int], dict[int, int]]:
    """Return the blocks at which the cache may be read, and a map of written blocks to their lifetimes."""
    writes, blocks = seen.automatic_marker | seen.markers, seen.blocks
    reads = set()
    for marker in writes:
        for index in range(marker, -1, -1):
            if blocks[marker].step - blocks[index].step >= _LOOK_BACK:
                break
            reads.add(index)
    return reads, writes


def _responses_places(seen: Seen) -> tuple[set[int], dict[int, int]]:
    markers, implicit = list(seen.markers.items()), seen.automatic_marker
    writes = implicit | dict(markers[len(implicit) - _MARKERS_WRITTEN :])
    reads = {*writes, *(index for index, _ in markers[-_MARKERS_READ:])}
    if implicit:
        item_ends = {block.step: index for index, block in enumerate(seen.blocks)}
        reads.update(list(item_ends.values())[-_LOOK_BACK:])
    return reads, writes
